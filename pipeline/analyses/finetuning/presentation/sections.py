"""The page's section on fine-tuning: the scores, and what tuning changed inside the model.

The figures on what changed are drawn from the tables of two other analyses, probing and similarity,
to which a tuned model is a model like any other.
"""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from pipeline.analyses.finetuning.stored import TUNING_RESULTS, TuningManifest
from pipeline.analyses.similarity.presentation.sections import floor_range, floors_of, stack_names
from pipeline.analyses.similarity.stored import SIMILARITY_RESULTS, STANDARDISED
from pipeline.report import charts
from pipeline.report.blocks import Figure, Note, Section
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.lines import difference_panel, line_panel
from pipeline.report.table import Table
from pipeline.report.wording import view_name
from pipeline.runtime.terminal import count_of
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# The summary has a column for each of these, with the score of whichever condition a target has.
_BASELINE_COLUMNS = {"length_alone": ["length"], "mean_or_majority": ["mean", "majority"]}


def tuning_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    """Gives the section, if the study tunes any model."""
    if not study[TUNING_RESULTS]:
        return
    section = Section("Fine-tuning")
    base_models = {}
    for name, results in study[TUNING_RESULTS].items():
        section.blocks.append(Note(_describe_training(name, results.manifest), (name,)))
        base_models[name] = results.manifest.settings.base

    section.blocks.append(_summary_table(tables["finetune"]))
    comparisons = tables["finetune_comparisons"]
    if len(comparisons):
        caption = f"A less B, on the examples that both were tested on. {CORRECTION_NOTE}"
        section.blocks.append(Table.of_scores("finetune_comparisons", caption, comparisons))
    section.blocks += _probe_change_figures(tables["comparisons"], base_models)
    section.blocks += _drift_figures(study, tables["similarity"], base_models)
    yield section


def _describe_training(name: str, manifest: TuningManifest) -> str:
    """Says what one model was tuned on, and with which settings."""
    settings = manifest.settings
    sizes = ", ".join(f"{count:,} {split}" for split, count in manifest.sentences.items())
    fold = f" in the first of {settings.folds} folds" if settings.folds else ""
    block = "with the residual MLP block, " if settings.mlp else ""
    seeds = ", ".join(str(seed) for seed in settings.seeds)
    seed_noun = "seed" if len(settings.seeds) == 1 else "seeds"
    return (
        f"{name}: {settings.base} tuned on {manifest.corpus.title} ({sizes} sentences{fold}) "
        f"for at most {count_of(settings.epochs, 'epoch')}, at rate {settings.rate:g} and batch "
        f"{settings.batch}, {block}with {seed_noun} {seeds}. "
        "The first seed's checkpoint is the one analysed."
    )


def _summary_table(scores: pd.DataFrame) -> Table:
    """Sets each tuned model's scores beside its baselines', which finetune.csv has in rows."""
    keys = ["model", "target", "metric"]
    model_scores = scores[scores["condition"] == "task"]
    summary = model_scores[[*keys, "value", "ci_low", "ci_high", "seed_sd"]]
    for column, conditions in _BASELINE_COLUMNS.items():
        baseline = scores.loc[scores["condition"].isin(conditions), [*keys, "value"]]
        summary = summary.merge(baseline.rename(columns={"value": column}), on=keys)
    last_columns = model_scores[[*keys, "baseline", "baseline_value", "examples"]]
    summary = summary.merge(last_columns, on=keys)

    caption = "Test scores with 95% intervals, beside the baselines"
    shown_columns = list(summary.columns.drop("examples"))
    table = Table.of_scores("finetune_summary", caption, summary, shown_columns)
    table.documented_csv = summary
    return table


def _probe_change_figures(
    comparisons: pd.DataFrame, base_models: dict[str, str]
) -> Iterator[Figure]:
    """Draws, by layer, the probe scores of each tuned model less those of its base.

    Args:
        comparisons: Probing's table of paired tests.
        base_models: For each tuned model, the one that it was tuned from.
    """
    tests = comparisons.query(
        "comparison == 'models' and scope == 'layer' "
        "and site_a == site_b and pooling_a == pooling_b"
    )
    keys = ["corpus", "unit", "model_a", "model_b", "site_a", "pooling_a"]
    for (corpus, unit, tuned, base, site, pooling), rows in tests.groupby(keys, sort=False):
        if base_models.get(tuned) != base:
            continue
        panels = []
        for task, task_rows in rows.groupby("task", sort=False):
            panels.append(difference_panel(task, task_rows, "change in"))
        name = f"{corpus}_{unit}_{tuned}_{view_name(site, pooling)}_change"
        caption = (
            f"What tuning changed on {corpus}: probe scores of {tuned} less those of {base}, with "
            f"paired 95% intervals. {CORRECTION_NOTE}"
        )
        yield Figure(name, caption, charts.panels(panels), (tuned, base))


def _drift_figures(
    study: StudyResults, similarity: pd.DataFrame, base_models: dict[str, str]
) -> Iterator[Figure]:
    """Draws how similar each tuned layer is to that layer of its base and of other tuned models."""
    cells = similarity.query("condition == 'observed' and layer_a == layer_b")
    cells = cells.dropna(subset="value")
    cells = cells.query("site_a == site_b")
    cells = cells.assign(
        series=cells["model_a"].astype(str) + " against " + stack_names(cells, "b")
    )

    legend: list[str] = []
    for model_a, model_b in [*base_models.items(), *combinations(base_models, 2)]:
        is_pair = (cells["model_a"] == model_a) & (cells["model_b"] == model_b)
        legend.extend(cells.loc[is_pair, "series"].unique())
    cells = cells[cells["series"].isin(legend)]

    for (corpus, unit), rows in cells.groupby(["corpus", "unit"], sort=False):
        measures = study[SIMILARITY_RESULTS][corpus].manifest.measures
        is_standardised = rows["measure"].str.endswith(STANDARDISED)
        standardised_first = pd.concat([rows[is_standardised], rows[~is_standardised]])
        panels = []
        for measure, curves in standardised_first.groupby("measure", sort=False):
            title = measures[measure].title
            floors = floors_of(similarity, curves)
            if len(floors):
                title += f" (noise floor {floor_range(floors)})"
            curves = curves.assign(layer=curves["layer_a"])
            panels.append(line_panel(title, curves, legend, "similarity"))
        caption = (
            "Each tuned layer against the same layer of its base, and of other tuned models, on "
            f"{corpus}."
        )
        yield Figure(f"{corpus}_{unit}_drift", caption, charts.panels(panels))
