"""A large local checkpoint, whose weights a study reads where they lie.

The model's folder in the study then has the card, the config and the tokenizer, and lists the hash
of each of the checkpoint's files. So DVC reruns what it must, without holding the weights.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from pipeline.errors import InputError
from pipeline.models.adapter import STORED_BASE, Adapter
from pipeline.models.sources import local_folder
from pipeline.models.stored import MODELS
from pipeline.store.fingerprint import digest
from pipeline.store.known_hashes import known_digest, watched_digest
from pipeline.store.layout import expand_home
from pipeline.store.manifest import Format, Record
from pipeline.store.params import model_option_file

# A checkpoint with more bytes of weights than this is not copied, unless `keep_copy` asks for it.
LARGEST_COPIED = 2_000_000_000
WEIGHT_SUFFIXES = (".safetensors", ".bin")


class InPlace(Record):
    """The files that stay outside the study.

    Attributes:
        own: The SHA-256 of each file of the model's `source`, if that stays outside.
        base: The same for the base of an adapter.
    """

    own: dict[str, str] = {}
    base: dict[str, str] = {}


IN_PLACE = Format("checkpoint in place", 1, InPlace, "layerscope_in_place.json")


def stays_in_place(files: Iterable[Path], keep_copy: bool | None) -> bool:
    """Decides whether the checkpoint with these files is left where it is."""
    if keep_copy is not None:
        return not keep_copy
    weights = [file for file in files if file.suffix in WEIGHT_SUFFIXES]
    return sum(file.stat().st_size for file in weights) > LARGEST_COPIED


def read_in_place(model: Path) -> InPlace:
    """Reads what a model's folder leaves outside the study, which is usually nothing."""
    return IN_PLACE.read(model) if (model / IN_PLACE.file).exists() else InPlace()


def weight_digests(model: Path) -> dict[str, str]:
    """Returns the SHA-256 of each file of weights that stays outside, by its place in a copy."""
    in_place = read_in_place(model)
    places = in_place.own | {f"{STORED_BASE}/{name}": sha for name, sha in in_place.base.items()}
    return {place: sha for place, sha in places.items() if place.endswith(WEIGHT_SUFFIXES)}


def file_digests(model: Path) -> dict[str, str]:
    """Returns the SHA-256 of each file that a model's folder has, or would have as a full copy."""
    digests = weight_digests(model)
    for file in model.rglob("*"):
        if file.is_file() and file.name != IN_PLACE.file:
            digests[file.relative_to(model).as_posix()] = known_digest(file)
    return dict(sorted(digests.items()))


def model_digest(model: Path) -> str:
    """Returns one digest of a model's folder, which is the same with a copy and without."""
    return digest(list(file_digests(model).items()))


def checkpoint_folders(model: Path) -> tuple[Path, Path]:
    """Returns the folders from which to load a study's model, and any local base of its adapter.

    Raises:
        InputError: If a checkpoint that stays outside is missing, or is not the pinned one.
    """
    in_place = read_in_place(model)
    own = model
    base = model / STORED_BASE
    if not in_place.own and not in_place.base:
        return own, base
    study = model.absolute().parents[len(MODELS.parts)]
    source = json.loads((study / model_option_file(model.name, "source")).read_bytes())["source"]
    # A worker or a notebook may run in another folder than the study.
    folder = local_folder(str(study / expand_home(source))) or local_folder(source)
    if in_place.own:
        own = _require_pinned(folder, in_place.own, model.name, source)
    if in_place.base:
        adapter = Adapter(folder or model)
        base = _require_pinned(adapter.base_folder(), in_place.base, model.name, adapter.base_name)
    return own, base


def _require_pinned(folder: Path | None, files: Mapping[str, str], name: str, source: str) -> Path:
    """Returns `folder` if it has exactly these files' contents. `name` is that of the model."""
    if folder is None or not all((folder / file).is_file() for file in files):
        raise InputError(
            f"The weights of '{name}' are not in {source}, and the study has no copy of them. Get "
            f"that checkpoint and name it in `models.{name}.source`, or ask its owner to set "
            f"`models.{name}.keep_copy: true`, run `dvc repro` and push."
        )
    for file, sha256 in files.items():
        if watched_digest(folder / file) != sha256:
            raise InputError(
                f"{folder / file} has changed since '{name}' was pinned. Restore it, or run "
                "`dvc repro` to study the new checkpoint."
            )
    return folder
