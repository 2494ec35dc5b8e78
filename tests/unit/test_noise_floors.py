"""Whether the API, the page and the paper say when a similarity is near its noise floor."""

import warnings

import numpy as np
import pytest
from scipy.stats import zscore

from pipeline import api
from pipeline.report import export
from tests.unit.test_page import visible_text

MEASURES = ("rsa", "svcca", "pwcca", "cka")


def layers(rows=200, width=40, seed=0):
    """Makes some vectors, a noisy copy of them, and vectors that have nothing to do with them."""
    x, noise, unrelated = np.random.default_rng(seed).normal(size=(3, rows, width))
    return x, x + 0.5 * noise, unrelated


@pytest.mark.parametrize("measure", MEASURES)
def test_a_single_measure_warns_of_unrelated_vectors_alone(measure):
    for seed in range(5):
        x, related, unrelated = layers(seed=seed)
        with pytest.warns(UserWarning, match=f"{measure} is .*near its noise floor") as caught:
            getattr(api, measure)(x, unrelated)
        assert caught[0].filename == __file__
        with warnings.catch_warnings(action="error"):
            getattr(api, measure)(x, related)


def test_a_table_has_the_floor_and_the_standardised_form_beside_each_value():
    x, *others = layers()
    x = x * np.linspace(1, 2, x.shape[1])
    with pytest.warns(UserWarning, match="In 4 of 8 rows the value is near") as caught:
        table = api.similarity(x, np.stack(others))
    assert caught[0].filename == __file__
    assert list(table["near_floor"]) == [False, True] * 4

    order = np.random.default_rng(0).permutation(len(x))
    with warnings.catch_warnings(action="ignore"):
        for row in table.itertuples():
            measure = getattr(api, row.measure)
            y = others[row.layer_b]
            assert row.noise_floor == pytest.approx(measure(x, y[order]), abs=1e-6)
            assert row.standardised == pytest.approx(measure(zscore(x), zscore(y)), abs=1e-6)
            shuffled = measure(zscore(x), zscore(y[order]))
            assert row.standardised_noise_floor == pytest.approx(shuffled, abs=1e-6)

    with warnings.catch_warnings(action="error"):
        plain = api.similarity(x, np.stack(others), noise_floor=False)
    assert list(plain) == ["measure", "layer_a", "layer_b", "value", "standardised"]
    assert np.allclose(plain["value"], table["value"])


@pytest.mark.parametrize("is_related", [False, True])
def test_the_page_and_the_paper_count_the_cells_near_their_floor(planted, monkeypatch, is_related):
    x, related, unrelated = layers(rows=1000, width=8)
    planted.measures = ["pwcca"]
    planted.standardise = False
    y = related if is_related else unrelated
    planted.add_vectors("a", x[None]).add_vectors("b", y[None])
    monkeypatch.setattr(export, "vega_bundle", lambda: "")
    assert ("PWCCA is near its noise floor in 2 of the 2 cells" in planted.report()) != is_related
    latex = planted.paper(figure="similarity")[".tex"].decode()
    assert "The noise floor, with one side" in latex
    assert ("near its noise floor in 1 of the 1 cells" in latex) != is_related


def test_empty_cells_are_explained_once_whatever_their_widths(planted, monkeypatch):
    monkeypatch.setattr(export, "vega_bundle", lambda: "")
    planted.measures = ["pwcca"]
    planted.standardise = False
    for model, width in (("a", 510), ("b", 520)):
        x, _, _ = layers(rows=1000, width=width)
        planted.add_vectors(model, x[None], controls=False)
    page = planted.report()
    assert visible_text(page).count("empty: CCA needs more examples") == 1
    assert "For PWCCA, 4 cells are empty" in page


def test_few_neurons_are_warned_of_where_no_standardised_form_is_shown(planted):
    x, _, _ = layers(rows=1000, width=20)
    x[:, :3] *= 30
    planted.measures = ["cka"]
    planted.standardise = False
    assert "few neurons" in planted.add_vectors("a", x[None]).doubts()
