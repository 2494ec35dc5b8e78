"""The params of a study of the user's own data and models, with nothing else in it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import guesses, read_source
from pipeline.errors import InputError, warn
from pipeline.models.sources import hub_commit, model_files
from pipeline.store.layout import at_home
from pipeline.studies.project import study_params


def own_study(
    data: Path, models: Sequence[str], options: Mapping[str, Any], home: Path
) -> tuple[Any, dict[Path, Path]]:
    """The params, and by their place in the study the files and folders to copy there.

    Args:
        data: The labelled file or folder.
        models: Hub ids, folders or .npy files.
        options: How to read the data, as keys of a corpus.
        home: The study's folder for the copies, which decides whether they are shared.
    """
    stream, info = read_source(data, ReadOptions.parse(options))
    columns = {name for sentence in stream for name in sentence.columns} - {*info.covariates}
    for guess in guesses(info):
        warn(guess)
    if not info.labels and not columns:
        raise InputError(
            f"{data} has no label to probe, for sentences or for words. See `layerscope check "
            f"{data}`. For tasks built from bare text, make a study without --data."
        )
    source = home / data.resolve().name
    params, copies = study_params("sample"), {source: data}
    params["models"] = {}
    for model in models:
        name = _free_name(model, params["models"])
        if model.lower().endswith(".npy"):
            if not at_home(model).is_file():
                raise InputError(f"{model}: no such file.")
            copies[copy := home / f"{name}.npy"] = at_home(model)
            entry = {"source": copy.as_posix(), "rows": source.as_posix()}
        elif at_home(model).is_dir():
            model_files(at_home(model))
            entry = {"source": at_home(model).resolve().as_posix()}
        else:
            hub_commit(model, None)
            entry = {"source": model}
        params["models"][name] = entry
    params["corpora"] = {"main": {"source": source.as_posix(), **options}}
    if len(models) == 1:
        # The default adds mean so that models share a pooling to be compared under.
        params["embed"]["pooling"] = ["auto"]
    params["similarity"].update(measures=[], pooling="auto")
    params["words"]["structural"] = False
    if not info.labels:
        params["tasks"]["build"] = "none"
        params["words"]["models"] = list(params["models"])
    return params, copies


def _free_name(model: str, taken: Mapping[str, object]) -> str:
    last = Path(model).resolve().name.lower().removesuffix(".npy")
    name = re.sub(r"[^a-z0-9]+", "_", last).strip("_")
    if not name[:1].isalpha() or name in ("size", "nfiles"):
        name = f"model_{name}".rstrip("_")
    while name in taken:
        name += "_2"
    return name
