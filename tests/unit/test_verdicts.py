"""Intervals and verdicts on probes: each appears where it is planted, and not on noise."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, binomtest

from pipeline import api
from pipeline.analyses.probing.scoring.best_layers import BestLayer, best_tables
from pipeline.analyses.probing.scoring.comparisons import with_choice_variance
from pipeline.analyses.probing.scoring.conditional import Addition, conditional_table
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import Curve
from pipeline.stats.inference.intervals import EffectiveSize, share_interval
from pipeline.stats.inference.metrics import regression_scores
from pipeline.stats.inference.significance import against_baselines, paired_tests
from tests.synthetic_results import ROWS
from tests.unit.test_little_data import made_splits, rising_layers
from tests.unit.test_statistics import counted


def test_at_40_rows_the_interval_is_wilsons_and_covers_a_true_98_percent():
    rows = np.arange(40)
    right_counts = np.arange(30, 41)
    draws = Bootstrap(rows, 4000).mean(rows < right_counts[:, None], rows)
    _, low, high = share_interval(draws, EffectiveSize(40, 40))
    expected = [binomtest(count, 40).proportion_ci(method="wilson") for count in right_counts]
    np.testing.assert_allclose(np.column_stack([low, high]), expected, atol=0.005)

    covers_truth = (low <= 0.98) & (high >= 0.98)
    assert binom.pmf(right_counts, 40, 0.98) @ covers_truth > 0.95


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_no_interval_has_zero_width_and_a_constant_layer_is_never_significant(planted, kind):
    labels = ROWS % 3 == 0 if kind == "classification" else ROWS % 7 / 2
    # Layer 0 is constant, and layer 1 is the label itself.
    layers = np.stack([np.ones((1000, 4)), np.outer(labels, np.ones(4))])
    planted.set_task("Plain", labels=labels.astype(float), covariate=ROWS % 5, kind=kind)
    planted.add_vectors("a", layers, mlp=True, seeds=1, training={"max_epochs": 2, "width": 4})
    planted.add_vectors("b", layers)
    planted.report(draws=100)
    tables = {
        name: pd.read_csv(f"reports/generated/tables/{name}.csv")
        for name in ("probes", "best_layers", "comparisons", "conditional")
    }
    for table in tables.values():
        assert not (table["ci_high"] - table["ci_low"] <= 0).any()
    assert not tables["comparisons"].query("layer_a == 0")["significant"].any()
    assert not tables["conditional"].query("layer == 0")["significant"].any()
    assert tables["best_layers"]["above_chance"].all()


@pytest.mark.filterwarnings("ignore:One class has")
@pytest.mark.parametrize(("strength", "least", "most"), [(0.82, 10, 10), (0, 0, 1)])
def test_classes_of_71_and_29_percent_are_judged_by_auroc(strength, least, most):
    runs_above_chance = 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        labels = random.random(1000) < 0.29
        scores = api.probe(rising_layers(random, labels, [0, strength]), labels, made_splits(1000))
        assert scores.attrs["metric"] == "auroc"
        assert len(scores) == 2
        if scores.query("chosen")["auroc_low"].item() > 0.5:
            runs_above_chance += 1
    assert least <= runs_above_chance <= most


def test_the_apis_columns_for_auroc_equal_its_rows_and_are_pointed_to_if_accuracy_is_blind():
    labels = np.arange(300) // 10 % 6 == 0
    features = rising_layers(np.random.default_rng(0), labels, [0, 1])
    split = made_splits(300)
    with pytest.warns(UserWarning, match="83% of the test rows.*column `auroc`"):
        as_column = api.probe(features, labels, split)
    as_rows = api.probe(features, labels, split, metrics="auroc")
    assert "auroc" not in as_rows
    assert list(as_column["auroc"]) == list(as_rows.query("metric == 'auroc'")["value"])


def verdicts(p_values):
    """Return `above_chance` for one model's tasks, which have these p-values."""
    blank = BestLayer._make([np.nan] * len(BestLayer._fields))
    best = blank._replace(
        probe="linear", metric="accuracy", chosen_by="accuracy", margin_p=1, leak_p=1
    )
    rows = []
    for number, p in enumerate(p_values):
        key = ("a", "main", f"task {number}", "sentence", "residual", "mean", "default")
        rows.append(key + best._replace(chance_p=p))
    return list(best_tables(rows)["best_layers"]["above_chance"])


def test_above_chance_is_corrected_for_the_number_of_tasks():
    assert verdicts([0.03]) == [True]
    assert verdicts([0.03] + [0.5] * 9) == [False] * 10
    assert verdicts([1e-4] + [0.5] * 9) == [True] + [False] * 9


