"""The page's main sections on probes, one for each corpus and unit.

Each has the curves of scores by layer, the checks beside them, and the tables of chosen layers.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from pipeline.analyses.probing.presentation.covariates import with_named_covariates
from pipeline.analyses.probing.presentation.curve_panel import curve_panel
from pipeline.analyses.probing.presentation.families import (
    grouped_by_family,
    panel_title,
    task_families,
)
from pipeline.analyses.probing.presentation.heatmaps import training_steps_panel
from pipeline.analyses.probing.presentation.series import (
    several_layers_note,
    with_chosen,
    with_chosen_layers,
)
from pipeline.analyses.probing.presentation.tree_drawing import tree_chart
from pipeline.analyses.probing.presentation.views import is_first_view, rows_where, series_names
from pipeline.analyses.probing.study import added_probes, controls_by_type, example_noun
from pipeline.report import charts
from pipeline.report.blocks import Figure, Fold, Note, Section
from pipeline.report.table import Table
from pipeline.report.wording import condition_name, probe_name
from pipeline.stats.conventions import MAIN_METRIC, is_baseline
from pipeline.store.scores import Tables
from pipeline.store.study_results import SeriesStep, StudyResults


class _Curves(NamedTuple):
    """One figure of curves, which is drawn if any score is in one of its metrics."""

    name: str
    """The end of its file's name."""
    metrics: tuple[str, ...]
    caption: str
    is_check: bool = False
    """Whether it is folded away under "Further curves"."""


_CURVES = (
    _Curves(
        "scores",
        tuple(MAIN_METRIC.values()),
        "Test scores by layer. Bands are the linear probe's 95% intervals, and grey lines are "
        "baselines. A ring marks its layer, which was chosen without the test rows. That need not "
        "be the top of the curve: choosing there would flatter the score.",
    ),
    _Curves(
        "choice",
        ("auroc", "macro_f1"),
        "The same probes in the metric that findings quote, where that is not accuracy.",
    ),
    _Curves(
        "spans",
        ("span_f1",),
        "Span F1: a span is right only if its first word, its last word and its type all are.",
    ),
    _Curves(
        "spearman",
        ("distance_spearman", "depth_spearman"),
        "Spearman's correlation between the structural probes' predictions and the gold trees.",
    ),
    _Curves(
        "selectivity",
        ("selectivity",),
        "Selectivity: the score on the task less that on a random label for each word type. A low "
        "value means that the probe could have memorised its answers.",
        is_check=True,
    ),
    _Curves(
        "information",
        ("information",),
        "Information: the label's entropy less the probe's held-out cross-entropy.",
        is_check=True,
    ),
    _Curves(
        "compression",
        ("compression",),
        "Compression: the uniform code's length over the online code's. The grey line is what the "
        "shares of the classes give alone.",
        is_check=True,
    ),
)
_PERMUTED_SELECTIVITY_CAPTION = (
    "Selectivity: the score on the task less that on permuted labels. No probe can learn those, so "
    "this shows the margin over chance, and says nothing of memorising."
)
# The tables that close a section, each with its caption.
_CHOSEN_LAYER_TABLES = {
    "best_layers": "Every probe at its chosen layer",
    "chosen_scores": "The same layers, in the metric that findings quote",
    "span_scores": "The same layers, in span F1",
}
_CHOSEN_LAYER_COLUMNS = (
    "task model pooling probe metric layer tied_layers value ci_low ci_high baseline baseline_value"
).split()


