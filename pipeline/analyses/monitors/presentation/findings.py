"""Says in sentences what each probe catches at its threshold.

A finding stands under the same heading as the probe's accuracy, on its own corpus or on another.
A probe can be far above chance and still catch nothing, and a reader must see both together.
"""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.analyses.monitors.presentation.wording import (
    is_featured,
    is_of_first_fold,
    negatives_phrase,
    share,
)
from pipeline.analyses.probing.presentation.views import ModelView
from pipeline.analyses.transfer.presentation.findings import transfer_heading
from pipeline.report.blocks import Finding
from pipeline.report.wording import probe_name
from pipeline.stats.thresholds import negatives_needed, percent, threshold_rank
from pipeline.store.study_results import StudyResults


def monitor_findings(study: StudyResults, points: pd.DataFrame) -> Iterator[Finding]:
    """Gives a finding for each featured probe on each corpus, at the threshold that it saves."""
    if points.empty:
        return
    for row in points[points["is_saved"] & is_featured(study, points)].itertuples():
        if row.trained_on == row.tested_on:
            view = ModelView(row.trained_on, row.unit, row.model, row.site, row.pooling)
            heading = view.heading(study)
        else:
            heading = transfer_heading(row.model, row.site, row.pooling, row.unit)
        yield Finding(heading, _describe_point(study, row), (row.model,))


def _describe_point(study: StudyResults, row: Any) -> str:
    """Writes the finding on one row of operating_points.csv."""
    subject = f"the {probe_name(row.probe)} of {row.task}"
    if row.trained_on != row.tested_on:
        subject += f", taken from {row.trained_on} to {row.tested_on},"
    needed = negatives_needed(row.fpr)
    if row.threshold_negatives < needed:
        return (
            f"No recall at {percent(row.fpr)} false positives is given for {subject} since "
            f"that rate needs {needed:,} negatives to set a threshold, and there are only "
            f"{negatives_phrase(row)}."
        )

    outcomes = []
    if row.positives:
        outcomes.append(
            f"catches {share(row, 'recall')} of the {row.positives:,} test rows that are "
            f"'{row.positive}'"
        )
    if row.negatives:
        others = "that are not" if row.positives else f"test rows that are not '{row.positive}'"
        outcomes.append(f"flags {share(row, 'fpr_reached')} of the {row.negatives:,} {others}")
    text = (
        f"With a threshold set for {percent(row.fpr)} false positives on {negatives_phrase(row)}, "
        f"{subject} {', and '.join(outcomes)}."
    )
    if row.fpr_reached_low > row.fpr:
        text += (
            f" So the threshold does not hold its rate of {percent(row.fpr)} on {row.tested_on}."
        )
    if is_of_first_fold(study, row):
        text += " Those are the rows of the first fold, whose probe is the saved one."
    if threshold_rank(row.threshold_negatives, row.fpr) == 1:
        text += " With so few negatives, the one that scores highest decides the threshold."
    return text
