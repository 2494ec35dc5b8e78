"""Metrics, intervals and tests agree with other libraries, and keep their error rates."""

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
    """Make the `Scores` of answers that are right or wrong, given as (scores, seeds, examples)."""
    rows = np.arange(correct.shape[-1])
    draws = bootstrap.mean(correct, rows)
    hits = bootstrap.totals(correct.sum(1), rows)
    return Scores(bootstrap.over_seeds(draws), draws[0], hits)


def test_on_noise_intervals_cover_chance_about_95_percent_of_the_time():
    split = ["train"] * 200 + ["dev"] * 50 + ["test"] * 250
    covers_chance = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        features = random.normal(size=(12, 500, 8))
        labels = random.permutation(500) % 2
        scores = api.probe(features, labels, split)
        covers_chance += list((scores["ci_low"] <= 0.5) & (scores["ci_high"] >= 0.5))
    assert 0.91 <= np.mean(covers_chance) <= 0.985


def test_corrected_tests_find_next_to_nothing_in_noise_and_a_real_gain_among_it():
    random = np.random.default_rng(0)
    bootstrap = Bootstrap(np.arange(300))

    def discoveries(gains):
        """Return which of 130 comparisons are significant, given their true gains in accuracy."""
        with_gain = counted(bootstrap, random.random((130, 3, 300)) < 0.6 + gains)
        without_gain = counted(bootstrap, random.random((130, 3, 300)) < 0.6)
        p_values = [test.p for test in paired_tests(with_gain, without_gain, bootstrap)]
        return np.flatnonzero(benjamini_hochberg(p_values) < 0.05)

    assert sum(len(discoveries(0)) for _ in range(10)) <= 1
    one_gain = np.zeros((130, 1, 1))
    one_gain[7] = 0.25
    assert list(discoveries(one_gain)) == [7]


def test_the_interval_is_as_wide_as_the_binomial_and_wider_for_clustered_words():
    rows = np.arange(400)
    correct = rows % 4 > 0
    of_sentences = interval(Bootstrap(rows, 4000).mean(correct[None], rows))
    assert of_sentences.value == 0.75
    binomial_width = 2 * 1.96 * np.sqrt(0.75 * 0.25 / 400)
    assert of_sentences.high - of_sentences.low == pytest.approx(binomial_width, rel=0.08)

    # Nine words of a sentence that always agree are worth no more than one.
    sentences = np.tile(rows, 9)
    of_words = interval(Bootstrap(sentences, 4000).mean(correct[None, sentences], sentences))
    assert of_words == of_sentences


def test_seeds_that_disagree_widen_the_interval():
    rows = np.arange(2000)
    bootstrap = Bootstrap(rows)
    correct_by_seed = np.stack([rows % 10 < tenths for tenths in (3, 5, 7)])
    value, low, high = interval(bootstrap.over_seeds(bootstrap.mean(correct_by_seed[None], rows)))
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
    better = counted(bootstrap, (rows < 30 + wins)[None, None])
    worse = counted(bootstrap, (rows < 30)[None, None])
    (test,) = paired_tests(better, worse, bootstrap)
    assert test.ci_low > 0
    assert (test.p < 0.05) == significant
    assert test.p >= 2 * 0.5**wins - 1e-12


def test_without_counts_the_test_is_students():
    values = np.random.default_rng(0).normal(size=(2, 12))
    values[0] += 1
    bootstrap = Bootstrap(np.arange(12), 20_000)
    first = counted(bootstrap, values[0][None, None])._replace(hits=None)
    second = counted(bootstrap, values[1][None, None])._replace(hits=None)
    (test,) = paired_tests(first, second, bootstrap)
    assert test.p == pytest.approx(ttest_rel(values[0], values[1]).pvalue, rel=0.1)


def test_luck_of_the_seeds_is_seldom_significant():
    random = np.random.default_rng(0)
    bootstrap = Bootstrap(np.arange(1000), 300)
    # In each of 300 comparisons, the three seeds of both sides come from the same distribution.
    accuracies = random.normal(0.7, 0.06, size=(2, 300, 3, 1))
    first = counted(bootstrap, random.random((300, 3, 1000)) < accuracies[0])
    second = counted(bootstrap, random.random((300, 3, 1000)) < accuracies[1])
    assert np.mean([test.p < 0.05 for test in paired_tests(first, second, bootstrap)]) < 0.09


