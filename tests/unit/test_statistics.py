import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.metrics import f1_score, r2_score, root_mean_squared_error

from pipeline import api
from pipeline.scoring.bootstrap import Bootstrap, interval
from pipeline.scoring.f1 import f1_scores
from pipeline.scoring.metrics import regression_scores, spearman_by_length
from pipeline.scoring.significance import (
    benjamini_hochberg,
    best_and_ties,
    layer_sensitivity,
    p_values,
)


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
        draws = [
            bootstrap.over_seeds(bootstrap.mean(random.random((130, 3, 300)) < 0.6 + g, sentences))
            for g in (gains, 0)
        ]
        return np.flatnonzero(benjamini_hochberg(p_values(draws[0] - draws[1])) < 0.05)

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


def test_the_best_layer_comes_from_dev_and_ties_from_paired_test_scores():
    rows = np.arange(1000)
    correct = np.stack([rows < 500, rows < 900, rows >= 105, rows < 950])
    assert best_and_ties(np.array([0.5, 0.9, 0.8, 0.7]), Bootstrap(rows).mean(correct, rows)) == (
        1,
        [2, 3],
    )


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
