"""Fine-tuning: scores beside their baselines, and what tuning changed inside the model."""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from pipeline.analyses.finetuning.stored import TUNING_RESULTS, TuningManifest
from pipeline.analyses.similarity.presentation.sections import floor_range, floors_of, stack_names
from pipeline.analyses.similarity.stored import SIMILARITY_RESULTS, STANDARDISED
from pipeline.report import charts
from pipeline.report.blocks import Figure, Finding, Note, Section
from pipeline.report.lines import difference_panel, line_panel
from pipeline.report.table import Table
from pipeline.report.wording import change, level, metric_name, spoken
from pipeline.store.scores import ALPHA, Tables
from pipeline.store.study_results import StudyResults


def tuning_findings(quoted: pd.DataFrame, tests: pd.DataFrame) -> Iterator[Finding]:
    # Of skewed labels, macro-F1 follows accuracy and says more.
    quoted = quoted.drop_duplicates(["model", "target"], keep="last")
    for row in quoted.itertuples():
        verdict = "not clearly different from"
        if row.margin_q < ALPHA:
            verdict = "above" if row.margin > 0 else "below"
        score = level(row.value, row.metric, row.ci_low, row.ci_high)
        margin = change(row.margin, row.metric, row.margin_low, row.margin_high)
        text = (
            f"{row.target}: {metric_name(row.metric)} {score} on held-out sentences. That is "
            f"{verdict} the best baseline, {spoken(row.baseline)}: {margin}."
        )
        yield Finding(f"{row.model} after tuning", text, (row.model,))
    wanted = quoted[["model", "target", "metric"]].rename(columns={"model": "model_a"})
    for row in tests.merge(wanted).itertuples():
        verdict = "is not shown to differ from"
        if row.significant:
            verdict = "beats" if row.difference > 0 else "trails"
        caveat = ""
        if row.significant and row.seeds == 1:
            caveat = " With one seed, this may be the luck of a run."
        text = (
            f"{row.target}: {row.model_a} {verdict} {row.model_b} in {metric_name(row.metric)}: "
            f"{change(row.difference, row.metric, row.ci_low, row.ci_high)}; p = {row.p:.2g}, "
            f"and {row.q:.2g} after correction.{caveat}"
        )
        yield Finding("Tuned models against each other", text, (row.model_a, row.model_b))


def tuning_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    if not study[TUNING_RESULTS]:
        return
    section = Section("Fine-tuning")
    section.blocks += [
        Note(_recipe(name, results.manifest), (name,))
        for name, results in study[TUNING_RESULTS].items()
    ]
    caption = "Test scores with 95% intervals, beside the baselines"
    summary = _summary(tables["finetune"])
    table = Table.of_scores("finetune_summary", caption, summary)
    table.documented_csv = summary
    section.blocks.append(table)
    if len(paired := tables["finetune_comparisons"]):
        caption = "Paired tests on the examples that both were tested on: A less B"
        section.blocks.append(Table.of_scores("finetune_comparisons", caption, paired))
    bases = {
        name: results.manifest.settings.base for name, results in study[TUNING_RESULTS].items()
    }
    tests = tables["comparisons"].query(
        "comparison == 'models' and scope == 'layer' and pooling_a == pooling_b"
    )
    for (corpus, unit, tuned, base, pooling), part in tests.groupby(
        ["corpus", "unit", "model_a", "model_b", "pooling_a"], sort=False
    ):
        if bases.get(tuned) == base:
            specs = [
                difference_panel(task, rows, "change in")
                for task, rows in part.groupby("task", sort=False)
            ]
            caption = (
                f"What tuning changed on {corpus}: probe scores of {tuned} less those of {base}."
            )
            section.blocks.append(
                Figure(
                    f"{corpus}_{unit}_{tuned}_{pooling}_change",
                    caption,
                    charts.panels(specs),
                    (tuned, base),
                )
            )
    section.blocks += _drift_figures(
        study, tables["similarity"], [*bases.items(), *combinations(bases, 2)]
    )
    yield section


def _recipe(name: str, manifest: TuningManifest) -> str:
    settings = manifest.settings
    sizes = ", ".join(f"{count:,} {split}" for split, count in manifest.sentences.items())
    fold = f" in the first of {settings.folds} folds" if settings.folds else ""
    block = "with the residual MLP block, " if settings.mlp else ""
    return (
        f"{name}: {settings.base} tuned on {manifest.corpus.title} ({sizes} sentences{fold}) "
        f"for at most {settings.epochs} epochs, at rate {settings.rate:g} and batch "
        f"{settings.batch}, {block}with seeds {', '.join(map(str, settings.seeds))}. "
        "The first seed's checkpoint is the one analysed."
    )


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "target", "metric"]
    summary = table.loc[
        table["condition"] == "task", [*keys, "value", "ci_low", "ci_high", "seed_sd"]
    ]
    for name, conditions in (
        ("length_alone", ["length"]),
        ("mean_or_majority", ["mean", "majority"]),
    ):
        baseline = table.loc[table["condition"].isin(conditions), [*keys, "value"]]
        summary = summary.merge(baseline.rename(columns={"value": name}), on=keys)
    return summary.merge(table.query("condition == 'task'")[[*keys, "baseline", "baseline_value"]])


def _drift_figures(
    study: StudyResults, similarity: pd.DataFrame, pairs: list[tuple[str, str]]
) -> Iterator[Figure]:
    same = similarity.query("condition == 'observed' and layer_a == layer_b").dropna(subset="value")
    if "site_a" in same:
        same = same.query("site_a == site_b")
    same = same.assign(series=same["model_a"].astype(str) + " against " + stack_names(same, "b"))
    of_pairs = [same[(same["model_a"] == a) & (same["model_b"] == b)] for a, b in pairs]
    names = [name for rows in of_pairs for name in rows["series"].unique()]
    for (corpus, unit), part in same[same["series"].isin(names)].groupby(
        ["corpus", "unit"], sort=False
    ):
        measures = study[SIMILARITY_RESULTS][corpus].manifest.measures
        part = part.sort_values(
            "measure", key=lambda m: ~m.str.endswith(STANDARDISED), kind="stable"
        )
        specs = []
        for measure, rows in part.groupby("measure", sort=False):
            title = measures[measure].title
            floors = floors_of(similarity, rows)
            if len(floors):
                title += f" (noise floor {floor_range(floors)})"
            specs.append(line_panel(title, rows.assign(layer=rows["layer_a"]), names, "similarity"))
        yield Figure(
            f"{corpus}_{unit}_drift",
            (
                "Each tuned layer against the same layer of its base, and of other tuned "
                f"models, on {corpus}."
            ),
            charts.panels(specs),
        )
