"""What the params ask of each model, in a part for each stage that cares.

So a model's new pooling does not tokenize again, and the study's does not rerun a model that has
its own.
"""

from pipeline.models.settings import OVERRIDES
from pipeline.stages.params import Params, lineage

_PROMPT = ("template", "system")


def model_options(params: Params, name: str) -> dict[str, Params]:
    """By part. A tuned model has those of the model that it came from."""
    entry = params["models"][lineage(params["finetune"], name)[-1]]
    own = {key: entry[key] for key in OVERRIDES if entry.get(key) is not None}
    study = {key: value for key, value in (params.get("embed") or {}).items() if value is not None}
    if own.get("template", "chat") != "chat":
        study.pop("system", None)
    merged = dict(sorted((study | own).items()))
    embed = {key: value for key, value in merged.items() if key not in _PROMPT}
    precision = {"precision": own["precision"]} if "precision" in own else {}
    source = {key: value for key, value in entry.items() if key not in OVERRIDES}
    return {
        "source": source | precision if entry.get("random_weights") else source,
        "prompt": {key: merged[key] for key in _PROMPT if key in merged},
        "embed": embed,
        "words.embed": {key: value for key, value in embed.items() if key != "pooling"},
        "precision": precision,
    }
