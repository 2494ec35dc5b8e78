"""What `figure: lens` and `table: pairs` give in an entry of `report.paper`."""

import pandas as pd

from pipeline.analyses.surprisal.presentation.lens_section import LENS_AXIS_TITLES, lens_curves
from pipeline.report.paper.captions import describe_scope
from pipeline.report.paper.line_figure import BANDS_NOTE, CaptionedFigure, line_figure
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.table_content import (
    VERDICT_MARKS,
    TableContent,
    plain_cells,
    score_cells,
)
from pipeline.report.wording import condition_name

_PAIRS_NOTE = (
    "Brackets hold 95% Wilson intervals. * marks a score above both chance and the token count, "
    "and † one below both, after Benjamini-Hochberg correction."
)


def lens_figure(selection: Selection) -> CaptionedFigure:
    """Draws a panel for each subject and metric, with a line for each model."""
    rows = selection.tables["lens"]
    if selection.settings.metric and len(rows):
        rows = selection.select_metric(rows)
    rows = lens_curves(rows)
    rows = selection.select_rows(rows, "`lens: true` in a run of `surprisal`", {"tasks": "subject"})
    rows = rows.assign(
        panel=_lens_panel_titles(selection, rows),
        series=_lens_series(selection, rows),
        changed="",
        y_title=rows["metric"].map(LENS_AXIS_TITLES),
    )
    # Models with different tokenizers have different baselines, and the highest is drawn.
    baselines = rows.groupby("panel", as_index=False)["by_token_count"].max().dropna()
    levels = baselines.assign(line="token count", value=baselines["by_token_count"])
    caption = f"The logit lens by layer{describe_scope(selection, rows)}."
    return line_figure(selection, rows, levels), caption, BANDS_NOTE


def _lens_panel_titles(selection: Selection, rows: pd.DataFrame) -> pd.Series:
    """Names each row's subject, and its prediction too where a suite has several."""
    by_curve = rows.groupby(["run", "subject", "metric"])
    has_several = by_curve["criterion"].transform("nunique") > 1
    criteria = rows["criterion"].map(
        lambda criterion: f": {selection.label(condition_name(criterion))}"
    )
    return selection.name_rows(rows, "subject") + criteria.where(has_several, "")


def _lens_series(selection: Selection, rows: pd.DataFrame) -> pd.Series:
    """Names each row's model, and its run too if any model has read a subject in several."""
    runs_per_subject = rows.groupby(["model", "subject"])["run"].nunique()
    if (runs_per_subject > 1).any():
        return selection.name_rows(rows, "model", "run")
    return selection.name_rows(rows, "model")


def pairs_paper_table(selection: Selection) -> TableContent:
    """Lays out a row for each phenomenon or paradigm, with each model's accuracy."""
    selection.refuse_metric()
    rows = selection.tables["pairs"]
    # Phenomena make a shorter table. So paradigms are left out, unless the entry names its rows.
    if not selection.settings.tasks and (rows["level"] == "phenomenon").any():
        rows = rows[rows["level"] != "paradigm"]
    rows = selection.select_rows(rows, "`pairs: true` in a run of `surprisal`", {"tasks": "name"})
    rows = rows.assign(metric="accuracy").drop_duplicates(["run", "name"])

    has_one_run_per_model = rows["run"].nunique() == rows["model"].nunique()
    group_columns = ["model"] if has_one_run_per_model else ["model", "run"]
    rows = rows.assign(
        row=selection.name_rows(rows, "name"), group=selection.name_rows(rows, *group_columns)
    )
    marks = [_significance_mark(row) for _, row in rows.iterrows()]
    columns = {"Accuracy": score_cells(rows, marks=marks)}
    columns["Token count"] = plain_cells(rows, "by_token_count")
    if rows["human"].notna().any():
        columns["People"] = plain_cells(rows, "human")
    return TableContent(
        rows, "Pairs", columns, "Accuracy on minimal pairs, in percent.", _PAIRS_NOTE
    )


def _significance_mark(row: pd.Series) -> str:
    """Marks an accuracy that is shown to lie above, or below, both chance and the token count."""
    if not row["significant"]:
        return ""
    return VERDICT_MARKS[1 if row["value"] > 0.5 else -1]
