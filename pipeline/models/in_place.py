"""A large local checkpoint, whose weights a study reads where they lie.

The model's folder in the study then has the card, the config and the tokenizer, and lists the hash
of each of the checkpoint's files. So DVC reruns what it must, without holding the weights.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from pipeline.errors import InputError
from pipeline.models.adapter import Adapter
from pipeline.models.sources import local_folder
from pipeline.models.stored import MODELS, STORED_BASE, WEIGHT_SUFFIXES, read_in_place
from pipeline.store.known_hashes import watched_digest
from pipeline.store.layout import expand_home
from pipeline.store.params import model_option_file

# A checkpoint with more bytes of weights than this is not copied, unless `keep_copy` asks for it.
LARGEST_COPIED = 2_000_000_000


def stays_in_place(files: Iterable[Path], keep_copy: bool | None) -> bool:
    """Decides whether the checkpoint with these files is left where it is."""
    if keep_copy is not None:
        return not keep_copy
    weights = [file for file in files if file.suffix in WEIGHT_SUFFIXES]
    return sum(file.stat().st_size for file in weights) > LARGEST_COPIED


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
            f"that checkpoint, name it in `models.{name}.source` and run `dvc repro`. Or ask its "
            f"owner to set `models.{name}.keep_copy: true`, run `dvc repro` and push."
        )
    for file, sha256 in files.items():
        if watched_digest(folder / file) != sha256:
            raise InputError(
                f"{folder / file} has changed since '{name}' was pinned. Restore it, or run "
                "`dvc repro` to study the new checkpoint."
            )
    return folder
