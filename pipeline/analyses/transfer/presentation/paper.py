"""The transfer table for `report.paper`."""

from pipeline.analyses.transfer.presentation.sections import quoted_transfers
from pipeline.report.paper.captions import described
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.tables import (
    INTERVALS_NOTE,
    Content,
    metrics_with_units,
    score_cells,
    with_metric,
)


def transfer_paper_table(choice: Choice) -> Content:
    rows = choice.tables["transfer"]
    if len(rows):
        rows = choice.in_metric(rows) if choice.settings.metric else quoted_transfers(rows)
        rows = rows[rows["chosen"]]
    rows = choice.rows(rows, "an entry under `transfer`", {"corpora": "tested_on", "layers": ""})
    sources = choice.names(rows, "trained_on", "task", "unit")
    tested = choice.names(rows, "tested_on", "tested_task", "model", "site", "pooling", "probe")
    rows = rows.assign(row=sources, group=with_metric(f"{choice.label('on')} " + tested, rows))
    marks = [{"above chance": "*", "below chance": "†"}.get(own, "") for own in rows["verdict"]]
    caption = f"Test {metrics_with_units(rows)} of each corpus's probe on each corpus{described(choice, rows)}."
    note = (
        f"{INTERVALS_NOTE} * marks a score above chance, and † one below it. On another corpus the "
        "probe must also stand out from random directions, after Benjamini-Hochberg correction."
    )
    return Content(rows, "Trained on", {"Score": score_cells(rows, marks=marks)}, caption, note)
