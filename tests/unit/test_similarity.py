import warnings
from itertools import product

import numpy as np
import pytest
import torch
from scipy.stats import ortho_group, zscore

from pipeline import api
from pipeline.analyses.similarity.compute import cells as cells_module
from pipeline.analyses.similarity.compute import grid, strips
from pipeline.analyses.similarity.compute import layer as layer_module
from pipeline.analyses.similarity.compute.cells import Request, Sample, Source
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.commands.similarity_cost import similarity_operations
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


def grid_of(layers, measures, floors=()):
    sources = [Source(layer.copy, layer.shape[1], at // 2) for at, layer in enumerate(layers)]
    requests = grid.every_pair(len(layers)) + [Request(a, b, True) for a, b in floors]
    sample, cpu = Sample(sources, len(layers[0])), torch.device("cpu")
    return {cell[:4]: cell for cell in grid.similarity_grid(sample, requests, measures, cpu)}


@pytest.fixture(params=["by pairs", "in blocks"])
def form(request, monkeypatch):
    monkeypatch.setattr(grid, "is_cheaper", lambda *_: request.param == "in blocks")


@pytest.mark.parametrize("memory", [1, 10**9])
def test_the_grid_gives_every_ordered_pair_and_a_floor_whatever_fits_in_memory(
    monkeypatch, memory, form
):
    monkeypatch.setattr(cells_module, "MEMORY_BYTES", memory)
    layers = [*related(), related(seed=1)[0], np.ones((200, 4))]
    cells = grid_of(layers, MEASURES, [(0, 1)])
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


@each_measure
def test_the_standardised_form_is_the_textbook_one_on_z_scores(name):
    x, y = related()
    expected = getattr(oracles, name)(zscore(x), zscore(y))
    x = np.column_stack([x, np.full(len(x), 0.1)])
    assert getattr(api, name)(x, y, standardise=True) == pytest.approx(expected, abs=1e-9)


def with_loud_neurons(loudness, rows=1000):
    """Two layers that are the same but for three neurons."""
    random = np.random.default_rng(0)
    layers = np.tile(random.normal(size=(rows, 64)), (2, 1, 1))
    layers[1, :, :3] = loudness * random.normal(size=(rows, 3))
    return layers


def test_the_api_warns_when_a_few_neurons_decide():
    loud = with_loud_neurons(30)
    with pytest.warns(UserWarning, match="3 neurons hold up to 98%") as caught:
        assert api.cka(*loud) < 0.1
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert api.cka(*loud, standardise=True) > 0.9
        assert api.cka(*with_loud_neurons(1)) > 0.9


@pytest.mark.parametrize("loudness", [1, 30])
def test_the_report_shows_the_standardised_form_first_and_names_loud_layers(planted, loudness):
    planted.measures, planted.standardise = ["cka"], True
    page = planted.add_vectors("a", with_loud_neurons(loudness)).report()
    assert page.index(">Standardised CKA (noise floor") < page.index(">CKA (noise floor")
    assert ("variance at layer 1, so read the standardised form" in page) == (loudness > 1)
    assert "may decide the raw" not in page
    cells = planted.table("similarity").query("measure == 'cka_standardised'")
    assert cells.query("condition == 'observed'")["value"].min() > 0.9
    assert cells.query("condition == 'permuted'")["value"].abs().max() < 0.01


@pytest.mark.parametrize("memory", [1, 10**9])
@pytest.mark.parametrize("standardise", [False, True])
def test_stacks_of_layers_equal_the_single_measures(monkeypatch, memory, standardise, form):
    monkeypatch.setattr(cells_module, "MEMORY_BYTES", memory)
    a, b = (np.stack(side) for side in zip(*(related(seed=n) for n in range(3)), strict=True))
    for other, stack in ((b[:2], b[:2]), (None, a)):
        table = api.similarity(a, other, standardise=standardise)
        assert list(table)[:4] == ["measure", "layer_a", "layer_b", "value"]
        keys = [tuple(row) for row in table.iloc[:, :3].to_numpy()]
        assert keys == list(product(MEASURES, range(3), range(len(stack))))
        for (name, i, j), value in zip(keys, table["value"], strict=True):
            expected = getattr(api, name)(a[i], stack[j], standardise=standardise)
            assert value == pytest.approx(expected, abs=1e-9)


def test_a_constant_layer_in_a_stack_is_nan_with_the_reason():
    stack = np.stack([np.ones((200, 12)), related()[0]])
    with pytest.warns(UserWarning, match="same vector"):
        assert list(api.similarity(stack, measures="cka")["value"].isna()) == [1, 1, 1, 0]
    for arguments, cause in (
        ((stack[0],), "same vector"),
        ((stack, stack[:, 1:]), "199"),
        ((stack, None, "ckaa"), "Did you mean"),
    ):
        with pytest.raises(ValueError, match=cause):
            api.similarity(*arguments)


def test_pwcca_of_layers_that_nearly_share_a_subspace_keeps_its_digits(monkeypatch):
    """As a lightly tuned model and its base."""
    monkeypatch.setattr(layer_module, "LARGE", 0)
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 60))
    y = x + random.normal(size=(600, 10)) @ random.normal(size=(10, 60))
    x, y = x.astype("f4"), (y + 1e-3 * random.normal(size=x.shape)).astype("f4")
    expected = oracles.pwcca(x.astype(float), y.astype(float))
    assert api.pwcca(x, y) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("standardised", [False, True])
