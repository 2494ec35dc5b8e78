from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test, spearmanr, ttest_rel
from sklearn.metrics import f1_score, r2_score, roc_auc_score, root_mean_squared_error

from pipeline import api
from pipeline.stats.inference.auroc import auroc
from pipeline.stats.inference.bootstrap import Bootstrap, interval
from pipeline.stats.inference.f1 import f1_scores
from pipeline.stats.inference.metrics import regression_scores, spearman_by_length
from pipeline.stats.inference.significance import (
    Scores,
    benjamini_hochberg,
    layer_sensitivity,
    not_shown_worse,
    paired_tests,
    sign_flip_test,
)


def counted(bootstrap, correct):
    """From (scores, seeds, examples)."""
    rows = np.arange(correct.shape[-1])
    draws = bootstrap.mean(correct, rows)
    return Scores(bootstrap.over_seeds(draws), draws[0], bootstrap.totals(correct.sum(1), rows))


def test_on_noise_intervals_cover_chance_about_95_percent_of_the_time():
    covered = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        split = ["train"] * 200 + ["dev"] * 50 + ["test"] * 250
        scores = api.probe(random.normal(size=(12, 500, 8)), random.permutation(500) % 2, split)
        covered += list((scores["ci_low"] <= 0.5) & (scores["ci_high"] >= 0.5))
    assert 0.91 <= np.mean(covered) <= 0.985


def test_corrected_tests_find_next_to_nothing_in_noise_and_a_real_gain_among_it():
    random, sentences = np.random.default_rng(0), np.arange(300)
    bootstrap = Bootstrap(sentences)

    def discoveries(gains):
        sides = [counted(bootstrap, random.random((130, 3, 300)) < 0.6 + g) for g in (gains, 0)]
        p = [test.p for test in paired_tests(*sides, bootstrap)]
        return np.flatnonzero(benjamini_hochberg(p) < 0.05)

    assert sum(len(discoveries(0)) for _ in range(10)) <= 1
    assert list(discoveries(0.25 * (np.arange(130) == 7)[:, None, None])) == [7]


def test_the_interval_is_as_wide_as_the_binomial_and_wider_for_clustered_words():
    correct, rows = np.arange(400) % 4 > 0, np.arange(400)
    value, low, high = interval(Bootstrap(rows, 4000).mean(correct[None], rows))
    assert value == 0.75
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.75 * 0.25 / 400), rel=0.08)
    copies = np.tile(rows, 9)
    assert interval(Bootstrap(copies, 4000).mean(correct[None, copies], copies)) == (
        value,
        low,
        high,
    )


def test_seeds_that_disagree_widen_the_interval():
    rows = np.arange(2000)
    bootstrap = Bootstrap(rows)
    correct = np.stack([rows % 10 < share for share in (3, 5, 7)])
    value, low, high = interval(bootstrap.over_seeds(bootstrap.mean(correct[None], rows)))
    assert value == pytest.approx(0.5)
    assert high - low > 0.3


def test_layers_not_shown_to_be_worse_come_from_paired_test_scores():
    rows = np.arange(1000)
    correct = np.stack([rows < 500, rows < 900, rows >= 105, rows < 950])
    layers = counted(Bootstrap(rows), correct[:, None])
    assert not_shown_worse(layers, layers.take([1])) == [1, 2, 3]


def test_the_sign_flip_test_equals_mcnemars_and_an_enumeration():
    for wins, losses in product((0, 3, 40, 700), (1, 12, 650)):
        gaps = np.repeat([1, -1, 0], [wins, losses, 9])
        expected = binomtest(wins, wins + losses).pvalue
        assert sign_flip_test(gaps) == pytest.approx(expected, abs=1e-12)
    gaps = np.array([3, -1, 7, 2, 2, 0, -4, 5, 1, 6])
    expected = permutation_test([gaps], np.sum, permutation_type="samples").pvalue
    assert sign_flip_test(gaps) == pytest.approx(expected)
    assert sign_flip_test(np.zeros(5, int)) == 1


@pytest.mark.parametrize(("wins", "significant"), [(5, False), (8, True)])
def test_a_few_differing_answers_must_pass_the_exact_test(wins, significant):
    rows = np.arange(60)
    bootstrap = Bootstrap(rows)
    a, b = (counted(bootstrap, (rows < 30 + gain)[None, None]) for gain in (wins, 0))
    (test,) = paired_tests(a, b, bootstrap)
    assert test.ci_low > 0
    assert (test.p < 0.05) == significant
    assert test.p >= 2 * 0.5**wins - 1e-12


