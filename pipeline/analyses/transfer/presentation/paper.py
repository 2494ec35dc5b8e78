"""The table that `table: transfer` gives in an entry of `report.paper`."""

from pipeline.analyses.transfer.presentation.selection import quoted_scores
from pipeline.analyses.transfer.stored import ABOVE_CHANCE, BELOW_CHANCE
from pipeline.report.paper.captions import described
from pipeline.report.paper.selection import Choice
from pipeline.report.paper.table_content import (
    INTERVALS_NOTE,
    Content,
    metrics_with_units,
    score_cells,
    with_metric,
)

_MARKS = {ABOVE_CHANCE: "*", BELOW_CHANCE: "†"}
_NOTE = (
    f"{INTERVALS_NOTE} * marks a score above chance, and † one below it. On another corpus the "
    "probe must also stand out from random directions, after Benjamini-Hochberg correction."
)


def transfer_paper_table(choice: Choice) -> Content:
    """Lays out a row for each training corpus and a column for each tested one."""
    rows = choice.tables["transfer"]
    if len(rows):
        rows = choice.in_metric(rows) if choice.settings.metric else quoted_scores(rows)
        rows = rows[rows["chosen"]]
    # Only the chosen layers are shown, so `layers` has no column to select by.
    rows = choice.rows(rows, "an entry under `transfer`", {"corpora": "tested_on", "layers": ""})

    trained = choice.names(rows, "trained_on", "task", "unit")
    tested = choice.names(rows, "tested_on", "tested_task", "model", "site", "pooling", "probe")
    rows = rows.assign(row=trained, group=with_metric(f"{choice.label('on')} " + tested, rows))
    marks = [_MARKS.get(verdict, "") for verdict in rows["verdict"]]
    caption = (
        f"Test {metrics_with_units(rows)} of each corpus's probe on each corpus"
        f"{described(choice, rows)}."
    )
    return Content(rows, "Trained on", {"Score": score_cells(rows, marks=marks)}, caption, _NOTE)
