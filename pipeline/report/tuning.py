"""Fine-tuning: scores beside their baselines, and what tuning changed inside the model."""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from pipeline.report import charts
from pipeline.report.blocks import Figure, Section, Table
from pipeline.report.curves import score_task
from pipeline.report.findings import metric_name
from pipeline.report.inputs import StudyResults
from pipeline.report.scores import estimate
from pipeline.stats.bootstrap import Bootstrap

_SCORE = ("value", "ci_low", "ci_high")
_MARGIN = ("over_length", "over_length_low", "over_length_high")
COLUMNS = ["model", "target", "unit", "condition", "metric", *_SCORE, "seed_sd", *_MARGIN]
_HEADLINES = ("semeval_macro_f1", "tacred_micro_f1", "accuracy", "r2")


def tuning_table(study: StudyResults, draws: int) -> pd.DataFrame:
    rows = []
    for model, stored in study.finetune.items():
        for at, target in enumerate(stored.about["targets"]):
            tables = {
                name: stored.table(f"target_{at:02}_{name}")
                for name in ("runs", "examples", "predictions")
            }
            bootstrap = Bootstrap(tables["examples"]["sentence"].to_numpy(), draws)
            curves = score_task(
                "classification" if target["classes"] else "regression", tables, bootstrap, f1=True
            )
            for key, curve in curves.items():
                row = {
                    "model": model,
                    "target": target["name"],
                    "unit": target["unit"],
                    "seed_sd": curve.seed_spread[0],
                }
                row |= key._asdict() | estimate(curve.draws[:, 0], *_SCORE)
                if key.condition == "task":
                    row |= estimate(
                        (curve.draws - curves[key._replace(condition="length")].draws)[:, 0],
                        *_MARGIN,
                    )
                rows.append(row)
    return pd.DataFrame(rows, columns=COLUMNS)


def headline_rows(table: pd.DataFrame) -> pd.DataFrame:
    """For each model and target, the score that its field would quote."""
    tuned = table[table["condition"] == "task"]
    rank = tuned["metric"].map({metric: at for at, metric in enumerate(_HEADLINES)})
    return (
        tuned.loc[rank.dropna().sort_values(kind="stable").index]
        .drop_duplicates(["model", "target"])
        .sort_index()
    )


def tuning_findings(table: pd.DataFrame) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for row in headline_rows(table).itertuples():
        found.setdefault(f"{row.model} after tuning", []).append(
            f"{row.target}: {metric_name(row.metric)} {row.value:.3f} on held-out sentences, "
            f"against {row.value - row.over_length:z.3f} from length alone (difference "
            f"{row.over_length_low:+.3f} to {row.over_length_high:+.3f})."
        )
    return found


def tuning_sections(study: StudyResults, tables: dict[str, pd.DataFrame]) -> Iterator[Section]:
    if not study.finetune:
        return
    section = Section("Fine-tuning")
    for name, stored in study.finetune.items():
        settings, sizes = stored.about["settings"], stored.about["sentences"]
        section.text.append(
            f"{name}: {settings['base']} tuned on {stored.about['corpus']['title']} "
            f"({', '.join(f'{count:,} {split}' for split, count in sizes.items())} sentences"
            + f" in the first of {settings['folds']} folds" * bool(settings["folds"])
            + f") for at most {settings['epochs']} epochs, "
            + f"at rate {settings['rate']:g} and batch {settings['batch']}, "
            + "with the residual MLP block, " * settings["mlp"]
            + f"with seeds {', '.join(map(str, settings['seeds']))}. "
            + "The first seed's checkpoint is the one analysed."
        )
    caption = "Test scores with 95% intervals, beside the baselines"
    section.blocks.append(Table("finetune_summary", caption, _summary(tables["finetune"])))
    bases = {name: stored.about["settings"]["base"] for name, stored in study.finetune.items()}
    tests = tables["comparisons"].query("comparison == 'models' and scope == 'layer'")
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
        tables["similarity"], [*bases.items(), *combinations(bases, 2)]
    )
    yield section


def _summary(table: pd.DataFrame) -> pd.DataFrame:
    keys = ["model", "target", "metric"]
    summary = table.loc[table["condition"] == "task", [*keys, *_SCORE, "seed_sd"]]
    for name, conditions in (
        ("length_alone", ["length"]),
        ("mean_or_majority", ["mean", "majority"]),
    ):
        baseline = table.loc[table["condition"].isin(conditions), [*keys, "value"]]
        summary = summary.merge(baseline.rename(columns={"value": name}), on=keys)
    return summary


def _drift_figures(similarity: pd.DataFrame, pairs: list[tuple[str, str]]) -> Iterator[Figure]:
    names = [f"{a} against {b}" for a, b in pairs]
    same = similarity.query("condition == 'observed' and layer_a == layer_b").dropna(subset="value")
    same = same.assign(
        series=same["model_a"].astype(str) + " against " + same["model_b"].astype(str)
    )
    for (corpus, unit), part in same[same["series"].isin(names)].groupby(
        ["corpus", "unit"], sort=False
    ):
        specs = [
            charts.line_panel(
                measure.upper(), charts.layer_axis("layer_a"), "similarity", rows, names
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
