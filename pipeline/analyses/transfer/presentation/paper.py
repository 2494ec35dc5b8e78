"""The table that `table: transfer` gives in an entry of `report.paper`."""

from pipeline.analyses.transfer.presentation.selection import quoted_scores
from pipeline.analyses.transfer.stored import ABOVE_CHANCE, BELOW_CHANCE
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.table_content import (
    INTERVALS_NOTE,
    TableContent,
    add_metric_names,
    metrics_with_units,
    score_cells,
)

_MARKS = {ABOVE_CHANCE: "*", BELOW_CHANCE: "†"}
_NOTE = (
    f"{INTERVALS_NOTE} * marks a score above chance, and † one below it. On another corpus the "
    "probe must also stand out from random directions, after Benjamini-Hochberg correction."
)


def transfer_paper_table(selection: Selection) -> TableContent:
    """Lays out a row for each training corpus and a column for each tested one."""
    rows = selection.tables["transfer"]
    if len(rows):
        rows = selection.select_metric(rows) if selection.settings.metric else quoted_scores(rows)
        rows = rows[rows["chosen"]]
    # Only the chosen layers are shown, so `layers` has no column to select by.
    rows = selection.select_rows(
        rows, "an entry under `transfer`", {"corpora": "tested_on", "layers": ""}
    )

    trained = selection.name_rows(rows, "trained_on", "task", "unit")
    tested = selection.name_rows(
        rows, "tested_on", "tested_task", "model", "site", "pooling", "probe"
    )
    rows = rows.assign(
        row=trained, group=add_metric_names(f"{selection.label('on')} " + tested, rows)
    )
    marks = [_MARKS.get(verdict, "") for verdict in rows["verdict"]]
    caption = (
        f"Test {metrics_with_units(rows)} of each corpus's probe on each corpus"
        f"{describe_scope(selection, rows)}."
    )
    return TableContent(
        rows, "Trained on", {"Score": score_cells(rows, marks=marks)}, caption, _NOTE
    )
