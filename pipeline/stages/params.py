"""Reading params.yaml the way DVC does."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pipeline.errors import InputError

PARAMS = Path("params.yaml")


def read_params(path: Path = PARAMS) -> dict[str, Any]:
    try:
        params = YAML(typ="safe").load(path)
    except FileNotFoundError:
        raise InputError(f"There is no {path} here. Run this in a study's folder.") from None
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(params, dict):
        raise InputError(f"{path} must hold sections such as `models:` and `corpora:`.")
    return params
