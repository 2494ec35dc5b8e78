"""Makes a model's folder, on which all its later stages depend."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import InputError
from pipeline.models.adapter import STORED_BASE, Adapter
from pipeline.models.given import write_given
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import local_file, local_folder
from pipeline.models.stored import CARD_FILES, MODELS, PINS, Pin, pin_format, write_card
from pipeline.runtime.stage import Stage, run
from pipeline.store.fingerprint import file_digest
from pipeline.store.folder import fresh
from pipeline.store.params import read_model_options

if TYPE_CHECKING:
    from pipeline.models.loading import Checkpoint


def main(stage: Stage, name: str) -> None:
    settings = ModelSettings.parse(read_model_options(name, "source"), f"models.{name}")
    pin = pin_format(name).read(PINS)
    if not pin.rows:
        _write_model(stage, name, settings, pin)
    elif not (source := local_file(settings.source)):
        raise InputError(f"there is no file {settings.source}. Restore it, or `dvc pull`.")
    elif {source.name: file_digest(stage.watch(source))} != pin.files:
        raise InputError(f"{source} changed during the run. Run it again.")
    else:
        write_given(MODELS / name, source, pin.rows)


def _write_model(stage: Stage, name: str, settings: ModelSettings, pin: Pin) -> None:
    from pipeline.models.chat import chat_of
    from pipeline.models.inspecting import inspected, random_twin
    from pipeline.models.loading import backend_of

    checkpoint, copies = _pinned_checkpoint(stage, name, settings, pin)
    tokenizer = checkpoint.tokenizer
    hub_id, commit = checkpoint.hub_source
    card = replace(
        inspected(checkpoint),
        revision=commit,
        trust_remote_code=settings.trust_remote_code,
        declaration=checkpoint.declaration(),
    )
    if settings.random_weights:
        body, card = random_twin(checkpoint, card, settings.seed, settings.precision or "float32")
        copies = {Path(place.name): file for place, file in copies.items() if file.suffix == ".py"}
    else:
        card = replace(card, hub_id=hub_id)

    output = MODELS / name
    write_card(output, card, backend_of(tokenizer), chat_of(tokenizer))
    for place, file in copies.items():
        # A source that is a copy of one of these folders has a card of its own.
        if file.name not in CARD_FILES:
            shutil.copyfile(file, fresh(output / place))
    if settings.random_weights:
        body.save_pretrained(output)
        tokenizer.save_pretrained(output)


def _pinned_checkpoint(
    stage: Stage, name: str, settings: ModelSettings, pin: Pin
) -> tuple["Checkpoint", dict[Path, Path]]:
    """The checkpoint, and its local files by their place in the model's folder."""
    from pipeline.models.loading import Checkpoint

    key = f"models.{name}.source"
    location, adapter, copies = settings.source, None, {}
    if pin.files:
        folder = _present(local_folder(settings.source), settings.source, key)
        copies = _unchanged_files(stage, folder, pin)
        location = str(folder)
        adapter = Adapter.in_folder(folder)
    elif pin.commit and pin.base:
        adapter = Adapter.on_hub(settings.source, pin.commit)
        if adapter is None:
            raise InputError(f"{key}: the adapter could not be fetched from the hub.")
    if not (adapter and pin.base):
        return Checkpoint(location, pin.commit, settings.trust_remote_code, adapter), copies

    location = adapter.base_name
    if pin.base.files:
        folder = _present(adapter.base_folder(), adapter.base_name, key)
        location = str(folder)
        for place, file in _unchanged_files(stage, folder, pin.base).items():
            copies[STORED_BASE / place] = file
    return Checkpoint(location, pin.base.commit, settings.trust_remote_code, adapter), copies


def _present(folder: Path | None, source: str, key: str) -> Path:
    if folder is None:
        raise InputError(f"{key}: no folder {source}. Restore it, or `dvc pull`.")
    return folder


def _unchanged_files(stage: Stage, folder: Path, pin: Pin) -> dict[Path, Path]:
    files = {}
    for name, sha256 in (pin.files or {}).items():
        if file_digest(stage.watch(folder / name)) != sha256:
            raise InputError(f"{folder / name} changed during the run. Run it again.")
        files[Path(name)] = folder / name
    return files


if __name__ == "__main__":
    run("model", main)
