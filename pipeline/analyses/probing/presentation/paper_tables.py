"""The probes' tables for `report.paper`."""

import re

import pandas as pd

from pipeline.analyses.probing.presentation.paper_rows import (
    PROBED,
    as_side_a,
    gain_rows,
    score_rows,
)
from pipeline.analyses.probing.presentation.series import (
    chosen_layers,
    probe_keys,
    quoted_layers,
    several_rings,
)
from pipeline.errors import InputError
from pipeline.report.paper.captions import described
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.tables import (
    CORRECTED_NOTE,
    INTERVALS_NOTE,
    Content,
    baseline_columns,
    difference_cells,
    margins_note,
    metrics_with_units,
    score_cells,
    with_metric,
)


def best_layers_paper_table(choice: Choice) -> Content:
    choice.no_metric()
    rows = choice.rows(quoted_layers(choice.tables), PROBED, {"layers": ""})
    rows = rows.assign(row=with_metric(choice.tasks(rows), rows), group=choice.series(rows))
    columns = {"Layer": [*map(chosen_layers, rows.itertuples())], **baseline_columns(rows)}
    caption = (
        f"Test {metrics_with_units(rows)} of probes at the chosen layer{described(choice, rows)}."
    )
    note = margins_note(rows)
    if rows["fold_layers"].any():
        note += " Each fold is scored at the layer that was chosen without its test rows."
    return Content(rows, "Task", columns, caption, note)


def scores_paper_table(choice: Choice) -> Content:
    rows = score_rows(choice)
    keys = [*probe_keys(quoted := quoted_layers(choice.tables)), "metric"]
    tied = rows[keys].merge(quoted, "left", keys)["tied_layers"].fillna("")
    marks = ["†" * _is_among(*pair) for pair in zip(rows["layer"], tied, strict=True)]
    rows = rows.assign(
        row=rows["layer"].astype(str), group=_cases(choice, rows), bold=rows["chosen"]
    )
    caption = f"Test {metrics_with_units(rows)} of probes by layer{described(choice, rows)}."
    note = f"{INTERVALS_NOTE} Bold is the chosen layer.{several_rings(choice.tables)}"
    if any(marks):
        note += " † marks those that are not shown to be worse, by their paired interval."
    return Content(rows, "Layer", {"Score": score_cells(rows, marks=marks)}, caption, note)


def mlp_paper_table(choice: Choice) -> Content:
    rows = gain_rows(choice)
    means = rows[probe_keys(rows)].drop_duplicates().merge(as_side_a(choice, "mlp", "mean"))
    rows = pd.concat([rows, means], ignore_index=True)
    layers = [choice.label("Mean") if pd.isna(n) else str(n) for n in rows["layer"]]
    rows = rows.assign(row=layers, group=_cases(choice, rows))
    caption = f"The MLP probe's {metrics_with_units(rows, 'points')} less the linear probe's{described(choice, rows)}."
    note = f"The mean is over every probed layer from 1. {INTERVALS_NOTE} {CORRECTED_NOTE}"
    return Content(rows, "Layer", {"Gain": difference_cells(rows)}, caption, note)


def models_paper_table(choice: Choice) -> Content:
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
    rows = rows.assign(row=with_metric(choice.tasks(rows), rows), group=pairs)
    caption = (
        f"Differences in the test {metrics_with_units(rows, 'points')} of probes, each at its chosen "
        f"layer{described(choice, rows.drop(columns='model'))}."
    )
    columns = {"Difference": difference_cells(rows)}
    return Content(rows, "Task", columns, caption, f"{INTERVALS_NOTE} {CORRECTED_NOTE}")


def _cases(choice: Choice, rows: pd.DataFrame) -> pd.Series:
    tasks, series = with_metric(choice.tasks(rows), rows), choice.series(rows)
    return tasks + ": " + series if series.nunique() > 1 else tasks


def _is_among(layer: int, ranges: str) -> bool:
    """`ranges` are such as '1, 3 to 5'."""
    found = re.findall(r"(\d+)(?: to (\d+))?", ranges)
    return any(int(first) <= layer <= int(last or first) for first, last in found)
