"""A tuned model's scores, beside their baselines and against other tuned models."""

from collections.abc import Iterator
from itertools import combinations
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.finetuning.stored import TUNING_RESULTS, Target, target_prefix
from pipeline.analyses.probing.scoring.cautions import sentence_digests
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.cautions import Doubt, few_groups
from pipeline.stats.inference.curves import Curve, CurveKey, only, score_task
from pipeline.stats.inference.significance import (
    against_baselines,
    corrected,
    corrected_p,
    paired_tests,
)
from pipeline.stats.splitting.vetting import is_skewed
from pipeline.stats.stored import Predictions
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

# The first of these that a target has is the score that its field would quote.
_QUOTED = ("semeval_macro_f1", "tacred_micro_f1", "accuracy", "r2")
_LOWER_IS_BETTER = ("rmse",)
_MIN_SHARED = 20


class TunedScore(NamedTuple):
    model: str
    target: str
    unit: str
    condition: str
    metric: str
    value: float
    ci_low: float
    ci_high: float
    seed_sd: float
    over_length: float = nan
    over_length_low: float = nan
    over_length_high: float = nan
    baseline: str | None = None
    baseline_value: float = nan
    margin: float = nan
    margin_low: float = nan
    margin_high: float = nan
    margin_q: float = nan


class TunedComparison(NamedTuple):
    model_a: str
    model_b: str
    target: str
    metric: str
    examples: int
    seeds: int
    difference: float
    ci_low: float
    ci_high: float
    p: float


class _Tuned:
    """One target as one model answered it."""

    def __init__(self, model: str, target: Target, tables: Predictions, draws: int) -> None:
        self.model, self.target, self.tables = model, target, tables
        self.bootstrap = Bootstrap.of([tables.examples], draws)
        kind = "classification" if target.classes else "regression"
        self.curves = score_task(kind, tables, self.bootstrap, ["macro_f1"])

    def quoted(self) -> list[str]:
        metric = next(name for name in _QUOTED if CurveKey("tuned", "task", name) in self.curves)
        skewed = metric == "accuracy" and is_skewed(self.tables.predictions["gold"])
        return [metric, "macro_f1"] if skewed else [metric]


def tuning_tables(study: StudyResults, draws: int) -> Tables:
    tuned = [
        _Tuned(model, target, Predictions.read(results, target_prefix(at)), draws)
        for model, results in study[TUNING_RESULTS].items()
        for at, target in enumerate(results.manifest.targets)
    ]
    rows = [(row, row.metric in own.quoted()) for own in tuned for row in _scores(own)]
    scores = pd.DataFrame([row for row, _ in rows], columns=TunedScore._fields)
    of_models = scores["condition"] == "task"
    # Until here it holds p. A model's targets are corrected together.
    scores["margin_q"] = corrected_p(scores[of_models], ["model", "metric"], "margin_q")
    is_quoted = np.array([quoted for _, quoted in rows], bool)
    tests = [row for b, a in combinations(tuned, 2) for row in _compare(a, b, draws)]
    doubts = [
        Doubt("few test documents", None, own.model, own.target.name, message)
        for own in tuned
        if (message := few_groups(own.bootstrap))
    ]
    return {
        "finetune": scores,
        "finetune_quoted": scores[is_quoted & of_models],
        "finetune_comparisons": corrected(
            pd.DataFrame(tests, columns=TunedComparison._fields), ["metric"]
        ),
        "warnings": pd.DataFrame(doubts, columns=Doubt._fields),
    }


def _scores(tuned: _Tuned) -> Iterator[TunedScore]:
    for key, curve in tuned.curves.items():
        place = (tuned.model, tuned.target.name, tuned.target.unit, key.condition, key.metric)
        score = (*place, *curve.best.estimate(), curve.layers.seed_spread[0])
        if key.condition != "task":
            yield TunedScore(*score)
            continue
        baselines = {
            other.condition: found.best
            for other, found in tuned.curves.items()
            if other.metric == key.metric and other != key
        }
        sign = -1 if key.metric in _LOWER_IS_BETTER else 1
        name, margin = against_baselines(curve.best, baselines, tuned.bootstrap, sign)
        (over_length,) = paired_tests(curve.best, baselines["length"], tuned.bootstrap)
        yield TunedScore(*score, *over_length[:3], name, baselines[name].draws[0, 0], *margin)


def _compare(a: _Tuned, b: _Tuned, draws: int) -> Iterator[TunedComparison]:
    """On the test examples that both have, with the same label."""
    aims = {(own.target.name, own.target.unit, bool(own.target.classes)) for own in (a, b)}
    if len(aims) > 1:
        return
    shared = _identities(a).merge(_identities(b), on=["digest", "turn", "gold"])
    if len(shared) < _MIN_SHARED:
        return
    of_a = only(a.tables, shared["at_x"].to_numpy())
    of_b = only(b.tables, shared["at_y"].to_numpy())._replace(examples=of_a.examples)
    mine, theirs = _Tuned(a.model, a.target, of_a, draws), _Tuned(b.model, b.target, of_b, draws)
    for key, curve in mine.curves.items():
        other: Curve | None = theirs.curves.get(key)
        if other and key.condition == "task" and key.metric not in _LOWER_IS_BETTER:
            (test,) = paired_tests(curve.best, other.best, mine.bootstrap)
            sizes = len(shared), min(curve.best.seeds, other.best.seeds)
            yield TunedComparison(a.model, b.model, a.target.name, key.metric, *sizes, *test)


def _identities(tuned: _Tuned) -> pd.DataFrame:
    examples, _, predictions = tuned.tables
    table = pd.DataFrame(
        {
            "at": np.arange(len(examples)),
            "digest": sentence_digests(examples, tuned.target.unit),
            "gold": predictions["gold"].to_numpy()[: len(examples)],
        }
    ).dropna()
    return table.assign(turn=table.groupby("digest").cumcount())
