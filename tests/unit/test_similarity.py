"""RSA, SVCCA, PWCCA and CKA against their textbook forms: alone, in a grid, and in the report."""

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


def related_layers(rows=200, widths=(12, 9), seed=0):
    """Makes a layer with a falling spectrum, and a noisy nonlinear function of it."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, widths[0])) * np.geomspace(1, 0.05, widths[0]) + 0.3
    signal = np.tanh(x @ random.normal(size=widths))
    y = signal + 0.3 * random.normal(size=(rows, widths[1]))
    return x, y


def layers_with_loud_neurons(loudness, rows=1000):
    """Makes two layers that are the same but for three neurons, whose deviation is `loudness`."""
    random = np.random.default_rng(0)
    layers = np.tile(random.normal(size=(rows, 64)), (2, 1, 1))
    layers[1, :, :3] = loudness * random.normal(size=(rows, 3))
    return layers


def layer_norm(vectors):
    return torch.nn.functional.layer_norm(torch.from_numpy(vectors), vectors.shape[1:]).numpy()


def compute_grid(layers, measures, floors=()):
    """Compares layers in stacks of two, and gives the cells by measure, condition, a and b."""
    sources = []
    for index, layer in enumerate(layers):
        sources.append(Source(layer.copy, layer.shape[1], stack=index // 2))
    requests = grid.every_pair(len(layers)) + [Request(a, b, permuted=True) for a, b in floors]
    sample = Sample(sources, len(layers[0]))
    cells = grid.similarity_grid(sample, requests, measures, torch.device("cpu"))
    return {(cell.measure, cell.condition, cell.a, cell.b): cell for cell in cells}


@pytest.fixture(params=["by pairs", "in strips"])
def form(request, monkeypatch):
    """Runs a test in each way of computing a grid, whichever would be cheaper."""
    monkeypatch.setattr(grid, "is_cheaper", lambda *_: request.param == "in strips")


# One measure between two arrays


@each_measure
@pytest.mark.parametrize("widths", [(12, 9), (9, 12), (10, 10), (1, 5)])
def test_equals_its_textbook_form(name, widths):
    x, y = related_layers(widths=widths)
    assert getattr(api, name)(x, y) == pytest.approx(getattr(oracles, name)(x, y), abs=1e-9)


def test_cka_equals_ckatorch():
    from ckatorch import cka_base

    x, y = related_layers()
    expected = cka_base(torch.from_numpy(x), torch.from_numpy(y), unbiased=True)
    assert api.cka(x, y) == pytest.approx(float(expected), abs=1e-9)


@each_measure
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_layer_norm_output_is_identical_to_itself(name, dtype):
    x = layer_norm(related_layers()[0]).astype(dtype)
    assert getattr(api, name)(x, x) == pytest.approx(1, abs=1e-6)


@each_measure
def test_scale_row_order_and_rotating_the_second_argument_change_nothing(name):
    x, y = related_layers()
    measure = getattr(api, name)
    order = np.random.default_rng(1).permutation(len(x))
    rotated = 7 * y @ ortho_group.rvs(9, random_state=0)
    assert measure(1e-4 * x[order], rotated[order]) == pytest.approx(measure(x, y), abs=1e-8)


@each_measure
def test_only_rsa_notices_a_shift(name):
    x, y = related_layers()
    measure = getattr(api, name)
    change = abs(measure(x + 5, y) - measure(x, y))
    if name == "rsa":
        assert change > 1e-3
    else:
        assert change < 1e-8


def test_pwcca_ignores_linear_maps_and_order_matters_but_cka_is_the_reverse():
    x, y = related_layers()
    mixed = x @ np.random.default_rng(2).normal(size=(12, 12))
    assert api.pwcca(x, mixed) == pytest.approx(1)
    assert api.cka(x, mixed) < 0.99
    assert abs(api.pwcca(x, y) - api.pwcca(y, x)) > 0.01
    assert api.cka(x, y) == pytest.approx(api.cka(y, x))


def test_cka_of_wide_noise_is_near_zero():
    x, y = np.random.default_rng(0).normal(size=(2, 100, 768))
    assert abs(api.cka(x, y)) < 0.05


@each_measure
def test_bad_input_is_refused(name):
    x, y = related_layers()
    for bad_x, cause in (
        (np.ones_like(x), "same vector"),
        (x[1:], "199 rows"),
        (x * np.nan, "NaN"),
        (x[:, 0], "dimensions"),
    ):
        with pytest.raises(ValueError, match=cause):
            getattr(api, name)(bad_x, y)


@pytest.mark.parametrize("name", ["svcca", "pwcca"])
def test_cca_refuses_too_few_rows(name):
    x, y = np.random.default_rng(0).normal(size=(2, 30, 20))
    with pytest.raises(ValueError, match="more examples"):
        getattr(api, name)(x, y)


@each_measure
def test_the_standardised_form_is_the_textbook_one_on_z_scores(name):
    x, y = related_layers()
    expected = getattr(oracles, name)(zscore(x), zscore(y))
    with_constant_neuron = np.column_stack([x, np.full(len(x), 0.1)])
    value = getattr(api, name)(with_constant_neuron, y, standardise=True)
    assert value == pytest.approx(expected, abs=1e-9)


def test_the_api_warns_when_a_few_neurons_decide():
    layers = layers_with_loud_neurons(30)
    with pytest.warns(UserWarning, match="3 neurons hold up to 98%") as caught:
        assert api.cka(*layers) < 0.1
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert api.cka(*layers, standardise=True) > 0.9
        assert api.cka(*layers_with_loud_neurons(1)) > 0.9


def test_pwcca_of_layers_that_nearly_share_a_subspace_keeps_its_digits(monkeypatch):
    """A lightly tuned model and its base have such layers."""
    monkeypatch.setattr(layer_module, "LARGE", 0)
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 60))
    y = x + random.normal(size=(600, 10)) @ random.normal(size=(10, 60))
    y += 1e-3 * random.normal(size=x.shape)
    x = x.astype(np.float32)
    y = y.astype(np.float32)
    expected = oracles.pwcca(x.astype(float), y.astype(float))
    assert api.pwcca(x, y) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("standardise", [False, True])
def test_the_direction_that_layer_norm_removes_does_not_come_back_in_float16(standardise):
    layers = [layer_norm(layer) for layer in related_layers(60, (10, 10))]
    exact = api.pwcca(*layers, standardise=standardise)
    rounded = [layer.astype(np.float16).astype(np.float32) for layer in layers]
    assert api.pwcca(*rounded, standardise=standardise) == pytest.approx(exact, abs=5e-4)


# Many layers at once


@pytest.mark.parametrize("memory", [1, 10**9])
def test_the_grid_gives_every_ordered_pair_and_a_floor_whatever_fits_in_memory(
    monkeypatch, memory, form
):
    monkeypatch.setattr(cells_module, "MEMORY_BYTES", memory)
    layers = [*related_layers(), related_layers(seed=1)[0], np.ones((200, 4))]
    cells = compute_grid(layers, MEASURES, floors=[(0, 1)])
    for name, a, b in product(MEASURES, range(3), range(3)):
        expected = getattr(oracles, name)(layers[a], layers[b])
        assert cells[name, "observed", a, b].value == pytest.approx(expected, abs=1e-7)
    shuffled = layers[1][np.random.default_rng(0).permutation(200)]
    for name in MEASURES:
        expected = getattr(oracles, name)(layers[0], shuffled)
        assert cells[name, "permuted", 0, 1].value == pytest.approx(expected)
        assert cells[name, "observed", 3, 0].value is None
        assert "same vector" in cells[name, "observed", 3, 0].reason


@pytest.mark.parametrize("memory", [1, 10**9])
@pytest.mark.parametrize("standardise", [False, True])
def test_stacks_of_layers_equal_the_single_measures(monkeypatch, memory, standardise, form):
    monkeypatch.setattr(cells_module, "MEMORY_BYTES", memory)
    pairs = [related_layers(seed=seed) for seed in range(3)]
    a = np.stack([x for x, _ in pairs])
    b = np.stack([y for _, y in pairs[:2]])
    for argument, second_stack in ((b, b), (None, a)):
        table = api.similarity(a, argument, standardise=standardise)
        assert list(table)[:4] == ["measure", "layer_a", "layer_b", "value"]
        keys = [tuple(row) for row in table.iloc[:, :3].to_numpy()]
        assert keys == list(product(MEASURES, range(3), range(len(second_stack))))
        for row in table.itertuples():
            measure = getattr(api, row.measure)
            expected = measure(a[row.layer_a], second_stack[row.layer_b], standardise=standardise)
            assert row.value == pytest.approx(expected, abs=1e-9)


def test_a_constant_layer_in_a_stack_is_nan_with_the_reason():
    stack = np.stack([np.ones((200, 12)), related_layers()[0]])
    with pytest.warns(UserWarning, match="same vector"):
        table = api.similarity(stack, measures="cka")
    assert list(table["value"].isna()) == [True, True, True, False]
    for arguments, cause in (
        ((stack[0],), "same vector"),
        ((stack, stack[:, 1:]), "199"),
        ((stack, None, "ckaa"), "Did you mean"),
    ):
        with pytest.raises(ValueError, match=cause):
            api.similarity(*arguments)


@pytest.fixture(scope="module")
def textbook_values():
    """The oracles' values by cell. They take seconds, and are the same for every form."""
    return {}


