"""The probes' tables for `report.paper`.

Each `..._paper_table` function takes an entry's `Selection`, and returns the table's
`TableContent`. Its rows say in `row` which line of the table they stand on, and in `group` under
which heading.
"""

import pandas as pd

from pipeline.analyses.probing.presentation.paper_rows import (
    NEEDS_A_TASK,
    best_baselines_note,
    gain_rows,
    paired_test_rows,
    score_rows,
)
from pipeline.analyses.probing.presentation.series import (
    chosen_layers,
    layers_in,
    probe_keys,
    quoted_layers,
    several_layers_note,
)
from pipeline.errors import InputError
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.table_content import (
    CORRECTED_NOTE,
    INTERVALS_NOTE,
    TableContent,
    add_metric_names,
    baseline_columns,
    difference_cells,
    margins_note,
    metrics_with_units,
    score_cells,
)


def best_layers_paper_table(selection: Selection) -> TableContent:
    """Lists each task's chosen layer, its score and its best baseline."""
    selection.refuse_metric()
    rows = selection.select_rows(quoted_layers(selection.tables), NEEDS_A_TASK, {"layers": ""})
    rows = rows.assign(
        row=add_metric_names(selection.name_tasks(rows), rows), group=selection.name_series(rows)
    )
    layers = [chosen_layers(row) for row in rows.itertuples()]
    columns = {"Layer": layers, **baseline_columns(rows)}
    scope = describe_scope(selection, rows)
    caption = f"Test {metrics_with_units(rows)} of probes at the chosen layer{scope}."
    note = margins_note(rows) + best_baselines_note(selection, rows, "baseline")
    if rows["fold_layers"].any():
        note += " Each fold is scored at the layer that was chosen without its test rows."
    return TableContent(rows, "Task", columns, caption, note)


def scores_paper_table(selection: Selection) -> TableContent:
    """Lists the scores by layer, and marks the chosen layer and those not shown to be worse."""
    rows = score_rows(selection)
    quoted = quoted_layers(selection.tables)
    keys = [*probe_keys(quoted), "metric"]
    tied_layers = rows[keys].merge(quoted, "left", on=keys)["tied_layers"].fillna("")
    marks = []
    for layer, ranges in zip(rows["layer"], tied_layers, strict=True):
        marks.append("†" if layer in layers_in(ranges) else "")
    rows = rows.assign(
        row=rows["layer"].astype(str), group=_column_titles(selection, rows), bold=rows["chosen"]
    )
    caption = (
        f"Test {metrics_with_units(rows)} of probes by layer{describe_scope(selection, rows)}."
    )
    note = f"{INTERVALS_NOTE} Bold is the chosen layer.{several_layers_note(selection.tables)}"
    if any(marks):
        note += " † marks those that are not shown to be worse, by their paired interval."
    return TableContent(rows, "Layer", {"Score": score_cells(rows, marks=marks)}, caption, note)


def mlp_paper_table(selection: Selection) -> TableContent:
    """Lists the MLP's gain by layer, and its mean over layers in the last line."""
    gains = gain_rows(selection)
    keys = probe_keys(gains)
    means = gains[keys].drop_duplicates().merge(paired_test_rows(selection, "mlp", "mean"), on=keys)
    rows = pd.concat([gains, means], ignore_index=True)
    layers = [selection.label("Mean") if pd.isna(layer) else str(layer) for layer in rows["layer"]]
    rows = rows.assign(row=layers, group=_column_titles(selection, rows))
    metrics = metrics_with_units(rows, "points")
    caption = f"The MLP probe's {metrics} less the linear probe's{describe_scope(selection, rows)}."
    note = f"The mean is over every probed layer from 1. {INTERVALS_NOTE} {CORRECTED_NOTE}"
    return TableContent(rows, "Layer", {"Gain": difference_cells(rows)}, caption, note)


def models_paper_table(selection: Selection) -> TableContent:
    """Lists the difference between each two models on each task, each at its chosen layer."""
    selection.refuse_metric()
    rows = _model_pair_rows(selection)
    pairs = (
        selection.name_rows(rows, "model")
        + " − "
        + selection.name_rows(rows, "model_b", "site", "pooling")
    )
    rows = rows.assign(row=add_metric_names(selection.name_tasks(rows), rows), group=pairs)
    caption = (
        f"Differences in the test {metrics_with_units(rows, 'points')} of probes, each at its "
        f"chosen layer{describe_scope(selection, rows.drop(columns='model'))}."
    )
    columns = {"Difference": difference_cells(rows)}
    return TableContent(rows, "Task", columns, caption, f"{INTERVALS_NOTE} {CORRECTED_NOTE}")


def _model_pair_rows(selection: Selection) -> pd.DataFrame:
    """Picks the tests between the entry's models, each as the earlier model less the later one.

    Raises:
        InputError: No two models share a task and a view, or one that the entry names shares none.
    """
    tests = paired_test_rows(selection, "models", "best")
    tests = tests[(tests["site"] == tests["site_b"]) & (tests["pooling"] == tests["pooling_b"])]
    # Each pair is offered both ways round, so that the order of `models` can decide between them.
    reversed_tests = tests.assign(
        model=tests["model_b"],
        model_b=tests["model"],
        difference=-tests["difference"],
        ci_low=-tests["ci_high"],
        ci_high=-tests["ci_low"],
    )
    both_ways = pd.concat([tests, reversed_tests])
    rows = selection.select_rows(both_ways, "two models with a pooling in common", {"layers": ""})
    order = selection.model_order()
    rows = rows[rows["model"].map(order) < rows["model_b"].map(order)]
    unpaired_models = set(selection.settings.models) - {*rows["model"], *rows["model_b"]}
    if rows.empty or unpaired_models:
        raise InputError("it needs two models or more, each with a task and pooling of another's.")
    return rows.sort_values(["model", "model_b"], key=lambda names: names.map(order), kind="stable")


def _column_titles(selection: Selection, rows: pd.DataFrame) -> pd.Series:
    """Names each row's task, and its series too if the table has several."""
    tasks = add_metric_names(selection.name_tasks(rows), rows)
    series = selection.name_series(rows)
    if series.nunique() > 1:
        return tasks + ": " + series
    return tasks
