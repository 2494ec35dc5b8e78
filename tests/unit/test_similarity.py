from itertools import product

import numpy as np
import pytest
import torch
from scipy.stats import ortho_group

from pipeline import api
from pipeline.similarity import grid
from tests import oracles

MEASURES = ("rsa", "svcca", "pwcca", "cka")
each_measure = pytest.mark.parametrize("name", MEASURES)


def related(rows=200, widths=(12, 9), seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, widths[0])) * np.geomspace(1, 0.05, widths[0]) + 0.3
    return x, np.tanh(x @ random.normal(size=widths)) + 0.3 * random.normal(size=(rows, widths[1]))


@each_measure
@pytest.mark.parametrize("widths", [(12, 9), (9, 12), (10, 10), (1, 5)])
def test_equals_its_textbook_form(name, widths):
    x, y = related(widths=widths)
    assert getattr(api, name)(x, y) == pytest.approx(getattr(oracles, name)(x, y), abs=1e-9)


def test_cka_equals_ckatorch():
    from ckatorch import cka_base

    x, y = related()
    expected = cka_base(torch.from_numpy(x), torch.from_numpy(y), unbiased=True)
    assert api.cka(x, y) == pytest.approx(float(expected), abs=1e-9)


@each_measure
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_layer_norm_output_is_identical_to_itself(name, dtype):
    x = torch.nn.functional.layer_norm(torch.from_numpy(related()[0]), (12,)).numpy().astype(dtype)
    assert getattr(api, name)(x, x) == pytest.approx(1, abs=1e-6)


@each_measure
def test_scale_row_order_and_rotating_the_second_argument_change_nothing(name):
    x, y = related()
    measure, order = getattr(api, name), np.random.default_rng(1).permutation(len(x))
    turned = 7 * y @ ortho_group.rvs(9, random_state=0)
    assert measure(1e-4 * x[order], turned[order]) == pytest.approx(measure(x, y), abs=1e-8)


@each_measure
def test_only_rsa_notices_a_shift(name):
    x, y = related()
    change = abs(getattr(api, name)(x + 5, y) - getattr(api, name)(x, y))
    assert change > 1e-3 if name == "rsa" else change < 1e-8


def test_pwcca_ignores_linear_maps_and_order_matters_but_cka_is_the_reverse():
    x, y = related()
    mixed = x @ np.random.default_rng(2).normal(size=(12, 12))
    assert api.pwcca(x, mixed) == pytest.approx(1)
    assert api.cka(x, mixed) < 0.99
    assert abs(api.pwcca(x, y) - api.pwcca(y, x)) > 0.01
    assert api.cka(x, y) == pytest.approx(api.cka(y, x))


def test_cka_of_wide_noise_is_near_zero():
    assert abs(api.cka(*np.random.default_rng(0).normal(size=(2, 100, 768)))) < 0.05


@each_measure
def test_bad_input_is_refused(name):
    x, y = related()
    for first, cause in (
        (np.ones_like(x), "same vector"),
        (x[1:], "199 rows"),
        (x * np.nan, "NaN"),
        (x[:, 0], "dimensions"),
    ):
        with pytest.raises(ValueError, match=cause):
            getattr(api, name)(first, y)


@pytest.mark.parametrize("name", ["svcca", "pwcca"])
def test_cca_refuses_too_few_rows(name):
    with pytest.raises(ValueError, match="more examples"):
        getattr(api, name)(*np.random.default_rng(0).normal(size=(2, 30, 20)))


@pytest.mark.parametrize("memory", [1, 10**9])
def test_the_grid_gives_every_ordered_pair_and_a_floor_whatever_fits_in_memory(monkeypatch, memory):
    monkeypatch.setattr(grid, "MEMORY_BYTES", memory)
    layers = [*related(), related(seed=1)[0], np.ones((200, 4))]
    found = grid.similarity_grid(
        [layer.copy for layer in layers], MEASURES, torch.device("cpu"), floors=[(0, 1)]
    )
    cells = {cell[:4]: cell for pair in found for cell in pair}
    for name, a, b in product(MEASURES, range(3), range(3)):
        assert cells[name, "observed", a, b].value == pytest.approx(
            getattr(oracles, name)(layers[a], layers[b]), abs=1e-7
        )
    shuffled = layers[1][np.random.default_rng(0).permutation(200)]
    for name in MEASURES:
        assert cells[name, "permuted", 0, 1].value == pytest.approx(
            getattr(oracles, name)(layers[0], shuffled)
        )
        assert cells[name, "observed", 3, 0].value is None
        assert "same vector" in cells[name, "observed", 3, 0].reason
