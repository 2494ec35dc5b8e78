"""The page's sections on probes: curves, and the checks beside them."""

from collections.abc import Iterator

import pandas as pd

from pipeline.probes.stored import ProbeInfo
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section, Table
from pipeline.report.tree_drawing import tree_chart
from pipeline.report.wording import metric_name
from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import MAIN_METRIC, Tables, is_baseline

# The series and training step of each model that has them.
Series = dict[str, tuple[str, int]]
_BEST_SHOWN = (
    "task model pooling probe metric layer tied_layers value ci_low ci_high baseline baseline_value"
).split()
_VIEWS = {
    "scores": (
        tuple(MAIN_METRIC.values()),
        "Test scores by layer, with 95% intervals for the plain probe. Grey lines are baselines "
        "that use no model, such as chance, length alone, the words alone and their surface "
        "forms.",
    ),
    "choice": (
        ("auroc", "macro_f1"),
        "The metric that chose the layer, for the tasks where that is not accuracy.",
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
        "The label's entropy less the probe's held-out cross-entropy.",
    ),
    "compression": (
        ("compression",),
        "Compression: the uniform code's length over the online code's. The grey line is what the "
        "shares of the classes give alone.",
    ),
}
_PERMUTED = (
    "The score on the task less that on permuted labels. No probe can learn those, so this shows "
    "the margin over chance, and says nothing of memorising."
)


def probe_sections(study: StudyResults, tables: Tables, series: Series) -> Iterator[Section]:
    probes = tables["probes"]
    probes = probes.assign(series=probes["model"] + " (" + probes["pooling"] + ")")
    for (corpus, unit), part in probes.groupby(["corpus", "unit"], sort=False):
        section = Section(f"{unit.capitalize()} probes: {corpus}")
        tasks = tables["tasks"].query("corpus == @corpus and unit == @unit")
        section.text += [f"{row.task}: {row.notes}" for row in tasks.itertuples() if row.notes]
        for view, (metrics, caption) in _VIEWS.items():
            rows = part[part["metric"].isin(metrics)]
            if view == "choice":
                rows = rows[
                    rows["metric"] == rows["task"].map(tasks.set_index("task")["chosen_by"])
                ]
            if view == "selectivity":
                caption = _selectivity_caption(study.controls(corpus, unit), caption)
            if len(rows):
                spec = _curves(rows, list(part["series"].unique()), tasks, study.added_probes())
                section.blocks.append(Figure(f"{corpus}_{unit}_{view}", caption, spec))
        section.blocks += _series_figures(part, series, f"{corpus}_{unit}")
        if unit == "word":
            for (model, layer), arcs in (
                tables["trees"].query("corpus == @corpus").groupby(["model", "layer"])
            ):
                caption = (
                    f"{model}, layer {layer}: gold edges above, predicted ones below, without "
                    "punctuation."
                )
                section.blocks.append(
                    Figure(f"{corpus}_{model}_trees", caption, tree_chart(arcs), model=model)
                )
        best = tables["best_layers"].query("corpus == @corpus and unit == @unit")
        caption = "The layer chosen on dev, its test score, and those not shown to be worse"
        section.blocks.append(Table("best_layers", caption, _shown(best), folded=True))
        if len(chosen := tables["chosen_scores"].query("corpus == @corpus and unit == @unit")):
            caption = "The same layers, in the metric that chose them"
            section.blocks.append(Table("chosen_scores", caption, _shown(chosen), folded=True))
        if len(spans := tables["span_scores"].query("corpus == @corpus and unit == @unit")):
            caption = "The same layers, in span F1"
            section.blocks.append(Table("span_scores", caption, _shown(spans), folded=True))
        section.blocks.append(
            Table(
                "tasks", "The tasks", tasks.drop(columns=["corpus", "unit", "notes"]), folded=True
            )
        )
        yield section


def _selectivity_caption(by_type: dict[str, bool], caption: str) -> str:
    permuted = [task for task, typed in by_type.items() if not typed]
    if len(permuted) == len(by_type):
        return _PERMUTED
    return f"{caption} For {', '.join(permuted)}, labels were permuted." if permuted else caption


def _shown(best: pd.DataFrame) -> pd.DataFrame:
    return best[_BEST_SHOWN].rename(columns={"tied_layers": "not_shown_worse"})


def _curves(
    rows: pd.DataFrame, series: list[str], tasks: pd.DataFrame, added: dict[str, ProbeInfo]
) -> charts.Spec:
    """Chance is drawn even where the baselines are switched off."""
    chance = rows[rows["metric"] == "accuracy"].drop_duplicates("task")
    chance = chance.assign(
        condition="majority", value=chance["task"].map(tasks.set_index("task")["chance"])
    )
    drawn = (rows["condition"] == "task") | rows["condition"].map(is_baseline)
    rows = pd.concat([rows[drawn], chance], ignore_index=True)
    rows = rows.assign(line=charts.line_kinds(rows, added))
    return charts.panels(
        [
            charts.curve_panel(task, metric_name(metric), part, series, set(rows["line"]))
            for (task, metric), part in rows.groupby(["task", "metric"], sort=False)
        ]
    )


def _series_figures(probes: pd.DataFrame, series: Series, prefix: str) -> Iterator[Figure]:
    scores = probes[probes["metric"].isin(MAIN_METRIC.values()) & (probes["condition"] == "task")]
    scores = scores.drop_duplicates(["model", "task", "layer"])
    for number, name in enumerate(dict.fromkeys(name for name, _ in series.values())):
        steps = {model: step for model, (member_of, step) in series.items() if member_of == name}
        members = scores.assign(step=scores["model"].map(steps)).dropna(subset="step")
        if len(members):
            specs = [
                charts.series_panel(task, part)
                for task, part in members.groupby("task", sort=False)
            ]
            spec = charts.panels(specs) | {"resolve": {"scale": {"color": "independent"}}}
            yield Figure(
                f"{prefix}_series_{number + 1}",
                f"{name}: the plain probe's score over training.",
                spec,
            )
