"""The values of the column `verdict` in transfer.csv, and the test that can withdraw one.

A score is first compared with chance. On regular data a random direction can score far from chance
too. So on another corpus the verdict stands only if the probe also beats random directions. And
"below chance" says that the labels are read in reverse, which a low score alone does not show.
"""

from collections.abc import Mapping
from math import isnan, nan

import numpy as np
import pandas as pd

from pipeline.analyses.transfer.stored import (
    ABOVE_CHANCE,
    BELOW_CHANCE,
    NO_BETTER,
    NOT_DIFFERENT,
    NOT_TRANSFERRED,
    RANK_METRICS,
)
from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.bootstrap import Estimate
from pipeline.stats.inference.chance import chance_level, side_of_chance
from pipeline.stats.inference.curves import Curve, CurveKey
from pipeline.stats.inference.significance import benjamini_hochberg
from pipeline.stats.stored import Predictions

# One test against random directions serves the rows of all metrics that agree in these columns.
_TEST_KEYS = [
    "model", "unit", "task", "site", "pooling", "trained_on", "tested_on", "tested_task", "probe",
    "layer",
]  # fmt: skip


def estimate_at(curve: Curve, layer: int) -> Estimate:
    """Gives the score of a layer's row.

    That of the chosen layer is the one that the findings quote. It takes each fold at the layer
    that was chosen without the fold's test rows.
    """
    scores = curve.best if layer == curve.layer else curve.at_layers([layer])
    return scores.estimate()


def verdict_against_chance(
    tables: Predictions, curves: Mapping[CurveKey, Curve], key: CurveKey, layer: int, chance: float
) -> str | None:
    """Says on which side of chance a score lies, or gives None if either is undefined.

    Args:
        tables: The answers of one task's probes on one test set.
        curves: Their scores.
        key: With `layer`, it names the score.
        chance: The chance level of its metric.
    """
    estimate = estimate_at(curves[key], layer)
    if isnan(chance) or isnan(estimate.value):
        return None
    side = side_of_chance(estimate, chance, curves[key].best.class_units)
    if side == 0:
        return NOT_DIFFERENT
    if side > 0:
        return ABOVE_CHANCE
    return BELOW_CHANCE if _reads_in_reverse(tables, curves, key.probe, layer) else NO_BETTER


def _reads_in_reverse(
    tables: Predictions, curves: Mapping[CurveKey, Curve], probe: str, layer: int
) -> bool:
    """Tells whether a probe is shown to go against the labels, by a measure that no shift lowers.

    A probe that gives all rows one class has a macro-F1 under chance, and so is its accuracy if the
    class is rare. An offset does the same to R². So the ranking decides. Where none is stored, the
    accuracy must be below that of the same answers in a random order.
    """
    for metric in RANK_METRICS:
        curve = curves.get(CurveKey(probe, "task", metric))
        if curve:
            chance = chance_level(metric, tables.gold)
            return side_of_chance(estimate_at(curve, layer), chance, curve.best.class_units) < 0
    curve = curves[CurveKey(probe, "task", "accuracy")]
    shuffled = _shuffled_accuracy(tables, curve, probe, layer)
    return side_of_chance(estimate_at(curve, layer), shuffled, None) < 0


def _shuffled_accuracy(tables: Predictions, curve: Curve, probe: str, layer: int) -> float:
    """Gives the expected accuracy if the answers behind `estimate_at` were dealt out at random."""
    examples, runs, predictions = tables
    example_layers = np.full(len(examples), layer)
    if layer == curve.layer and curve.fold_layers:
        example_layers = np.asarray(curve.chosen)[examples["fold"].to_numpy()]
    is_of_probe = (runs["probe"] == probe) & (runs["condition"] == "task")
    run_layers = runs["layer"].astype(float).where(is_of_probe).to_numpy()
    # The predictions lie run after run, as (runs, examples).
    is_scored = (run_layers[:, None] == example_layers).ravel()
    answer_shares = predictions["predicted"][is_scored].astype(str).value_counts(normalize=True)
    label_shares = tables.gold.astype(str).value_counts(normalize=True)
    return float(answer_shares.mul(label_shares, fill_value=0).sum())


def require_beating_random_directions(scores: pd.DataFrame) -> pd.DataFrame:
    """Adds `q`, and withdraws each verdict on another corpus that random directions could explain.

    The tests of one kind of probe are corrected together over the whole study, in two families.
    One holds the chosen layers, which the findings quote. The other holds the other saved layers.
    """
    if scores.empty:
        return scores.assign(q=nan)
    tests = scores.dropna(subset="p").drop_duplicates(_TEST_KEYS)
    q_values = tests.groupby(["probe", "chosen"])["p"].transform(benjamini_hochberg)
    tests = tests[_TEST_KEYS].assign(q=q_values.astype(float))
    scores = scores.merge(tests, how="left", on=_TEST_KEYS)

    side = scores["verdict"].map({ABOVE_CHANCE: 1, BELOW_CHANCE: -1})
    beats_random = (scores["q"] < ALPHA) & (np.sign(scores["correlation"]) == side)
    is_other_corpus = scores["trained_on"] != scores["tested_on"]
    differs_from_chance = side.notna() | (scores["verdict"] == NO_BETTER)
    is_withdrawn = is_other_corpus & differs_from_chance & ~beats_random
    return scores.assign(verdict=scores["verdict"].mask(is_withdrawn, NOT_TRANSFERRED))
