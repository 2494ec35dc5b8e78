"""The plain sentences that open the report, computed from the tables."""

from collections import defaultdict
from typing import Any

import pandas as pd

from pipeline.scoring.results import StudyResults
from pipeline.scoring.stored import Tables

METRIC_NAMES = {
    "r2": "R²",
    "uuas": "UUAS",
    "rmse": "RMSE",
    "semeval_macro_f1": "official macro-F1",
    "tacred_micro_f1": "micro-F1",
    "information": "information (bits)",
}


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def findings(study: StudyResults, tables: Tables) -> dict[str, list[str]]:
    """Sentences under headings."""
    found, added, best = defaultdict(list), study.added_probes(), tables["best_layers"]
    for row in best[~best["probe"].isin(added)].itertuples():
        found[f"{row.model} on {row.corpus}: {row.unit}s, {row.pooling}"].append(_peak(row))
    tests = tables["comparisons"]
    pairs = ["comparison", "corpus", "unit", "model_a", "pooling_a", "model_b", "pooling_b"]
    for (comparison, corpus, unit, a, pooling_a, b, pooling_b), part in tests.groupby(
        pairs, sort=False
    ):
        if comparison != "models":
            probe, cells = added[part["probe_a"].iloc[0]], part[part["scope"] == "layer"]
            better, worse = (len(side) for side in _sides(cells))
            verdict = f"beats the {probe.compared_with} probe in {better} and trails it in {worse}"
            if comparison == "mlp":
                verdict = f"helps in {better} and hurts in {worse}"
            found[f"{a} on {corpus}: {unit}s, {pooling_a}"].append(
                f"The {probe.title} {verdict} of {len(cells)} task × layer cells, after correction."
            )
        else:
            ahead, behind = (
                ", ".join(side["task"]) or "no task"
                for side in _sides(part[part["scope"] == "best"])
            )
            found[f"Models on {corpus}, each at its best layer"].append(
                f"{a} ({pooling_a}) beats {b} ({pooling_b}) on {ahead}, and trails it on {behind}."
            )
    return found


def _sides(tests: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    sure = tests[tests["significant"]]
    return sure[sure["difference"] > 0], sure[sure["difference"] < 0]


def _peak(row: Any) -> str:
    ties = f" (tied with {row.tied_layers})" if row.tied_layers else ""
    score = f"{row.value:.2f}" if row.metric == "r2" else f"{row.value:.1%}"
    peak = f"{row.task} peaks at layer {row.layer}{ties} with {metric_name(row.metric)} {score}"
    if pd.isna(row.baseline):
        return f"{peak}."
    baseline = f"the best baseline ({row.baseline.replace('_', ' ')})"
    gap = f"{abs(row.margin):.2f}" if row.metric == "r2" else f"{100 * abs(row.margin):.0f} points"
    if row.margin_low > 0 or row.margin_high < 0:
        return f"{peak}, {gap} {'above' if row.margin > 0 else 'below'} {baseline}."
    return f"{peak}, not clearly different from {baseline}."