@pytest.mark.parametrize("standardised", [False, True])
def test_large_layers_in_float32_equal_the_textbook_forms(
    monkeypatch, standardised, form, textbook_values
):
    """They have a mean far from the origin and a few loud neurons, as a model's layers do."""
    monkeypatch.setattr(layer_module, "LARGE", 0)
    layers = []
    for layer in (*related_layers(600, (40, 30), seed=0), *related_layers(600, (40, 30), seed=1)):
        layer[:, :2] *= 50
        layers.append((layer + 20).astype(np.float32))
    exact_layers = [layer.astype(float) for layer in layers]
    suffix = ""
    if standardised:
        exact_layers = [zscore(layer) for layer in exact_layers]
        suffix = "_standardised"

    cells = compute_grid(layers, [name + suffix for name in MEASURES], floors=[(0, 0), (1, 3)])
    assert len(cells) == 4 * (16 + 3)
    order = np.random.default_rng(0).permutation(600)
    for cell in cells.values():
        x = exact_layers[cell.a]
        y = exact_layers[cell.b]
        # In both directions, it is the later layer that is shuffled.
        if cell.condition == "permuted" and cell.a <= cell.b:
            y = y[order]
        elif cell.condition == "permuted":
            x = x[order]
        key = cell.measure, cell.condition, cell.a, cell.b
        if key not in textbook_values:
            textbook_values[key] = getattr(oracles, cell.measure.removesuffix(suffix))(x, y)
        tolerance = 1e-4 if "pwcca" in cell.measure else 2e-6
        assert cell.value == pytest.approx(textbook_values[key], abs=tolerance), cell


