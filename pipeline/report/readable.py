"""A table of scores as a reader is shown it: named columns, and each interval by its value."""

from collections.abc import Callable, Sequence

import pandas as pd

from pipeline.report.wording import (
    amount,
    capital,
    change,
    level,
    metric_name,
    probe_name,
    spoken,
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


def readable(table: pd.DataFrame, metric: str = "") -> pd.DataFrame:
    """All text. `metric` is that of the scores, where no column says.

    A table that sets a probe's score beside a change in behaviour has a `probe_metric` too.
    """
    metrics = list(table["metric"]) if "metric" in table else [metric] * len(table)
    shown, taken = {}, set()
    for name, column in table.items():
        if name in taken:
            continue
        is_float = pd.api.types.is_float_dtype(column)
        if is_float and name in (*_LEVELS, *_CHANGES):
            ends = _interval_of(name, table.columns)
            taken |= set(ends)
            of_probe = name in _LEVELS and "probe_metric" in table
            units = table["probe_metric"] if of_probe else metrics
            cells = map(level if name in _LEVELS else change, column, units, *map(table.get, ends))
            shown[header(name) + (" (95% interval)" if ends else "")] = list(cells)
        elif name == "seed_sd":
            shown[header(name)] = list(map(amount, column.astype(float), metrics))
        else:
            shown[header(name)] = [_cell(name, cell) for cell in column.tolist()]
    return pd.DataFrame(shown, dtype=object)


def header(name: str) -> str:
    return _HEADERS.get(name, capital(name.replace("_", " ")))


def _interval_of(name: str, columns: Sequence[str]) -> list[str]:
    if f"{name}_low" in columns:
        return [f"{name}_low", f"{name}_high"]
    owner = "value" if "value" in columns else "difference"
    return ["ci_low", "ci_high"] if name == owner and "ci_low" in columns else []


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
