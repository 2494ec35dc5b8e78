"""Thresholds hold their rate, recalls agree with scikit-learn's, and intervals cover the truth."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from pipeline import api
from pipeline.errors import InputError
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.operating_points import (
    NegativeScores,
    ScoredRows,
    operating_point,
    roc_curve,
)
from pipeline.stats.thresholds import positive_class, threshold_for_new_rows
from tests.in_process import page
from tests.unit.test_transfer import study_of


def scored_rows(random, count, shift):
    rows = np.arange(count)
    is_positive = rows % 2 == 1
    scores = random.normal(size=count) + shift * is_positive
    return ScoredRows(scores, is_positive, np.zeros(count, int), rows, rows)


def normal_negatives(random, count):
    return [NegativeScores(random.normal(size=count), np.arange(count))]


def test_the_curve_and_the_recall_on_test_rows_are_scikit_learns():
    random = np.random.default_rng(0)
    tested = scored_rows(random, 900, 2)
    fprs, recalls, _ = metrics.roc_curve(tested.is_positive, tested.scores, drop_intermediate=False)
    point = operating_point(
        tested, normal_negatives(random, 300), 0.01, Bootstrap(tested.sentences, 50)
    )
    assert point.recall_at_test_fpr.value == pytest.approx(recalls[fprs < 0.01].max())
    for fpr, recall in roc_curve(tested):
        assert recall == pytest.approx(recalls[fprs <= fpr + 1e-9].max())


@pytest.mark.parametrize("count", [100, 199, 1000])
def test_new_negatives_pass_a_threshold_at_its_rate(count):
    random = np.random.default_rng(0)
    rates = [1 - threshold_for_new_rows(random.random(count), 0.01) for _ in range(4000)]
    assert np.mean(rates) == pytest.approx(0.01, rel=0.06)


@pytest.mark.parametrize("negatives", [150, 600])
def test_the_interval_of_the_recall_covers_the_truth(negatives):
    random = np.random.default_rng(0)
    truth = stats.norm.sf(stats.norm.isf(0.01) - 2.5)
    bootstrap = Bootstrap(np.arange(160), 200)
    covered = []
    for _ in range(200):
        tested = scored_rows(random, 160, 2.5)
        recall = operating_point(
            tested, normal_negatives(random, negatives), 0.01, bootstrap
        ).recall
        covered.append(recall.ci_low <= truth <= recall.ci_high)
    assert 0.91 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize(
    ("classes", "named", "expected"),
    [
        (["0", "1"], [], "1"),
        (["deceptive", "honest"], [], "deceptive"),
        (["False", "True"], ["false"], "False"),
        (["a", "b", "c"], ["a"], None),
    ],
)
def test_the_positive_class(classes, named, expected):
    assert positive_class(classes, named) == expected


def test_too_few_negatives_give_no_threshold():
    labels = np.arange(120) % 2
    features = np.random.default_rng(0).normal(size=(120, 3)) + labels[:, None]
    probe = api.fit_probe(features, labels)
    with pytest.raises(InputError, match="100 negatives"):
        probe.flag(features)
    assert probe.calibrate(features, fpr=0.05).flag(features).sum() == 5


@pytest.mark.usefixtures("here")
def test_a_threshold_is_said_to_fail_only_where_it_does():
    study = study_of({"alike": lambda y: 3 * y, "shifted": lambda y: 3 * y + 2})
    assert "does not hold its rate of 1% on shifted" in page()
    assert page().count("does not hold its rate of") == 1

    points = study.table("operating_points").set_index("tested_on")
    for corpus in ("alike", "shifted"):
        flagged = study.probe().flag(study.vectors(corpus=corpus))[0]
        is_positive = study.examples(corpus=corpus)["label"] == "yes"
        assert points["recall"][corpus] == pytest.approx(metrics.recall_score(is_positive, flagged))
        assert points["fpr_reached"][corpus] == pytest.approx(flagged[~is_positive].mean())
    assert "No recall at" not in page()


@pytest.mark.usefixtures("here")
def test_an_ordinary_corpus_sets_the_threshold_of_the_first_folds_probe():
    study = study_of({"usual": lambda y: 0}, usual={"ordinary": True})
    point = study.table("operating_points").query("is_saved").iloc[0]
    assert study.probe().flag(study.vectors(corpus="usual")).sum() == 3
    assert point["positives"] + point["negatives"] == (study.examples()["split"] == "test").sum()
    assert "Those are the rows of the first fold" in page()
    assert "decides the threshold" not in page()


@pytest.mark.usefixtures("here")
def test_the_report_gives_no_recall_from_too_few_negatives():
    study = study_of({"alike": lambda y: 3 * y}, changes={"probe.fpr": 0.001})
    assert study.table("operating_points")["recall"].isna().all()
    assert "that rate needs 1,000 negatives" in page()
    assert "catches" not in page().partition("No recall at 0.1%")[2].partition("</li>")[0]
