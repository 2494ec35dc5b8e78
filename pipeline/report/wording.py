"""How the report's sentences name metrics and say amounts."""

_METRICS = {
    "r2": "R²",
    "uuas": "UUAS",
    "rmse": "RMSE",
    "auroc": "AUROC",
    "macro_f1": "macro-F1",
    "semeval_macro_f1": "official macro-F1",
    "tacred_micro_f1": "micro-F1",
    "span_f1": "span F1",
    "information": "information (bits)",
}
_CONDITIONS = {
    "length_frequency": "length and frequency",
    "between_entities": "the words between the two",
    "second_text": "the second text alone",
    "only_covariates": "the covariates",
    "covariates": "the covariates",
}
_DECIMALS = ("r2", "auroc")


def metric_name(metric: str) -> str:
    return _METRICS.get(metric, metric.replace("_", " "))


def spoken(condition: str) -> str:
    return _CONDITIONS.get(condition, condition.replace("_", " "))


def level(value: float, metric: str) -> str:
    return f"{value:z.2f}" if metric in _DECIMALS else f"{value:.1%}"


def amount(difference: float, metric: str) -> str:
    """Without its sign."""
    size = abs(difference)
    if metric in _DECIMALS:
        return f"{size:.2f}" if size >= 0.01 else f"{size:.3f}"
    return f"{100 * size:.0f} points" if size >= 0.02 else f"{100 * size:.1f} points"
