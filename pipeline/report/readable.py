"""Turns a table of scores into the cells that a reader is shown.

Each column gets a title in words, and each score becomes an `Estimate` that holds its interval.
The tables of words below are shared by all analyses. A column that is in none of them still gets a
title and a format, from its name and its type.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Self

import pandas as pd

from pipeline.report.advice import without_advice
from pipeline.report.estimate import Estimate, interval_columns
from pipeline.report.wording import (
    capitalise_first,
    condition_name,
    metric_name,
    probe_name,
    view_name,
)

INTERVAL_SUFFIX = " (95% interval)"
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
    "k": "k",
    "folds_agree": "Folds that chose it",
    "overlap": "Chosen again",
    "over_layer": "Against the whole layer",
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
_SCORE_COLUMNS = (
    "value value_at_layer baseline baseline_value chance alone unaltered behaviour human "
    "length_alone mean_or_majority by_token_count whole_layer controls"
).split()
_DIFFERENCE_COLUMNS = "difference margin over_length over_layer gap change random excess".split()
_PROBABILITY_COLUMNS = ("p", "q", "chance_q", "margin_q", "gold_probability")
_FLOAT_FORMATS = {"perplexity": "z,.1f", "strength": "zg"}
# These columns hold our own identifiers, which a reader is shown in words.
_NAMERS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("metric", "probe_metric", "chosen_by"), metric_name),
    **dict.fromkeys(("probe", "probe_a", "probe_b"), probe_name),
    **dict.fromkeys(("baseline", "condition", "given", "criterion"), condition_name),
}


class NumberText(str):
    """The text of a number that is no score, such as "1,200". A CSV holds the number itself."""

    number: int | float

    @classmethod
    def of(cls, number: int | float, text: str) -> Self:
        cell = cls(text)
        cell.number = number
        return cell


class _Spread(Estimate):
    """A standard deviation. It has the unit of a difference, but no sign."""

    def __str__(self) -> str:
        return super().__str__().removeprefix("+")


def readable_cells(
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
    if "metric" in scores:
        metric = ""
    cells: dict[str, Sequence[str | Estimate]] = {}
    interval_ends: set[str] = set()
    for name in columns:
        if name in interval_ends:
            continue
        title = _HEADERS.get(name, capitalise_first(name.replace("_", " ")))
        is_float = pd.api.types.is_float_dtype(scores[name])
        if is_float and (name in _SCORE_COLUMNS or name in _DIFFERENCE_COLUMNS):
            interval = interval_columns(name, columns)
            interval_ends.update(interval)
            if interval:
                title += INTERVAL_SUFFIX
            cells[title] = _estimates(scores, name, interval, metric)
        elif name == "seed_sd":
            cells[title] = _Spread.from_column(scores, name, metric=metric, is_difference=True)
        else:
            # A long table repeats a few values many times.
            write = lru_cache(maxsize=None, typed=True)(partial(_cell_text, name))
            cells[title] = [write(cell) for cell in scores[name].tolist()]
    return pd.DataFrame(cells, dtype=object)


def _with_sites_in_poolings(
    scores: pd.DataFrame, columns: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Names each site within its pooling's column, since most are the residual stream."""
    for side in ("", "_a", "_b"):
        site_column = f"site{side}"
        pooling_column = f"pooling{side}"
        if site_column not in scores or pooling_column not in columns:
            continue
        views = []
        sites = scores[site_column].tolist()
        for site, pooling in zip(sites, scores[pooling_column].tolist(), strict=True):
            # A row that is about no vectors has neither.
            views.append(view_name(site, pooling) if isinstance(site, str) else pooling)
        scores = scores.assign(**{pooling_column: views})
        columns = [name for name in columns if name != site_column]
    return scores, columns


def _estimates(scores: pd.DataFrame, name: str, interval: list[str], metric: str) -> list[Estimate]:
    """Reads one column of scores or of differences."""
    # A table that sets a probe's score beside a change in behaviour has a metric for each.
    if name in _SCORE_COLUMNS and "probe_metric" in scores:
        return Estimate.from_column(scores, name, interval, scores["probe_metric"].tolist())
    return Estimate.from_column(scores, name, interval, metric, name in _DIFFERENCE_COLUMNS)


def _cell_text(column: str, cell: object) -> str:
    """Writes a cell that is not a score."""
    if isinstance(cell, str):
        if column == "message":
            return without_advice(cell)
        return _NAMERS[column](cell) if column in _NAMERS else cell
    if pd.isna(cell):
        return ""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, int):
        return NumberText.of(cell, f"{cell:,}")
    assert isinstance(cell, float)
    if column in _PROBABILITY_COLUMNS:
        return NumberText.of(cell, "< 0.001" if cell < 0.001 else f"{cell:.3f}")
    text = format(cell, _FLOAT_FORMATS.get(column, "z.3f"))
    return NumberText.of(cell, text.replace("-", "−"))
