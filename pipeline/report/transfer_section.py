"""Probes on other corpora than their own: train × test matrices, and what they show."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section, Table
from pipeline.report.heatmaps import BLUES, ink, ramp
from pipeline.report.lines import line_panel, said
from pipeline.report.wording import amount, level, metric_name

_SHOWN = (
    "task model pooling probe trained_on tested_on layer metric value ci_low ci_high chance verdict"
).split()
_CELL = 64
_RED_TO_BLUE = ["#b2182b", "#f7f7f7", "#2166ac"]


def _questions(transfer: pd.DataFrame) -> pd.Series:
    """Corpora of one task each share a matrix, whatever they call it."""
    questions = transfer["task"].copy()
    for _, part in transfer.groupby("unit"):
        if part.groupby("tested_on")["tested_task"].nunique().max() == 1:
            questions[part.index] = " / ".join(sorted(set(part["tested_task"])))
    return questions


def quoted_transfers(transfer: pd.DataFrame) -> pd.DataFrame:
    """With AUROC, since a shift can spoil the threshold and leave the ranking whole."""
    transfer = transfer.assign(question=_questions(transfer))
    chose = transfer["chosen_by"] == transfer["metric"]
    chose = chose.groupby([transfer[key] for key in ("unit", "question", "metric")]).transform(
        "any"
    )
    return transfer[chose.astype(bool) | transfer["metric"].isin(["auroc", "span_f1"])]


def transfer_findings(transfer: pd.DataFrame, added: set[str]) -> Iterator[Finding]:
    rows = quoted_transfers(transfer).query(
        "chosen and trained_on != tested_on and probe not in @added"
    )
    keys = ["model", "unit", "pooling", "task", "trained_on", "tested_on", "layer"]
    for (model, unit, pooling, task, source, target, layer), part in rows.groupby(keys, sort=False):
        if (theirs := part["tested_task"].iloc[0]) != task:
            target = f"{target} ({theirs})"
        scores = "; ".join(map(_score, part.itertuples()))
        text = f"{task}, from {source} to {target} at layer {layer}: {scores}."
        yield Finding(f"{model} ({pooling}) from corpus to corpus: {unit}s", text, (model,))


def _score(row: Any) -> str:
    name = metric_name(row.metric)
    if pd.isna(row.value):
        return f"no {name}, as the test rows have one label"
    parts = [f"{name} {level(row.value, row.metric, row.ci_low, row.ci_high)}"]
    if row.metric == "auroc" and row.verdict == "below chance":
        parts.append("so the classes are ranked in reverse")
    elif pd.notna(row.verdict):
        parts.append(row.verdict if row.verdict == "above chance" else "not shown to beat chance")
    if row.gap_low > 0 or row.gap_high < 0:
        side = "above" if row.gap > 0 else "below"
        parts.append(f"{amount(row.gap, row.metric)} {side} a probe trained there")
    elif pd.notna(row.gap):
        parts.append("not clearly different from a probe trained there")
    return ", ".join(parts)


def transfer_sections(transfer: pd.DataFrame, added: set[str]) -> Iterator[Section]:
    if transfer.empty:
        return
    text = (
        "Each probe is tested as it was fitted, at the layer that the dev split of its own corpus "
        "chose. Where the two corpora are the same, the score is that of its own test split."
    )
    section, rows = Section("Transfer", [text]), quoted_transfers(transfer)
    plain = rows.query("probe not in @added")
    for (unit, model, pooling), part in plain.groupby(["unit", "model", "pooling"], sort=False):
        name, whose = f"{unit}_{model}_{pooling}", f"{model} ({pooling})"
        matrices = [
            _matrix(f"{task}: {metric_name(metric)}", cells)
            for (task, metric), cells in part.query("chosen").groupby(
                ["question", "metric"], sort=False
            )
        ]
        caption = f"{whose}: the linear probe of each row's corpus, tested on each column's."
        spec = charts.panels(matrices, 2) | {"resolve": {"scale": {"fill": "independent"}}}
        section.blocks.append(Figure(f"{name}_transfer", caption, spec, (model,)))
        if not part["chosen"].all():
            caption = f"{whose}: the same at each layer that was kept, with 95% intervals."
            spec = _by_layer(part)
            section.blocks.append(Figure(f"{name}_transfer_layers", caption, spec, (model,)))
    shown = rows.query("chosen")[_SHOWN]
    section.blocks.append(Table("transfer", "The scores, with 95% intervals", shown, folded=True))
    yield section


def _matrix(title: str, cells: pd.DataFrame) -> charts.Spec:
    trained, metric = sorted(set(cells["trained_on"])), cells["metric"].iloc[0]
    tested = trained + sorted(set(cells["tested_on"]) - set(trained))
    cells = cells.dropna(subset="value")
    cells = cells.assign(said=said(cells, metric), text=said(cells[["value"]], metric))
    ranks = metric == "auroc"
    colour = ramp("value", 0, 1, _RED_TO_BLUE if ranks else BLUES) | {"legend": None}
    dark = "abs(datum.value - 0.5) > 0.3" if ranks else "datum.value > 0.55"
    slanted = {"labelAngle": -30, "orient": "top"}
    return {
        "title": title,
        "width": _CELL * len(tested),
        "height": _CELL * len(trained) * 2 // 3,
        "data": charts.data(cells, ["trained_on", "tested_on", "layer", "value", "said", "text"]),
        "encoding": {
            "x": {"field": "tested_on", "title": "tested on", "sort": tested, "axis": slanted},
            "y": {"field": "trained_on", "title": "trained on", "sort": trained},
            "tooltip": charts.tooltips(
                trained_on="Trained on", tested_on="Tested on", layer="Layer", said="Score"
            ),
        },
        "layer": [
            {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"fill": colour}},
            {"mark": "text", "encoding": {"text": {"field": "text"}, "color": ink(dark)}},
        ],
        "usermeta": {"least": 44 * len(tested) + 160},
    }


def _by_layer(rows: pd.DataFrame) -> charts.Spec:
    rows = rows.assign(series="on " + rows["tested_on"])
    series = sorted(set(rows["series"]))
    groups = rows.groupby(["task", "trained_on", "metric"], sort=False)
    return charts.panels(
        [
            line_panel(f"{task}, from {source}", part, series, metric)
            for (task, source, metric), part in groups
        ]
    )
