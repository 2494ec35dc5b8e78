"""The mass-mean probe against scikit-learn, and its comparison with the linear probe."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestCentroid

from tests.synthetic_results import ROWS
from tests.unit.test_probes import fitted, planted_layers


@pytest.mark.parametrize("protocol", ["default", "paper"])
@pytest.mark.parametrize("classes", [2, 5])
def test_it_is_the_nearest_centroid_in_the_models_units(classes, protocol):
    features, labels, split = planted_layers(classes=classes)
    result = fitted(features, labels, split, classes, [2], kinds="mass_mean", protocol=protocol)
    train = split != "test"
    test = split == "test"
    for x, predicted in zip(features, result.tested["mass_mean", "task"].predicted, strict=True):
        centroids = NearestCentroid().fit(x[train], labels[train])
        np.testing.assert_array_equal(predicted[0], centroids.predict(x[test]))
    means = [features[2, train & (labels == label)].mean(0) for label in (0, 1)]
    direction = np.subtract(*result.probes["mass_mean"].weights[0, :2])
    expected = np.subtract(*means)
    np.testing.assert_allclose(
        direction / np.linalg.norm(direction), expected / np.linalg.norm(expected), atol=1e-4
    )


def test_noise_and_constants_cost_about_the_uniform_code_and_an_unseen_class_is_never_given():
    features, labels, split = planted_layers(classes=2, strengths=(0, 0))
    features[1] = 5
    labels[[8, 9]] = 2
    tested = fitted(features, labels, split, 3, kinds="mass_mean").tested["mass_mean", "task"]
    assert 2 not in tested.predicted
    assert tested.bits[..., 2:].mean(-1) == pytest.approx(1, abs=0.05)


def test_it_leaves_regression_to_the_others():
    features, _, split = planted_layers()
    tested = fitted(features, features[1, :, 0], split, None, kinds="mass_mean").tested
    assert list(tested) == [("linear", "task")]


def with_a_loud_nuisance(loudness):
    """Layer 1 holds the label along an axis that noise shared with another axis may drown."""
    random = np.random.default_rng(0)
    vectors = random.normal(size=(2, len(ROWS), 4))
    vectors[1, :, 0] += 3 * (ROWS % 2)
    vectors[1, :, :2] += loudness * random.normal(size=(len(ROWS), 1))
    return vectors


@pytest.mark.parametrize(("loudness", "losses"), [(0, 0), (8, 1)])
def test_the_report_says_where_it_trails_the_linear_probe(planted, loudness, losses):
    page = planted.add_vectors("a", with_a_loud_nuisance(loudness), kinds="mass_mean").report()
    assert ("The mass-mean probe trails the linear probe on Planted" in page) == bool(losses)
    assert ("is not shown to differ from the linear probe on Planted" in page) == (not losses)
    assert "probe beats" not in page
    assert "Marks and Tegmark 2023" in page
    assert "The MLP helps" not in page
    metrics = json.loads(Path("reports/metrics.json").read_text())["main"]["a"]
    assert set(metrics) == {"accuracy", "mass_mean_accuracy"}


def test_a_third_kind_leaves_the_mlps_comparison_as_it_was(planted):
    tables = []
    for kinds in ([], ["mass_mean"]):
        planted.models.clear()
        planted.add("a", [0, 0.3], mlp=True, kinds=kinds, training={"width": 8, "max_epochs": 3})
        assert "The MLP is not shown to help or hurt" in planted.report(draws=100)
        tables.append(pd.read_csv("reports/generated/tables/comparisons.csv"))
    assert set(tables[1]["comparison"]) == {"mlp", "mass_mean"}
    pd.testing.assert_frame_equal(
        tables[1].query("comparison == 'mlp'"), tables[0], check_dtype=False
    )