def test_large_layers_in_float32_equal_the_textbook_forms(monkeypatch, standardised, form):
    """With a mean far from the origin and a few loud neurons, as a model's layers have."""
    monkeypatch.setattr(layer_module, "LARGE", 0)
    layers = [x for seed in (0, 1) for x in related(600, (40, 30), seed)]
    layers = [(x * np.where(np.arange(x.shape[1]) < 2, 50, 1) + 20).astype("f4") for x in layers]
    suffix, order = "_standardised" * standardised, np.random.default_rng(0).permutation(600)
    cells = grid_of(layers, [name + suffix for name in MEASURES], [(0, 0), (1, 3)])
    exact = [zscore(x.astype(float)) if standardised else x.astype(float) for x in layers]
    assert len(cells) == 4 * (16 + 3)
    for (name, condition, a, b), cell in cells.items():
        x, y = exact[a], exact[b]
        if condition == "permuted":
            x, y = (x, y[order]) if a <= b else (x[order], y)
        expected = getattr(oracles, name.removesuffix(suffix))(x, y)
        assert cell.value == pytest.approx(expected, abs=1e-4 if "pwcca" in name else 2e-6), cell


def test_both_forms_leave_the_same_cells_empty(form):
    x = related()[0].astype(np.float32)
    zeroed, one_off = x * (np.arange(200) > 0)[:, None], np.ones_like(x)
    one_off[7] += 1
    cells = grid_of([x, zeroed, one_off], ["rsa", "cka"])
    reasons = {(cell.measure, cell.b): cell.reason for cell in cells.values() if not cell.a}
    assert "zero vector" in reasons.pop(("rsa", 1))
    assert "one row only" in reasons.pop(("cka", 2))
    assert set(reasons.values()) == {None}


@pytest.mark.parametrize(
    ("layers", "rows", "width", "in_blocks"),
    [
        (33, 5000, 4096, True),
        (26, 3438, 768, True),
        (2, 5000, 768, False),
        (13, 50_000, 768, False),
    ],
)
def test_the_form_is_chosen_by_its_cost(layers, rows, width, in_blocks):
    sample = Sample([Source(None, width)] * layers, rows)
    assert strips.is_cheaper(sample, grid.every_pair(layers)) == in_blocks


def test_each_layer_is_decomposed_once_however_few_fit_in_memory(monkeypatch):
    monkeypatch.setattr(cells_module, "MEMORY_BYTES", 1)
    calls, real = [], layer_module.Layer._decomposed
    monkeypatch.setattr(layer_module.Layer, "_decomposed", lambda x: calls.append(1) or real(x))
    grid_of([related(seed=n)[0] for n in range(5)], MEASURES, [(0, 0), (1, 2)])
    assert len(calls) == 5


@pytest.mark.parametrize("standardise", [False, True])
def test_the_direction_that_layer_norm_removes_does_not_come_back_in_float16(standardise):
    x, y = (
        torch.nn.functional.layer_norm(torch.from_numpy(z), (10,)).numpy()
        for z in related(60, (10, 10))
    )
    exact = api.pwcca(x, y, standardise=standardise)
    stored = (z.astype(np.float16).astype(np.float32) for z in (x, y))
    assert api.pwcca(*stored, standardise=standardise) == pytest.approx(exact, abs=5e-4)


def test_the_plan_finds_cca_costly_on_a_wide_model_and_a_window_cheap():
    def cost(rows=10_000, **settings):
        settings = SimilaritySettings(max_rows=rows, standardise=False, **settings)
        return similarity_operations([(33, 4096)], rows, settings)[0]

    (others, cca), (others_near, cca_near) = cost(), cost(cca_window=1)
    # Each layer's Gram matrix, and each pair's cross product, are the least that can do.
    assert 1 < others / (33 * 2 * 10_000**2 * 4096) < 2
    assert cca > 33 * 32 / 2 * 2 * 10_000 * 4096**2 > 4 * others
    assert others_near == others
    assert cca_near < cca / 3
    assert not cost(measures=[]).any()
    assert not cost(rows=5000, measures="pwcca").any()
