"""What the params ask of each model, in a part for each stage that cares.

So a model's new pooling does not tokenize again, and the study's does not rerun a model that has
its own.
"""

import re
from typing import Any

from pipeline.models.settings import OVERRIDES, PROMPT_KEYS
from pipeline.store.params import Params, lineage

_LATEX = (
    r"(?:n(?:abla|e[gq]?|ewline|oindent|ot|otin|u)"
    r"|t(?:an|anh|au|ext[a-z]*|frac|heta|ilde|imes|o|op|riangle))(?![A-Za-z])"
)
_ESCAPE = re.compile(rf"\\\\(?=[nt])|\\(?!{_LATEX})[nt]")
_MEANINGS = {"\\\\": "\\", "\\n": "\n", "\\t": "\t"}


def model_options(params: Params, name: str) -> dict[str, Params]:
    """By part. A tuned model has those of the model that it came from."""
    entry = params["models"][lineage(params["finetune"], name)[-1]]
    own = {key: entry[key] for key in OVERRIDES if entry.get(key) is not None}
    study = {key: value for key, value in (params.get("embed") or {}).items() if value is not None}
    if own.get("template", "chat") != "chat":
        study.pop("system", None)
        study.pop("chat_template_kwargs", None)
    merged = dict(sorted((study | own).items()))
    embed = {key: value for key, value in merged.items() if key not in PROMPT_KEYS}
    precision = {"precision": own["precision"]} if "precision" in own else {}
    source = {key: value for key, value in entry.items() if key not in OVERRIDES}
    return {
        "source": source | precision if entry.get("random_weights") else source,
        "prompt": {key: _with_line_breaks(merged[key]) for key in PROMPT_KEYS if key in merged},
        "embed": embed,
        "words.embed": {key: value for key, value in embed.items() if key != "pooling"},
        "precision": precision,
    }


def _with_line_breaks(value: Any) -> Any:
    """Reads \\n and \\t in a prompt, as YAML's double quotes do and `dvc exp run -S` does not.

    LaTeX's commands, such as \\neq and \\text, stay as they are. So does a string with a real
    line break, since whoever wrote it had no need of the escape.
    """
    if isinstance(value, dict):
        return {key: _with_line_breaks(inner) for key, inner in value.items()}
    if not isinstance(value, str) or "\n" in value:
        return value
    return _ESCAPE.sub(lambda escape: _MEANINGS[escape[0]], value)
