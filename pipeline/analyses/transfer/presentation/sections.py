"""Probes on other corpora than their own: train × test matrices, and what they show."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Section
from pipeline.report.heatmaps import BLUES, ink, ramp
from pipeline.report.lines import line_panel, said
from pipeline.report.table import Table
from pipeline.report.wording import amount, digits, level, metric_name

_SHOWN = (
    "task model pooling probe trained_on tested_on layer metric value ci_low ci_high chance "
    "verdict correlation random_bound q examples"
).split()
# Quoted beside the metric that a task is judged by, wherever a task has them.
_ALWAYS_QUOTED = ["accuracy", "auroc", "span_f1", "spearman"]
_TEXT = (
    "Each probe is tested as it was fitted, at the layer that was chosen on its own corpus, and "
    "only on rows whose text and group it never saw. Where the two corpora are the same, the score "
    "is that of its own test rows. If those were tested in folds, the score pools the folds, and "
    "the first fold's probe is the one that goes to other corpora.",
    "On regular data a random direction can score far from chance. So a verdict on another corpus "
    "also needs the probe's outputs to correlate with the labels more strongly than those of "
    "random directions do, after correction for the number of tests.",
)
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
    """Scores of answers beside scores of ranks: a shift spoils only the first."""
    transfer = transfer.assign(question=_questions(transfer))
    chose = transfer["chosen_by"] == transfer["metric"]
    chose = chose.groupby([transfer[key] for key in ("unit", "question", "metric")]).transform(
        "any"
    )
    return transfer[chose.astype(bool) | transfer["metric"].isin(_ALWAYS_QUOTED)]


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
        first = part.iloc[0]
        text = " ".join([text, *_beside_random_directions(first), *_rows_left_out(first)])
        yield Finding(f"{model} ({pooling}) from corpus to corpus: {unit}s", text, (model,))


def _beside_random_directions(row: pd.Series) -> Iterator[str]:
    if pd.isna(row["p"]):
        return
    correlation = digits(row["correlation"], "correlation", signed=True)
    bound = digits(row["random_bound"], "correlation")
    q = "< 0.001" if row["q"] < 0.001 else f"= {row['q']:.3f}"
    yield (
        f"The probe's outputs have a correlation of {correlation} with the labels, and 95% of "
        f"random directions stay within ±{bound} (corrected p {q})."
    )


def _rows_left_out(row: pd.Series) -> Iterator[str]:
    if row["left_out"]:
        yield (
            f"These scores are of {row['examples']:,} test rows. The other {row['left_out']:,} "
            "were left out, as the probe was fitted on their text or group."
        )


def _score(row: Any) -> str:
    name = metric_name(row.metric)
    if pd.isna(row.value):
        return f"no {name}, as the labels or the answers are all alike"
    parts = [f"{name} {level(row.value, row.metric, row.ci_low, row.ci_high)}"]
    if row.metric == "auroc" and row.verdict == "below chance":
        parts.append("so the classes are ranked in reverse")
    elif row.verdict == "not shown to transfer":
        is_higher = row.value > row.chance
        parts.append(
            "not shown to beat random directions" if is_higher else "no better than chance"
        )
    elif pd.notna(row.verdict):
        parts.append(row.verdict)
    if row.gap_low > 0 or row.gap_high < 0:
        side = "above" if row.gap > 0 else "below"
        parts.append(f"{amount(row.gap, row.metric)} {side} a probe trained there")
    elif pd.notna(row.gap):
        parts.append("not clearly different from a probe trained there")
    return ", ".join(parts)


def transfer_sections(transfer: pd.DataFrame, added: set[str]) -> Iterator[Section]:
    if transfer.empty:
        return
    section, rows = Section("Transfer", list(_TEXT)), quoted_transfers(transfer)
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
    section.blocks.append(
        Table.of_scores("transfer", "The scores, with 95% intervals", shown, folded=True)
    )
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
