"""The page's sections on probes: curves, and the checks beside them."""

from collections.abc import Iterator, Mapping

import pandas as pd

from pipeline.analyses.probing.presentation.series import (
    series_names,
    several_rings,
    with_chosen,
    with_chosen_layers,
)
from pipeline.analyses.probing.presentation.tree_drawing import tree_chart
from pipeline.analyses.probing.stored import ProbeInfo
from pipeline.analyses.probing.study import added_probes, controls_by_type, example_noun
from pipeline.report import charts
from pipeline.report.blocks import Figure, Fold, Note, Section
from pipeline.report.heatmaps import series_panel
from pipeline.report.lines import curve_panel
from pipeline.report.table import Table
from pipeline.report.wording import probe_name, spoken
from pipeline.stats.conventions import is_baseline
from pipeline.store.scores import MAIN_METRIC, Tables
from pipeline.store.study_results import SeriesStep, StudyResults

# The series and training step of each model that has them.
Series = Mapping[str, SeriesStep]
_BEST_SHOWN = (
    "task model pooling probe metric layer tied_layers value ci_low ci_high baseline baseline_value"
).split()
_VIEWS = {
    "scores": (
        tuple(MAIN_METRIC.values()),
        "Test scores by layer. Bands are the linear probe's 95% intervals, and grey lines are "
        "baselines. A ring marks its layer, which was chosen without the test rows. That need not "
        "be the top of the curve: choosing there would flatter the score.",
    ),
    "choice": (
        ("auroc", "macro_f1"),
        "The same probes in the metric that findings quote, where that is not accuracy.",
    ),
    "spans": (
        ("span_f1",),
        "Span F1: a span is right only if its first word, its last word and its type all are.",
    ),
    "spearman": (
        ("distance_spearman", "depth_spearman"),
        "Spearman's correlation between the structural probes' predictions and the gold trees.",
    ),
    "selectivity": (
        ("selectivity",),
        "Selectivity: the score on the task less that on a random label for each word type. A low "
        "value means that the probe could have memorised its answers.",
    ),
    "information": (
        ("information",),
        "Information: the label's entropy less the probe's held-out cross-entropy.",
    ),
    "compression": (
        ("compression",),
        "Compression: the uniform code's length over the online code's. The grey line is what the "
        "shares of the classes give alone.",
    ),
}
_CHECKS = ("selectivity", "information", "compression")
_PERMUTED = (
    "Selectivity: the score on the task less that on permuted labels. No probe can learn those, so "
    "this shows the margin over chance, and says nothing of memorising."
)


def probe_sections(study: StudyResults, tables: Tables, series: Series) -> Iterator[Section]:
    probes = with_chosen(tables["probes"], tables)
    probes = probes.assign(series=series_names(probes))
    names = list(probes["series"].unique())
    for (corpus, unit), part in probes.groupby(["corpus", "unit"], sort=False):
        section = Section(f"{example_noun(study, corpus, unit).capitalize()} probes: {corpus}")
        tasks = tables["tasks"].query("corpus == @corpus and unit == @unit").set_index("task")
        details: list[Note | Figure | Table] = []
        for view, (metrics, caption) in _VIEWS.items():
            rows = part[part["metric"].isin(metrics)]
            if view == "choice":
                rows = rows[rows["metric"] == rows["task"].map(tasks["chosen_by"])]
            if view == "scores":
                caption += several_rings(tables)
            if view == "selectivity":
                caption = _selectivity_caption(controls_by_type(study, corpus, unit), caption)
            if len(rows):
                spec = _curves(rows, names, tasks, added_probes(study))
                figure = Figure(f"{corpus}_{unit}_{view}", caption, spec)
                if view in _CHECKS:
                    details.append(figure)
                else:
                    section.blocks.append(figure)
        section.blocks += _series_figures(part, series, f"{corpus}_{unit}")
        trees = tables["trees"][(tables["trees"]["corpus"] == corpus) & (unit == "word")]
        for (model, layer), arcs in trees.groupby(["model", "layer"]):
            caption = (
                f"{model}, layer {layer}: gold edges above, predicted ones below, without "
                "punctuation."
            )
            section.blocks.append(
                Figure(f"{corpus}_{model}_trees", caption, tree_chart(arcs), (model,))
            )
        if details:
            checks = [view for view in _CHECKS if view in set(part["metric"])]
            section.blocks.append(Fold(f"Further curves: {', '.join(checks)}", details))
        for name, caption in (
            ("best_layers", "Every probe at its chosen layer"),
            ("chosen_scores", "The same layers, in the metric that findings quote"),
            ("span_scores", "The same layers, in span F1"),
        ):
            if len(best := tables[name].query("corpus == @corpus and unit == @unit")):
                section.blocks.append(
                    Table.of_scores(
                        name, caption, with_chosen_layers(best), _BEST_SHOWN, folded=True
                    )
                )
        yield section


def _selectivity_caption(by_type: dict[str, bool], caption: str) -> str:
    permuted = [task for task, typed in by_type.items() if not typed]
    if len(permuted) == len(by_type):
        return _PERMUTED
    return f"{caption} For {', '.join(permuted)}, labels were permuted." if permuted else caption


def _curves(
    rows: pd.DataFrame, series: list[str], tasks: pd.DataFrame, added: dict[str, ProbeInfo]
) -> charts.Spec:
    """Chance is drawn even where the baselines are switched off."""
    chance = rows[rows["metric"] == "accuracy"].drop_duplicates("task")
    chance = chance.assign(
        condition="majority", value=chance["task"].map(tasks["chance"]), ci_low=None, ci_high=None
    )
    is_curve = rows["condition"] == "task"
    curves = rows[is_curve].assign(line=rows["probe"].map(probe_name))
    levels = pd.concat([rows[rows["condition"].map(is_baseline)], chance])
    levels = levels.assign(line=levels["condition"].map(spoken))
    baselines, specs = list(levels["line"].unique()), []
    beside = list(curves.loc[curves["probe"].isin(added), "line"].unique())
    for (task, metric), own in curves.groupby(["task", "metric"], sort=False):
        part = pd.concat([own, levels[(levels["task"] == task) & (levels["metric"] == metric)]])
        # The structural probe is linear too, and shares the solid line.
        part["line"] = part["line"].replace({probe_name("structural"): probe_name("linear")})
        if metric == "selectivity" and tasks["kind"][task] == "regression":
            metric = "selectivity in R²"
        probes = [part["line"].iloc[0], *beside]
        specs.append(curve_panel(task, metric, part, series, probes, baselines))
    return charts.panels(specs)


def _series_figures(probes: pd.DataFrame, series: Series, prefix: str) -> Iterator[Figure]:
    scores = probes[probes["metric"].isin(MAIN_METRIC.values()) & (probes["condition"] == "task")]
    scores = scores.drop_duplicates(["model", "task", "layer"])
    for number, name in enumerate(dict.fromkeys(name for name, _ in series.values())):
        steps = {model: step for model, (member_of, step) in series.items() if member_of == name}
        members = scores.assign(step=scores["model"].map(steps)).dropna(subset=["step", "value"])
        if len(members):
            specs = [series_panel(task, own) for task, own in members.groupby("task", sort=False)]
            caption = f"{name}: the linear probe's score over training."
            spec = charts.own_colours(charts.panels(specs))
            yield Figure(f"{prefix}_series_{number + 1}", caption, spec)
