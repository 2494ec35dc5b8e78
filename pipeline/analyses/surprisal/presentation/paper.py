"""The surprisal figures and tables for `report.paper`."""

from pipeline.analyses.surprisal.presentation.lens_section import LENS_TITLES, lens_curves
from pipeline.report.paper.captions import described
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.curves import BANDS_NOTE, Drawn, line_figure
from pipeline.report.paper.tables import SIDE_MARKS, Content, plain_cells, score_cells
from pipeline.report.wording import spoken


def lens_figure(choice: Choice) -> Drawn:
    rows = choice.tables["lens"]
    if choice.settings.metric and len(rows):
        rows = choice.in_metric(rows)
    rows = choice.rows(
        lens_curves(rows), "`lens: true` in a run of `surprisal`", {"tasks": "subject"}
    )
    several = rows.groupby(["run", "subject", "metric"])["criterion"].transform("nunique") > 1
    criteria = rows["criterion"].map(lambda name: f": {choice.label(spoken(name))}")
    runs = ["run"] if (rows.groupby(["model", "subject"])["run"].nunique() > 1).any() else []
    rows = rows.assign(
        panel=choice.names(rows, "subject") + criteria.where(several, ""),
        series=choice.names(rows, "model", *runs),
        changed="",
        y_title=rows["metric"].map(LENS_TITLES),
    )
    # Models with different tokenizers have different baselines, and the highest is drawn.
    highest = rows.groupby("panel", as_index=False)["by_token_count"].max().dropna()
    levels = highest.assign(line="token count", value=highest["by_token_count"])
    caption = f"The logit lens by layer{described(choice, rows)}."
    return line_figure(choice, rows, levels), caption, BANDS_NOTE


def pairs_paper_table(choice: Choice) -> Content:
    choice.no_metric()
    rows = choice.tables["pairs"]
    if not choice.settings.tasks and (rows["level"] == "phenomenon").any():
        rows = rows[rows["level"] != "paradigm"]
    rows = choice.rows(rows, "`pairs: true` in a run of `surprisal`", {"tasks": "name"})
    rows = rows.assign(metric="accuracy").drop_duplicates(["run", "name"])
    runs = [] if rows["run"].nunique() == rows["model"].nunique() else ["run"]
    rows = rows.assign(row=choice.names(rows, "name"), group=choice.names(rows, "model", *runs))
    sides = (2 * (rows["value"] > 0.5) - 1) * rows["significant"]
    columns = {"Accuracy": score_cells(rows, marks=[SIDE_MARKS[side] for side in sides])}
    if rows["by_token_count"].notna().any():
        columns["Token count"] = plain_cells(rows, "by_token_count")
    if rows["human"].notna().any():
        columns["People"] = plain_cells(rows, "human")
    note = (
        "Brackets hold 95% Wilson intervals. * marks a score above both chance and the token "
        "count, and † one below both, after Benjamini-Hochberg correction."
    )
    return Content(rows, "Pairs", columns, "Accuracy on minimal pairs, in percent.", note)
