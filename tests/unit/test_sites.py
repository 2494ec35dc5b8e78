"""Captured and altered sites, against hooks placed by hand on one sequence at a time."""

import numpy as np
import pytest
import torch
import transformers

from pipeline.analyses.surprisal.compute.reader import Reader
from pipeline.corpora.sentence import Sentence
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.sites import Site
from pipeline.runtime.settings import RuntimeSettings
from tests.tiny_models import FAMILIES
from tests.unit.test_fast_paths import SENTENCES, batch_of, built

CPU = RuntimeSettings(device="cpu")
BATCH = batch_of(9, 6, 6, 2)
# The list of blocks, and in each the modules that end its attention and its MLP.
BY_HAND = {
    "bert": ("encoder.layer", "attention.output.dense", "output.dense"),
    "albert": ("encoder.albert_layer_groups.0.albert_layers", "attention.dense", "ffn_output"),
    "distilbert": ("transformer.layer", "attention.out_lin", "ffn"),
    "gpt2": ("h", "attn.c_proj", "mlp"),
    "gpt_neox": ("layers", "attention.dense", "mlp"),
    "llama": ("layers", "self_attn.o_proj", "mlp"),
    "t5": ("encoder.block", "layer.0.SelfAttention.o", "layer.1.DenseReluDense"),
    "opt": ("decoder.layers", "self_attn.out_proj", "fc2"),
    "gemma2": ("layers", "post_attention_layernorm", "post_feedforward_layernorm"),
    "falcon": ("h", "self_attention.dense", "mlp"),
    "mixtral": ("layers", "self_attn.o_proj", "mlp"),
}
SITES = (Site("residual", 1), Site("attention", 2), Site("mlp", 2))
OTHERS = {
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 16},
    "gemma2": {"num_key_value_heads": 1, "head_dim": 8},
    "falcon": {},
    "mixtral": {"num_key_value_heads": 1},
}


def load(models, family):
    """Load a family's tiny model, or build one if none is saved."""
    if family in OTHERS:
        return built(family, **OTHERS[family])
    return LanguageModel.load(Checkpoint.find(str(models / family)), CPU)


def bend(states):
    """Alter each token alone, in a way that no norm undoes."""
    return states.tanh() + torch.arange(states.shape[-1]) / 10


def by_hand(network, path, call):
    """Return the bent states at one call of a module, and the last layer that follows from them."""
    seen = []
    bent = []
    last = []

    def hook(module, inputs, output):
        seen.append(module)
        if len(seen) - 1 == call:
            states = bend(output[0] if isinstance(output, tuple) else output)
            bent.append(states.flatten(0, -2).clone())
            return (states, *output[1:]) if isinstance(output, tuple) else states
        return output

    with network.get_submodule(path).register_forward_hook(hook):
        for ids in BATCH:
            seen.clear()
            last.append(network(input_ids=torch.tensor([ids])).last_hidden_state[0])
    return [torch.cat(bent), torch.cat(last)]


@pytest.mark.parametrize("family", BY_HAND)
@torch.no_grad()
def test_sites_are_captured_and_altered_as_by_hand(models, family):
    model = load(models, family)
    blocks, *parts = BY_HAND[family]
    for site, part in zip(SITES, ("", *parts), strict=True):
        # ALBERT calls its one block again.
        block = 0 if family == "albert" else site.layer - 1
        call = site.layer - 1 if family == "albert" else 0
        expected = by_hand(model.network, f"{blocks}.{block}.{part}".rstrip("."), call)
        with model.altered({site: bend}):
            actual = model.states(BATCH, [site, Site("residual", 2)])
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", [*FAMILIES, *OTHERS])
@torch.no_grad()
def test_the_residual_sites_are_the_hidden_states(models, family):
    model = load(models, family)
    plain = model.states(BATCH)
    sites = [Site("residual", layer) for layer in range(3)]
    torch.testing.assert_close(model.states(BATCH, sites), plain)
    # With nothing left of the input at layer 0, no later layer can know of it.
    with model.altered({sites[0]: lambda states: bend(0 * states)}):
        blind = [model.states([ids]) for ids in batch_of(5, 5)]
    torch.testing.assert_close(*blind)
    torch.testing.assert_close(model.states(BATCH), plain)


@torch.no_grad()
def test_a_function_sees_one_pack_and_no_self_check(models):
    model = load(models, "gpt2")
    seen = []
    with model.altered({Site("mlp", 1): lambda states: seen.append(states.shape) or states}):
        model.states(BATCH)
    assert seen == [(1, 23, 16)]


@torch.no_grad()
def test_a_function_never_sees_a_pack_that_fails_its_check():
    model = built("mistral", sliding_window=4, num_key_value_heads=1)
    seen = []
    with model.altered({Site("mlp", 1): lambda states: seen.append(states.shape[:2]) or states}):
        model.states(BATCH)
    assert seen == [(1, 9), (2, 6), (1, 2)]


def test_surprisal_is_altered_in_its_prefix_tree(models):
    checkpoint = Checkpoint.find(str(models / "gpt2"))
    model = LanguageModel.load(checkpoint, CPU, head=True)
    passes = []
    with model.altered({Site("mlp", 2): lambda states: passes.append(1) or bend(states)}):
        actual = Reader(model, checkpoint.tokenizer, True, False)(
            list(map(Sentence.from_text, SENTENCES))
        )
    assert len(passes) == 1

    plain = transformers.AutoModelForCausalLM.from_pretrained(models / "gpt2")
    plain.transformer.h[1].mlp.register_forward_hook(lambda module, inputs, output: bend(output))
    for text, bits in zip(SENTENCES, actual, strict=True):
        ids = torch.tensor([[2, *checkpoint.tokenizer(text)["input_ids"]]])
        nats = plain(ids, labels=ids).loss.item() * (ids.shape[1] - 1)
        assert bits.sum() == pytest.approx(nats / np.log(2), rel=1e-4)


def test_gradients_flow_through_an_alteration_in_training(models):
    model = load(models, "bert")
    gain = torch.ones(16, requires_grad=True)
    with model.altered({Site("attention", 1): lambda states: gain * states}):
        model.network.train()
        model.padded_output(BATCH)[..., 0].sum().backward()
    assert gain.grad.abs().min() > 0


@pytest.mark.parametrize(
    ("family", "options"), [("xlm", {"pad_index": 0}), ("deberta-v2", {"conv_kernel_size": 3})]
)
def test_a_place_that_the_stream_goes_around_cannot_be_altered(family, options):
    model = built(family, **options)
    with pytest.raises(ValueError, match="goes around"), model.altered({Site("residual", 0): bend}):
        model.states(BATCH)


@pytest.mark.parametrize(
    ("family", "site", "message"),
    [
        ("bert", Site("residual", 3), "no site 'residual' at layer 3, only 0 to 2"),
        ("bert", Site("mlp", 0), "no site 'mlp' at layer 0, only 1, 2"),
        ("mamba", Site("attention", 1), "mamba has no site 'attention' at layer 1, nor at any"),
        ("bert", Site("mlp", 1), "at mlp layer 1 must return a tensor of the shape"),
    ],
)
def test_a_wrong_site_or_function_is_named(family, site, message):
    model = built(family)
    with pytest.raises(ValueError, match=message), model.altered({site: lambda x: x[..., :3]}):
        model.states(BATCH)
