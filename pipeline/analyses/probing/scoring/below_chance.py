"""Tests whether a probe is wrong more often than guessing would be, which is a sign of a leak.

That happens where a test row has a near twin with another label among the training rows, as a true
and a false statement about one city are. The probe recognises the twin and gives its label.

Scoring below the majority baseline is no such sign, since any noisy probe does. So the test is of
the AUROC against 0.5, or else of the answers against the same answers shuffled.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from pipeline.analyses.probing.stored import EXACT, TREE_KINDS
from pipeline.stats.inference.bootstrap import Bootstrap, estimate
from pipeline.stats.inference.chance import chance_p
from pipeline.stats.inference.curves import Curve, CurveKey
from pipeline.stats.stored import Predictions


def below_chance_p(
    kind: str, tables: Predictions, curves: dict[CurveKey, Curve], bootstrap: Bootstrap
) -> float:
    """Test the linear probe's mean over layers against chance.

    The chosen layer would hide a leak, since it is the one that suffers least from it.

    Args:
        kind: The task's. Trees are not tested.
        tables: Its predictions.
        curves: Their scores, with AUROC if the predictions allow it.
        bootstrap: The one that gave the curves.

    Returns:
        The two-sided p, or 1 if the mean is not below chance.
    """
    if kind in TREE_KINDS:
        return 1
    # The exact probe is preferred. An undertrained one is a random direction, which may rank any
    # signal backwards.
    probes = list(tables.runs.loc[tables.runs["condition"] == "task", "probe"])
    probe = EXACT if EXACT in probes else probes[0]

    auroc_curve = curves.get(CurveKey(probe, "task", "auroc"))
    if auroc_curve:
        score = auroc_curve.layers.mean().estimate()
        chance = 0.5
        class_units = auroc_curve.layers.class_units
    else:
        sentences = tables.examples["sentence"].to_numpy()
        score = estimate(bootstrap.mean(_agreement(kind, tables, probe), sentences))
        chance = 0
        class_units = None
    return chance_p(score, chance, class_units) if score.value < chance else 1


def _agreement(kind: str, tables: Predictions, probe: str) -> NDArray:
    """Measure how much better each example is answered than if its fold's answers were shuffled.

    Returns:
        The mean over the probe's layers and seeds, as (examples,).
    """
    examples, runs, predictions = tables
    is_of_probe = ((runs["probe"] == probe) & (runs["condition"] == "task")).to_numpy()
    rows = np.repeat(is_of_probe, len(examples))
    if kind == "classification":
        gold = tables.gold.to_numpy()
        predicted = predictions.loc[rows, "predicted"].to_numpy().reshape(-1, len(examples))
    else:
        gold = tables.values("gold")[: len(examples)].reshape(len(examples), -1)
        predicted = tables.values("predicted")[rows].reshape(-1, *gold.shape)

    measure = _hits_beyond_guessing if kind == "classification" else _rank_products
    folds = examples["fold"].to_numpy()
    agreement = np.zeros(len(examples))
    for fold in np.unique(folds):
        in_fold = folds == fold
        agreement[in_fold] = measure(gold[in_fold], predicted[:, in_fold]).mean(0)
    return agreement


def _hits_beyond_guessing(gold: NDArray, predicted: NDArray) -> NDArray:
    """Score each answer 1 or 0, less the share of examples for which it would have been right.

    Args:
        gold: Classes, as (examples,).
        predicted: Classes, as (runs, examples). The result has this shape too.
    """
    codes, classes = pd.factorize(np.concatenate([gold, predicted.ravel()]))
    gold_codes = codes[: len(gold)]
    predicted_codes = codes[len(gold) :].reshape(predicted.shape)
    gold_shares = np.bincount(gold_codes, minlength=len(classes)) / len(gold)
    return np.asarray((predicted_codes == gold_codes) - gold_shares[predicted_codes])


def _rank_products(gold: NDArray, predicted: NDArray) -> NDArray:
    """Compute each example's term of the covariance of ranks, on which Spearman's ρ rests.

    Args:
        gold: Values, as (examples, columns).
        predicted: Values, as (runs, examples, columns).

    Returns:
        The mean over the columns, as (runs, examples).
    """
    mean_rank = (len(gold) + 1) / 2
    products = (rankdata(gold, axis=0) - mean_rank) * (rankdata(predicted, axis=1) - mean_rank)
    return np.asarray(products.mean(-1) / len(gold) ** 2)
