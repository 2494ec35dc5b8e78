"""Finds every source, and pins what each model and entry of the params stands for.

All other stages wait for this one, so its check of the params comes first.
"""

import json
from functools import partial
from pathlib import Path

from pipeline.analyses.probing.stored import TUNING_PIN, Tuning
from pipeline.analyses.study import analysis_groups, naming_keys
from pipeline.errors import InputError
from pipeline.models.given_rows import given_keys
from pipeline.models.pinning import pin_model, pin_vectors
from pipeline.models.settings import ModelSettings
from pipeline.models.stored import PINS, Pin, pin_format
from pipeline.runtime.stage import Stage, run
from pipeline.stages.model_options import model_options
from pipeline.stages.outputs import remove_unnamed_outputs
from pipeline.store.cache import packed, unpacked
from pipeline.store.fingerprint import digest, file_digest, file_state
from pipeline.store.folder import fresh, prune
from pipeline.store.params import model_option_file
from pipeline.store.shared_sources import (
    bring_from_original,
    copy_shared,
    restore_shared,
    shared_among,
)
from pipeline.store.sources import named_sources, require_sources
from pipeline.store.switches import LOCAL_MODEL


def main(stage: Stage) -> None:
    _gather_sources(stage)
    model_pins = {name: _pin_model(stage, name) for name in stage.param("models")}
    # DVC cannot depend on a source that may be a hub id, so it cannot see a local model change.
    has_local_model = any(pin.files or (pin.base and pin.base.files) for pin in model_pins.values())
    if LOCAL_MODEL.turn(has_local_model) and has_local_model:
        print("dvc.yaml now has every run look at the local model's files. Commit that change.")

    pins = model_pins | {"study.privacy": Pin(request=digest(stage.private))}
    # The run cache is blind to a key named `size` or `nfiles` at any depth, but not to its digest.
    for group in ("corpora", *analysis_groups(), "report.paper"):
        for name, entry in (stage.param(group) or {}).items():
            pins[f"{group}.{name}"] = Pin(request=digest(entry))
    for name, pin in pins.items():
        pin_format(name).write(PINS, pin)
    pin_files = [PINS / pin_format(name).file for name in pins]
    TUNING_PIN.write(PINS, Tuning(has_tuned_models=bool(stage.param("finetune"))))
    prune(PINS, [*pin_files, PINS / TUNING_PIN.file, *_write_model_options(stage)])
    remove_unnamed_outputs(stage.params(*naming_keys(), "report.paper"))


def _gather_sources(stage: Stage) -> None:
    """Puts in place the corpora that git does not carry, and gives DVC a copy of shared ones."""
    params = stage.params(*naming_keys())
    paths = [source.path for source in named_sources(params) if source.holds_text]
    for path in paths:
        bring_from_original(path)
    shared = shared_among(paths)
    restore_shared(shared)
    require_sources(params)
    copy_shared([] if stage.private else map(stage.watch, shared))


def _pin_model(stage: Stage, name: str) -> Pin:
    settings = stage.settings(ModelSettings, f"models.{name}")
    hash_of = partial(_file_hash, stage)
    try:
        if settings.rows:
            return pin_vectors(name, settings, hash_of, partial(_row_keys, stage))
        return pin_model(name, settings, hash_of)
    except InputError as error:
        raise InputError(f"models.{name}.source: {error}") from None


def _write_model_options(stage: Stage) -> list[Path]:
    """Writes what each model's stages take from `embed` and from its entry. Returns the files."""
    params = stage.params("models", "finetune", "embed")
    files = []
    for name in (*params["models"], *params["finetune"]):
        for part, values in model_options(params, name).items():
            file = model_option_file(name, part)
            fresh(file).write_text(json.dumps(values), encoding="utf-8")
            files.append(file)
    return files


def _file_hash(stage: Stage, file: Path) -> str:
    """Every run asks, so a file is read only if it has changed since the last."""
    piece = stage.cache.under(file_state(stage.watch(file)))
    arrays = piece.get(lambda: {"sha256": packed(file_digest(file))}, "hashes of files")
    return str(unpacked(arrays["sha256"]))


def _row_keys(stage: Stage, vectors: Path, rows: Path) -> list[str]:
    corpora = stage.param("corpora")
    piece = stage.cache.under(file_state(vectors), file_state(stage.watch(rows)), corpora)
    arrays = piece.get(
        lambda: {"keys": packed(given_keys(vectors, rows, corpora))}, "lists of rows"
    )
    return list(unpacked(arrays["keys"]))


if __name__ == "__main__":
    run("locate", main)
