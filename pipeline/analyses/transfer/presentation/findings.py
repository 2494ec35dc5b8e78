"""Says in sentences how well each probe does on each other corpus."""

from collections.abc import Iterator

import pandas as pd

from pipeline.analyses.probing.settings import TOKEN_KINDS
from pipeline.analyses.transfer.presentation.selection import quoted_scores
from pipeline.analyses.transfer.stored import BELOW_CHANCE, NOT_TRANSFERRED
from pipeline.report.blocks import Finding
from pipeline.report.estimate import Estimate
from pipeline.report.wording import capitalise_first, metric_name, probe_name, view_name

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
    clauses = "; ".join(_describe_score(row) for _, row in scores.iterrows())
    sentences = [
        f"{first['task']}, from {first['trained_on']} to {target} at layer {first['layer']}: "
        f"{clauses}."
    ]
    if pd.notna(first["p"]):
        sentences.append(_describe_random_directions(first))
    if first["left_out"]:
        verb = "was" if first["left_out"] == 1 else "were"
        sentences.append(
            f"These scores are of {first['examples']:,} test rows. The other {first['left_out']:,} "
            f"{verb} left out, as the probe was fitted on their text or group."
        )
    return " ".join(sentences)


def _describe_score(row: pd.Series) -> str:
    """Gives one metric's score, its verdict, and its gap to the tested corpus's own probe."""
    if pd.isna(row["value"]):
        return f"no {metric_name(row['metric'])}, as the labels or the answers are all alike"
    parts = [Estimate.from_row(row).with_metric()]
    if pd.notna(row["verdict"]):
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
    return "no better than chance"


def _describe_random_directions(row: pd.Series) -> str:
    # A correlation is written with its sign, as a difference is.
    correlation = Estimate.from_row(row, "correlation", "correlation", is_difference=True)
    bound = Estimate.from_row(row, "random_bound", "correlation")
    q_value = "< 0.001" if row["q"] < 0.001 else f"= {row['q']:.3f}"
    return (
        f"The probe's outputs have a correlation of {correlation} with the labels, and 95% of "
        f"random directions stay within ±{bound} (corrected p {q_value})."
    )
