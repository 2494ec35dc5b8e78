"""The report's vocabulary: one name for each thing, and one way to round each kind of score.

All analyses share the tables of names below. A name that is in none of them is shown with spaces
in place of its underscores, so a new analysis need not add to them.
"""

from collections.abc import Iterable

import pandas as pd

from pipeline.models.site_kinds import RESIDUAL, SITE_KINDS
from pipeline.stats.conventions import LOSS, OF_PROMPT

_METRICS = {
    "r2": "R²",
    "baseline_r2": "R² without surprisal",
    "r2_gain": "gain in R²",
    "log_likelihood_gain": "gain in log-likelihood",
    "uuas": "UUAS",
    "rmse": "RMSE",
    "auroc": "AUROC",
    "macro_f1": "macro-F1",
    "semeval_macro_f1": "official macro-F1",
    "tacred_micro_f1": "micro-F1",
    "span_f1": "span F1",
    "spearman": "Spearman's ρ",
    "distance_spearman": "Spearman's ρ",
    "depth_spearman": "Spearman's ρ",
    "information": "information (bits)",
    LOSS: "bits a token",
    "share": "share of answers",
    "share_of_gap": "share of the gap",
    "log_odds": "change in log-odds",
    "log_probability": "log-probability of what follows",
    "kl_divergence": "KL divergence (bits a token)",
}
CHANCE = "chance"
_CONDITIONS = {
    "majority": CHANCE,
    "mean": CHANCE,
    "surface": "surface forms",
    "length_frequency": "length and frequency",
    "between_entities": "the words between",
    "second_text": "the second text",
    "only_covariates": "the covariates",
    "covariates": "the covariates",
    "only_confidence": "the model's own confidence",
    "confidence": "the model's own confidence",
}
_PROBES = {
    "mlp": "MLP",
    "hidden_head": "hidden-head",
    "mlp_hidden_head": "hidden-head MLP",
    "mass_mean": "mass-mean",
    "token_mean": "token-mean",
    "token_max": "token-max",
}
SITE_DEFINITIONS = {
    "attention": "The attention output is what a block's attention adds to the residual stream.",
    "mlp": "The MLP output is what a block's MLP adds to the residual stream.",
    "heads": "A head's state is its slice of the input of the attention's output projection.",
    "neurons": "A neuron's state is one input of the MLP's last projection.",
}
_TEMPLATES = {
    None: "as a text to continue",
    "chat": "inside its chat template",
    "raw": "as a finished prompt, with its markers",
}
# These are written in percent, and their differences in points. All others get three decimals.
_SHARES = (
    "accuracy macro_f1 semeval_macro_f1 tacred_micro_f1 span_f1 uuas root_accuracy selectivity "
    "recall share repetition"
).split()


def metric_name(metric: str) -> str:
    """Names a metric for a reader, such as "R²" for `r2`."""
    return _METRICS.get(metric, metric.replace("_", " "))


def condition_name(condition: str) -> str:
    """Names a baseline or another condition for a reader, such as "chance" for `majority`.

    A condition that is already in words is left as it is, since it may hold the user's names.
    """
    if " " in condition:
        return condition
    if condition.startswith(OF_PROMPT):
        return f"the prompt's {condition_name(condition.removeprefix(OF_PROMPT))}"
    return _CONDITIONS.get(condition, condition.replace("_", " "))


def probe_name(probe: str) -> str:
    """Names a kind of probe for a reader, such as "MLP probe" for `mlp`."""
    kind = _PROBES.get(probe, probe.replace("_", " "))
    return f"{kind} probe"


def site_name(site: str) -> str:
    """Names a kind of site for a reader, such as "MLP output" for `mlp`."""
    return SITE_KINDS[site].title


def view_name(site: str, pooling: str) -> str:
    """Names a pooling for a reader, with its site unless that is the residual stream."""
    return pooling if site == RESIDUAL else f"{pooling} of the {site_name(site)}"


def template_phrase(template: str | None) -> str:
    """Says how a model read a text, as in "inside its chat template"."""
    return _TEMPLATES.get(template, f"inside the template {template!r}")


def capitalise_first(text: str) -> str:
    """Capitalises the first letter. Unlike `str.capitalize`, it leaves the others as they are."""
    return text[:1].upper() + text[1:]


def join_with_and(names: Iterable[str]) -> str:
    """Joins one or more names as in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def sorted_classes(classes: Iterable[str]) -> list[str]:
    """Sorts the distinct classes by name, but so that class 10 comes after class 9."""
    return sorted(set(classes), key=lambda name: (len(name) if name.isdecimal() else 0, name))


def paragraph(sentences: Iterable[str]) -> str:
    """Joins sentences, and says each only once."""
    return " ".join(dict.fromkeys(sentences))


def is_share(metric: str) -> bool:
    """Whether the metric is a fraction, which is shown in percent."""
    return metric in _SHARES


def round_score(value: float, metric: str, signed: bool = False) -> str:
    """Rounds a score as it is shown, without its unit. A missing score gives an empty text."""
    if pd.isna(value):
        return ""
    sign = "+" if signed else ""
    decimals = 1 if metric == "perplexity" else 3
    text = f"{100 * value:{sign}z.1f}" if is_share(metric) else f"{value:{sign}z.{decimals}f}"
    return text.replace("-", "−")


def axis_title(metric: str, changed: str = "") -> str:
    """Titles an axis of scores, with their unit.

    Args:
        metric: That of the scores.
        changed: For an axis of differences, the words that begin its title, such as "gain in".
    """
    unit = "points" if changed or metric == "selectivity" else "%"
    title = f"{changed} {metric_name(metric)}".strip()
    return f"{title} ({unit})" if is_share(metric) else title
