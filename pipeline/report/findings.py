"""The plain sentences that open the report, computed from the tables."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.report.wording import amount, level, metric_name, spoken
from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import Tables


def findings(study: StudyResults, tables: Tables) -> dict[str, list[str]]:
    """Sentences under headings."""
    found, added, best = defaultdict(list), study.added_probes(), quoted_layers(tables)
    for row in best[~best["probe"].isin(added)].itertuples():
        found[f"{row.model} on {row.corpus}: {row.unit}s, {row.pooling}"].append(_peak(row))
    for row in (
        tables["span_scores"].query("probe not in @added").dropna(subset="value").itertuples()
    ):
        score = f"At layer {row.layer}, {row.task} has a span F1 of {row.value:.1%}{_margin(row)}."
        found[f"{row.model} on {row.corpus}: {row.unit}s, {row.pooling}"].append(score)
    tests = tables["comparisons"]
    places = ["comparison", "corpus", "unit", "model_a", "pooling_a"]
    for (comparison, corpus, unit, model, pooling), cells in tests.query(
        "comparison != 'models' and scope == 'layer'"
    ).groupby(places, sort=False):
        probe = added[cells["probe_a"].iloc[0]]
        better, worse = (len(side) for side in _sides(cells))
        verdict = f"beats the {probe.compared_with} probe in {better} and trails it in {worse}"
        if comparison == "mlp":
            verdict = f"helps in {better} and hurts in {worse}"
        found[f"{model} on {corpus}: {unit}s, {pooling}"].append(
            f"The {probe.title} {verdict} of {len(cells)} task × layer cells, after correction."
        )
    for corpus, sentence in _models(tests.query("comparison == 'models' and scope == 'best'")):
        found[f"Models on {corpus}, each at its layer chosen on dev"].append(sentence)
    return found


def quoted_layers(tables: Tables) -> pd.DataFrame:
    """The rows of best_layers.csv, each in the metric that chose its layer."""
    best = tables["best_layers"]
    return pd.concat([best[best["metric"] == best["chosen_by"]], tables["chosen_scores"]])


def _models(tests: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Only under one pooling, which can matter more than the model."""
    for (corpus, unit, a, b), pair in tests.groupby(
        ["corpus", "unit", "model_a", "model_b"], sort=False
    ):
        alike = pair[pair["pooling_a"] == pair["pooling_b"]]
        for pooling, part in alike.groupby("pooling_a", sort=False):
            ahead, behind = (", ".join(side["task"]) or "no task" for side in _sides(part))
            words = "" if unit == "sentence" else f", by {unit}s"
            verdict = f"beats {b} ({pooling}) on {ahead}, and trails it on {behind}"
            yield corpus, f"{a} ({pooling}) {verdict}{words}."
        if alike.empty:
            sides = f"{a} ({pair['pooling_a'].iloc[0]}) and {b} ({pair['pooling_b'].iloc[0]})"
            advice = "Add mean to `embed.pooling`."
            yield corpus, f"{sides} are not compared, as their poolings differ. {advice}"


def _sides(tests: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    sure = tests[tests["significant"]]
    return sure[sure["difference"] > 0], sure[sure["difference"] < 0]


def _peak(row: Any) -> str:
    if pd.isna(row.value):
        return f"{row.task} has no {metric_name(row.metric)}, as its test rows have one label."
    score = f"{metric_name(row.metric)} {level(row.value, row.metric)}"
    chosen = "chosen on dev"
    if len(set(row.fold_layers.split(", "))) > 1:
        chosen = f"the folds chose {row.fold_layers} on dev"
    if not row.above_chance:
        floor = "the chain and chance" if row.probe == "structural" else "chance"
        return (
            f"{row.task} is not shown to be above {floor}: {score} at layer {row.layer} ({chosen})."
        )
    peak = f"{row.task} peaks at layer {row.layer} ({chosen}) with {score}"
    others = f" Layers not shown to be worse: {row.tied_layers}." if row.tied_layers else ""
    return f"{peak}{_margin(row)}.{others}"


def _margin(row: Any) -> str:
    if pd.isna(row.baseline):
        return ""
    margin = "not clearly different from"
    if row.margin_low > 0 or row.margin_high < 0:
        margin = f"{amount(row.margin, row.metric)} {'above' if row.margin > 0 else 'below'}"
    return f", {margin} the best baseline ({spoken(row.baseline)})"
