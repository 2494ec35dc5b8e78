"""Reading params.yaml the way DVC does."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pipeline.errors import InputError

PARAMS = Path("params.yaml")
# The groups whose entries each read a `source` of sentences.
DATA_GROUPS = ("corpora", "finetune", "surprisal")


def read_params(path: Path = PARAMS) -> dict[str, Any]:
    try:
        params = YAML(typ="safe").load(path)
    except FileNotFoundError:
        raise InputError(f"There is no {path} here. Run this in a study's folder.") from None
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(params, dict):
        raise InputError(f"{path} must hold sections such as `models:` and `corpora:`.")
    return _sorted(params)


def _sorted(params: dict[str, Any]) -> dict[str, Any]:
    """DVC does not see the order of keys, so no stage may."""
    return {
        key: _sorted(params[key]) if isinstance(params[key], dict) else params[key]
        for key in sorted(params, key=str)
    }


def lineage(finetune: dict[str, Any], name: str) -> list[str]:
    """A model, its base, the base of that, and so on. A cycle ends on the name that repeats."""
    names = [name]
    while names[-1] in finetune and names[-1] not in names[:-1]:
        names.append(finetune[names[-1]]["base"])
    return names
