"""The page's section on monitors: operating points, ROC curves, and where a token probe fires."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.monitors.presentation.wording import (
    SHARE,
    is_featured,
    is_of_first_fold,
    share,
)
from pipeline.analyses.monitors.stored import FALSE_ALARM, HIT, KEYS, MISS, ORDINARY_TEXT
from pipeline.analyses.probing.presentation.views import series_names
from pipeline.report import charts
from pipeline.report.blocks import Figure, Fold, Note, Section
from pipeline.report.estimate import Estimate
from pipeline.report.lines import DASHES
from pipeline.report.table import Table, models_by_row
from pipeline.report.transcript import ScoredText, colour_key, signed_score, transcripts_of
from pipeline.report.wording import probe_name
from pipeline.stats.thresholds import negatives_needed, percent
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_INTRODUCTION = (
    "A monitor flags a text if its score for the positive class is above a threshold. That is set "
    "for a rate of false positives, on negatives that are not test rows. The rate that it really "
    "reaches on each corpus stands beside its recall."
)
_TOO_FEW = "too few negatives"
_OUTCOMES = (HIT, MISS, FALSE_ALARM)
_MOST_OPEN_ROWS = 24
# Of a longer text, only this many tokens around the one with the highest score are shown.
_MOST_TOKENS = 1000


def monitor_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives the section, if any task has two classes."""
    points = tables["operating_points"]
    if points.empty:
        return
    section = Section("Monitors", [_INTRODUCTION])
    curves = tables["roc"]
    curves = curves[is_featured(study, curves)]
    for corpus, rows in points.groupby("trained_on", sort=False):
        is_open = is_featured(study, rows).any() and len(rows) <= _MOST_OPEN_ROWS
        section.blocks.append(_points_table(corpus, rows, folded=not is_open))
        corpus_curves = curves[curves["trained_on"] == corpus]
        if len(corpus_curves):
            one_fold = any(is_of_first_fold(study, row) for row in rows.itertuples())
            section.blocks.append(_roc_figure(corpus, corpus_curves, rows["fpr"].iloc[0], one_fold))
    # A probe's own corpus comes before those that it was transferred to.
    transcripts = tables["transcripts"].sort_values("probe", kind="stable")
    for index, (_, rows) in enumerate(transcripts.groupby(KEYS, sort=False)):
        section.blocks.append(_transcripts_fold(rows, folded=index > 0))
    yield section


def _points_table(corpus: str, points: pd.DataFrame, folded: bool) -> Table:
    """Lists the probes of one corpus. What all rows share stands in the caption."""
    rows = list(points.itertuples())
    rate = percent(points["fpr"].iloc[0])
    columns: dict[str, list[Any]] = {
        "Positive class": [f"{row.task} '{row.positive}'" for row in rows],
        "Model": series_names(points),
        "Probe": [probe_name(row.probe) for row in rows],
        "Layer": list(points["layers"]),
        "Tested on": list(points["tested_on"]),
        "Positives, negatives": [f"{row.positives:,} and {row.negatives:,}" for row in rows],
        "Threshold from": [f"{row.threshold_from} ({row.threshold_negatives:,})" for row in rows],
        f"Recall at {rate}": [_cell(row, "recall", row.threshold_negatives) for row in rows],
        "False positives": [_cell(row, "fpr_reached", row.threshold_negatives) for row in rows],
        f"Recall at {rate} of the test negatives": [
            _cell(row, "recall_at_test_fpr", row.negatives) for row in rows
        ],
    }
    subject = f"The probes of {corpus}"
    for title, preposition in (("Model", "on"), ("Positive class", "for")):
        if len(set(columns[title])) == 1:
            subject += f" {preposition} {columns.pop(title)[0]}"
    caption = (
        f"{subject}, at a threshold for {rate} false positives. The 95% intervals allow for the "
        "threshold's own uncertainty. In the last column the threshold is set on the test rows "
        "themselves, which a deployed monitor cannot do."
    )
    cells = pd.DataFrame(columns)
    return Table("operating_points", caption, cells, models_by_row(points), folded=folded)


def _cell(row: Any, column: str, threshold_negatives: int) -> Estimate | str:
    return _TOO_FEW if threshold_negatives < negatives_needed(row.fpr) else share(row, column)