def probe_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives a section for each corpus and unit that was probed."""
    scores = with_chosen(tables["probes"], tables)
    scores = scores.assign(series=series_names(scores))
    # Every figure is given the whole study's series, so that each keeps its colour throughout.
    all_series = list(scores["series"].unique())
    for (corpus, unit), section_scores in scores.groupby(["corpus", "unit"], sort=False):
        yield _section(study, tables, corpus, unit, section_scores, all_series)


def _section(
    study: StudyResults,
    tables: Tables,
    corpus: str,
    unit: str,
    scores: pd.DataFrame,
    all_series: list[str],
) -> Section:
    """Builds one section. `scores` are its rows of probes.csv, with `chosen` and `series`."""
    section = Section(f"{example_noun(study, corpus, unit).capitalize()} probes: {corpus}")
    tasks = rows_where(tables["tasks"], corpus=corpus, unit=unit).set_index("task")
    scores = grouped_by_family(scores, task_families(study, corpus, unit))
    scores = scores.assign(is_baseline=scores["condition"].map(is_baseline))
    scores = with_named_covariates(study, scores, "condition")
    checks: dict[str, Note | Figure | Table] = {}
    for curves in _CURVES:
        rows = scores[scores["metric"].isin(curves.metrics)]
        if curves.name == "choice":
            rows = rows[rows["metric"] == rows["task"].map(tasks["chosen_by"])]
        if rows.empty:
            continue
        caption = curves.caption
        if curves.name == "scores":
            caption += several_layers_note(tables)
        elif curves.name == "selectivity":
            caption = _selectivity_caption(caption, controls_by_type(study, corpus, unit))
        chart = _curves_chart(rows, all_series, tasks, list(added_probes(study)))
        figure = Figure(f"{corpus}_{unit}_{curves.name}", caption, chart)
        if curves.is_check:
            checks[curves.name] = figure
        else:
            section.blocks.append(figure)

    section.blocks += _training_figures(scores, study.series, f"{corpus}_{unit}")
    # Trees are built from the predicted distances between words.
    if (tasks["kind"] == "distance").any():
        section.blocks += _tree_figures(tables["trees"], corpus)
    if checks:
        section.blocks.append(Fold(f"Further curves: {', '.join(checks)}", list(checks.values())))
    section.blocks += _chosen_layer_tables(study, tables, corpus, unit)
    return section


def _selectivity_caption(caption: str, is_by_type: dict[str, bool]) -> str:
    """Says which tasks' controls permuted the labels.

    Args:
        caption: The caption for controls that give each word type a random label.
        is_by_type: For each task, whether its control is of that kind.
    """
    permuted_tasks = [task for task, by_type in is_by_type.items() if not by_type]
    if len(permuted_tasks) == len(is_by_type):
        return _PERMUTED_SELECTIVITY_CAPTION
    if permuted_tasks:
        return f"{caption} For {', '.join(permuted_tasks)}, labels were permuted."
    return caption


def _curves_chart(
    scores: pd.DataFrame, all_series: list[str], tasks: pd.DataFrame, added: list[str]
) -> charts.Spec:
    """Draws a panel for each task and metric, with a curve a probe and a level a baseline.

    Args:
        scores: The rows of probes.csv to draw, with `chosen`, `series` and `is_baseline`.
        all_series: Every series of the study, in the order of their colours.
        tasks: The section's rows of tasks.csv, indexed by the task's name.
        added: The names of the probes that stand beside the linear one.
    """
    curves = rows_where(scores, condition="task")
    curves = curves.assign(line=curves["probe"].map(probe_name))
    added_lines = list(curves.loc[curves["probe"].isin(added), "line"].unique())
    levels = _baseline_levels(scores, tasks)
    baseline_lines = list(levels["line"].unique())
    panels = []
    for (task, metric), task_curves in curves.groupby(["task", "metric"], sort=False):
        rows = pd.concat([task_curves, rows_where(levels, task=task, metric=metric)])
        # The structural probe is linear too, and shares the solid line.
        rows["line"] = rows["line"].replace({probe_name("structural"): probe_name("linear")})
        probe_lines = [rows["line"].iloc[0], *added_lines]
        shown_metric = metric
        if metric == "selectivity" and tasks["kind"][task] == "regression":
            shown_metric = "selectivity in R²"
        title = panel_title(task_curves)
        panels.append(
            curve_panel(title, shown_metric, rows, all_series, probe_lines, baseline_lines)
        )
    return charts.panels(panels)


def _baseline_levels(scores: pd.DataFrame, tasks: pd.DataFrame) -> pd.DataFrame:
    """Picks the baselines' rows, and names each in `line`.

    A row for chance is added to each accuracy, so that it is drawn even if baselines are off.
    """
    chance = rows_where(scores, metric="accuracy").drop_duplicates("task")
    chance = chance.assign(
        condition="majority", value=chance["task"].map(tasks["chance"]), ci_low=None, ci_high=None
    )
    levels = pd.concat([scores[scores["is_baseline"]], chance])
    return levels.assign(line=levels["condition"].map(condition_name))


def _training_figures(
    scores: pd.DataFrame, series_steps: Mapping[str, SeriesStep], file_prefix: str
) -> Iterator[Figure]:
    """Draws the score by training step and layer, for each series of checkpoints.

    Args:
        scores: One section's rows of probes.csv.
        series_steps: The series and step of each model that belongs to a series.
        file_prefix: What the figures' names begin with.
    """
    steps_by_series: dict[str, dict[str, int]] = {}
    for model, position in series_steps.items():
        steps_by_series.setdefault(position.series, {})[model] = position.step
    scores = scores[scores["metric"].isin(MAIN_METRIC.values()) & (scores["condition"] == "task")]
    # Sites may hold different layers, and one heatmap must not mix them.
    scores = scores[is_first_view(scores)]
    # The linear probe's rows come first.
    scores = scores.drop_duplicates(["model", "task", "layer"])
    for number, (series, steps) in enumerate(steps_by_series.items(), start=1):
        rows = scores.assign(step=scores["model"].map(steps)).dropna(subset=["step", "value"])
        if rows.empty:
            continue
        panels = []
        for _, task_rows in rows.groupby("task", sort=False):
            panels.append(training_steps_panel(panel_title(task_rows), task_rows))
        caption = f"{series}: the linear probe's score over training."
        chart = charts.with_separate_legends(charts.panels(panels))
        yield Figure(f"{file_prefix}_series_{number}", caption, chart)


def _tree_figures(trees: pd.DataFrame, corpus: str) -> Iterator[Figure]:
    """Draws each model's predicted trees of one corpus."""
    for (model, layer), arcs in rows_where(trees, corpus=corpus).groupby(["model", "layer"]):
        caption = (
            f"{model}, layer {layer}: gold edges above, predicted ones below, without punctuation."
        )
        yield Figure(f"{corpus}_{model}_trees", caption, tree_chart(arcs), (model,))


def _chosen_layer_tables(
    study: StudyResults, tables: Tables, corpus: str, unit: str
) -> Iterator[Table]:
    """Lists every probe of one section at its chosen layer."""
    for name, caption in _CHOSEN_LAYER_TABLES.items():
        rows = rows_where(tables[name], corpus=corpus, unit=unit)
        if len(rows):
            rows = with_chosen_layers(with_named_covariates(study, rows, "baseline"))
            yield Table.of_scores(name, caption, rows, _CHOSEN_LAYER_COLUMNS, folded=True)
