"""Whether a probe is wrong more often than guessing would be, which is a sign of a leak.

It happens where a test row has a near twin in train with another label, as a true and a false
statement about one city have.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from pipeline.analyses.probing.stored import EXACT
from pipeline.stats.inference.bootstrap import Bootstrap, estimate
from pipeline.stats.inference.chance import chance_p
from pipeline.stats.inference.curves import Curve, CurveKey
from pipeline.stats.stored import Predictions


def below_chance_p(
    kind: str, tables: Predictions, curves: dict[CurveKey, Curve], bootstrap: Bootstrap
) -> float:
    """The two-sided p of the plain probe's mean over layers, or 1 if that is not below chance.

    The chosen layer would hide a leak, since it is the one that suffers least from it.
    """
    if kind not in ("classification", "regression"):
        return 1
    # An undertrained probe is a random direction, which may rank any signal backwards.
    probes = list(tables.runs.loc[tables.runs["condition"] == "task", "probe"])
    probe = EXACT if EXACT in probes else probes[0]
    ranking = curves.get(CurveKey(probe, "task", "auroc"))
    if ranking:
        score, chance = ranking.layers.mean().estimate(), 0.5
        holders = ranking.layers.holders
    else:
        sentences = tables.examples["sentence"].to_numpy()
        score, chance = estimate(bootstrap.mean(_agreement(kind, tables, probe), sentences)), 0
        holders = None
    return chance_p(score, chance, holders) if score.value < chance else 1


def _agreement(kind: str, tables: Predictions, probe: str) -> NDArray:
    """For each test example, how much better it is answered than by shuffling its fold's answers.

    A score below the majority's is no sign of anything, since any noisy probe has one.
    """
    examples, runs, predictions = tables
    is_plain = ((runs["probe"] == probe) & (runs["condition"] == "task")).to_numpy()
    answers = predictions[np.repeat(is_plain, len(examples))]
    gold = answers["gold"].to_numpy()[: len(examples)]
    predicted = answers["predicted"].to_numpy().reshape(-1, len(examples))
    folds = np.asarray(examples.get("fold", np.zeros(len(examples), int)))
    agreement = np.zeros(len(examples))
    for fold in np.unique(folds):
        rows = folds == fold
        compare = _hits_beyond_guessing if kind == "classification" else _rank_products
        agreement[rows] = compare(gold[rows], predicted[:, rows]).mean(0)
    return agreement


def _hits_beyond_guessing(gold: NDArray, predicted: NDArray) -> NDArray:
    """From classes (examples,) and (runs, examples), to (runs, examples)."""
    codes, classes = pd.factorize(np.concatenate([gold, predicted.ravel()]))
    gold, predicted = codes[: len(gold)], codes[len(gold) :].reshape(predicted.shape)
    gold_shares = np.bincount(gold, minlength=len(classes)) / len(gold)
    return np.asarray((predicted == gold) - gold_shares[predicted])


def _rank_products(gold: NDArray, predicted: NDArray) -> NDArray:
    """The terms of Spearman's covariance, from values (examples,) and (runs, examples)."""
    middle = (len(gold) + 1) / 2
    products = (rankdata(gold) - middle) * (rankdata(predicted, axis=1) - middle)
    return np.asarray(products / len(gold) ** 2)