def _roc_figure(corpus: str, curves: pd.DataFrame, fpr: float, one_fold: bool) -> Figure:
    """Draws the probes of one corpus, with a panel for each task and tested corpus."""
    curves = curves.assign(series=series_names(curves), line=curves["probe"].map(probe_name))
    least_rate = min(fpr / 2, curves["fpr_reached"][curves["fpr_reached"] > 0].min() / 2)
    x = charts.score_axis(SHARE, field="fpr_reached", title="false positives (%)")
    x["scale"] = {"type": "log", "domain": [least_rate, 1], "nice": False}
    x["axis"]["values"] = [rate for rate in (1e-5, 1e-4, 1e-3, 0.01, 0.1, 1) if rate >= least_rate]
    y = charts.score_axis(SHARE, field="recall") | {"scale": {"domain": [0, 1]}}
    # Colours are easier to tell apart than dashes, so they go to whichever has more lines.
    coloured, dashed = sorted(["series", "line"], key=lambda name: -curves[name].nunique())
    colour = charts.colours(coloured, curves[coloured].unique())
    dash = charts.category_encoding(dashed, curves[dashed].unique(), DASHES)
    dash["legend"] = {"symbolType": "stroke", "symbolSize": 600}

    panels = []
    for (task, tested_on), rows in curves.groupby(["task", "tested_on"], sort=False):
        rows = rows.assign(said=_shares(rows, "recall"), rate=_shares(rows, "fpr_reached"))
        # A logarithmic axis has no zero, so a curve starts at its left end.
        rows = rows.assign(fpr_reached=rows["fpr_reached"].clip(lower=least_rate))
        tooltip = charts.tooltips(
            series="Model", line="Probe", rate="False positives", said="Recall"
        )
        lines = {
            "data": charts.data(rows, ["series", "line", "fpr_reached", "recall", "said", "rate"]),
            "encoding": {"x": x, "y": y, "color": colour},
            "layer": [
                {
                    "mark": {"type": "line", "interpolate": "step-after", "strokeWidth": 1.5},
                    "encoding": {"strokeDash": dash},
                },
                {"mark": {"type": "circle", "size": 10}, "encoding": {"tooltip": tooltip}},
            ],
        }
        rule = {
            "data": {"values": [{"fpr_reached": fpr}]},
            "mark": {"type": "rule", "color": charts.GREY},
            "encoding": {"x": x},
        }
        panels.append({"title": f"{task} on {tested_on}", **charts.PANEL, "layer": [rule, lines]})
    caption = (
        f"ROC curves of the probes of {corpus} on the test rows. The grey line is at "
        f"{percent(fpr)} false positives, and that axis is logarithmic."
    )
    if one_fold:
        caption += f" On {corpus} itself, those rows are the first fold's."
    return Figure(f"{corpus}_roc", caption, charts.panels(panels))


def _shares(rows: pd.DataFrame, column: str) -> list[str]:
    return [str(estimate) for estimate in Estimate.from_column(rows, column, metric=SHARE)]


def _transcripts_fold(rows: pd.DataFrame, folded: bool) -> Fold:
    """Shows one token probe's surest hits, misses and false alarms on one corpus."""
    first = rows.iloc[0]
    models = (first["model"],)
    texts = []
    for row in rows.itertuples():
        title = f"{row.outcome.capitalize()}: score {signed_score(row.score)}"
        texts.append(ScoredText(title, row.text, row.pieces, row.messages, row.token_scores))

    rule = "The probe has no threshold, so a text counts as flagged if its score is above 0."
    if pd.notna(first["threshold"]):
        rule = f"A text is flagged if its score is above {signed_score(first['threshold'])}."
    missing = [outcome for outcome in _OUTCOMES if outcome not in set(rows["outcome"])]
    subject = "These are test rows of the saved probe."
    if first["outcome"] == ORDINARY_TEXT:
        subject = "Of the ordinary texts that set the threshold, these score highest."
    elif missing:
        rule += f" There was no {' and no '.join(missing)}."
    note = Note(f"{subject} {rule} {colour_key(texts, first['positive'])}", models)
    title = (
        f"Where the {probe_name(first['probe'])} of {series_names(rows)[0]} fires: "
        f"{first['task']} on {first['tested_on']}"
    )
    if first["trained_on"] != first["tested_on"]:
        title += f", trained on {first['trained_on']}"
    return Fold(title, [note, *transcripts_of(texts, _MOST_TOKENS, models)], folded)
