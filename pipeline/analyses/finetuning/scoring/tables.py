"""finetune.csv: each score of a tuned model and of its baselines, and its margins over them."""

from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.finetuning.scoring.tuned_target import LOWER_IS_BETTER, TunedTarget
from pipeline.stats.inference.curves import CurveKey
from pipeline.stats.inference.significance import against_baselines, family_q_values, paired_tests
from pipeline.stats.splitting.vetting import is_skewed
from pipeline.store.scores import Tables

# The first of these that a target has is the score that its field would quote.
_CUSTOMARY_METRICS = ("semeval_macro_f1", "tacred_micro_f1", "accuracy", "r2")


class TunedScore(NamedTuple):
    """One metric of a tuned model or of a baseline. Only a model has the margins."""

    model: str
    target: str
    unit: str
    condition: str
    """`task` for the model, and else the name of a baseline."""
    metric: str
    examples: int
    value: float
    ci_low: float
    ci_high: float
    seed_sd: float
    over_length: float = nan
    """The score less that of the baseline which knows only the length."""
    over_length_low: float = nan
    over_length_high: float = nan
    baseline: str | None = None
    """The strongest baseline."""
    baseline_value: float = nan
    margin: float = nan
    """The score less `baseline_value`."""
    margin_low: float = nan
    margin_high: float = nan
    margin_p: float = nan
    """The table has its corrected value, `margin_q`, instead."""


def score_tables(tuned_targets: list[TunedTarget]) -> Tables:
    """Computes the table `finetune`, and `finetune_quoted`, the rows that the findings quote."""
    rows = []
    is_quoted = []
    for tuned in tuned_targets:
        quoted_metrics = _quoted_metrics(tuned)
        for score in _scores(tuned):
            rows.append(score)
            is_quoted.append(score.condition == "task" and score.metric in quoted_metrics)
    scores = pd.DataFrame(rows, columns=TunedScore._fields)

    # The targets of one model are corrected together.
    model_scores = scores[scores["condition"] == "task"]
    scores["margin_q"] = family_q_values(model_scores, ["model", "metric"], "margin_p")
    scores = scores.drop(columns="margin_p")
    # Programs may read the other columns by position, so the size comes last.
    scores["examples"] = scores.pop("examples")
    return {"finetune": scores, "finetune_quoted": scores[np.array(is_quoted, bool)]}


def _quoted_metrics(tuned: TunedTarget) -> list[str]:
    """Picks the customary metric, and macro-F1 too where skewed labels flatter the accuracy."""
    metric = next(
        name for name in _CUSTOMARY_METRICS if CurveKey("tuned", "task", name) in tuned.curves
    )
    if metric == "accuracy" and is_skewed(tuned.tables.predictions["gold"]):
        return [metric, "macro_f1"]
    return [metric]


def _scores(tuned: TunedTarget) -> Iterator[TunedScore]:
    """Gives a row for each metric of the model and of each baseline."""
    for key, curve in tuned.curves.items():
        estimate = curve.best.estimate()
        score = TunedScore(
            model=tuned.model,
            target=tuned.target.name,
            unit=tuned.target.unit,
            condition=key.condition,
            metric=key.metric,
            examples=len(tuned.tables.examples),
            value=estimate.value,
            ci_low=estimate.ci_low,
            ci_high=estimate.ci_high,
            seed_sd=curve.layers.seed_spread[0],
        )
        if key.condition == "task":
            score = _with_margins(score, tuned, key)
        yield score


def _with_margins(score: TunedScore, tuned: TunedTarget, key: CurveKey) -> TunedScore:
    """Tests the model's curve `key` against length alone, and against the strongest baseline."""
    model_scores = tuned.curves[key].best
    baselines = {}
    for other_key, curve in tuned.curves.items():
        if other_key.metric == key.metric and other_key != key:
            baselines[other_key.condition] = curve.best
    sign = -1 if key.metric in LOWER_IS_BETTER else 1
    strongest, margin = against_baselines(model_scores, baselines, tuned.bootstrap, sign)
    (over_length,) = paired_tests(model_scores, baselines["length"], tuned.bootstrap)
    return score._replace(
        over_length=over_length.difference,
        over_length_low=over_length.ci_low,
        over_length_high=over_length.ci_high,
        baseline=strongest,
        baseline_value=baselines[strongest].draws[0, 0],
        margin=margin.difference,
        margin_low=margin.ci_low,
        margin_high=margin.ci_high,
        margin_p=margin.p,
    )
