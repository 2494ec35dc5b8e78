"""Says in sentences how well each probe does on each other corpus."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.settings import TOKEN_KINDS
from pipeline.analyses.transfer.presentation.selection import quoted_scores
from pipeline.analyses.transfer.stored import (
    ABOVE_CHANCE,
    BELOW_CHANCE,
    NOT_DIFFERENT,
    NOT_TRANSFERRED,
    RANK_METRICS,
)
from pipeline.report.blocks import Finding
from pipeline.report.estimate import Estimate
from pipeline.report.wording import capitalise_first, metric_name, probe_name, view_name
from pipeline.stats.conventions import ALPHA

_FINDING_KEYS = ["model", "unit", "site", "pooling", "task", "trained_on", "tested_on", "probe"]


def transfer_findings(transfer: pd.DataFrame, added_probes: set[str]) -> Iterator[Finding]:
    """Gives a finding for each linear or token probe on each other corpus, at its chosen layer.

    Args:
        transfer: The rows of transfer.csv.
        added_probes: The kinds of probe beside the linear one.
    """
    rows = quoted_scores(transfer)
    without_finding = added_probes - set(TOKEN_KINDS)
    rows = rows[~rows["probe"].isin(without_finding)].query("chosen and trained_on != tested_on")
    for _, scores in rows.groupby(_FINDING_KEYS, sort=False):
        first = scores.iloc[0]
        heading = transfer_heading(*first[["model", "site", "pooling", "unit"]])
        text = _describe_transfer(scores)
        if not added_probes.isdisjoint(TOKEN_KINDS):
            text = f"{capitalise_first(probe_name(first['probe']))}: {text}"
        yield Finding(heading, text, (first["model"],))


def transfer_heading(model: str, site: str, pooling: str, unit: str) -> str:
    """Gives the heading of the findings on one view of one model."""
    return f"{model} ({view_name(site, pooling)}) from corpus to corpus: {unit}s"


def _describe_transfer(scores: pd.DataFrame) -> str:
    """Writes the finding on one probe and one tested corpus, from a row for each metric."""
    first = scores.iloc[0]
    target = first["tested_on"]
    if first["tested_task"] != first["task"]:
        target += f" ({first['tested_task']})"
    share_verdict = len(scores) > 1 and (scores["verdict"] == NOT_DIFFERENT).all()
    clauses = "; ".join(_describe_score(row, not share_verdict) for _, row in scores.iterrows())
    sentences = [
        f"{first['task']}, from {first['trained_on']} to {target} at layer {first['layer']}: "
        f"{clauses}."
    ]
    if share_verdict:
        subject = "Neither score" if len(scores) == 2 else "None of these scores"
        sentences.append(f"{subject} is shown to differ from chance.")
    # That test takes the test rows as given. So its p says nothing of a score that is at chance.
    if pd.notna(first["p"]) and any(_rests_on_directions(row) for _, row in scores.iterrows()):
        sentences.append(_describe_random_directions(scores))
    if first["left_out"]:
        verb = "was" if first["left_out"] == 1 else "were"
        sentences.append(
            f"These scores are of {first['examples']:,} test rows. The other {first['left_out']:,} "
            f"{verb} left out, as the probe was fitted on their text or group."
        )
    return " ".join(sentences)


def _describe_score(row: pd.Series, with_verdict: bool) -> str:
    """Gives one metric's score, its verdict, and its gap to the tested corpus's own probe."""
    if pd.isna(row["value"]):
        return f"no {metric_name(row['metric'])}, as the labels or the answers are all alike"
    parts = [Estimate.from_row(row).with_metric()]
    if with_verdict and pd.notna(row["verdict"]):
        parts.append(_describe_verdict(row))
    gap = Estimate.from_row(row, "gap", is_difference=True)
    if gap.low > 0 or gap.high < 0:
        side = "above" if gap.value > 0 else "below"
        parts.append(f"{gap.magnitude()} {side} a probe trained there")
    elif pd.notna(gap.value):
        parts.append("not clearly different from a probe trained there")
    return ", ".join(parts)


def _describe_verdict(row: pd.Series) -> str:
    verdict: str = row["verdict"]
    if verdict == BELOW_CHANCE and row["metric"] == "auroc":
        return "so the classes are ranked in reverse"
    if verdict != NOT_TRANSFERRED:
        return verdict
    if row["value"] > row["chance"]:
        return "not shown to beat random directions"
    if row["metric"] in RANK_METRICS:
        return "low, but not shown to be lower than random directions give"
    return "no better than chance"


def _rests_on_directions(row: pd.Series) -> bool:
    """Tells whether the test against random directions upheld or withdrew a score's verdict."""
    if row["verdict"] == NOT_TRANSFERRED:
        return bool(row["value"] > row["chance"] or row["metric"] in RANK_METRICS)
    return row["verdict"] in (ABOVE_CHANCE, BELOW_CHANCE)


def _describe_random_directions(scores: pd.DataFrame) -> str:
    """Gives the outcome of the test against random directions, and then its numbers."""
    row = scores.iloc[0]
    if scores["verdict"].isin([ABOVE_CHANCE, BELOW_CHANCE]).any():
        outcome = "The probe stands out from random directions"
    elif row["q"] < ALPHA:
        outcome = "The test against random directions points the other way"
    else:
        outcome = "The probe is not shown to stand out from random directions"
    # A correlation is written with its sign, as a difference is.
    correlation = Estimate.from_row(row, "correlation", "correlation", is_difference=True)
    bound = Estimate.from_row(row, "random_bound", "correlation")
    q_value = "< 0.001" if row["q"] < 0.001 else f"= {row['q']:.3f}"
    return (
        f"{outcome} (corrected p {q_value}). The probe's outputs have a correlation of "
        f"{correlation} with the labels, and 95% of random directions stay within ±{bound}."
    )
