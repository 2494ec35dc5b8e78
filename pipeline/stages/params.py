"""Reading params.yaml the way DVC does."""

import json
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pipeline.errors import InputError
from pipeline.store.folder import fresh

PARAMS = Path("params.yaml")
# The groups whose entries each read a `source` of sentences.
DATA_GROUPS = ("corpora", "finetune", "surprisal")
# Those that params.yaml may lack.
OPTIONAL_GROUPS = ("transfer", "concepts", "interventions")
_OPTIONAL_KEYS = "probe.beyond_layer probe.keep probe.metric report.draws tasks.splits words.kinds"
# Optional keys that a stage depends on, each through a file that the `options` stage writes.
OPTIONS = {
    key: Path(f"data/.options/{key}.json") for key in (*_OPTIONAL_KEYS.split(), *OPTIONAL_GROUPS)
}
MODEL_OPTIONS = Path("data/.options/models")
Params = dict[str, Any]


def read_params(path: Path = PARAMS) -> Params:
    try:
        params = YAML(typ="safe").load(path)
    except FileNotFoundError:
        raise InputError(f"There is no {path} here. Run this in a study's folder.") from None
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(params, dict):
        raise InputError(f"{path} must hold sections such as `models:` and `corpora:`.")
    return _sorted(params)


def _sorted(params: Params) -> Params:
    """DVC does not see the order of keys, so no stage may."""
    return {
        key: _sorted(params[key]) if isinstance(params[key], dict) else params[key]
        for key in sorted(params, key=str)
    }


def write_option(key: str, value: object) -> None:
    name = key.partition(".")[2]
    section = {} if value is None else {name: value} if name else value
    fresh(OPTIONS[key]).write_text(json.dumps(section), encoding="utf-8")


def read_option(key: str) -> Any:
    """The section with no other key than this, if it names one. Empty if params.yaml lacks it."""
    return _read_json(OPTIONS[key])


def model_option_file(name: str, part: str) -> Path:
    return MODEL_OPTIONS / f"{name}.{part}.json"


def read_model_options(name: str, part: str) -> Any:
    return _read_json(model_option_file(name, part))


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise InputError(f"{path} is missing. Run `dvc pull` or `dvc repro`.") from None


def lineage(finetune: Params, name: str) -> list[str]:
    """A model, its base, the base of that, and so on. A cycle ends on the name that repeats."""
    names = [name]
    while names[-1] in finetune and names[-1] not in names[:-1]:
        names.append(finetune[names[-1]]["base"])
    return names
