"""The table that `table: finetune` gives in an entry of `report.paper`."""

from pipeline.report.paper.selection import Choice
from pipeline.report.paper.table_content import (
    Content,
    baseline_columns,
    margins_note,
    metrics_with_units,
    with_metric,
)


def finetune_paper_table(choice: Choice) -> Content:
    """Lays out a row for each target, with each tuned model's score and strongest baseline."""
    rows = choice.tables["finetune_quoted"]
    if choice.settings.metric and len(rows):
        rows = choice.in_metric(choice.tables["finetune"].query("condition == 'task'"))
    rows = choice.rows(rows, "an entry under `finetune`", {"tasks": "target"})

    targets = with_metric(choice.names(rows, "target"), rows)
    rows = rows.assign(row=targets, group=choice.names(rows, "model"))
    caption = f"Test {metrics_with_units(rows)} after fine-tuning."
    return Content(rows, "Target", baseline_columns(rows), caption, margins_note(rows))
