"""Pins every model and source.

The stages that clear folders wait for this one, so its check of the params comes first.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.errors import InputError
from pipeline.models.given_rows import given_keys
from pipeline.models.pinning import pin_model, pin_vectors
from pipeline.models.settings import ModelSettings
from pipeline.models.stored import PINS, REMINDER, Pin, pin_format
from pipeline.stages.params import DATA_GROUPS
from pipeline.stages.runner import Stage, run
from pipeline.store.fingerprint import digest, file_digest, file_state
from pipeline.store.folder import fresh
from pipeline.store.kept import packed, unpacked
from pipeline.store.written import publish


def main(stage: Stage) -> None:
    pins = {}
    hash_of = partial(_file_hash, stage)
    for name in stage.param("models"):
        settings = stage.settings(ModelSettings, f"models.{name}")
        try:
            if settings.rows:
                pins[name] = pin_vectors(name, settings, hash_of, partial(_row_keys, stage))
            else:
                pins[name] = pin_model(name, settings, hash_of)
        except InputError as error:
            raise InputError(f"models.{name}.source: {error}") from None
    if any(pin.files for pin in pins.values()):
        # The next run's `options` stage removes it, and DVC then runs this stage again.
        fresh(REMINDER).touch()
    # The run cache is blind to a key named `size` or `nfiles` at any depth, but not to its digest.
    for group in DATA_GROUPS:
        for name, entry in stage.param(group).items():
            pins[f"{group}.{name}"] = Pin(request=digest(entry))
    with TemporaryDirectory() as finished:
        for name, pin in pins.items():
            pin_format(name).write(Path(finished), pin)
        publish(Path(finished), PINS)


def _file_hash(stage: Stage, file: Path) -> str:
    """Every run asks, so a file is read only if it has changed since the last."""
    piece = stage.kept.under(file_state(stage.watch(file)))
    arrays = piece.get(lambda: {"sha256": packed(file_digest(file))}, "hashes of files")
    return str(unpacked(arrays["sha256"]))


def _row_keys(stage: Stage, vectors: Path, rows: Path) -> list[str]:
    corpora = stage.param("corpora")
    piece = stage.kept.under(file_state(vectors), file_state(stage.watch(rows)), corpora)
    arrays = piece.get(
        lambda: {"keys": packed(given_keys(vectors, rows, corpora))}, "lists of rows"
    )
    return list(unpacked(arrays["keys"]))


if __name__ == "__main__":
    run("locate", main)
