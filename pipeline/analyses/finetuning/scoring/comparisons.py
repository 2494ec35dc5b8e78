"""finetune_comparisons.csv: paired tests between models that were tuned for the same target.

Two models may have been tuned on different corpora or splits. So they are compared only on the test
examples that both have, with the same label.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.analyses.finetuning.scoring.tuned_target import LOWER_IS_BETTER, TunedTarget
from pipeline.analyses.finetuning.stored import Target
from pipeline.stats.inference.curves import select_examples
from pipeline.stats.inference.significance import paired_tests, with_q_values
from pipeline.stats.stored import sentence_digests

_MIN_SHARED_EXAMPLES = 20


class TunedComparison(NamedTuple):
    """The score of model A less that of model B, in one metric."""

    model_a: str
    model_b: str
    target: str
    metric: str
    examples: int
    seeds: int
    """The number of seeds of the model that has fewer."""
    difference: float
    ci_low: float
    ci_high: float
    p: float


def comparison_table(tuned_targets: list[TunedTarget], draws: int) -> pd.DataFrame:
    """Tests each model against each earlier one. The tests of one metric are corrected together."""
    tests: list[TunedComparison] = []
    for earlier, later in combinations(tuned_targets, 2):
        if _is_same_target(later.target, earlier.target):
            tests += _compare(later, earlier, draws)
    return with_q_values(pd.DataFrame(tests, columns=TunedComparison._fields), ["metric"])


def _is_same_target(a: Target, b: Target) -> bool:
    return a.name == b.name and a.unit == b.unit and bool(a.classes) == bool(b.classes)


def _compare(a: TunedTarget, b: TunedTarget, draws: int) -> Iterator[TunedComparison]:
    """Tests a − b in each metric that both have, if they share enough test examples."""
    shared = _example_keys(a).merge(
        _example_keys(b), on=["digest", "occurrence", "gold"], suffixes=("_a", "_b")
    )
    if len(shared) < _MIN_SHARED_EXAMPLES:
        return
    tables_a = select_examples(a.tables, shared["row_a"].to_numpy())
    tables_b = select_examples(b.tables, shared["row_b"].to_numpy())
    # With one table of examples, both bootstraps make the same draws, so that the test is paired.
    tables_b = tables_b._replace(examples=tables_a.examples)
    shared_a = TunedTarget(a.model, a.target, tables_a, draws)
    shared_b = TunedTarget(b.model, b.target, tables_b, draws)

    for key, curve in shared_a.curves.items():
        if key.condition != "task" or key.metric in LOWER_IS_BETTER or key not in shared_b.curves:
            continue
        scores_a = curve.best
        scores_b = shared_b.curves[key].best
        (test,) = paired_tests(scores_a, scores_b, shared_a.bootstrap)
        yield TunedComparison(
            model_a=a.model,
            model_b=b.model,
            target=a.target.name,
            metric=key.metric,
            examples=len(shared),
            seeds=min(scores_a.seeds, scores_b.seeds),
            difference=test.difference,
            ci_low=test.ci_low,
            ci_high=test.ci_high,
            p=test.p,
        )


def _example_keys(tuned: TunedTarget) -> pd.DataFrame:
    """Identifies each test example in a way that does not depend on the corpus or the split.

    Returns:
        For each example, its `row` among the test examples, the `digest` of its sentence, and its
        label `gold`. `occurrence` numbers the examples of one sentence, such as its words.
    """
    examples = tuned.tables.examples
    keys = pd.DataFrame(
        {
            "row": np.arange(len(examples)),
            "digest": sentence_digests(examples),
            "gold": tuned.tables.predictions["gold"].to_numpy()[: len(examples)],
        }
    ).dropna()
    return keys.assign(occurrence=keys.groupby("digest").cumcount())
