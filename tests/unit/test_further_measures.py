"""Mutual k-nearest neighbours and Procrustes similarity."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import procrustes
from scipy.stats import ortho_group
from sklearn.neighbors import NearestNeighbors

from pipeline.analyses.similarity.notebook.comparing import similarity
from tests.synthetic_results import ROWS
from tests.unit.test_similarity import related_layers


def nearest_neighbours(vectors):
    """Gives each row's ten nearest other rows, as a set."""
    search = NearestNeighbors(n_neighbors=10, metric="cosine").fit(vectors)
    return [set(row) for row in search.kneighbors(return_distance=False)]


def test_mutual_knn_equals_scikit_learns_neighbours():
    x, y = related_layers(rows=1100)
    neighbours = zip(nearest_neighbours(x), nearest_neighbours(y), strict=True)
    expected = np.mean([len(in_x & in_y) / 10 for in_x, in_y in neighbours])
    assert similarity("mutual_knn", x, y) == pytest.approx(expected, abs=1e-12)


def test_procrustes_equals_scipys():
    x, y = related_layers()
    *_, disparity = procrustes(x, np.pad(y, ((0, 0), (0, 3))))
    assert similarity("procrustes", x, y) == pytest.approx(np.sqrt(1 - disparity), abs=1e-9)


def test_repeated_vectors_are_their_own_equals():
    x = related_layers(rows=20)[0].repeat(30, 0)
    assert similarity("mutual_knn", x, x) == 1


@pytest.mark.parametrize(
    ("x", "cause"), [(related_layers(11)[0], "more than 11"), (np.eye(30, 9), "zero")]
)
def test_mutual_knn_says_why_it_is_undefined(x, cause):
    with pytest.raises(ValueError, match=cause):
        similarity("mutual_knn", x, x)


def test_the_report_shows_a_rotated_layer_as_identical_and_noise_at_the_floor(planted):
    x, noise = np.random.default_rng(0).normal(size=(2, len(ROWS), 6))
    rotated = 3 * x @ ortho_group.rvs(6, random_state=0)
    page = planted.add_vectors("a", np.stack([x, rotated, noise])).report()
    assert not any(title in page for title in ("Mutual kNN", "Procrustes"))
    planted.measures = ["mutual_knn", "procrustes"]
    page = planted.report()
    assert all(text in page for text in ("Mutual kNN (noise", "Procrustes (noise", "Huh et al."))
    table = pd.read_csv("reports/generated/tables/similarity.csv").query("layer_a == 0")
    for _, cells in table.groupby("measure"):
        value = cells.set_index(["condition", "layer_b"])["value"]
        assert value["observed", 1] == pytest.approx(1, abs=1e-3)
        assert value["observed", 2] == pytest.approx(value["permuted", 0], abs=0.02)
        assert value["permuted", 0] < 0.1
