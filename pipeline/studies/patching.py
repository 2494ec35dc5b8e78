"""The params of a study that patches models between the user's prompts, for `init --patch`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.analyses.patching.compute.pairs import region_names
from pipeline.analyses.patching.compute.table import read_pairs
from pipeline.analyses.patching.settings import PatchOptions
from pipeline.corpora.sources import notes_to_warn_of
from pipeline.errors import InputError, warn
from pipeline.studies.own import OwnStudy, free_name, model_entry
from pipeline.studies.project import study_params

_COLUMN_KEYS = ("clean_column", "corrupt_column", "right_column", "wrong_column")
_NAME_BY_FLAGS = (
    "Name the columns of the clean prompt, the corrupt prompt, the right answer and the wrong "
    'answer, in that order, as in --patch-columns "clean,corrupt,right,wrong". For a good and a '
    "bad sentence in each row, give --minimal-pairs context or answer."
)


def pair_keys(columns: str | None, minimal_pairs: str | None) -> dict[str, str]:
    """Turns the flags --patch-columns and --minimal-pairs into keys of an entry."""
    keys = {"minimal_pairs": minimal_pairs} if minimal_pairs else {}
    names = [name.strip() for name in columns.split(",")] if columns else []
    if names and (len(names) != len(_COLUMN_KEYS) or not all(names)):
        raise InputError("--patch-columns takes four names, as in clean,corrupt,right,wrong.")
    return keys | dict(zip(_COLUMN_KEYS, names, strict=False))


def patching_study(
    file: Path, models: Sequence[str], options: Mapping[str, Any], home: Path, precision: str | None
) -> OwnStudy:
    """Plans a study with an entry under `patch` for each model.

    Args:
        file: The pairs of prompts.
        models: Hub ids or folders.
        options: How to read the file, as keys of the entry.
        home: The study's folder for the file's copy, which decides whether that is shared.
        precision: That of the models, if the user has chosen it.
    """
    pairs, info = read_pairs(file, PatchOptions.parse({"model": "", **options}), _NAME_BY_FLAGS)
    region_names(pairs)
    for guess in notes_to_warn_of(info):
        warn(guess)
    copy = home / file.resolve().name
    params = study_params("sample")
    params.update(models={}, corpora={}, patch={})
    for model in models:
        name = free_name(model, params["models"])
        params["models"][name] = model_entry(model, precision)
        entry = {"model": name, "source": copy.as_posix(), **options}
        params["patch"]["main" if len(models) == 1 else name] = entry
    return OwnStudy(params, {copy: file})
