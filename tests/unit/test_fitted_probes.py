"""A fitted probe, as a value, gives the answers that its run reported."""

import numpy as np
import pytest
from scipy.special import softmax

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.kind import make_kind
from pipeline.analyses.probing.registry import KINDS
from pipeline.analyses.probing.settings import TOKEN_KINDS, ProbeSettings
from tests.unit.test_probes import fitted, planted_layers

TRAINING = {"width": 8, "max_epochs": 3}
VARIANTS = {
    "default": {"training": TRAINING},
    "paper": {"training": TRAINING, "protocol": "paper"},
    "hidden head": {"training": TRAINING | {"head_width": 4}},
}


def saved_probe(kind, features, labels, split, classes, tmp_path, **options):
    """Return the probe of layers 1 and 2 from its file, and the run's predictions and bits."""
    result = fitted(features, labels, split, classes, keep=[1, 2], kinds=kind, seeds=1, **options)
    name = make_kind(kind, ProbeSettings(**options)).name
    result.probes[name].at(1, 2).save(tmp_path / "probe.safetensors")
    tested = result.tested[name, "task"]
    return Probe.load(tmp_path / "probe.safetensors"), tested.predicted[1:3, 0], tested.bits[1:3, 0]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in TOKEN_KINDS])
def test_a_saved_probe_repeats_its_test_answers(kind, variant, tmp_path):
    if (kind, variant) == ("exact_linear", "default"):
        assert len(fitted(*planted_layers(), 3, kinds=kind).tested) == 1, "the plain probe is exact"
        return
    features, labels, split = planted_layers()
    features[..., 3] = 7
    probe, predicted, bits = saved_probe(
        kind, features, labels, split, 3, tmp_path, **VARIANTS[variant]
    )
    test = features[1:3, split == "test"]
    gold = labels[split == "test"]
    assert (probe.header.layers, probe.classes) == ([1, 2], ["a", "b", "c"])
    np.testing.assert_array_equal(probe.predict(test), np.array(probe.classes)[predicted])
    gold_probability = probe.predict_proba(test)[:, range(len(gold)), gold]
    np.testing.assert_allclose(-np.log2((420 * gold_probability + 1 / 3) / 421), bits, atol=1e-3)


@pytest.mark.parametrize("width", [12, 900])
@pytest.mark.parametrize("protocol", ["default", "paper"])
def test_linear_weights_are_in_the_models_own_units(protocol, width, tmp_path):
    features, labels, split = planted_layers(width=width)
    probe, *_ = saved_probe("linear", features, labels, split, 3, tmp_path, protocol=protocol)
    logits = features[1:3] @ probe.weights.mT + probe.bias[:, None]
    np.testing.assert_allclose(softmax(logits, -1), probe.predict_proba(features[1:3]), atol=1e-4)


def test_a_regression_probe_gives_the_labels_own_units(tmp_path):
    features, _, split = planted_layers()
    values = 50 + 3 * features[2, :, 5].astype(float)
    probe, predicted, _ = saved_probe("linear", features, values, split, None, tmp_path)
    np.testing.assert_allclose(probe.predict(features[1:3, split == "test"]), predicted, rtol=1e-5)
    np.testing.assert_allclose(probe.weights[1, 0], 3 * np.eye(12)[5], atol=0.02)
    assert probe.bias[1, 0] == pytest.approx(50, abs=0.1)


def test_misuse_is_named(tmp_path):
    features, labels, split = planted_layers()
    probe, *_ = saved_probe("mlp", features, labels, split, 3, tmp_path, training=TRAINING)
    with pytest.raises(ValueError, match=r"shape \(2, examples, 12\), not \(4, 600, 12\)"):
        probe.predict(features)
    with pytest.raises(ValueError, match="not linear"):
        _ = probe.weights
    (tmp_path / "other").write_text("text")
    with pytest.raises(ValueError, match="not a probe"):
        Probe.load(tmp_path / "other")
