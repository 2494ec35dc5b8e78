"""pairs.csv: a model's accuracy on minimal pairs, tested against chance and the token count.

Even a model that knows nothing prefers the sentence with fewer tokens. So an accuracy means
something only if it also differs from that of counting tokens.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS, SurprisalManifest
from pipeline.stats.inference.bootstrap import wilson
from pipeline.stats.inference.significance import sign_flip_test, with_q_values
from pipeline.store.results import Results
from pipeline.store.study_results import StudyResults


class PairAccuracy(NamedTuple):
    """The accuracy of one run on all its pairs, on one phenomenon or on one paradigm."""

    run: str
    model: str
    masking: str
    """Empty for a causal model."""
    bos: bool
    level: str
    """`all`, `phenomenon` or `paradigm`."""
    name: str
    phenomenon: str
    correct: int
    pairs: int
    value: float
    ci_low: float
    ci_high: float
    human: float
    """How often people agreed with the labels. NaN unless that is known for all the pairs."""
    by_token_count: float
    """The accuracy of preferring the sentence with fewer tokens."""
    p: float


def pairs_table(study: StudyResults) -> pd.DataFrame:
    """Scores every run of minimal pairs. The tests of one run and level are corrected together."""
    rows: list[PairAccuracy] = []
    for run, results in study[SURPRISAL_RESULTS].items():
        if results.manifest.settings.pairs:
            rows += _accuracies(run, results)
    table = pd.DataFrame(rows, columns=PairAccuracy._fields).astype({"p": float})
    return with_q_values(table, ["run", "level"])


def _accuracies(run: str, results: Results[SurprisalManifest]) -> Iterator[PairAccuracy]:
    """Scores all the pairs of one run, then each phenomenon, and then each paradigm."""
    manifest = results.manifest
    settings = manifest.settings
    all_pairs = results.table("pairs")
    human = all_pairs["paradigm"].map(manifest.human).astype(float)
    # With a column `all`, the whole set can be grouped as the other two levels are.
    all_pairs = all_pairs.assign(human=human, all="all")
    for level in ("all", "phenomenon", "paradigm"):
        for name, pairs in all_pairs[all_pairs[level] != ""].groupby(level):
            correct = int(pairs["correct"].sum())
            accuracy = wilson(correct, len(pairs))
            yield PairAccuracy(
                run=run,
                model=settings.model,
                masking="" if manifest.model.causal else settings.masking,
                bos=settings.bos,
                level=level,
                name=name,
                phenomenon="" if level == "all" else pairs["phenomenon"].iloc[0],
                correct=correct,
                pairs=len(pairs),
                value=accuracy.value,
                ci_low=accuracy.ci_low,
                ci_high=accuracy.ci_high,
                human=pairs["human"].mean(skipna=False),
                by_token_count=pairs["by_token_count"].mean(),
                p=accuracy_test(pairs),
            )


def accuracy_test(pairs: pd.DataFrame) -> float:
    """Tests whether an accuracy lies above, or below, both a half and that of the token count.

    Args:
        pairs: Whether the model was `correct` on each pair, and the score `by_token_count`, which
            is 0, 1, or a half for equal counts.

    Returns:
        The larger two-sided p of two exact tests: a binomial one against a half, and a paired one
        against the token count. It is 1 for an accuracy between the two levels.
    """
    correct = int(pairs["correct"].sum())
    gaps = pairs["correct"].to_numpy(float) - pairs["by_token_count"].to_numpy()
    lead_over_chance = correct - len(pairs) / 2
    if gaps.sum() * lead_over_chance <= 0:
        return 1.0
    p_against_chance = float(binomtest(correct, len(pairs)).pvalue)
    # The gaps are doubled, because the test takes whole numbers.
    p_against_token_count = sign_flip_test(np.rint(2 * gaps).astype(int))
    return max(p_against_chance, p_against_token_count)


def all_and_each_paradigm(pairs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Gives all the pairs under the name `all`, and then each paradigm if there are several."""
    yield "all", pairs
    if pairs["paradigm"].nunique() > 1:
        yield from pairs.groupby("paradigm")
