"""Reading params.yaml the way DVC does, and listing the models and dumps that it asks for.

Params are plain dicts here. The classes of settings check them when a stage starts.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, YAMLError

from pipeline.errors import InputError
from pipeline.store.layout import DERIVED
from pipeline.store.migrations import PARAMS_VERSION, migrate_params

PARAMS = Path("params.yaml")
Params = dict[str, Any]


def read_params(path: Path = PARAMS) -> Params:
    """Reads a study's params, as `parse_params` gives them."""
    try:
        return parse_params(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"There is no {path} here. Run this in a study's folder.") from None


def parse_params(content: bytes) -> Params:
    """Parses the bytes of params.yaml, migrates them to today's version, and sorts their keys.

    Raises:
        InputError: If they are no mapping in YAML, or are of a newer version.
    """
    try:
        params = YAML(typ="safe").load(content)
    except YAMLError as error:
        raise InputError(f"{PARAMS} is not valid YAML: {error}") from None
    if not isinstance(params, dict):
        raise InputError(f"{PARAMS} must hold sections such as `models:` and `corpora:`.")
    version = params.get("version", 1)
    if version not in range(1, PARAMS_VERSION + 1):
        raise InputError(
            f"{PARAMS} has version {version}, and this Layerscope reads up to {PARAMS_VERSION}."
        )
    if version < PARAMS_VERSION:
        migrate_params(params)
    return _sort_keys(params)


def _sort_keys(params: Params) -> Params:
    """Sorts the keys at every depth. DVC does not see their order, so no stage may see it."""
    ordered = {}
    for key in sorted(params, key=str):
        value = params[key]
        ordered[key] = _sort_keys(value) if isinstance(value, dict) else value
    return ordered


def look_up(params: Any, key: str) -> Any:
    """Returns the value under a dotted key such as `probe.l2`, or None if there is none."""
    for part in key.split("."):
        params = params.get(part) if isinstance(params, dict) else None
    return params


def model_option_file(name: str, part: str) -> Path:
    """Returns the file in which `locate` stores one part of a model's options.

    A stage depends on the part that it needs, so a change to another part does not rerun it.

    Args:
        name: The model's name in the params.
        part: Such as `source`, `prompt` or `precision`.
    """
    return DERIVED / "pins" / "options" / f"{name}.{part}.json"


def read_model_options(name: str, part: str) -> Any:
    """Reads the part of a model's options that `model_option_file` names."""
    path = model_option_file(name, part)
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Run `dvc pull` or `dvc repro`.") from None


def models_by_unit(params: Params) -> dict[str, list[str]]:
    """Lists the models that embed sentences, and those that embed words.

    A later model is side a of a comparison, so a tuned model comes after its base.
    """
    tuned = params["finetune"]
    names = sorted([*params["models"], *tuned])
    names.sort(key=lambda name: len(lineage(tuned, name)))
    return {"sentence": names, "word": params["words"]["models"]}


class Place(NamedTuple):
    """One model's vectors of one corpus's sentences or words."""

    model: str
    corpus: str
    unit: str


def dump_places(params: Params) -> list[Place]:
    """Lists every dump that the params ask for, corpus by corpus."""
    places = []
    for corpus in params["corpora"]:
        for unit, models in models_by_unit(params).items():
            places += [Place(model, corpus, unit) for model in models]
    return places


def lineage(finetune: Params, name: str) -> list[str]:
    """Lists a model, its base, the base of that, and so on.

    If the bases form a cycle, the list ends with the first name that repeats.

    Args:
        finetune: The params under `finetune`.
        name: The model to start from, which need not be a tuned one.
    """
    names = [name]
    while names[-1] in finetune and names[-1] not in names[:-1]:
        names.append(finetune[names[-1]]["base"])
    return names
