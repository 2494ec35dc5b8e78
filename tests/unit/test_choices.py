"""Choosing the penalty and the layer, and the metric that a task is judged by."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch

from pipeline import api
from pipeline.analyses.probing.compute.labelled import LabelledTask, probe_labels
from pipeline.analyses.probing.compute.runner import TaskRunner
from pipeline.analyses.probing.compute.testing import log_odds
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.stats.inference.auroc import auroc, null_variance
from pipeline.stats.inference.bootstrap import Bootstrap, estimate
from pipeline.stats.inference.curves import score_task
from pipeline.stats.inference.significance import Scores, paired_tests
from pipeline.stats.splitting.folds import make_rounds
from pipeline.vectors.source import Vectors
from tests.synthetic_results import ROWS, PlantedStudy
from tests.unit.test_probes import CPU, planted_layers


def predictions(features, labels, folds=0, **options):
    """Probe the features, and return the tables of answers."""
    rows = np.arange(len(labels))
    split = planted_layers(len(labels))[2]
    table = pd.DataFrame({"row": rows, "sentence": rows, "split": split, "label": labels})
    task = LabelledTask(table, "classification", make_rounds(split, rows, labels, folds))
    settings = ProbeSettings(baselines=[], controls=False, **options)
    return probe_labels(Vectors.from_array(features), task, settings, CPU).predictions


@pytest.mark.parametrize(("signal", "least", "most"), [(0.06, 0.02, 1), (0, -0.015, 0.015)])
def test_a_weak_signal_is_found_that_plain_dev_loss_misses(signal, least, most):
    """It lies in a faint direction, which only a probe that overfits the others can reach."""
    random = np.random.default_rng(0)
    labels = np.arange(1500) // 10 % 2
    split = planted_layers(1500)[2]
    noise = random.normal(size=(12, 1500, 200)) * np.repeat([3, 0.1], [10, 190])
    noise[..., -1] += signal * labels
    features = noise @ np.linalg.qr(random.normal(size=(200, 200)))[0]

    def accuracy(metric):
        runner = TaskRunner(
            Vectors.from_array(features),
            {"task": labels},
            ["a", "b"],
            ProbeSettings(),
            CPU,
            metric=metric,
        )
        result = runner.run(make_rounds(split, split, labels, 0))
        return np.mean(result.tested["linear", "task"].predicted == labels[result.rows])

    assert least < accuracy("accuracy") - accuracy("loss") < most


def coverage(folds, trials):
    """Return how often the best layer's interval on noise lies above chance, and how often below.

    Layers share half of their noise, as a model's do.
    """
    sides = []
    for seed in range(trials):
        random = np.random.default_rng(seed)
        features = random.normal(size=(8, 300, 6)) + random.normal(size=(300, 6))
        tables = predictions(features, random.permutation(300) % 2, folds, l2=1)
        curves = score_task("classification", tables, Bootstrap.of([tables.examples], 200))
        best = estimate(curves["linear", "task", "accuracy"].best.draws[:, 0])
        sides.append((best.ci_low > 0.5, best.ci_high < 0.5))
    return np.mean(sides, 0)


@pytest.mark.parametrize("folds", [0, pytest.param(4, marks=pytest.mark.slow)])
def test_on_noise_the_best_layers_interval_covers_chance(folds):
    above, below = coverage(folds, trials=120)
    assert above <= 0.05
    assert 0.91 <= 1 - above - below < 1


def test_each_fold_is_answered_at_the_layer_that_was_chosen_without_it():
    random = np.random.default_rng(0)
    tables = predictions(random.normal(size=(6, 200, 4)), random.integers(2, size=200), folds=5)
    examples, runs, answers = tables
    chosen = np.stack(runs["fold_dev_scores"]).argmax(0)
    assert len(set(chosen)) > 1
    answers = answers.merge(examples[["example", "fold"]])
    chosen_answers = answers[answers["layer"] == chosen[answers["fold"]]]
    curves = score_task("classification", tables, Bootstrap.of([examples]))
    best = curves["linear", "task", "accuracy"].best
    assert best.draws[0, 0] == np.mean(chosen_answers["gold"] == chosen_answers["predicted"])


def test_folds_find_a_planted_layer(planted):
    (best,) = planted.add("a", [0, 0.3, 2, 0.3], folds=3).table("best_layers").itertuples()
    assert (best.layer, best.fold_layers, best.above_chance) == (2, "2, 2, 2", True)


@pytest.mark.parametrize("classes", [2, 3])
def test_with_rare_classes_the_peak_is_not_put_at_an_empty_layer_0(classes):
    layers = {"auto": [], "accuracy": []}
    for seed in range(20):
        random = np.random.default_rng(seed)
        labels = (random.random(1500) < 0.07) * random.integers(1, classes, 1500)
        cues = np.array([[0] * 8, [1] * 8, [1, -1] * 4])[labels]
        features = random.normal(size=(3, 1500, 8)) + np.multiply.outer([0, 0.25, 0.4], cues)
        for metric, chosen in layers.items():
            chosen.append(predictions(features, labels, metric=metric).runs["dev_score"].argmax())
    assert layers["auto"].count(0) <= 1
    assert layers["accuracy"].count(0) <= 1


@pytest.mark.parametrize(("classes", "asked"), [(2, "auto"), (3, "auto"), (3, "macro_f1")])
def test_skewed_labels_are_read_in_a_metric_that_suits(planted, classes, asked):
    metric, name = ("auroc", "AUROC") if asked == "auto" else (asked, "macro-F1")
    labels = np.where(classes > ROWS % 20, ROWS % 20, 0)
    layers = np.random.default_rng(0).normal(size=(2, len(ROWS), 4))
    layers[1] += 3 * np.eye(4)[labels]
    page = (
        planted.set_task("Rare", labels=labels)
        .add_vectors("a", layers, metric=asked)
        .report(draws=200)
    )
    assert f"is read at layer 1 with {name}" in page
    (best,), (chosen,) = (planted.table(n).itertuples() for n in ("best_layers", "chosen_scores"))
    assert (best.metric, best.chosen_by, chosen.metric) == ("accuracy", metric, metric)
    assert chosen.margin_low > 0.3


def test_skewed_noise_has_no_peak_and_even_labels_need_no_auroc(planted):
    assert planted.add("even", [0, 1]).table("chosen_scores").empty
    study = PlantedStudy().set_task("Rare", labels=ROWS // 2 % 14 == 0)
    for seed in range(8):
        study.add(f"blank{seed}", [0, 0], seed=seed)
    assert study.report(draws=200).count("Rare is not shown to be above chance: AUROC") >= 7


@pytest.mark.parametrize("classes", [2, 4])
def test_log_odds_are_those_of_the_probabilities(classes):
    generator = torch.Generator().manual_seed(0)
    gold = torch.randint(classes, (80,), generator=generator)
    logits = torch.randn(1, 1, 80, classes, generator=generator) + torch.eye(classes)[gold]
    p = logits[0, 0].double().softmax(-1)
    torch.testing.assert_close(log_odds(logits)[0, 0], p.logit().float(), atol=1e-5, rtol=1e-5)
    assert log_odds(1e3 * logits).isfinite().all()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_api_adds_metrics_only_when_asked(classes):
    arguments = planted_layers(classes=classes)
    with warnings.catch_warnings(action="error"):
        plain = api.probe(*arguments)
        more = api.probe(*arguments, metrics=["macro_f1", "auroc"])
    pd.testing.assert_frame_equal(more[: len(plain)], plain)
    assert set(plain["metric"]) == {"accuracy"}
    values = more.pivot(index="layer", columns="metric", values="value")
    assert values.loc[0, "auroc"] == pytest.approx(0.5, abs=0.1)
    assert values.loc[2, ["auroc", "macro_f1"]].min() > 0.95


def test_metrics_that_cannot_be_had_are_refused():
    features, labels, split = planted_layers()
    for given, metrics, cause in (
        (labels, "auc", "auroc"),
        (labels + 0.5, "auroc", "regressed"),
        (np.arange(600) // 5, "auroc", "at most 100 classes"),
    ):
        with pytest.raises(ValueError, match=cause), warnings.catch_warnings(action="ignore"):
            api.probe(features, given, split, metrics=metrics)


@pytest.mark.parametrize("positives", [1, 3, 14])
def test_a_few_positives_seldom_make_noise_significant_in_auroc(positives):
    random = np.random.default_rng(0)
    rows = np.arange(200)
    bootstrap = Bootstrap(rows, 200)
    gold = rows < positives
    class_sizes = np.array([200 - positives, positives])

    def scores(signal):
        evidence = {1: random.normal(size=(300, 200)) + signal * gold}
        draws = auroc(bootstrap, gold, evidence, rows, 0 * rows, (201, 300))
        return Scores(draws, draws[0, :, None], None, class_sizes)

    noise = scores(0)
    assert noise.draws[0].var() == pytest.approx(null_variance(class_sizes), rel=0.2)
    assert np.mean([test.p < 0.05 for test in paired_tests(noise, scores(0), bootstrap)]) <= 0.06
    power = np.mean([test.p < 0.05 for test in paired_tests(scores(4), noise, bootstrap)])
    assert positives < 10 or power > 0.95


@pytest.mark.parametrize(
    ("positives", "said"), [(0, "has no AUROC"), (1, "is not shown"), (6, "is read")]
)
def test_a_test_set_with_few_positives_is_warned_of(planted, positives, said):
    labels = np.where(ROWS < 300, positives > ROWS, ROWS % 14 == 0)
    layers = np.random.default_rng(0).normal(size=(2, len(ROWS), 4)) + 3 * labels[:, None]
    page = planted.set_task("Rare", labels=labels).add_vectors("a", layers).report(draws=200)
    assert f"Rare {said}" in page
    assert "few positives" in planted.doubts()
    assert ("Every test row has the label" in page) == (not positives)
