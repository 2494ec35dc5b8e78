"""What each kind of table holds."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import pandas as pd

from pipeline.analyses.probing.presentation.findings import margin_sides
from pipeline.analyses.probing.presentation.series import (
    chosen_layers,
    probe_keys,
    quoted_layers,
    several_rings,
)
from pipeline.analyses.transfer.presentation.sections import quoted_transfers
from pipeline.errors import InputError
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.sources import (
    PROBED,
    as_side_a,
    described,
    erasure_rows,
    gain_rows,
    score_rows,
)
from pipeline.report.wording import digits, is_share, metric_name

_INTERVALS = "Brackets hold 95% intervals."
_CORRECTED = "* marks a significant paired test, at 5% after Benjamini-Hochberg correction."
_MARGINS = (
    "* marks a score above the best baseline, and † one below it, by a paired test at 5% after "
    "Benjamini-Hochberg correction."
)
_MARKS = {1: "*", -1: "†", 0: ""}


class Content(NamedTuple):
    rows: pd.DataFrame
    """With `row` and `group`, and perhaps `bold`."""
    corner: str
    columns: dict[str, list[str]]
    """By title, a text for each of `rows`."""
    caption: str
    note: str


def best_layers(choice: Choice) -> Content:
    choice.no_metric()
    rows = choice.rows(quoted_layers(choice.tables), PROBED, {"layers": ""})
    rows = rows.assign(row=_with_metric(choice.tasks(rows), rows), group=choice.series(rows))
    columns = {"Layer": [*map(chosen_layers, rows.itertuples())], **_over_baseline(rows)}
    caption = f"Test {_unit(rows)} of probes at the chosen layer{described(choice, rows)}."
    note = _margins_note(rows)
    if rows["fold_layers"].any():
        note += " Each fold is scored at the layer that was chosen without its test rows."
    return Content(rows, "Task", columns, caption, note)


def scores(choice: Choice) -> Content:
    rows = score_rows(choice)
    keys = [*probe_keys(quoted := quoted_layers(choice.tables)), "metric"]
    tied = rows[keys].merge(quoted, "left", keys)["tied_layers"].fillna("")
    marks = ["†" * _is_among(*pair) for pair in zip(rows["layer"], tied, strict=True)]
    rows = rows.assign(
        row=rows["layer"].astype(str), group=_cases(choice, rows), bold=rows["chosen"]
    )
    caption = f"Test {_unit(rows)} of probes by layer{described(choice, rows)}."
    note = f"{_INTERVALS} Bold is the chosen layer.{several_rings(choice.tables)}"
    if any(marks):
        note += " † marks those that are not shown to be worse, by their paired interval."
    return Content(rows, "Layer", {"Score": _scores(rows, marks=marks)}, caption, note)


def mlp(choice: Choice) -> Content:
    rows = gain_rows(choice)
    means = rows[probe_keys(rows)].drop_duplicates().merge(as_side_a(choice, "mlp", "mean"))
    rows = pd.concat([rows, means], ignore_index=True)
    layers = [choice.label("Mean") if pd.isna(n) else str(n) for n in rows["layer"]]
    rows = rows.assign(row=layers, group=_cases(choice, rows))
    caption = (
        f"The MLP probe's {_unit(rows, 'points')} less the linear probe's{described(choice, rows)}."
    )
    note = f"The mean is over every probed layer from 1. {_INTERVALS} {_CORRECTED}"
    return Content(rows, "Layer", {"Gain": _differences(rows)}, caption, note)


def models(choice: Choice) -> Content:
    choice.no_metric()
    rows = as_side_a(choice, "models", "best")
    rows = rows[rows["pooling"] == rows["pooling_b"]]
    # Each pair both ways, so that the order of `models` decides which is taken from which.
    turned = rows.assign(
        model=rows["model_b"],
        model_b=rows["model"],
        difference=-rows["difference"],
        ci_low=-rows["ci_high"],
        ci_high=-rows["ci_low"],
    )
    rows = choice.rows(
        pd.concat([rows, turned]), "two models with a pooling in common", {"layers": ""}
    )
    order = choice.model_order()
    rows = rows[rows["model"].map(order) < rows["model_b"].map(order)]
    if rows.empty or {*choice.settings.models} - {*rows["model"], *rows["model_b"]}:
        raise InputError("it needs two models or more, each with a task and pooling of another's.")
    rows = rows.sort_values(["model", "model_b"], key=lambda own: own.map(order), kind="stable")
    pairs = choice.names(rows, "model") + " − " + choice.names(rows, "model_b", "site", "pooling")
    rows = rows.assign(row=_with_metric(choice.tasks(rows), rows), group=pairs)
    caption = (
        f"Differences in the test {_unit(rows, 'points')} of probes, each at its chosen "
        f"layer{described(choice, rows.drop(columns='model'))}."
    )
    columns = {"Difference": _differences(rows)}
    return Content(rows, "Task", columns, caption, f"{_INTERVALS} {_CORRECTED}")


def finetune(choice: Choice) -> Content:
    rows = choice.tables["finetune_quoted"]
    if choice.settings.metric and len(rows):
        rows = choice.in_metric(choice.tables["finetune"].query("condition == 'task'"))
    rows = choice.rows(rows, "an entry under `finetune`", {"tasks": "target"})
    targets = _with_metric(choice.names(rows, "target"), rows)
    rows = rows.assign(row=targets, group=choice.names(rows, "model"))
    caption = f"Test {_unit(rows)} after fine-tuning."
    return Content(rows, "Target", _over_baseline(rows), caption, _margins_note(rows))


def transfer(choice: Choice) -> Content:
    rows = choice.tables["transfer"]
    if len(rows):
        rows = choice.in_metric(rows) if choice.settings.metric else quoted_transfers(rows)
        rows = rows[rows["chosen"]]
    rows = choice.rows(rows, "an entry under `transfer`", {"corpora": "tested_on", "layers": ""})
    sources = choice.names(rows, "trained_on", "task", "unit")
    tested = choice.names(rows, "tested_on", "tested_task", "model", "site", "pooling", "probe")
    rows = rows.assign(row=sources, group=_with_metric(f"{choice.label('on')} " + tested, rows))
    marks = [{"above chance": "*", "below chance": "†"}.get(own, "") for own in rows["verdict"]]
    caption = f"Test {_unit(rows)} of each corpus's probe on each corpus{described(choice, rows)}."
    note = (
        f"{_INTERVALS} * marks a score above chance, and † one below it. On another corpus the "
        "probe must also stand out from random directions, after Benjamini-Hochberg correction."
    )
    return Content(rows, "Trained on", {"Score": _scores(rows, marks=marks)}, caption, note)


def pairs(choice: Choice) -> Content:
    choice.no_metric()
    rows = choice.tables["pairs"]
    if not choice.settings.tasks and (rows["level"] == "phenomenon").any():
        rows = rows[rows["level"] != "paradigm"]
    rows = choice.rows(rows, "`pairs: true` in a run of `surprisal`", {"tasks": "name"})
    rows = rows.assign(metric="accuracy").drop_duplicates(["run", "name"])
    runs = [] if rows["run"].nunique() == rows["model"].nunique() else ["run"]
    rows = rows.assign(row=choice.names(rows, "name"), group=choice.names(rows, "model", *runs))
    sides = (2 * (rows["value"] > 0.5) - 1) * rows["significant"]
    columns = {"Accuracy": _scores(rows, marks=[_MARKS[side] for side in sides])}
    if rows["by_token_count"].notna().any():
        columns["Token count"] = _plain(rows, "by_token_count")
    if rows["human"].notna().any():
        columns["People"] = _plain(rows, "human")
    note = (
        "Brackets hold 95% Wilson intervals. * marks a score above both chance and the token "
        "count, and † one below both, after Benjamini-Hochberg correction."
    )
    return Content(rows, "Pairs", columns, "Accuracy on minimal pairs, in percent.", note)


def usage(choice: Choice) -> Content:
    rows = erasure_rows(choice)
    read = rows[["intervention", "layer"]].merge(choice.tables["usage"], "left")
    read = read.assign(metric=read["probe_metric"])
    runs = ["intervention"] if rows["intervention"].nunique() > 1 else []
    groups = choice.names(rows, "task") + ": " + choice.names(rows, "model", *runs)
    rows = rows.assign(row=rows["layer"].astype(str), group=_with_metric(groups, rows))
    decodable = zip(_plain(read, "value"), rows["decodable"], strict=True)
    marks = ["*" * used for used in rows["used"]]
    columns = {
        "Probe": [score + "†" * shown for score, shown in decodable],
        "Erased": _scores(rows, ("change", "change_low", "change_high"), marks, signed=True),
        "Random": _plain(rows, "random", signed=True),
    }
    caption = (
        f"The linear probe's {_unit(read)} at each layer, and the change in the model's "
        f"{_unit(rows, 'points')} when the concept is erased there. Random is the mean change from "
        "erasing random labels instead."
    )
    note = f"{_INTERVALS} † marks where it is decodable, and * where it is used, after correction."
    return Content(rows, "Layer", columns, caption, note)


def _unit(rows: pd.DataFrame, share: str = "percent") -> str:
    names = defaultdict(list)
    for metric in rows["metric"].unique():
        unit = "points" if metric == "selectivity" else share
        names[f" (in {unit})" if is_share(metric) else ""].append(metric_name(metric))
    return " or ".join(" or ".join(own) + unit for unit, own in sorted(names.items(), reverse=True))


def _with_metric(names: pd.Series, rows: pd.DataFrame) -> pd.Series:
    return names + ", " + rows["metric"].map(metric_name) if rows["metric"].nunique() > 1 else names


def _cases(choice: Choice, rows: pd.DataFrame) -> pd.Series:
    tasks, series = _with_metric(choice.tasks(rows), rows), choice.series(rows)
    return tasks + ": " + series if series.nunique() > 1 else tasks


def _is_among(layer: int, ranges: str) -> bool:
    """`ranges` are such as '1, 3 to 5'."""
    found = re.findall(r"(\d+)(?: to (\d+))?", ranges)
    return any(int(first) <= layer <= int(last or first) for first, last in found)


def _plain(rows: pd.DataFrame, column: str, signed: bool = False) -> list[str]:
    return [digits(value, metric, signed) for value, metric in rows[[column, "metric"]].to_numpy()]


def _scores(
    rows: pd.DataFrame,
    columns: tuple[str, str, str] = ("value", "ci_low", "ci_high"),
    marks: Any = (),
    signed: bool = False,
) -> list[str]:
    values, lows, highs = (_plain(rows, name, signed and name == columns[0]) for name in columns)
    return [
        f"{value}{mark} [{low}, {high}]" if low else value
        for value, mark, low, high in zip(values, marks, lows, highs, strict=True)
    ]


def _differences(tests: pd.DataFrame) -> list[str]:
    marks = ["*" * significant for significant in tests["significant"]]
    return _scores(tests, ("difference", "ci_low", "ci_high"), marks, signed=True)


def _margins_note(rows: pd.DataFrame) -> str:
    return f"{_INTERVALS} {_MARGINS}" if rows["baseline"].notna().any() else _INTERVALS


def _over_baseline(rows: pd.DataFrame) -> dict[str, list[str]]:
    columns = {"Score": _scores(rows, marks=margin_sides(rows).map(_MARKS))}
    if rows["baseline"].notna().any():
        columns["Baseline"] = _plain(rows, "baseline_value")
    return columns
