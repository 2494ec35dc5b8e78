"""Every architecture of the table is right, against hooks placed by hand, or clearly refused."""

import re

import numpy as np
import pytest
import torch
import transformers

from pipeline import api
from pipeline.commands.model_shape import ModelShape
from pipeline.models import inspecting
from pipeline.models.inspecting import inspect_checkpoint, random_twin, weights_digest
from pipeline.models.loading import Checkpoint
from pipeline.models.settings import ModelSettings
from tests.architectures import FAMILIES, LAYERS, REFUSED, last_projections, save
from tests.oracles import relative_error
from tests.study import ROOT

# The first is longer than any window of attention in the table.
SENTENCES = [
    "A cat that we saw ran off, and then the old dog sat down again.",
    "The dog sat.",
    "No",
]


def ids_of(tokenizer, family, text):
    """Tokenize a text as Layerscope does, with a BOS for a causal model."""
    return ([2] if family.kind == "causal" else []) + tokenizer(text)["input_ids"]


@torch.no_grad()
def by_hand(folder, name, family):
    """Return by site the mean over each sentence's own tokens, as (layers, sentences, width)."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    means = {}
    network = transformers.AutoModel.from_pretrained(folder)
    blocks = network.get_submodule(family.blocks)
    seen = {}

    def keep(site, states):
        states = states[0] if isinstance(states, tuple | list) else states
        seen.setdefault(site, []).append(states.flatten(0, -2).clone())

    def watch(site, module):
        module.register_forward_hook(lambda _, inputs, output: keep(site, output))

    blocks[0].register_forward_pre_hook(
        lambda _, args, kwargs: keep("residual", args or kwargs["hidden_states"]), with_kwargs=True
    )
    for block in blocks:
        is_normed = family.final_norm and block is blocks[-1]
        watch("residual", network.get_submodule(family.final_norm) if is_normed else block)
        for site in ("attention", "mlp") if family.mlp else ():
            for summand in getattr(family, site).split("+"):
                watch(site, block.get_submodule(summand))
        for site, projection in last_projections(name, block).items():
            projection.register_forward_pre_hook(lambda _, args, site=site: keep(site, args))
    for text in SENTENCES:
        ids = torch.tensor([ids_of(tokenizer, family, text)])
        seen.clear()
        (network.encoder if family.kind == "seq2seq" else network)(input_ids=ids)
        text_start = 0 if family.kind == "seq2seq" else 1
        # Counted from the start, since Longformer pads the states at their end.
        text_end = ids.shape[1] if family.kind == "causal" else ids.shape[1] - 1
        for site, layers in seen.items():
            states = torch.stack(layers)
            if site != "residual":
                states = states.unflatten(0, (LAYERS, -1)).sum(1)
            means.setdefault(site, []).append(states[:, text_start:text_end].mean(1))
    return {site: torch.stack(vectors, 1).numpy() for site, vectors in means.items()}


@torch.no_grad()
def bits_by_hand(folder, name, family):
    """Yield each sentence's surprisal, from transformers alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    takes_images = name in ("gemma3", "mistral3", "llama4")
    loader = transformers.AutoModelForCausalLM
    if takes_images:
        loader = transformers.AutoModelForImageTextToText
    network = loader.from_pretrained(folder)
    for text in SENTENCES:
        ids = torch.tensor([ids_of(tokenizer, family, text)])
        logs = network(input_ids=ids, use_cache=False).logits[0, :-1].log_softmax(-1)
        yield -logs.gather(1, ids[0, 1:, None]).sum().item() / np.log(2)


# These families differ most from each other. The rest run in the second tier.
DISTINCT = (
    "bert deberta-v2 big_bird modernbert t5 bart gpt2 gpt_neox opt-350m bloom llama olmo2 "
    "granitemoehybrid qwen2_moe deepseek_v3 llama4_text gemma3 mamba rwkv"
).split()


@pytest.mark.parametrize(
    "name",
    [name if name in DISTINCT else pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES],
)
def test_an_architecture_equals_hooks(name, tmp_path, monkeypatch):
    family = FAMILIES[name]
    folder = save(name, tmp_path)
    card = inspect_checkpoint(Checkpoint(str(folder)))
    expected = by_hand(folder, name, family)
    facts = card.layers, card.causal, card.final_norm
    assert facts == (LAYERS, family.kind == "causal", bool(family.final_norm))
    planned = ModelShape.from_settings(ModelSettings(source=str(folder)))
    assert (planned.layers, planned.width) == (LAYERS + 1, card.width)
    for site, vectors in expected.items():
        assert relative_error(api.embed(folder, SENTENCES, "mean", site=site), vectors) < 1e-4
    chosen = api.embed(folder, SENTENCES, "mean", layers=[2, 0])
    assert relative_error(chosen, expected["residual"][[2, 0]]) < 1e-4
    for site in {"mlp", "heads", "neurons"} - set(expected):
        with pytest.raises(ValueError, match=f"has no site '{site}'"):
            api.embed(folder, SENTENCES, site=site)
    if card.causal:
        actual = api.surprisal(folder, SENTENCES).groupby("sentence")["surprisal"].sum()
        np.testing.assert_allclose(actual, [*bits_by_hand(folder, name, family)], rtol=1e-4)

    monkeypatch.setattr(inspecting, "MAX_PARAMETERS_IN_MEMORY", 0)
    assert inspect_checkpoint(Checkpoint(str(folder))) == card, (
        "a large model's card is learned from disk"
    )


@pytest.mark.parametrize("name", ["bart", "mbart", "t5", "gemma3", "opt-350m", "mamba", "bert"])
def test_the_part_that_runs_is_saved_and_loaded_again(name, tmp_path):
    checkpoint = Checkpoint(str(save(name, tmp_path / "model")))
    twin, card = random_twin(checkpoint, inspect_checkpoint(checkpoint), seed=0)
    twin.save_pretrained(tmp_path / "twin")
    assert weights_digest(Checkpoint(str(tmp_path / "twin")).body()) == card.weights_sha256


def test_several_streams_are_refused(tmp_path):
    with pytest.raises(ValueError, match="gemma3n_text keeps several streams"):
        api.embed(save("gemma3n_text", tmp_path), SENTENCES)


def test_the_docs_list_every_architecture():
    listed = set(re.findall(r"`([\w-]+)`", (ROOT / "docs/models.md").read_text()))
    assert {*FAMILIES, *REFUSED} <= listed
