"""Finds every source, and pins what each model and entry of the params stands for.

A pin is a small file that changes only when what it stands for does. Other stages depend on pins,
because DVC cannot depend on a hub id or on a file that may not exist. All of them wait for this
stage, so its check of the params comes first.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.analyses.registry import analyses
from pipeline.analyses.study import (
    analysis_groups,
    analysis_sections,
    naming_keys,
    with_empty_groups,
)
from pipeline.errors import InputError
from pipeline.models.given_rows import given_keys
from pipeline.models.pinning import pin_model, pin_vectors
from pipeline.models.settings import ModelSettings
from pipeline.models.stored import PINS, TUNING_PIN, Pin, Tuning, pin_format
from pipeline.runtime.stage import Stage, run
from pipeline.runtime.user_code import CodePin, code_pin_format, pin_user_code
from pipeline.stages.model_options import model_options
from pipeline.stages.outputs import remove_unnamed_outputs
from pipeline.store.cache import pack, unpack
from pipeline.store.fingerprint import digest, file_state
from pipeline.store.folder import fresh, prune
from pipeline.store.manifest import Format
from pipeline.store.params import model_option_file
from pipeline.store.shared_sources import (
    COPIES,
    bring_from_original,
    copy_shared,
    restore_shared,
    shared_among,
)
from pipeline.store.sources import named_sources, require_sources
from pipeline.store.switches import LOCAL_MODEL


def main(stage: Stage) -> None:
    """Gathers the sources, writes the pins, and removes the outputs that the params have lost."""
    _gather_sources(stage)
    model_pins = {name: _pin_model(stage, name) for name in stage.param("models")}
    code_pins = _pin_code(stage)
    _switch_on_for_local_files(list(model_pins.values()), list(code_pins.values()))

    files = _write_model_options(stage)
    for name, pin in (model_pins | _pin_entries(stage)).items():
        files.append(_write_pin(pin_format(name), pin))
    for stage_name, code_pin in code_pins.items():
        files.append(_write_pin(code_pin_format(stage_name), code_pin))
    files.append(_write_pin(TUNING_PIN, Tuning(has_tuned_models=bool(stage.param("finetune")))))
    prune(PINS, files)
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
    if stage.private:
        copy_shared([])
    else:
        copy_shared([stage.watch(path) for path in shared])
    if not any(COPIES.iterdir()):
        # DVC would open every run with a warning that the folder is empty.
        (COPIES / ".keep").touch()


def _pin_model(stage: Stage, name: str) -> Pin:
    """Finds a model's commit on the hub, or hashes its local files."""
    settings = stage.settings(ModelSettings, f"models.{name}")
    try:
        if settings.rows:
            return pin_vectors(name, settings, partial(_row_keys, stage))
        return pin_model(name, settings)
    except InputError as error:
        raise InputError(f"models.{name}.source: {error}") from None


def _pin_code(stage: Stage) -> dict[str, CodePin]:
    """Pins the user's own code and optional files, by the stage that reads them."""
    params = with_empty_groups(stage.params("words", *analysis_sections(), *analysis_groups()))
    pins = {}
    for analysis in analyses():
        files = analysis.user_files(params)
        for stage_name, names in analysis.user_code(params).items():
            pins[stage_name] = pin_user_code(names, files.get(stage_name, ()))
    return pins


def _pin_entries(stage: Stage) -> dict[str, Pin]:
    """Pins the study's privacy, and the params of each named entry.

    DVC's run cache is blind to a key named `size` or `nfiles` at any depth, but not to its digest.
    """
    pins = {"study.privacy": Pin(request=digest(stage.private))}
    for group in ("corpora", *analysis_groups(), "report.paper"):
        for name, entry in (stage.param(group) or {}).items():
            pins[f"{group}.{name}"] = Pin(request=digest(entry))
    return pins


def _switch_on_for_local_files(model_pins: list[Pin], code_pins: list[CodePin]) -> None:
    """Has DVC run this stage every time if it pins local files, which DVC cannot see change."""
    has_local_model = any(pin.files or (pin.base and pin.base.files) for pin in model_pins)
    has_user_code = any(pin.digests for pin in code_pins)
    has_changed = LOCAL_MODEL.turn(has_local_model or has_user_code)
    if has_changed and has_local_model:
        print("dvc.yaml now has every run look at the local model's files. Commit that change.")
    elif has_changed and has_user_code:
        print("dvc.yaml now has every run look for edits of your own files. Commit that change.")


def _write_pin(pin_file: Format[Any], content: object) -> Path:
    pin_file.write(PINS, content)
    return PINS / pin_file.file


def _write_model_options(stage: Stage) -> list[Path]:
    """Writes what each model's stages take from `embed` and from its entry. Returns the files."""
    params = stage.params("models", "finetune", "embed", "probe")
    files = []
    for name in (*params["models"], *params["finetune"]):
        for part, values in model_options(params, name).items():
            file = model_option_file(name, part)
            fresh(file).write_text(json.dumps(values), encoding="utf-8")
            files.append(file)
    return files


def _row_keys(stage: Stage, vectors: Path, rows: Path) -> list[str]:
    """Gives the key of each row of given vectors, from the cache if neither file has changed."""
    corpora = stage.param("corpora")
    entry = stage.cache.under(file_state(vectors), file_state(stage.watch(rows)), corpora)
    arrays = entry.get(lambda: {"keys": pack(given_keys(vectors, rows, corpora))}, "lists of rows")
    return list(unpack(arrays["keys"]))


if __name__ == "__main__":
    run("locate", main)
