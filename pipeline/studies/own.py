"""The params of a study of the user's own data and models, with nothing else in it.

`layerscope init --data` makes such a study. The data is read and each model is looked up first, so
that a mistake is reported before any folder is made.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import notes_to_warn_of, read_source
from pipeline.errors import InputError, warn
from pipeline.models.sources import (
    CONFIG,
    HubOutOfReach,
    hub_commit,
    model_files,
    optional_hub_file,
)
from pipeline.store.layout import expand_home
from pipeline.studies.project import study_params

# Below this many weights in the blocks, float32 is affordable, and more precise.
_LARGE_MODEL_WEIGHTS = 1_000_000_000


class OwnStudy(NamedTuple):
    """What `create_study` needs to make a study of the user's data.

    Attributes:
        params: The content of params.yaml.
        copies: The user's files and folders to copy in, by their place in the study.
    """

    params: Any
    copies: dict[Path, Path]


def own_study(
    data: Path,
    models: Sequence[str],
    options: Mapping[str, Any],
    home: Path,
    precision: str | None = None,
) -> OwnStudy:
    """Plans a study that probes these models for the labels in the data.

    Args:
        data: The labelled file or folder.
        models: Hub ids, folders or .npy files.
        options: How to read the data, as keys of a corpus.
        home: The study's folder for the copies, which decides whether they are shared.
        precision: That of the models, if the user has chosen it.
    """
    has_sentence_labels = _check_labels(data, options)
    corpus = home / data.resolve().name
    copies = {corpus: data}
    params = study_params("sample")
    params["models"] = {}
    for model in models:
        name = free_name(model, params["models"])
        if model.lower().endswith(".npy"):
            if not expand_home(model).is_file():
                raise InputError(f"{model}: no such file.")
            vectors = home / f"{name}.npy"
            copies[vectors] = expand_home(model)
            params["models"][name] = {"source": vectors.as_posix(), "rows": corpus.as_posix()}
        else:
            params["models"][name] = model_entry(model, precision)
    params["corpora"] = {"main": {"source": corpus.as_posix(), **options}}
    if len(models) == 1:
        # The default adds mean so that models share a pooling to be compared under.
        params["embed"]["pooling"] = ["auto"]
    params["similarity"].update(measures=[], pooling="auto")
    params["words"]["structural"] = False
    if not has_sentence_labels:
        params["tasks"]["build"] = "none"
        params["words"]["models"] = list(params["models"])
    return OwnStudy(params, copies)


def _check_labels(data: Path, options: Mapping[str, Any]) -> bool:
    """Reads the data, warns of any guess, and returns whether its sentences have labels.

    Raises:
        InputError: If neither its sentences nor its words have any.
    """
    sentences, info = read_source(data, ReadOptions.parse(options))
    word_columns: set[str] = set()
    for sentence in sentences:
        word_columns.update(sentence.columns)
    word_labels = word_columns - set(info.covariates)
    for guess in notes_to_warn_of(info):
        warn(guess)
    if not info.labels and not word_labels:
        raise InputError(
            f"{data} has no label to probe, for sentences or for words. See `layerscope check "
            f"{data}`. For tasks built from bare text, make a study without --data."
        )
    return bool(info.labels)


def model_entry(model: str, precision: str | None) -> dict[str, str]:
    """Checks that a model exists, and returns its params: a hub id, or a folder's absolute path.

    Unless the user has chosen a `precision`, a large model that is stored in bfloat16 gets that.
    """
    folder = expand_home(model)
    if folder.is_dir():
        model_files(folder)
        entry = {"source": folder.resolve().as_posix()}
        config: Path | None = folder / CONFIG
    else:
        entry = {"source": model}
        config = None
        with suppress(HubOutOfReach):
            config = optional_hub_file(model, hub_commit(model, None), CONFIG)
    if not precision and config and _is_large_in_bfloat16(config):
        entry["precision"] = "bfloat16"
        print(f"{model} is large and stored in bfloat16, so it gets `precision: bfloat16`.")
    return entry


def _is_large_in_bfloat16(config_file: Path) -> bool:
    """Tells whether a config is that of a large model which was saved in bfloat16."""
    try:
        config = json.loads(config_file.read_bytes())
        config |= config.get("text_config") or {}
        blocks = config.get("num_hidden_layers") or config["n_layer"]
        width = config.get("hidden_size") or config["n_embd"]
        # A usual block has twelve square matrices' worth of weights.
        is_large = 12 * blocks * width**2 >= _LARGE_MODEL_WEIGHTS
    except (OSError, ValueError, KeyError, TypeError):
        # An adapter has no config, and the `model` stage explains a damaged one.
        return False
    return is_large and "bfloat16" in (config.get("dtype"), config.get("torch_dtype"))


def free_name(model: str, taken: Mapping[str, object]) -> str:
    """Makes a valid name that is not yet taken from the last part of a model's source."""
    last_part = Path(model).resolve().name.lower().removesuffix(".npy")
    name = re.sub(r"[^a-z0-9]+", "_", last_part).strip("_")
    # DVC's run cache ignores any key named `size` or `nfiles`.
    if not name[:1].isalpha() or name in ("size", "nfiles"):
        name = f"model_{name}".rstrip("_")
    while name in taken:
        name += "_2"
    return name
