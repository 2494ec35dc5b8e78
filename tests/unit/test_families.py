"""Families of tasks peak where that is planted, and get no order where none is."""

import re

import numpy as np
import pytest

from pipeline.analyses.probing.scoring.family_peaks import LayerRange, TaskLayers, family_peak
from pipeline.report import export
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.significance import not_shown_worse
from tests.reading import figure_of, panels_of, shown_table, words_of
from tests.synthetic_results import ROWS
from tests.unit.test_statistics import counted

NO_ORDER = "No family of tasks is shown to peak at earlier layers than another."


@pytest.fixture(autouse=True)
def without_vega(monkeypatch):
    monkeypatch.setattr(export, "vega_bundle", lambda: "")


def report_of(planted, strengths, test_strengths=None, constant_first=False):
    """Plants each task in a neuron of its own, with a strength for each layer.

    `test_strengths` replaces those on the test rows, which are the first 300.
    """
    random = np.random.default_rng(0)
    labels = {task: random.permutation(ROWS % 2) for task in strengths}
    layer_count = len(next(iter(strengths.values())))
    # All layers share their noise, so that a flat curve is exactly flat.
    vectors = np.tile(random.normal(size=(len(ROWS), len(labels))), (layer_count, 1, 1))
    for neuron, task in enumerate(labels):
        signal = np.outer(strengths[task], labels[task])
        if test_strengths:
            signal[:, :300] = np.outer(test_strengths[task], labels[task][:300])
        vectors[..., neuron] += signal
    if constant_first:
        vectors[0] = 1
    planted.set_tasks(labels).add_vectors("a", vectors, l2=0.01, controls=False)
    return planted.report(draws=200)


def test_planted_peaks_are_located_and_ordered_and_the_tasks_are_grouped(planted):
    page = report_of(
        planted,
        {
            "mine": [1, 1, 1, 4],
            "Tense": [1, 1, 1, 4],
            "SentLen": [4, 1, 1, 1],
            "BShift": [1, 1, 4, 1],
            "WC": [1, 4, 1, 1],
        },
    )
    text = words_of(page)
    assert (
        "The surface tasks peak at earlier layers than the syntactic and semantic ones, and the "
        "syntactic tasks peak at earlier layers than the semantic ones. The surface tasks peak "
        "somewhere in layers 0 to 1: SentLen at 0; WC at 1. The syntactic task peaks at layer 2: "
        "BShift at 2."
    ) in text
    peaks = shown_table("family_peaks").set_index("Family")
    assert list(peaks["Peaks within layers"]) == ["0 to 1", "2", "3"]
    assert list(peaks["Shown to peak before"]) == ["syntactic, semantic", "semantic", "none"]

    tasks = shown_table("best_layers")
    assert list(tasks["Task"]) == ["SentLen", "WC", "BShift", "Tense", "mine"]
    assert list(tasks["Family"]) == ["surface", "surface", "syntactic", "semantic", "other"]
    (overview,) = panels_of(figure_of(page, "tasks_by_layer"))
    rows = overview["encoding"]["y"]["scale"]["domain"]
    assert rows[:5] == ["Surface tasks", "SentLen", "WC", "Syntactic tasks", "BShift"]
    titles = re.findall("<h3>(.*?)</h3>", figure_of(page, "main_sentence_scores"))
    assert titles[2:] == ["BShift (syntactic)", "Tense (semantic)", "mine"]


def test_flat_curves_and_tasks_at_chance_have_no_peak(planted):
    page = report_of(planted, {"SentLen": [2, 2, 2], "BShift": [2, 2, 2], "SOMO": [0, 0, 0]})
    text = words_of(page)
    assert NO_ORDER in text
    assert "No surface task has a peak. For SentLen, the first layer may be the best" in text
    assert "No semantic task has a peak. SOMO is not shown to be above chance." in text
    assert set(shown_table("family_peaks")["Peaks within layers"]) == {"no peak"}


def test_a_constant_first_layer_gives_a_flat_curve_no_peak(planted):
    page = report_of(planted, {"SentLen": [2, 2, 2], "BShift": [2, 2, 2]}, constant_first=True)
    assert "No surface task has a peak." in words_of(page)


@pytest.mark.slow
def test_an_order_can_be_the_unexpected_one_and_says_that_tasks_were_left_out(planted):
    strengths = {"WC": [1, 1, 4], "BShift": [4, 1, 4], "Tense": [4, 4, 1], "SOMO": [0, 0, 0]}
    text = words_of(report_of(planted, strengths))
    assert (
        "Counting only tasks that have a peak, the semantic tasks peak at earlier layers than the "
        "surface ones. No other order is shown."
    ) in text
    assert "1 of the 2 semantic tasks peaks somewhere in layers 0 to 1" in text


@pytest.mark.slow
def test_a_peak_that_only_the_test_rows_have_gives_no_order(planted):
    strengths = {"WC": [1, 3, 1, 1], "Tense": [1, 3, 1, 1]}
    test_strengths = {"WC": [6, 2, 0, 0], "Tense": [0, 2, 0, 6]}
    text = words_of(report_of(planted, strengths, test_strengths))
    assert NO_ORDER in text
    assert "WC at 1 (0 to 1)" in text
    assert "Tense at 1 (1 to 3)" in text


@pytest.mark.slow
def test_tasks_of_one_family_are_not_grouped(planted):
    text = words_of(report_of(planted, {"Tense": [1, 4], "mine": [4, 1]}))
    assert "family" not in text.lower()


@pytest.mark.parametrize("accuracies", [[0.7] * 5, [0.7, 0.74, 0.75, 0.74, 0.7]])
def test_families_with_the_same_curve_are_seldom_ordered(accuracies):
    random = np.random.default_rng(0)
    rows = np.arange(400)
    bootstrap = Bootstrap(rows, 200)
    probed = LayerRange(0, len(accuracies) - 1)

    def family(name):
        dev, test = random.random((2, len(accuracies), len(rows))) < np.c_[accuracies]
        chosen = int(dev.mean(1).argmax())
        scores = counted(bootstrap, test[:, None])
        tied = not_shown_worse(scores, scores.take([chosen]))
        return family_peak(name, [TaskLayers(name, True, [chosen], tied)], probed)

    pairs = [(family("a"), family("b")) for _ in range(100)]
    assert sum(a.peaks_before(b) or b.peaks_before(a) for a, b in pairs) <= 5
