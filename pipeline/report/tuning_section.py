"""Fine-tuning: scores beside their baselines, and what tuning changed inside the model."""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from pipeline.finetune.stored import TuningManifest
from pipeline.report import charts
from pipeline.report.blocks import Figure, Section, Table
from pipeline.report.similarity_section import stack_names
from pipeline.report.wording import metric_name, spoken
from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import Tables
from pipeline.similarity.stored import STANDARDISED


def tuning_findings(quoted: pd.DataFrame, tests: pd.DataFrame) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    # Of skewed labels, macro-F1 follows accuracy and says more.
    quoted = quoted.drop_duplicates(["model", "target"], keep="last")
    for row in quoted.itertuples():
        verdict = "not clearly different from"
        if row.margin_low > 0 or row.margin_high < 0:
            verdict = "above" if row.margin > 0 else "below"
        found.setdefault(f"{row.model} after tuning", []).append(
            f"{row.target}: {metric_name(row.metric)} {row.value:.3f} on held-out sentences, "
            f"{verdict} the {row.baseline_value:z.3f} of the best baseline "
            f"({spoken(row.baseline)}; difference {row.margin_low:+.3f} to {row.margin_high:+.3f})."
        )
    wanted = quoted[["model", "target", "metric"]].rename(columns={"model": "model_a"})
    for row in tests.merge(wanted).itertuples():
        verdict = "is not shown to differ from"
        if row.significant:
            verdict = "beats" if row.difference > 0 else "trails"
        caveat = ""
        if row.significant and row.seeds == 1:
            caveat = " With one seed, this may be the luck of a run."
        found.setdefault("Tuned models against each other", []).append(
            f"{row.target}: {row.model_a} {verdict} {row.model_b} in {metric_name(row.metric)} "
            f"({row.difference:+.3f}; p = {row.p:.2g}, {row.q:.2g} after correction).{caveat}"
        )
    return found


def tuning_sections(study: StudyResults, tables: Tables) -> Iterator[Section]:
    if not study.finetune:
        return
    recipes = [_recipe(name, results.manifest) for name, results in study.finetune.items()]
    section = Section("Fine-tuning", recipes)
    caption = "Test scores with 95% intervals, beside the baselines"
    section.blocks.append(Table("finetune_summary", caption, _summary(tables["finetune"])))
    if len(paired := tables["finetune_comparisons"]):
        caption = "Paired tests on the examples that both were tested on: a less b"
        section.blocks.append(Table("finetune_comparisons", caption, paired))
    bases = {name: results.manifest.settings.base for name, results in study.finetune.items()}
    tests = tables["comparisons"].query(
        "comparison == 'models' and scope == 'layer' and pooling_a == pooling_b"
    )
    for (corpus, unit, tuned, base, pooling), part in tests.groupby(
        ["corpus", "unit", "model_a", "model_b", "pooling_a"], sort=False
    ):
        if bases.get(tuned) == base:
            specs = [
                charts.difference_panel(
                    task, f"change in {metric_name(rows['metric'].iloc[0])}", rows
                )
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
                    model=tuned,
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
        measures = study.similarity[corpus].manifest.measures
        part = part.sort_values(
            "measure", key=lambda m: ~m.str.endswith(STANDARDISED), kind="stable"
        )
        specs = [
            charts.line_panel(
                measures[measure].title, charts.layer_axis("layer_a"), "similarity", rows, names
            )
            for measure, rows in part.groupby("measure", sort=False)
        ]
        yield Figure(
            f"{corpus}_{unit}_drift",
            (
                "Each tuned layer against the same layer of its base, and of other tuned "
                f"models, on {corpus}."
            ),
            charts.panels(specs),
        )