def test_without_counts_the_test_is_students():
    rows, values = np.arange(12), np.random.default_rng(0).normal(size=(2, 1, 1, 12))
    values[0] += 1
    bootstrap = Bootstrap(rows, 20_000)
    a, b = (counted(bootstrap, side)._replace(hits=None) for side in values)
    expected = ttest_rel(*values.reshape(2, 12)).pvalue
    assert next(paired_tests(a, b, bootstrap)).p == pytest.approx(expected, rel=0.1)


def test_luck_of_the_seeds_is_seldom_significant():
    random, rows = np.random.default_rng(0), np.arange(1000)
    bootstrap = Bootstrap(rows, 300)
    skills = random.normal(0.7, 0.06, size=(2, 300, 3, 1))
    a, b = (counted(bootstrap, random.random((300, 3, 1000)) < skill) for skill in skills)
    assert np.mean([test.p < 0.05 for test in paired_tests(a, b, bootstrap)]) < 0.09


@pytest.mark.parametrize("documents", [10, 40])
def test_resampling_documents_covers_the_truth_where_sentences_do_not(documents):
    random, rows = np.random.default_rng(0), np.arange(20 * documents)
    correct = random.random((1000, len(rows))) < random.beta(2, 2, (1000, documents))[:, rows // 20]

    def coverage(groups):
        _, low, high = interval(Bootstrap(rows, 500, groups=groups).mean(correct, rows))
        return np.mean((low <= 0.5) & (high >= 0.5))

    assert 0.92 <= coverage(rows // 20) <= 0.98
    assert coverage(None) < 0.75


def test_each_draw_of_auroc_equals_scikit_learns_with_ties_and_within_folds():
    random, rows = np.random.default_rng(0), np.arange(90)
    gold, bootstrap = random.integers(3, size=90), Bootstrap(rows // 2, 5)
    evidence = {own: ((gold == own) + random.normal(size=(1, 90))).round(1) for own in range(3)}
    found = auroc(bootstrap, gold, evidence, rows // 2, rows * 0, (6, 1))
    for draw, weights in enumerate(bootstrap.weights(rows // 2).T):
        each = [roc_auc_score(gold == c, v[0], sample_weight=weights) for c, v in evidence.items()]
        assert found[draw, 0] == pytest.approx(np.mean(each))

    # Each fold's probe gives all its rows one value, and so knows nothing.
    folds, gold = rows // 45, (rows % 45 < 5 + 30 * (rows // 45)).astype(int)
    assert auroc(bootstrap, gold, {1: folds[None] / 1}, rows // 2, folds, (6, 1))[0] == 0.5


def test_regression_scores_equal_the_libraries():
    gold, noise = np.random.default_rng(0).normal(size=(2, 200))
    gold, predicted, rows = gold.round(1), gold + noise + 0.2, np.arange(200)
    scores = regression_scores(Bootstrap(rows), gold, predicted[None], rows)
    assert scores["r2"][0, 0] == pytest.approx(r2_score(gold, predicted))
    assert scores["rmse"][0, 0] == pytest.approx(root_mean_squared_error(gold, predicted))
    assert scores["spearman"][0, 0] == pytest.approx(spearmanr(gold, predicted).statistic)


def test_spearman_is_averaged_by_length_from_5_to_50():
    rows, lengths = np.arange(6), np.array([4, 5, 5, 5, 50, 51])
    assert (
        spearman_by_length(Bootstrap(rows), np.array([9, 1, 1, 1, 0, 9.0]), lengths, rows)[0] == 0.5
    )


def test_f1_scores():
    rows = np.arange(300)
    gold, predicted = np.random.default_rng(0).integers(3, size=(2, 300))
    scores = f1_scores(Bootstrap(rows), gold, predicted, ["no_relation", "a", "b"], rows)
    assert scores["macro_f1"][0] == pytest.approx(f1_score(gold, predicted, average="macro"))
    assert scores["tacred_micro_f1"][0] == pytest.approx(
        f1_score(gold, predicted, labels=[1, 2], average="micro")
    )

    classes = ["A(e1,e2)", "A(e2,e1)", "B(e1,e2)", "Other"]
    gold, predicted = np.array([0, 1, 1, 2, 3, 3]), np.array([0, 0, 3, 2, 2, 3])
    # A: precision 1/2 and recall 1/3, as one direction is wrong. B: precision 1/2 and recall 1.
    official = f1_scores(Bootstrap(rows[:6]), gold, predicted, classes, rows[:6])[
        "semeval_macro_f1"
    ][0]
    assert official == pytest.approx((0.4 + 2 / 3) / 2)


def test_layer_sensitivity_leaves_out_both_extremes():
    assert layer_sensitivity(np.array([100, 1, 3, -50])) == 1
