"""The MLP's verdict comes first, and no interval seems to contradict the test beside it."""

from math import nan

import numpy as np
import pandas as pd
import pytest

from pipeline.analyses.finetuning.presentation.findings import tuning_findings
from pipeline.analyses.probing.presentation.comparison_findings import (
    comparison_wording,
    describe_comparison,
)
from pipeline.analyses.probing.presentation.conditional_section import conditional_findings
from pipeline.analyses.probing.presentation.mlp_verdicts import verdict_note
from pipeline.analyses.probing.presentation.views import ModelView
from pipeline.analyses.probing.stored import PAIR_COLUMNS
from pipeline.report.correction import CORRECTION_NOTE
from pipeline.report.lines import difference_panel
from pipeline.store.study_results import StudyResults
from tests.reading import section_of, shown_table, words_of
from tests.synthetic_results import ROWS

VIEW = ModelView("main", "sentence", "a", "residual", "mean")
STRICTER = "a test that is stricter than the interval, and that is corrected"


def paired_test(low=0.009, significant=False, **columns):
    """One row of comparisons.csv, with a gain of 4 points."""
    row = dict.fromkeys(PAIR_COLUMNS, "a") | VIEW._asdict()
    row |= {"comparison": "mlp", "task": "Tense", "metric": "accuracy", "scope": "mean"}
    row |= {"difference": 0.04, "ci_low": low, "ci_high": 0.075, "significant": significant}
    return pd.DataFrame([row | {"layer_a": 1} | columns])


def test_a_bar_says_that_its_test_is_corrected_and_its_interval_is_not():
    (line,) = difference_panel("Tense", paired_test(), "gain in")["usermeta"]["lines"]
    assert line["name"] == "not significant after correction"
    assert line["said"] == "+4.0 points (+0.9 to +7.5), interval not corrected"


@pytest.mark.parametrize(
    ("low", "significant", "is_explained"),
    [(0.009, False, True), (-0.009, False, False), (0.009, True, False)],
)
def test_a_finding_explains_a_failed_test_only_if_its_interval_excludes_zero(
    low, significant, is_explained
):
    tests = paired_test(low, significant)
    texts = [describe_comparison(tests, comparison_wording(tests, {}))]

    additions = tests.assign(scope="best", given="layer_0", layer=1, fold_layers="")
    texts += [finding.text for finding in conditional_findings(StudyResults(), additions)]

    q = 0.01 if significant else 0.2
    tuned = tests.assign(target="y", p=0.01, q=q, seeds=3)
    scores = tuned.assign(value=0.9, ci_low=nan, baseline="length", margin_q=q)
    scores = scores.assign(margin=0.04, margin_low=low, margin_high=0.075)
    texts += [finding.text for finding in tuning_findings(scores, tuned)]
    assert [STRICTER in text for text in texts] == [is_explained] * 4


def test_the_verdict_names_losses_and_gains_at_single_layers():
    tests = [
        paired_test(significant=True, task="WC", difference=-0.04),
        paired_test(),
        paired_test(significant=True, scope="layer"),
    ]
    assert verdict_note(VIEW, pd.concat(tests, ignore_index=True)).text == (
        "On average over layers, the MLP is not shown to help on any task. It hurts on 1 of 2 "
        "tasks: WC. At single layers only, it helps on Tense."
    )


@pytest.mark.slow
def test_the_mlp_section_opens_with_its_verdict_and_folds_many_charts(planted):
    vectors = np.random.default_rng(0).normal(size=(2, len(ROWS), 2))
    first, second = vectors[1].T > 0
    labels = {"parity": first ^ second, "sign": first, "coin": ROWS % 2, "die": ROWS % 3}
    planted.set_tasks(labels | {"dice": ROWS % 4})
    options = {"seeds": 1, "l2": 0.01, "controls": False, "baselines": ["majority"]}
    planted.add_vectors("a", vectors, mlp=True, training={"width": 16}, **options)
    section = section_of(planted.report(draws=200), "With and without the MLP")
    assert words_of(section).startswith(
        "a (mean) on main. On average over layers, the MLP helps on 1 of 5 tasks: parity. It is "
        "not shown to hurt on any task."
    )
    before_fold, _, fold = section.partition('<details class="fold">')
    assert "<figure" in fold
    assert "<figure" not in before_fold
    assert CORRECTION_NOTE in words_of(before_fold)
    assert CORRECTION_NOTE in words_of(fold)
    gains = shown_table("mlp_gains").set_index("Task")
    assert list(gains.loc["parity", ["Verdict", "Helps at layers"]]) == ["helps", "1"]
    assert list(gains.loc["sign", ["Verdict", "Helps at layers"]]) == ["not shown", "none"]
