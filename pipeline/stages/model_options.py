"""What the params ask of each model, divided into a part for each stage that depends on it.

A model's entry may override keys of `embed`. Merging the two here, and dividing the result, keeps
DVC from rerunning too much. A model's new pooling does not tokenize again, and the study's new
pooling does not rerun a model that sets its own.
"""

import re
from typing import Any

from pipeline.analyses.registry import analyses
from pipeline.models.settings import CHAT_KEYS, OVERRIDES, PROMPT_KEYS
from pipeline.store.params import Params, lineage

# The LaTeX commands that start with n or t, and so look like an escape.
_LATEX_COMMAND = (
    r"(?:n(?:abla|e[gq]?|ewline|oindent|ot|otin|u)"
    r"|t(?:an|anh|au|ext[a-z]*|frac|heta|ilde|imes|o|op|riangle))(?![A-Za-z])"
)
# A doubled backslash before n or t, or else \n or \t where it starts no such command.
_ESCAPE = re.compile(rf"\\\\(?=[nt])|\\(?!{_LATEX_COMMAND})[nt]")
_ESCAPED_CHARACTERS = {"\\\\": "\\", "\\n": "\n", "\\t": "\t"}


def model_options(params: Params, name: str) -> dict[str, Params]:
    """Returns a model's options by part. A tuned model has those of the model that it came from.

    Returns:
        `source` for making the model's folder, `prompt` for tokenizing, `embed` and `words.embed`
        for embedding, and `precision` for the other stages that run the model.
    """
    original = lineage(params["finetune"], name)[-1]
    entry = params["models"][original]
    overrides = {key: entry[key] for key in OVERRIDES if entry.get(key) is not None}
    merged = _merge_with_study(params.get("embed") or {}, overrides)

    precision = {"precision": overrides["precision"]} if "precision" in overrides else {}
    source = {key: value for key, value in entry.items() if key not in OVERRIDES}
    if entry.get("random_weights"):
        # Random weights are drawn in the model's precision, so its folder depends on that.
        source |= precision
    embed = {key: value for key, value in merged.items() if key not in PROMPT_KEYS}
    token_layers = embed.pop("token_layers", "auto")
    word_embed = {key: value for key, value in embed.items() if key != "pooling"}
    if any(analysis.reads_tokens(params) for analysis in analyses()):
        embed["token_layers"] = token_layers
    return {
        "source": source,
        "prompt": {key: _expand_escapes(merged[key]) for key in PROMPT_KEYS if key in merged},
        "embed": embed,
        "words.embed": word_embed,
        "precision": precision,
    }


def _merge_with_study(study_embed: Params, overrides: Params) -> Params:
    """Returns the study's `embed` with a model's overrides, sorted by key."""
    defaults = {key: value for key, value in study_embed.items() if value is not None}
    if overrides.get("template", "chat") != "chat":
        # These go only with a chat template, which this model has opted out of.
        for key in CHAT_KEYS:
            defaults.pop(key, None)
    merged = defaults | overrides
    return dict(sorted(merged.items()))


def _expand_escapes(value: Any) -> Any:
    """Reads \\n and \\t in a prompt, as YAML's double quotes do and `dvc exp run -S` does not.

    LaTeX's commands, such as \\neq and \\text, stay as they are. So does a string with a real
    line break, since whoever wrote it had no need of the escape.
    """
    if isinstance(value, dict):
        return {key: _expand_escapes(inner) for key, inner in value.items()}
    if not isinstance(value, str) or "\n" in value:
        return value
    return _ESCAPE.sub(lambda escape: _ESCAPED_CHARACTERS[escape[0]], value)