@pytest.mark.parametrize("documents", [10, 40])
def test_resampling_documents_covers_the_truth_where_sentences_do_not(documents):
    random = np.random.default_rng(0)
    rows = np.arange(20 * documents)
    document_of_row = rows // 20
    # In each of 1000 test sets, every document has an accuracy of its own, around 0.5.
    noise = random.random((1000, len(rows)))
    correct = noise < random.beta(2, 2, (1000, documents))[:, document_of_row]

    def coverage(groups):
        """Return the share of the intervals that hold the true accuracy."""
        _, low, high = interval(Bootstrap(rows, 500, groups=groups).mean(correct, rows))
        return np.mean((low <= 0.5) & (high >= 0.5))

    assert 0.92 <= coverage(document_of_row) <= 0.98
    assert coverage(None) < 0.75


def test_each_draw_of_auroc_equals_scikit_learns_with_ties_and_within_folds():
    random = np.random.default_rng(0)
    rows = np.arange(90)
    sentences = rows // 2
    bootstrap = Bootstrap(sentences, 5)
    gold = random.integers(3, size=90)
    # Rounding makes ties.
    evidence = {}
    for label in range(3):
        evidence[label] = ((gold == label) + random.normal(size=(1, 90))).round(1)

    draws = auroc(bootstrap, gold, evidence, sentences, np.zeros(90, int), (6, 1))
    for draw, weights in enumerate(bootstrap.weights(sentences).T):
        by_class = [
            roc_auc_score(gold == label, values[0], sample_weight=weights)
            for label, values in evidence.items()
        ]
        assert draws[draw, 0] == pytest.approx(np.mean(by_class))

    # The folds have 5 and 35 positives. Each fold's probe gives all its rows the same evidence, and
    # so knows nothing.
    folds = rows // 45
    gold = (rows % 45 < 5 + 30 * folds).astype(int)
    evidence = {1: folds[None].astype(float)}
    assert auroc(bootstrap, gold, evidence, sentences, folds, (6, 1))[0] == 0.5


def test_regression_scores_equal_the_libraries():
    truth, noise = np.random.default_rng(0).normal(size=(2, 200))
    gold = truth.round(1)
    predicted = truth + noise + 0.2
    rows = np.arange(200)
    scores = regression_scores(Bootstrap(rows), gold, predicted[None], rows)
    assert scores["r2"][0, 0] == pytest.approx(r2_score(gold, predicted))
    assert scores["rmse"][0, 0] == pytest.approx(root_mean_squared_error(gold, predicted))
    assert scores["spearman"][0, 0] == pytest.approx(spearmanr(gold, predicted).statistic)


def test_spearman_is_averaged_by_length_from_5_to_50():
    rows = np.arange(6)
    lengths = np.array([4, 5, 5, 5, 50, 51])
    values = np.array([9, 1, 1, 1, 0, 9.0])
    assert spearman_by_length(Bootstrap(rows), values, lengths, rows)[0] == 0.5


def test_f1_scores():
    rows = np.arange(300)
    gold, predicted = np.random.default_rng(0).integers(3, size=(2, 300))
    scores = f1_scores(Bootstrap(rows), gold, predicted, ["no_relation", "a", "b"], rows)
    assert scores["macro_f1"][0] == pytest.approx(f1_score(gold, predicted, average="macro"))
    micro_f1 = f1_score(gold, predicted, labels=[1, 2], average="micro")
    assert scores["tacred_micro_f1"][0] == pytest.approx(micro_f1)

    rows = np.arange(6)
    classes = ["A(e1,e2)", "A(e2,e1)", "B(e1,e2)", "Other"]
    gold = np.array([0, 1, 1, 2, 3, 3])
    predicted = np.array([0, 0, 3, 2, 2, 3])
    scores = f1_scores(Bootstrap(rows), gold, predicted, classes, rows)
    # A has precision 1/2 and recall 1/3, because one direction is wrong. B has 1/2 and 1.
    assert scores["semeval_macro_f1"][0] == pytest.approx((0.4 + 2 / 3) / 2)


def test_layer_sensitivity_leaves_out_both_extremes():
    assert layer_sensitivity(np.array([100, 1, 3, -50])) == 1
