"""With and without the MLP: Table 2, Figure 2 and Table 3 of Zhou et al. 2024."""

from collections.abc import Iterator
from math import nan

import pandas as pd

from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section
from pipeline.report.estimate import Estimate
from pipeline.report.lines import difference_panel, sides
from pipeline.report.table import Cell, Table
from pipeline.report.wording import amount, listed, metric_name, probe_name
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_PLACE = ["corpus", "unit", "model_a", "pooling_a"]
# The paper's two blocks of columns.
_HALVES = (("surface", "syntactic"), ("semantic",), ("other",))


def mlp_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    tests = tables["comparisons"].query("comparison == 'mlp' and scope == 'layer'")
    section = Section("With and without the MLP")
    if tests.empty:
        return
    section.text.append(
        "The figures give the MLP probe's score less the linear probe's. Sensitivity is the "
        "standard deviation of that gain over layers. For classes, the tables give both scores, ± "
        "the standard deviation over seeds where seeds matter, and mark one that is significantly "
        "better."
    )
    if any(
        results.manifest.settings.protocol == "paper" for results in study[PROBE_RESULTS].values()
    ):
        section.text.append(
            "Adam trains both probes alike, for a few epochs, so the MLP can gain by merely "
            "learning faster. The exact linear probe shows how far a linear one can get."
        )
    probed = [task for results in study[PROBE_RESULTS].values() for task in results.manifest.tasks]
    families = {task.name: task.family or "other" for task in probed}
    for (corpus, unit, model, pooling), part in tests.groupby(_PLACE, sort=False):
        where = "corpus == @corpus and unit == @unit and model == @model and pooling == @pooling"
        name, title = f"{corpus}_{unit}_{model}_{pooling}", f"{model} ({pooling}) on {corpus}"
        compared = part.loc[part["metric"] != "r2", ["task", "metric"]].drop_duplicates()
        scores = tables["probes"].query(f"{where} and condition == 'task'").merge(compared)
        classes = (
            tables["tasks"]
            .query("corpus == @corpus and unit == @unit")
            .set_index("task")["classes"]
        )
        spread = tables["layer_sensitivity"].query(where).set_index("task")["sensitivity"]
        specs = []
        for task, rows in part.groupby("task", sort=False):
            sensitivity = amount(spread.get(task, nan), rows["metric"].iloc[0])
            named = f"{task} (sensitivity {sensitivity})" if sensitivity else task
            specs.append(difference_panel(named, rows, "gain in"))
        caption = f"{title}: the MLP's gain at each layer, with paired 95% intervals."
        section.blocks.append(Figure(f"{name}_mlp_gain", caption, charts.panels(specs), (model,)))
        for groups in _HALVES:
            tasks = {
                task: families[task] for task in scores["task"].unique() if families[task] in groups
            }
            if tasks:
                file = f"mlp_{name}_{groups[0]}".replace(" ", "_")
                caption = f"{title}: both probes on {listed(tasks)}"
                numbers, cells = _paper_table(tasks, scores, part, classes)
                table = Table(
                    file, caption, cells, models=(model,), folded=True, documented_csv=numbers
                )
                section.blocks.append(table)
    if len(tables["clustering"]):
        caption = (
            "NMI of k-means on test vectors, against a task's classes and against task identity "
            "within a group. Each task has its own MLP, which alone can reveal task identity: "
            "compare with the untrained MLPs. Noise has a high NMI where classes are many and "
            "small, and an adjusted score of 0"
        )
        section.blocks.append(Table.of_scores("clustering", caption, tables["clustering"]))
    yield section


def _paper_table(
    families: dict[str, str], scores: pd.DataFrame, tests: pd.DataFrame, classes: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The CSV's cells, in the paper's layout and as fractions; the texts; and their signs."""
    layers = sorted(scores["layer"].unique())
    cells: dict[tuple[str, ...], list[object]] = {("", "Layer", ""): list(layers)}
    texts: dict[tuple[str, str], list[object]] = {("", "Layer"): list(map(str, layers))}
    for task, family in families.items():
        test = tests[tests["task"] == task]
        metric = test["metric"].iloc[0]
        named = "" if metric == "accuracy" else f", {metric_name(metric)}"
        for label, probe, sign in (
            ("w/o", test["probe_b"].iloc[0], -1),
            ("w", test["probe_a"].iloc[0], 1),
            ("exact", "exact_linear", 0),
        ):
            rows = scores[(scores["task"] == task) & (scores["probe"] == probe)]
            if rows.empty:
                continue
            pairs = list(zip(rows["value"], rows["seed_sd"], strict=True))
            column = (family.capitalize(), f"{task} ({classes[task]}){named}", label)
            cells[column] = list(rows["value"])
            key = (
                f"{task}, {classes[task]} classes{named}",
                probe_name(probe).removesuffix(" probe"),
            )
            better = set(test.loc[sides(test) == sign, "layer_a"])
            texts[key] = [
                Cell(Estimate(value, metric), sign * (layer in better), spread=spread)
                for layer, (value, spread) in zip(layers, pairs, strict=True)
            ]
    return pd.DataFrame(cells), pd.DataFrame(texts)
