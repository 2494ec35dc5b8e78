"""The `model` stage, which makes the folder on which all of a model's later stages depend.

The folder gets the model's card and tokenizer, and a copy of any local files, so that DVC can hand
the model on. The weights of a hub model stay in the hub's cache, and those of a large local one
where they are. torch and transformers are imported only for a real model, so that given vectors
are copied without them.
"""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import InputError
from pipeline.models.adapter import Adapter
from pipeline.models.given import write_given
from pipeline.models.in_place import stays_in_place
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import local_file, local_folder
from pipeline.models.stored import (
    CARD_FILES,
    IN_PLACE,
    MODELS,
    PINS,
    STORED_BASE,
    WEIGHT_SUFFIXES,
    InPlace,
    Pin,
    pin_format,
    write_card,
)
from pipeline.runtime.stage import Stage, run
from pipeline.store.folder import fresh
from pipeline.store.known_hashes import watched_digest
from pipeline.store.params import read_model_options

if TYPE_CHECKING:
    from pipeline.models.loading import Checkpoint

# By its place in the model's folder, each local file that is to be copied there.
_Copies = dict[Path, Path]


def main(stage: Stage, name: str) -> None:
    """Writes the folder of the entry `models.<name>`, from what its pin names."""
    settings = ModelSettings.parse(read_model_options(name, "source"), f"models.{name}")
    pin = pin_format(name).read(PINS)
    if pin.rows:
        write_given(MODELS / name, _pinned_vectors(settings, pin), pin.rows)
    else:
        _write_model(name, settings, pin)


def _pinned_vectors(settings: ModelSettings, pin: Pin) -> Path:
    """Returns the file of given vectors, after checking that it is still the pinned one."""
    source = local_file(settings.source)
    if source is None:
        raise InputError(f"there is no file {settings.source}. Restore it, or `dvc pull`.")
    if {source.name: watched_digest(source)} != pin.files:
        raise InputError(f"{source} changed during the run. Run it again.")
    return source


def _write_model(name: str, settings: ModelSettings, pin: Pin) -> None:
    """Inspects the pinned model, and writes its folder or that of its random twin."""
    from pipeline.models.chat import extract_chat_template
    from pipeline.models.inspecting import inspect_checkpoint, random_twin
    from pipeline.models.loading import copy_backend_tokenizer

    checkpoint, copies = _pinned_checkpoint(name, settings, pin)
    tokenizer = checkpoint.tokenizer
    hub_id, commit = checkpoint.hub_source
    card = replace(
        inspect_checkpoint(checkpoint),
        revision=commit,
        trust_remote_code=settings.trust_remote_code,
        declaration=checkpoint.declaration(),
    )
    twin = None
    if settings.random_weights:
        twin, card = random_twin(checkpoint, card, settings.seed, settings.precision or "float32")
        # The twin is saved whole, so of the source it needs only the code.
        copies = {Path(place.name): file for place, file in copies.items() if file.suffix == ".py"}
    else:
        card = replace(card, hub_id=hub_id)
        copies = _leave_large_in_place(name, settings, pin, copies)

    output = MODELS / name
    write_card(output, card, copy_backend_tokenizer(tokenizer), extract_chat_template(tokenizer))
    for place, file in copies.items():
        # A source that came from a study has a card already, which must not replace this one.
        if file.name not in (*CARD_FILES, IN_PLACE.file):
            shutil.copyfile(file, fresh(output / place))
    if twin is not None:
        twin.save_pretrained(output)
        tokenizer.save_pretrained(output)


def _leave_large_in_place(name: str, settings: ModelSettings, pin: Pin, copies: _Copies) -> _Copies:
    """Lists any checkpoint that stays outside in the model's folder, and returns what to copy."""
    of_base = {place: file for place, file in copies.items() if place.parts[0] == STORED_BASE}
    own = {place: file for place, file in copies.items() if place not in of_base}
    parts = {"own": (own, pin), "base": (of_base, pin.base)}
    in_place = {}
    to_copy = dict(copies)
    for part, (files, part_pin) in parts.items():
        if files and part_pin and stays_in_place(files.values(), settings.keep_copy):
            in_place[part] = part_pin.files
            for place in files:
                if place.suffix in WEIGHT_SUFFIXES:
                    del to_copy[place]
    if in_place:
        IN_PLACE.write(MODELS / name, InPlace.model_validate(in_place))
        print(
            f"The weights of '{name}' are read where they lie, so keep them. `dvc push` sends them "
            f"only with `models.{name}.keep_copy: true`."
        )
    return to_copy


def _pinned_checkpoint(
    name: str, settings: ModelSettings, pin: Pin
) -> tuple["Checkpoint", _Copies]:
    """Returns the checkpoint that the pin names, and the local files of it and of its base."""
    from pipeline.models.loading import Checkpoint

    key = f"models.{name}.source"
    location = settings.source
    adapter = None
    copies: _Copies = {}
    if pin.files:
        folder = _require_folder(local_folder(settings.source), settings.source, key)
        copies = _pinned_files(folder, pin)
        location = str(folder)
        adapter = Adapter.in_folder(folder)
    elif pin.commit and pin.base:
        adapter = Adapter.on_hub(settings.source, pin.commit)
        if adapter is None:
            raise InputError(f"{key}: the adapter could not be fetched from the hub.")
    if adapter is None or pin.base is None:
        # It is a full model, or an adapter that lies beside its base.
        return Checkpoint(location, pin.commit, settings.trust_remote_code, adapter), copies

    base_location = adapter.base_name
    if pin.base.files:
        base_folder = _require_folder(adapter.base_folder(), adapter.base_name, key)
        base_location = str(base_folder)
        for place, file in _pinned_files(base_folder, pin.base).items():
            copies[STORED_BASE / place] = file
    return Checkpoint(base_location, pin.base.commit, settings.trust_remote_code, adapter), copies


def _require_folder(folder: Path | None, source: str, key: str) -> Path:
    """Returns `folder`, or says that the `source` under this key of the params is missing."""
    if folder is None:
        raise InputError(
            f"{key}: no folder {source}, which is read again whenever the model's params or "
            "Layerscope's code change. Restore it, or undo that change and `dvc pull`."
        )
    return folder


def _pinned_files(folder: Path, pin: Pin) -> _Copies:
    """Returns the folder's pinned files, after checking that none has changed."""
    files = {}
    for name, sha256 in (pin.files or {}).items():
        file = folder / name
        if watched_digest(file) != sha256:
            raise InputError(f"{file} changed during the run. Run it again.")
        files[Path(name)] = file
    return files


if __name__ == "__main__":
    run("model", main)
