"""Each fast path equals plain passes, or says that it falls back to them."""

from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from pipeline import api
from pipeline.models import fast_kernels, onednn
from pipeline.models.batching import Batcher
from pipeline.models.language_model import LanguageModel
from pipeline.models.packing import PrefixCache
from pipeline.runtime.device import TokenBudget
from pipeline.runtime.settings import RuntimeSettings
from tests.oracles import one_at_a_time, relative_error
from tests.tiny_models import FAMILIES

SENTENCES = ["The dog sat.", "Hi", "A cat that we saw ran off.", "The cat sat.", "No"]
TINY = {
    "vocab_size": 50,
    "pad_token_id": 0,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.2,
}


def batch_of(*lengths):
    """Draw sequences of token ids with these lengths."""
    random = np.random.default_rng(0)
    return [random.integers(5, 50, length).tolist() for length in lengths]


def wrapped(network):
    """Wrap a tiny network, with as much of a card as running it needs."""
    card = SimpleNamespace(
        layers=2, width=16, architecture=network.config.model_type, unembedded={}
    )
    return LanguageModel(network, card, RuntimeSettings(device="cpu"))


def built(family, **options):
    """Build a family's tiny model with random weights."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, use_cache=False, **TINY | options)
    return wrapped(transformers.AutoModel.from_config(config).eval())


@torch.no_grad()
def assert_plain(model, batch):
    """Assert that a batch gives the states that each of its sequences gives alone."""
    alone = [
        model.network(input_ids=torch.tensor([ids]), output_hidden_states=True).hidden_states
        for ids in batch
    ]
    expected = torch.cat([torch.cat(states) for states in alone], 1)
    assert relative_error(torch.stack(model.states(batch)).numpy(), expected.numpy()) < 1e-4


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "t5"])
def test_a_pack_longer_than_the_context_takes_one_pass(models, family, capsys):
    model = wrapped(transformers.AutoModel.from_pretrained(models / family))
    assert_plain(model, batch_of(100, 40, 40, 7, 1))
    passes = []
    model.network.register_forward_hook(lambda *_: passes.append(1))
    model.states(batch_of(9, 8, 8, 2))
    assert len(passes) == 1
    assert "runs plainly" not in capsys.readouterr().err


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@torch.no_grad()
def test_tokens_that_sequences_share_after_a_prefix_are_computed_once(family, capsys):
    model = built(family)
    prefix, question, other = batch_of(5, 140, 9)
    # The question is longer than one mask, so its answers read keys from outside their own.
    batch = [[*question, 7, 8], other, question[:3], [*question, 6], other, [*question, 7, 9, 9]]
    expected = []
    for ids in batch:
        output = model.network(input_ids=torch.tensor([prefix + ids]), output_hidden_states=True)
        expected.append(torch.cat(output.hidden_states)[:, len(prefix) :])
    cache = PrefixCache(prefix)
    model.states(batch, prefix=cache)
    sizes = []
    embeddings = model.network.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].numel()))
    actual = torch.stack(model.states(batch, prefix=cache))
    assert relative_error(actual.numpy(), torch.cat(expected, 1).numpy()) < 1e-4
    assert sizes == [len({tuple(ids[: n + 1]) for ids in batch for n in range(len(ids))})]
    assert "runs plainly" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("mistral", {"sliding_window": 12, "num_key_value_heads": 1}),
        ("modernbert", {"local_attention": 16}),
        ("lfm2", {"layer_types": ["conv", "full_attention"], "num_key_value_heads": 1}),
    ],
)
def test_windows_and_convolutions_fall_back_aloud(family, options, capsys):
    model = built(family, **options)
    assert_plain(model, batch_of(14, 6, 5, 5))
    assert_plain(model, batch_of(4, 3))
    assert capsys.readouterr().err.count("runs plainly") == 1


def test_a_fault_that_only_a_larger_pack_shows_is_caught(monkeypatch, capsys):
    def wrong_when_far(*args, right=Batcher._run_pack):
        return [torch.cat([state[:20], 1.01 * state[20:]]) for state in right(*args)]

    monkeypatch.setattr(Batcher, "_run_pack", wrong_when_far)
    model = built("bert")
    assert_plain(model, batch_of(9, 8))
    assert "runs plainly" not in capsys.readouterr().err
    assert_plain(model, batch_of(8, 8, 7))
    assert "runs plainly" in capsys.readouterr().err


@pytest.mark.parametrize("family", ["albert", "gpt2"])
@pytest.mark.parametrize("sound", [True, False])
def test_fast_kernels_are_kept_only_if_they_agree(models, monkeypatch, capsys, family, sound):
    if not sound:
        monkeypatch.setattr(fast_kernels._FusedGELU, "forward", lambda _, x: x.relu())
    actual = api.embed(models / family, SENTENCES, pooling="mean")
    assert relative_error(actual, one_at_a_time(models / family, SENTENCES)["mean"]) < 1e-4
    assert ("runs plainly" not in capsys.readouterr().err) == sound


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
@pytest.mark.parametrize("works", [True, False])
def test_onednn_gives_the_plain_vectors_or_is_left_out(models, monkeypatch, capsys, family, works):
    operator = torch.ops.mkldnn._linear_pointwise
    calls = []

    def watched(*arguments):
        calls.append(len(arguments))
        if not works:
            raise RuntimeError("no such schema")
        return operator(*arguments)

    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", watched)
    monkeypatch.setattr(onednn, "is_faster_here", lambda: True)
    monkeypatch.setattr(onednn, "_MIN_WEIGHTS", 0)
    actual = api.embed(models / family, SENTENCES, pooling="mean")
    assert relative_error(actual, one_at_a_time(models / family, SENTENCES)["mean"]) < 1e-4
    assert ("runs plainly" not in capsys.readouterr().err) == works == (len(calls) > 1)


def test_a_model_with_onednn_layers_can_still_be_trained(monkeypatch):
    gradients = []
    monkeypatch.setattr(onednn, "_MIN_WEIGHTS", 0)
    for uses_onednn in (False, True):
        monkeypatch.setattr(onednn, "is_faster_here", lambda uses_onednn=uses_onednn: uses_onednn)
        model = built("gpt2")
        model.padded_output(batch_of(5, 3))[..., 0].sum().backward()
        gradients.append(model.network.h[0].mlp.c_fc.weight.grad)
    torch.testing.assert_close(*gradients)


def test_out_of_memory_halves_the_batch_and_goes_on():
    lengths = list(range(30, 0, -1))

    def compute(part):
        if sum(lengths[part]) > 60:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return lengths[part]

    budget = TokenBudget(RuntimeSettings(batch_tokens=400), torch.device("cpu"))
    assert list(chain.from_iterable(budget.map(compute, lengths))) == lengths
    lengths = [61, 2]
    with pytest.raises(ValueError, match="61 tokens"):
        list(budget.map(compute, lengths))


@pytest.mark.parametrize("is_rounding", [True, False])
def test_float64_tells_magnified_rounding_from_a_small_fault(is_rounding, capsys):
    """So that whether a shard is packed does not depend on which shard was checked."""
    model = built("gpt_neox")

    def disturb(module, inputs, output):
        is_pack = output.shape[1] > 14
        if is_pack and (output.dtype == torch.float32 or not is_rounding):
            return output + 3e-4
        return output

    model.network.final_layer_norm.register_forward_hook(disturb)
    with torch.no_grad():
        model.states(batch_of(14, 6, 5))
    assert model.batcher.is_packing == is_rounding
    assert ("runs plainly" in capsys.readouterr().err) != is_rounding
