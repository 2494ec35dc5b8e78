"""Says in sentences how each tuned model does against its baselines and the other tuned models."""

from collections.abc import Iterator

import pandas as pd

from pipeline.report.blocks import Finding
from pipeline.report.correction import stricter_test_note
from pipeline.report.estimate import Estimate
from pipeline.report.wording import condition_name, metric_name
from pipeline.stats.conventions import ALPHA


def tuning_findings(quoted: pd.DataFrame, comparisons: pd.DataFrame) -> Iterator[Finding]:
    """Gives a finding for each model and target, and for each comparison in that target's metric.

    Args:
        quoted: The table `finetune_quoted`.
        comparisons: The table `finetune_comparisons`.
    """
    # A target with skewed labels has a row of accuracy and then one of macro-F1, which says more.
    quoted = quoted.drop_duplicates(["model", "target"], keep="last")
    for _, row in quoted.iterrows():
        yield Finding(f"{row['model']} after tuning", _describe_score(row), (row["model"],))

    quoted_metrics = quoted[["model", "target", "metric"]].rename(columns={"model": "model_a"})
    for _, row in comparisons.merge(quoted_metrics).iterrows():
        models = (row["model_a"], row["model_b"])
        yield Finding("Tuned models against each other", _describe_comparison(row), models)


def _describe_score(row: pd.Series) -> str:
    """Gives a tuned model's score, and its margin over the strongest baseline."""
    score = Estimate.from_row(row)
    margin = Estimate.from_row(row, "margin", is_difference=True)
    verdict = "not clearly different from"
    if row["margin_q"] < ALPHA:
        verdict = "above" if margin.value > 0 else "below"
    return (
        f"{row['target']}: {score.with_metric()} on held-out sentences. That is {verdict} the best "
        f"baseline, {condition_name(row['baseline'])}: {margin}."
        f"{stricter_test_note(margin, row['margin_q'] < ALPHA)}"
    )


def _describe_comparison(row: pd.Series) -> str:
    """Says which of two tuned models is the better, if the corrected test shows it."""
    difference = Estimate.from_row(row, "difference", is_difference=True)
    verdict = "is not shown to differ from"
    if row["significant"]:
        verdict = "beats" if difference.value > 0 else "trails"
    text = (
        f"{row['target']}: {row['model_a']} {verdict} {row['model_b']} in "
        f"{metric_name(row['metric'])}: {difference}; p = {row['p']:.2g}, and {row['q']:.2g} after "
        "correction."
    )
    text += stricter_test_note(difference, row["significant"])
    if row["significant"] and row["seeds"] == 1:
        text += " With one seed, this may be the luck of a run."
    return text
