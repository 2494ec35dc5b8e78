"""Reading params.yaml the way DVC does."""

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
    """With sorted keys, and in today's version."""
    try:
        return parse_params(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"There is no {path} here. Run this in a study's folder.") from None


def parse_params(content: bytes) -> Params:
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
    return _sorted(params)


def _sorted(params: Params) -> Params:
    """DVC does not see the order of keys, so no stage may."""
    return {
        key: _sorted(params[key]) if isinstance(params[key], dict) else params[key]
        for key in sorted(params, key=str)
    }


def look_up(params: Any, key: str) -> Any:
    """The value under a dotted key, or None."""
    for part in key.split("."):
        params = params.get(part) if isinstance(params, dict) else None
    return params


def model_option_file(name: str, part: str) -> Path:
    return DERIVED / "pins" / "options" / f"{name}.{part}.json"


def read_model_options(name: str, part: str) -> Any:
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
    """A model, its base, the base of that, and so on. A cycle ends on the name that repeats."""
    names = [name]
    while names[-1] in finetune and names[-1] not in names[:-1]:
        names.append(finetune[names[-1]]["base"])
    return names