def test_a_lead_must_hold_over_every_baseline_and_a_few_rows_do_not_show_one():
    rows = np.arange(200)
    bootstrap = Bootstrap(rows)
    probe = counted(bootstrap, (rows < 200)[None, None])
    close = counted(bootstrap, (rows < 196)[None, None])
    weak = counted(bootstrap, (rows < 100)[None, None])

    _, test = against_baselines(probe, {"weak": weak}, bootstrap)
    assert test.p < 1e-6
    strongest, test = against_baselines(probe, {"weak": weak, "close": close}, bootstrap)
    assert strongest == "close"
    assert test.p == pytest.approx(binomtest(4, 4).pvalue)


@pytest.mark.parametrize(("shares", "is_shown"), [([0.5, 0.5], False), (None, True)])
def test_a_lucky_choice_of_layer_does_not_make_one_model_beat_its_equal(shares, is_shown):
    # Both models have a layer of 70% and one of 80%, and they chose differently. `shares` says how
    # often other held-out rows would choose each layer. Without it, the choice is certain.
    random = np.random.default_rng(0)
    bootstrap = Bootstrap(np.arange(1000))
    sides = []
    for layer in (1, 0):
        layers = counted(bootstrap, random.random((2, 1, 1000)) < [[[0.7]], [[0.8]]])
        choice_shares = np.array(shares or np.eye(2)[layer])
        curve = Curve(layers, layers.take([layer]), [layer], layer, [0, 1], choice_shares)
        sides.append(with_choice_variance(curve, seed=layer))
    (test,) = paired_tests(*sides, bootstrap)
    assert (test.p < 0.05) == is_shown


def twins(classes, rows=300):
    """Make subjects whose rows have nearly the same vector, and all have different labels.

    Args:
        classes: The number of classes, and so of rows for each subject. None gives numbers.
        rows: The number of examples.

    Returns:
        The features as (2, rows, 120), and the label and the subject of each row.
    """
    random = np.random.default_rng(0)
    rows_per_subject = classes or 2
    subjects = np.arange(rows) // rows_per_subject
    subject_vectors = random.normal(size=(rows // rows_per_subject, 120))
    features = subject_vectors[subjects] + random.normal(size=(2, rows, 120)) / 9
    labels = np.arange(rows) % rows_per_subject
    if not classes:
        labels = labels + random.random(rows) / 9
    return features, labels, subjects


@pytest.mark.parametrize("classes", [2, 3, None])
def test_the_api_calls_a_score_below_chance_a_leak_and_grouping_mends_it(classes):
    features, labels, subjects = twins(classes)
    with pytest.warns(UserWarning, match="sign of a leak"):
        api.probe(features, labels)
    with warnings.catch_warnings(action="error"):
        api.probe(features, labels, groups=subjects)


def test_the_report_calls_it_a_leak_and_noise_none(planted):
    order = np.random.default_rng(0).permutation(1000)
    features, labels, _ = twins(2, 1000)
    planted.set_task("Twins", labels=labels[order]).add_vectors("leaky", features[:, order])
    page = planted.add("blank", [0, 0]).report(draws=200)
    assert page.count("That is a sign of a leak") == 2

    best = pd.read_csv("reports/generated/tables/best_layers.csv")
    assert list(best.loc[best["below_chance"], "model"]) == ["leaky"]
    cautions = pd.read_csv("reports/generated/tables/warnings.csv")
    assert list(cautions.query("kind == 'below chance'")["model"]) == ["leaky"]


def test_pooling_folds_gives_a_constant_answer_no_correlation_and_keeps_a_real_one():
    gold = np.random.default_rng(0).normal(size=100)
    rows = np.arange(100)
    folds = rows % 5
    training_means = np.array([gold[folds != fold].mean() for fold in folds])
    answers = np.stack([training_means, gold])
    scores = regression_scores(Bootstrap(rows, 10), gold, answers, rows, folds)
    np.testing.assert_allclose(scores["spearman"][0], [np.nan, 1])


def test_what_layers_add_is_corrected_over_tasks_whatever_their_metrics():
    key = ("a", "main", "task", "sentence", "residual", "mean", "default")
    rows = []
    for metric, p in (("r2", 0.03), ("auroc", 0.5), ("information", 0.01)):
        rows.append(key + Addition("layer_0", metric, "best", 1, 0, 0, 0, 0, p, "", 100))
    assert list(conditional_table(rows)["q"]) == [0.06, 0.5, 0.01]


def test_a_large_label_is_quoted_with_all_its_digits(planted):
    planted.set_task("Views", labels=2953215 + ROWS, kind="regression").add("a", [0])
    errors = planted.table("errors")
    assert (errors["gold"].astype(float) == 2953215 + errors["example"]).all()
