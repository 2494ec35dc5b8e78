"""One name for each thing, and one way to write each kind of score."""

from collections.abc import Iterable

import pandas as pd

from pipeline.store.scores import LOSS
from pipeline.vectors.stored import RESIDUAL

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
}
_PROBES = {
    "mlp": "MLP",
    "hidden_head": "hidden-head",
    "mlp_hidden_head": "hidden-head MLP",
    "mass_mean": "mass-mean",
}
# Written in percent, and their differences in points. All else has three decimals.
_SHARES = (
    "accuracy macro_f1 semeval_macro_f1 tacred_micro_f1 span_f1 uuas root_accuracy selectivity"
).split()


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def spoken(condition: str) -> str:
    return _CONDITIONS.get(condition, condition.replace("_", " "))


def probe_name(probe: str) -> str:
    return f"{_PROBES.get(probe, probe.replace('_', ' '))} probe"


def view_name(site: str, pooling: str) -> str:
    """Names a pooling for a reader, with its site unless that is the residual stream."""
    return pooling if site == RESIDUAL else f"{pooling} of the {site} output"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def paragraph(sentences: Iterable[str]) -> str:
    """Joins sentences, and says each only once."""
    return " ".join(dict.fromkeys(sentences))


def is_share(metric: str) -> bool:
    return metric in _SHARES


def digits(value: float, metric: str, signed: bool = False) -> str:
    """Without its unit."""
    if pd.isna(value):
        return ""
    sign = "+" if signed else ""
    text = f"{100 * value:{sign}z.1f}" if is_share(metric) else f"{value:{sign}z.3f}"
    return text.replace("-", "−")


def bounds(low: float, high: float, metric: str, signed: bool = False) -> str:
    if pd.isna(low) or pd.isna(high):
        return ""
    return f" ({digits(low, metric, signed)} to {digits(high, metric, signed)})"


def level(value: float, metric: str, low: float | None = None, high: float | None = None) -> str:
    """Such as 84.6% (80.1 to 88.0)."""
    if metric == "selectivity":
        return change(value, metric, low, high)
    return _with_unit(value, metric, low, high, "%", signed=False)


def change(value: float, metric: str, low: float | None = None, high: float | None = None) -> str:
    """Such as +1.0 points (+0.5 to +1.6)."""
    return _with_unit(value, metric, low, high, " points", signed=True)


def amount(difference: float, metric: str) -> str:
    """Without its sign."""
    return change(abs(difference), metric).removeprefix("+")


def _with_unit(
    value: float, metric: str, low: float | None, high: float | None, unit: str, signed: bool
) -> str:
    if pd.isna(value):
        return ""
    interval = "" if low is None or high is None else bounds(low, high, metric, signed)
    return f"{digits(value, metric, signed)}{unit if is_share(metric) else ''}{interval}"


def axis_title(metric: str, changed: str = "") -> str:
    """`changed` begins the title of a difference, as `change in` does."""
    unit = "points" if changed or metric == "selectivity" else "%"
    title = f"{changed} {metric_name(metric)}".strip()
    return f"{title} ({unit})" if is_share(metric) else title
