"""A table of scores as a reader is shown it: named columns, and each interval by its value."""

from collections.abc import Callable, Sequence
from math import nan

import pandas as pd

from pipeline.report.estimate import SIZE_COLUMNS, Estimate, interval_columns
from pipeline.report.wording import (
    capital,
    metric_name,
    probe_name,
    spoken,
    view_name,
)

_HEADERS = {
    "value": "Score",
    "gold": "Label",
    "predicted": "Probe's answer",
    "gold_probability": "Probability given to the label",
    "tied_layers": "Layers not shown to be worse",
    "fold_layers": "Each fold's layer",
    "baseline": "Best baseline",
    "baseline_value": "Its score",
    "margin": "Margin over it",
    "over_length": "Margin over length",
    "mean_or_majority": "Chance",
    "seed_sd": "Spread over seeds",
    "chosen_by": "Judged by",
    "alone": "Score of the given alone",
    "gap": "Against a probe trained there",
    "random": "Random directions",
    "random_bound": "95% of random directions within ±",
    "excess": "Beyond them",
    "behaviour": "Model's behaviour",
    "human": "People",
    "by_token_count": "Token count alone",
    "readable": "Decodable",
    "rank": "Rank",
    "p": "p",
    "q": "Corrected p",
    "chance_q": "Corrected p, against chance",
    "margin_q": "Corrected p of the margin",
    "bos": "BOS",
    "boundary": "Boundary correction",
    "weights_sha256": "Hash of the weights",
    "model_a": "Model A",
    "model_b": "Model B",
    "pooling_a": "Pooling A",
    "pooling_b": "Pooling B",
    "probe_a": "Probe A",
    "probe_b": "Probe B",
    "layer_a": "Layer A",
    "layer_b": "Layer B",
    "without_mlp": "NMI without the MLP",
    "with_mlp": "With it",
    "untrained_mlp": "With it untrained",
    "adjusted_without_mlp": "Adjusted, without",
    "adjusted_with_mlp": "Adjusted, with",
    "adjusted_untrained_mlp": "Adjusted, untrained",
}
_LEVELS = (
    "value value_at_layer baseline baseline_value chance alone unaltered behaviour human "
    "length_alone mean_or_majority by_token_count"
).split()
_CHANGES = "difference margin over_length gap change random excess".split()
_NAMES: dict[str, Callable[[str], str]] = {
    "metric": metric_name,
    "probe_metric": metric_name,
    "chosen_by": metric_name,
    **dict.fromkeys(("probe", "probe_a", "probe_b"), probe_name),
    **dict.fromkeys(("baseline", "condition", "given", "criterion"), spoken),
}


def readable(
    scores: pd.DataFrame, columns: Sequence[str] | None = None, metric: str = ""
) -> pd.DataFrame:
    """Turns columns of scores into `Estimate`s and all others into text, under readable titles.

    Args:
        scores: Rows of a table of scores.
        columns: Those to show. The default is all. An interval's columns join their value's.
        metric: That of the scores, if they have no column `metric`.
    """
    columns = list(scores.columns if columns is None else columns)
    scores, columns = _with_sites_in_poolings(scores, columns)
    shown: dict[str, Sequence[str | Estimate]] = {}
    interval_ends: set[str] = set()
    for name in columns:
        if name in interval_ends:
            continue
        is_float = pd.api.types.is_float_dtype(scores[name])
        if is_float and (name in _LEVELS or name in _CHANGES):
            ends = interval_columns(name, columns)
            interval_ends.update(ends)
            title = header(name) + (" (95% interval)" if ends else "")
            shown[title] = _estimates(scores, name, ends, metric)
        elif name == "seed_sd":
            spreads = _estimates(scores, name, [], metric)
            shown[header(name)] = [spread.magnitude() for spread in spreads]
        else:
            shown[header(name)] = [_cell(name, cell) for cell in scores[name].tolist()]
    return pd.DataFrame(shown, dtype=object)


def _with_sites_in_poolings(
    scores: pd.DataFrame, columns: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Names each site within its pooling's column, since most are the residual stream."""
    for side in ("", "_a", "_b"):
        site = f"site{side}"
        pooling = f"pooling{side}"
        if site in scores and pooling in columns:
            views = zip(scores[site], scores[pooling], strict=True)
            scores = scores.assign(**{pooling: [view_name(*view) for view in views]})
            columns = [name for name in columns if name != site]
    return scores, columns


def _estimates(scores: pd.DataFrame, name: str, ends: list[str], metric: str) -> list[Estimate]:
    """Reads one column of scores, with the interval in the columns `ends` if there are any."""
    rows = len(scores)
    metrics = scores["metric"].tolist() if "metric" in scores else [metric] * rows
    # A table that sets a probe's score beside a change in behaviour has a metric for each.
    if name in _LEVELS and "probe_metric" in scores:
        metrics = scores["probe_metric"].tolist()
    values = scores[name].astype(float).tolist()
    lows = scores[ends[0]].astype(float).tolist() if ends else [nan] * rows
    highs = scores[ends[1]].astype(float).tolist() if ends else [nan] * rows
    is_difference = name in _CHANGES
    return [
        Estimate(value, row_metric, low, high, size, is_difference)
        for value, row_metric, low, high, size in zip(
            values, metrics, lows, highs, _sizes(scores), strict=True
        )
    ]


def _sizes(scores: pd.DataFrame) -> list[int | None]:
    """Reads how many items each row was measured on, if the table says."""
    for column in SIZE_COLUMNS:
        if column in scores:
            return [None if pd.isna(size) else int(size) for size in scores[column].tolist()]
    return [None] * len(scores)


def header(name: str) -> str:
    return _HEADERS.get(name, capital(name.replace("_", " ")))


def _cell(name: str, cell: object) -> str:
    if isinstance(cell, str):
        return _NAMES[name](cell) if name in _NAMES else cell
    if pd.isna(cell):
        return ""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return f"{cell:,}"
    assert isinstance(cell, float)
    if name in ("p", "q", "chance_q", "margin_q", "gold_probability"):
        return "< 0.001" if cell < 0.001 else f"{cell:.3f}"
    places = {"perplexity": "z,.1f", "strength": "zg"}.get(name, "z.3f")
    return format(cell, places).replace("-", "−")
