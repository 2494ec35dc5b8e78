"""The values of the column `verdict` in transfer.csv, and the test that can withdraw one.

A score is first compared with chance. On regular data a random direction can score far from chance
too. So on another corpus the verdict stands only if the probe also beats random directions.
"""

from math import nan

import numpy as np
import pandas as pd

from pipeline.analyses.transfer.stored import ABOVE_CHANCE, BELOW_CHANCE, NOT_TRANSFERRED
from pipeline.stats.conventions import ALPHA
from pipeline.stats.inference.significance import benjamini_hochberg

VERDICT_BY_SIDE = {1: ABOVE_CHANCE, 0: "not shown to differ from chance", -1: BELOW_CHANCE}

# One test against random directions serves the rows of all metrics that agree in these columns.
_TEST_KEYS = [
    "model", "unit", "task", "site", "pooling", "trained_on", "tested_on", "tested_task", "probe",
    "layer",
]  # fmt: skip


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
    is_withdrawn = is_other_corpus & side.notna() & ~beats_random
    return scores.assign(verdict=scores["verdict"].mask(is_withdrawn, NOT_TRANSFERRED))
