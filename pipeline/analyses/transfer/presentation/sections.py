"""The page's section on transfer: matrices of training corpus by tested corpus, and a table."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.presentation.series import with_chosen_layers
from pipeline.analyses.transfer.presentation.examples import example_folds
from pipeline.analyses.transfer.presentation.selection import quoted_scores
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.heatmaps import BLUES, contrasting_colour, ramp
from pipeline.report.lines import line_panel, tooltip_texts, with_chance_lines
from pipeline.report.table import Table
from pipeline.report.wording import metric_name, view_name
from pipeline.store.scores import Tables

_INTRODUCTION = (
    "Each probe is tested as it was fitted, at the layer that was chosen on its own corpus, and "
    "only on rows whose text and group it never saw. Where the two corpora are the same, the score "
    "is the one that the findings quote for its own test rows. If those were tested in folds, each "
    "fold is scored at the layer that was chosen without its test rows. The probe that goes to "
    "other corpora is then the first fold's, at the layer that all folds chose together.",
    "On regular data a random direction can score far from chance. So a verdict on another corpus "
    "also needs the probe's outputs to correlate with the labels more strongly than those of "
    "random directions do, after correction for the number of tests.",
)
_SHOWN_COLUMNS = (
    "task model pooling probe trained_on tested_on layer metric value ci_low ci_high chance "
    "verdict correlation random_bound q examples"
).split()
_CELL_WIDTH = 64
_RED_TO_BLUE = ["#b2182b", "#f7f7f7", "#2166ac"]


def transfer_sections(tables: Tables, added_probes: set[str]) -> Iterator[Section]:
    """Gives the section, if the study has any transfer.

    Args:
        tables: All the tables of scores.
        added_probes: The kinds of probe beside the linear one. Only the table shows them.
    """
    transfer = tables["transfer"]
    if transfer.empty:
        return
    section = Section("Transfer", list(_INTRODUCTION))
    rows = quoted_scores(transfer)
    linear_rows = rows[~rows["probe"].isin(added_probes)]
    for _, scores in linear_rows.groupby(["unit", "model", "site", "pooling"], sort=False):
        section.blocks += _figures(scores, tables["probes"])
    section.blocks += example_folds(tables["transfer_examples"])
    caption = f"The scores, with 95% intervals. {CORRECTION_NOTE}"
    chosen = with_chosen_layers(rows.query("chosen"))
    section.blocks.append(Table.of_scores("transfer", caption, chosen, _SHOWN_COLUMNS, folded=True))
    yield section


def _figures(scores: pd.DataFrame, probes: pd.DataFrame) -> Iterator[Figure]:
    """Draws one view of one model at the chosen layers, and by layer if others were saved."""
    first = scores.iloc[0]
    model = first["model"]
    view = view_name(first["site"], first["pooling"])
    name = f"{first['unit']}_{model}_{view}_transfer"

    matrices = []
    chosen = with_chosen_layers(scores.query("chosen"))
    for (title, metric), cells in chosen.groupby(["matrix", "metric"], sort=False):
        matrices.append(_matrix_panel(f"{title}: {metric_name(metric)}", cells))
    chart = charts.panels(matrices, 2) | {"resolve": {"scale": {"fill": "independent"}}}
    caption = f"{model} ({view}): the linear probe of each row's corpus, tested on each column's."
    yield Figure(name, caption, chart, (model,))

    if not scores["chosen"].all():
        caption = (
            f"{model} ({view}): the same at each layer that was kept, with 95% intervals. Dashed "
            "lines are at chance. Where that differs between corpora, each has its corpus's colour."
        )
        chart = _layers_chart(_at_single_layers(scores, probes))
        yield Figure(f"{name}_layers", caption, chart, (model,))


def _at_single_layers(scores: pd.DataFrame, probes: pd.DataFrame) -> pd.DataFrame:
    """Gives a probe's own corpus the scores of its curve in probes.csv.

    Its chosen row may mix the layers of several folds, and so is no point of a curve.
    """
    keys = ["model", "unit", "task", "site", "pooling", "tested_on", "probe", "layer", "metric"]
    columns = ["value", "ci_low", "ci_high"]
    curves = probes.query("condition == 'task'").rename(columns={"corpus": "tested_on"})
    is_own = scores["trained_on"] == scores["tested_on"]
    points = scores.loc[is_own, keys].merge(curves[keys + columns], how="left", on=keys)
    scores = scores.copy()
    scores.loc[is_own, columns] = points[columns].to_numpy()
    return scores


def _matrix_panel(title: str, cells: pd.DataFrame) -> charts.Spec:
    """Draws one metric, with a row for each training corpus and a column for each tested one."""
    metric = cells["metric"].iloc[0]
    trained = sorted(set(cells["trained_on"]))
    # The training corpora come first, so that the scores on their own corpus form the diagonal.
    tested = trained + sorted(set(cells["tested_on"]) - set(trained))
    cells = cells.dropna(subset="value")
    cells = cells.assign(
        said=tooltip_texts(cells, metric), text=tooltip_texts(cells[["value"]], metric)
    )

    # An AUROC tells something on both sides of a half, so its colours diverge from there.
    if metric == "auroc":
        colours = _RED_TO_BLUE
        is_dark = "abs(datum.value - 0.5) > 0.3"
    else:
        colours = BLUES
        is_dark = "datum.value > 0.55"
    fill = ramp("value", 0, 1, colours) | {"legend": None}
    top_axis = {"labelAngle": -30, "orient": "top"}
    return {
        "title": title,
        "width": _CELL_WIDTH * len(tested),
        "height": _CELL_WIDTH * len(trained) * 2 // 3,
        "data": charts.data(cells, ["trained_on", "tested_on", "layer", "value", "said", "text"]),
        "encoding": {
            "x": {"field": "tested_on", "title": "tested on", "sort": tested, "axis": top_axis},
            "y": {"field": "trained_on", "title": "trained on", "sort": trained},
            "tooltip": charts.tooltips(
                trained_on="Trained on", tested_on="Tested on", layer="Layer", said="Score"
            ),
        },
        "layer": [
            {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"fill": fill}},
            {
                "mark": "text",
                "encoding": {"text": {"field": "text"}, "color": contrasting_colour(is_dark)},
            },
        ],
        "usermeta": {"least": 44 * len(tested) + 160},
    }


def _layers_chart(scores: pd.DataFrame) -> charts.Spec:
    """Draws a panel for each probe and metric, with a line for each tested corpus."""
    scores = scores.assign(series="on " + scores["tested_on"])
    legend = sorted(set(scores["series"]))
    panels = []
    for (task, corpus, metric), rows in scores.groupby(
        ["task", "trained_on", "metric"], sort=False
    ):
        panel = line_panel(f"{task}, from {corpus}", rows, legend, metric)
        panels.append(with_chance_lines(panel, rows, metric))
    return charts.panels(panels)
