"""The two sides of the MLP comparison differ in the MLP alone."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from pipeline import api
from pipeline.analyses.probing.compute.network import ProbeStack
from pipeline.analyses.probing.settings import PAPER_ADAM, ProbeSettings
from pipeline.studies.project import study_params
from tests.synthetic_results import ROWS
from tests.unit.test_probes import fitted, planted_layers


def gains(study):
    """Return the paired test of the MLP against the linear probe, for each layer."""
    return study.table("comparisons").query("comparison == 'mlp' and scope == 'layer'")


@pytest.mark.parametrize("classes", [2, 6, 40])
def test_on_a_linear_signal_the_mlp_changes_nothing(planted, classes):
    random = np.random.default_rng(classes)
    labels = ROWS % classes
    means = random.normal(size=(classes, 48))[labels]
    layers = np.stack(
        [s * means + random.normal(size=means.shape) for s in np.linspace(0.1, 0.6, 6)]
    )
    planted.set_task("Linear", labels=labels).add_vectors("a", layers, mlp=True, seeds=2)
    by_layer = gains(planted)
    assert abs(by_layer["difference"].mean()) < 0.005
    assert not by_layer["significant"].any()
    page = planted.report(draws=200)
    assert "The MLP is not shown to help or hurt on Linear" in page
    assert "The MLP helps" not in page
    assert "The MLP hurts" not in page


@pytest.mark.parametrize("width", [4, 12])
def test_on_xor_it_gains_over_30_points(planted, width):
    layers = np.random.default_rng(0).normal(size=(2, len(ROWS), width))
    planted.set_task("Xor", (200, 100, 700), layers[1, :, 0] * layers[1, :, 1] > 0)
    by_layer = gains(planted.add_vectors("a", layers, mlp=True, seeds=2))
    assert list(by_layer["significant"]) == [False, True]
    assert by_layer["difference"].iloc[1] > 0.3
    assert "The MLP helps on Xor, +" in planted.report(draws=200)
    metrics = json.loads(Path("reports/metrics.json").read_text())["main"]["a"]
    gain = by_layer.iloc[1][["ci_low", "difference", "ci_high"]]
    keys = ("mlp_gain_low", "mlp_gain", "mlp_gain_high")
    assert [metrics[key] for key in keys] == pytest.approx(list(gain), abs=1e-4)


def test_it_regresses_a_product_and_keeps_a_sum():
    random = np.random.default_rng(0)
    split = planted_layers(1000)[2]
    x = random.normal(size=(1000, 4))
    for values, low, high in (
        (x[:, 0] * x[:, 1], 0.7, 1.1),
        (x.sum(1) + random.normal(size=1000), -0.01, 0.01),
    ):
        linear, mlp = api.probe(x, values, split, mlp=True, seeds=1).query("metric == 'r2'")[
            "value"
        ]
        assert low < mlp - linear < high


def test_a_placebo_that_cannot_learn_gives_the_linear_probes_answers():
    tested = fitted(*planted_layers(), 3, mlp=True, seeds=1, training={"rate": 1e-12}).tested
    np.testing.assert_array_equal(
        tested["mlp", "task"].predicted, tested["linear", "task"].predicted
    )


def test_the_branch_is_the_papers_equation():
    x = np.random.default_rng(0).normal(size=(1, 600, 4)).astype(np.float32)
    labels = (x[0, :, 0] * x[0, :, 1] > 0) + 2 * (x[0, :, 2] > 0)
    probe = fitted(x, labels % 3, planted_layers()[2], 3, keep=[0], mlp=True, seeds=1).probes["mlp"]
    stack = ProbeStack(probe.tensors, probe.header.settings.adam)
    h = probe.standardise(x)[:, None]
    assert stack.residual(h).any()
    logits = (stack.residual(h) + h) @ probe.tensors["head"].mT + probe.tensors["head_bias"].mT
    torch.testing.assert_close(logits.softmax(-1), stack(h).softmax(-1), atol=1e-2, rtol=0)


@pytest.mark.parametrize(("rate", "short"), [(5e-5, True), (0.05, False)])
def test_the_papers_probe_is_shown_beside_the_exact_one(planted, rate, short):
    options = {"protocol": "paper", "mlp": True, "training": {"rate": rate, "width": 8}}
    page = planted.add("a", [2, 2], **options).report(draws=200)
    assert ("linear probe is undertrained" in page) == short
    assert "Zhou et al. 2024, except in width" in page
    exact = planted.table("probes").query("probe == 'exact_linear' and metric == 'accuracy'")
    planted.add("b", [2, 2], controls=False)
    plain = planted.table("probes").query(
        "model == 'b' and metric == 'accuracy' and condition == 'task'"
    )
    assert list(exact["value"]) == list(plain["value"])


def test_the_api_warns_of_an_undertrained_probe_and_keeps_its_rows():
    with pytest.warns(UserWarning, match="undertrained"):
        scores = api.probe(*planted_layers(), protocol="paper", seeds=1)
    assert set(scores["probe"]) == {"linear"}


def test_a_new_study_gets_the_papers_settings_with_the_protocol():
    params = dict(study_params("sample")["probe"])
    paper = ProbeSettings.parse(params | {"protocol": "paper"})
    assert (paper.adam, paper.seeds, paper.departures()) == (PAPER_ADAM, (0, 1, 2, 3, 4), [])
    assert ProbeSettings.parse(params).seeds == (0, 1, 2)
    other = ProbeSettings.parse({"protocol": "paper", "training": {"width": 64}, "seeds": 3})
    assert other.departures() == ["width", "seeds"]


@pytest.mark.parametrize("kind", ["classification", "regression"])
def test_with_a_small_dev_the_mlp_extends_the_refitted_probe_and_has_a_layer_of_its_own(kind):
    """Layer 0 holds a faint linear cue, and layer 1 the whole label as a product."""
    random = np.random.default_rng(0)
    features = random.normal(size=(2, 1000, 4))
    split = planted_layers(1000)[2]
    labels = (features[1, :, 0] * features[1, :, 1] > 0).astype(int)
    features[0, :, 0] += 0.8 * labels
    classes = 2 if kind == "classification" else None
    result = fitted(features, labels, split, classes, [0, 1], mlp=True, seeds=1)
    linear = result.probes["linear"]
    mlp = result.probes["mlp"]
    assert (linear.chosen_layer, mlp.chosen_layer) == (0, 1)
    torch.testing.assert_close(mlp.tensors["head"], linear.tensors["head"])
