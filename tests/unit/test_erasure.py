"""Erasers against the concept-erasure package, and interventions against plain hooks."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from concept_erasure import LeaceEraser
from sklearn.linear_model import LogisticRegression

from pipeline import api
from pipeline.analyses.usage.compute import leace
from pipeline.analyses.usage.compute.leace import whiten
from tests.tiny_models import save_model
from tests.unit.test_lens import TEXTS, bits_by_hand, twisted
from tests.unit.test_surprisal import suite_file


def planted(examples=900, width=12, classes=3):
    random = np.random.default_rng(0)
    labels = random.choice(classes, examples, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    noise = random.normal(size=(examples, width)) @ random.normal(size=(width, width))
    return noise + 3 * random.normal(size=(classes, width))[labels] + 50, labels


def package(features, targets, shrinkage):
    x, z = torch.tensor(features), torch.tensor(targets, dtype=torch.float64)
    return LeaceEraser.fit(x, z, shrinkage=shrinkage, constrain_cov_trace=False, svd_tol=1e-6)


@pytest.mark.filterwarnings("ignore:With 30 examples")
@pytest.mark.parametrize("shrinkage", [False, True])
@pytest.mark.parametrize(("examples", "width"), [(900, 12), (30, 40)])
def test_an_eraser_agrees_with_the_package(examples, width, shrinkage, monkeypatch):
    monkeypatch.setattr(leace, "_ROWS_AT_ONCE", 7)
    features, labels = planted(examples, width)
    new = features[:20] + np.random.default_rng(1).normal(size=(20, width))
    eraser = api.fit_eraser(features, np.array(["a", "b", "c"])[labels], shrinkage=shrinkage)
    expected = package(features, np.eye(3)[labels], shrinkage)(torch.tensor(new))
    assert eraser.rank == 2
    np.testing.assert_allclose(eraser(new), expected, atol=1e-6)
    means = pd.DataFrame(eraser(features)).groupby(labels).mean()
    assert np.ptp(means.to_numpy(), axis=0).max() < 1e-8


def test_a_number_is_erased_as_the_package_does():
    features, _ = planted()
    values = 1e-9 * (features[:, 0] + features[:, 1] ** 2)
    expected = package(features, 1e9 * values, False)(torch.tensor(features))
    np.testing.assert_allclose(api.fit_eraser(features, values)(features), expected, atol=1e-7)


def test_no_linear_probe_beats_a_constant_afterwards():
    features, labels = planted()
    erased = api.fit_eraser(features, labels)(features)
    scores = [
        LogisticRegression(max_iter=999).fit(x - 50, labels).score(x - 50, labels)
        for x in (features, erased)
    ]
    assert scores[0] > 0.95
    assert scores[1] == np.bincount(labels).max() / len(labels)


def test_an_eraser_keeps_the_kind_and_shape_of_what_it_is_given():
    features, labels = planted()
    eraser = api.fit_eraser(torch.tensor(features), torch.tensor(labels))
    states = torch.tensor(features[:6]).view(2, 3, -1)
    for dtype in (torch.float32, torch.bfloat16):
        assert (eraser(states.to(dtype)).dtype, eraser(states).shape) == (dtype, states.shape)
    np.testing.assert_allclose(eraser(features[0].astype("f4")), eraser(states)[0, 0], atol=1e-3)
    np.testing.assert_allclose(eraser(eraser(features)), eraser(features), atol=1e-9)


def test_constants_and_lost_ranks_are_left_alone():
    features, labels = planted()
    assert api.fit_eraser(np.full_like(features, 0.1), labels).rank == 0
    normed = features - features.mean(1, keepdims=True)
    erased = api.fit_eraser(normed, labels)(normed)
    assert np.linalg.matrix_rank(erased - erased.mean(0), 1e-6) == 12 - 1 - 2


def test_a_label_of_two_ranges_is_erased_from_both():
    features, labels = planted(width=24)
    ranges = features.reshape(-1, 2, 12)
    erased = whiten(ranges.__getitem__, labels, False, True).eraser()(ranges)
    means = pd.DataFrame(erased.reshape(-1, 24)).groupby(labels).mean()
    assert np.ptp(means.to_numpy(), axis=0).max() < 1e-8


def test_a_control_removes_as_many_directions_and_leaves_the_label():
    features, labels = planted()
    whitened = whiten(lambda rows: features[rows, None], labels, False, True)
    left = whitened.control(np.random.default_rng(0))(features)
    assert np.linalg.matrix_rank(left - left.mean(0), 1e-6) == 12 - 2
    assert LogisticRegression(max_iter=999).fit(left - 50, labels).score(left - 50, labels) > 0.9


@pytest.mark.parametrize(
    ("features", "labels", "cause"),
    [
        (np.ones((3, 10, 4)), [0, 1] * 5, "one layer"),
        (np.ones((10, 4)), [0, 1], "10 examples and 2 labels"),
        (np.ones((10, 4)), ["a"] * 10, "nothing to erase"),
        (np.full((10, 4), np.nan), [0, 1] * 5, "NaN"),
        (np.ones((2, 4)), ["a", None], "Label 1 is empty"),
    ],
)
def test_what_cannot_be_erased_is_refused(features, labels, cause):
    with pytest.raises(ValueError, match=cause):
        api.fit_eraser(features, labels)


def hooked_network(loader, folder, family):
    """With `twisted` on the output of block 1."""
    network = loader.from_pretrained(folder)
    block = network.base_model.h[0] if family == "gpt2" else network.base_model.encoder.layer[0]
    block.register_forward_hook(lambda _, __, states: twisted(states))
    return network, transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_every_call_equals_a_hook_on_one_sentence_at_a_time(models, family, packed, capsys):
    folder, causal, altered = models / family, family == "gpt2", {"interventions": {1: twisted}}
    groups = [TEXTS] if packed else [[text] for text in TEXTS]
    body, tokenizer = hooked_network(transformers.AutoModel, folder, family)
    ids = [torch.tensor([[2] * causal + tokenizer(text)["input_ids"]]) for text in TEXTS]
    last = [body(own).last_hidden_state[0, 1 : None if causal else -1].detach() for own in ids]
    found = np.hstack([api.embed(folder, some, "mean", **altered) for some in groups])
    np.testing.assert_allclose(found[-1], [own.mean(0) for own in last], atol=1e-5)
    words = api.embed_words(folder, [TEXTS[1].split()], subword="last", **altered)
    np.testing.assert_allclose(words[-1, -1], last[1][-1], atol=1e-5)

    loader = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForMaskedLM
    network, _ = hooked_network(loader, folder, family)
    expected = [bits_by_hand(network, tokenizer, text, causal).sum() for text in TEXTS]
    tables = [api.surprisal(folder, some, **altered) for some in groups]
    found = np.hstack([table.groupby("sentence")["surprisal"].sum() for table in tables])
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert "plainly" not in capsys.readouterr().err


def test_pairs_and_suites_take_interventions(models, tmp_path):
    (path := tmp_path / "pairs.csv").write_text("good,bad\nThe dog sat.,The dog ran\n")
    altered = {"interventions": {1: twisted}}
    bits = api.surprisal(models / "gpt2", TEXTS[1:], **altered).groupby("sentence")["surprisal"]
    found = api.minimal_pairs(models / "gpt2", path, **altered)
    np.testing.assert_allclose(found[["good", "bad"]].iloc[0], -bits.sum(), rtol=1e-5)
    # With nothing in the last layer, every token has one of the vocabulary's chances.
    size = transformers.AutoConfig.from_pretrained(models / "gpt2").vocab_size
    tokens = len(
        transformers.AutoTokenizer.from_pretrained(models / "gpt2")("The dog")["input_ids"]
    )
    suite = suite_file(tmp_path, f"(1;%a%) = {tokens * np.log2(size)}")
    assert api.run_suite(models / "gpt2", suite, interventions={-1: torch.zeros_like}).correct.all()
    assert not api.run_suite(models / "gpt2", suite).correct.any()


def test_an_eraser_inside_the_model_erases_the_mean(models):
    texts = [f"{a} the {b} and {c}" for a in ("in", "that") for b in "abcdef" for c in "uvwxyz"]
    labels, plain = [text[0] for text in texts], api.embed(models / "bert", texts, "mean")
    eraser = api.fit_eraser(plain[1], labels)
    altered = api.embed(models / "bert", texts, "mean", interventions={1: eraser})
    np.testing.assert_array_equal(altered[0], api.embed(models / "bert", texts, "mean")[0])
    np.testing.assert_allclose(altered[1], eraser(plain[1]), atol=2e-5)
    assert not np.allclose(altered[2], plain[2], atol=1e-2)
    with pytest.warns(UserWarning, match="fitted at residual layer 1, and is applied at mlp"):
        api.embed(models / "bert", texts[:1], interventions={("mlp", 1): eraser})


@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_an_eraser_spares_special_tokens(models, family):
    eraser, own = api.fit_eraser(*planted(width=16)), slice(1, -1 if family == "bert" else None)

    def by_position(states):
        states = states.clone()
        states[:, own] = eraser(states[:, own])
        return states

    embed = partial(api.embed, models / family, pooling="mean")
    expected = np.hstack([embed([text], interventions={1: by_position}) for text in TEXTS])
    for given in (eraser, eraser.text_only()):
        found = embed(TEXTS, interventions={1: given})
        np.testing.assert_allclose(found, expected, atol=1e-3)
    assert not np.allclose(found, embed(TEXTS, interventions={1: eraser.__call__}), atol=1e-3)


def test_a_direction_is_added(models):
    step = np.arange(16)
    steered = api.embed(models / "gpt2", TEXTS, layers=1, interventions={1: step})
    np.testing.assert_allclose(
        steered, api.embed(models / "gpt2", TEXTS, layers=1) + step, atol=1e-4
    )


@pytest.mark.parametrize("call", [api.embed, api.surprisal, api.logit_lens])
@pytest.mark.parametrize(
    ("interventions", "cause"),
    [
        ({3: twisted}, r"interventions\[3\].*no site 'residual' at layer 3, only 0 to 2"),
        ({-4: twisted}, "at layer -4"),
        ({("mlp", 0): twisted}, "no site 'mlp' at layer 0"),
        ({("keys", 1): twisted}, "no site 'keys'"),
        ({"1": twisted}, "layer's number"),
        ({2: twisted, -1: twisted}, "named twice"),
        ({1: np.ones(5)}, "direction has width 5, and this model has width 16"),
        ({1: lambda states: states + torch.ones(5)}, "layer 1 failed on states of width 16"),
        ({1: lambda states: states[..., :3]}, "shape"),
        ({1: api.fit_eraser(*planted())}, "eraser has width 12, and this model has width 16"),
        ([twisted], "must map layers"),
    ],
)
def test_a_wrong_intervention_is_refused_by_name(models, call, interventions, cause):
    with pytest.raises(ValueError, match=cause):
        call(models / "gpt2", TEXTS[1:], interventions=interventions)


@pytest.mark.filterwarnings("ignore:With 3 examples")
def test_an_eraser_of_another_model_is_refused(models, tmp_path):
    other = save_model("gpt2", tmp_path, seed=1)
    eraser = api.fit_eraser(api.embed(models / "gpt2", TEXTS)[1], [0, 1, 0])
    for call in (api.embed, api.surprisal):
        with pytest.raises(ValueError, match="fitted on another model"):
            call(other, ["a"], interventions={1: eraser})
    with pytest.raises(ValueError, match="fitted on another model"):
        eraser(api.embed(other, TEXTS)[1])