def test_both_forms_leave_the_same_cells_empty(form):
    x = related_layers()[0].astype(np.float32)
    with_zero_vector = x.copy()
    with_zero_vector[0] = 0
    one_row_differs = np.ones_like(x)
    one_row_differs[7] += 1
    cells = compute_grid([x, with_zero_vector, one_row_differs], ["rsa", "cka"])
    reasons = {(cell.measure, cell.b): cell.reason for cell in cells.values() if cell.a == 0}
    assert "zero vector" in reasons.pop(("rsa", 1))
    assert "one row only" in reasons.pop(("cka", 2))
    assert set(reasons.values()) == {None}


@pytest.mark.parametrize(
    ("layers", "rows", "width", "in_strips"),
    [
        (33, 5000, 4096, True),
        (26, 3438, 768, True),
        (2, 5000, 768, False),
        (13, 50_000, 768, False),
    ],
)
def test_the_form_is_chosen_by_its_cost(layers, rows, width, in_strips):
    sample = Sample([Source(None, width)] * layers, rows)
    assert strips.is_cheaper(sample, grid.every_pair(layers)) == in_strips


def test_each_layer_is_decomposed_once_however_few_fit_in_memory(monkeypatch):
    calls = []
    decompose = layer_module.decompose

    def count_and_decompose(*arguments):
        calls.append(arguments)
        return decompose(*arguments)

    monkeypatch.setattr(layer_module, "decompose", count_and_decompose)
    monkeypatch.setattr(cells_module, "MEMORY_BYTES", 1)
    layers = [related_layers(seed=seed)[0] for seed in range(5)]
    compute_grid(layers, MEASURES, floors=[(0, 0), (1, 2)])
    assert len(calls) == 5


# In a study


@pytest.mark.parametrize("loudness", [1, 30])
def test_the_report_shows_the_standardised_form_first_and_names_loud_layers(planted, loudness):
    planted.measures = ["cka"]
    planted.standardise = True
    page = planted.add_vectors("a", layers_with_loud_neurons(loudness)).report()
    assert page.index(">Standardised CKA (noise floor") < page.index(">CKA (noise floor")
    assert ("variance at layer 1, so read the standardised form" in page) == (loudness > 1)
    assert "may decide the raw" not in page
    cells = planted.table("similarity").query("measure == 'cka_standardised'")
    assert cells.query("condition == 'observed'")["value"].min() > 0.9
    assert cells.query("condition == 'permuted'")["value"].abs().max() < 0.01


def test_the_plan_finds_cca_costly_on_a_wide_model_and_a_window_cheap():
    def cost(rows=10_000, **values):
        settings = SimilaritySettings(max_rows=rows, standardise=False, **values)
        return similarity_operations([(33, 4096)], rows, settings)[0]

    others, cca = cost()
    others_in_window, cca_in_window = cost(cca_window=1)
    # At the least, it takes each layer's Gram matrix, and each pair's cross product for CCA.
    assert 1 < others / (33 * 2 * 10_000**2 * 4096) < 2
    assert cca > 33 * 32 / 2 * 2 * 10_000 * 4096**2 > 4 * others
    assert others_in_window == others
    assert cca_in_window < cca / 3
    assert not cost(measures=[]).any()
    assert not cost(rows=5000, measures="pwcca").any()
