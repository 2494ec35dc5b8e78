"""The table that `table: finetune` gives in an entry of `report.paper`."""

from pipeline.report.paper.selection import Selection
from pipeline.report.paper.table_content import (
    TableContent,
    add_metric_names,
    baseline_columns,
    margins_note,
    metrics_with_units,
)


def finetune_paper_table(selection: Selection) -> TableContent:
    """Lays out a row for each target, with each tuned model's score and strongest baseline."""
    rows = selection.tables["finetune_quoted"]
    if selection.settings.metric and len(rows):
        rows = selection.select_metric(selection.tables["finetune"].query("condition == 'task'"))
    rows = selection.select_rows(rows, "an entry under `finetune`", {"tasks": "target"})

    targets = add_metric_names(selection.name_rows(rows, "target"), rows)
    rows = rows.assign(row=targets, group=selection.name_rows(rows, "model"))
    caption = f"Test {metrics_with_units(rows)} after fine-tuning."
    return TableContent(rows, "Target", baseline_columns(rows), caption, margins_note(rows))
