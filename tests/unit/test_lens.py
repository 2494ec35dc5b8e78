"""The logit lens, and passes that start from a later layer, for every architecture with a head."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from pipeline import api
from pipeline.analyses.surprisal.notebook.surprisals import ModelArguments
from pipeline.corpora.sentence import Sentence
from pipeline.models.sites import Site
from pipeline.models.variants import PLAIN, Variant, lenses
from tests.architectures import FAMILIES, LAYERS, save
from tests.in_process import page, run_study
from tests.unit.test_surprisal import suite_file

TEXTS = ["A cat that we saw ran off, and then the old dog sat down.", "The dog sat.", "The dog ran"]
WITH_HEAD = [name for name, family in FAMILIES.items() if family.kind != "seq2seq"]


def twisted(states):
    return states.roll(1, -1) * 0.7


def loaded(folder, name):
    if FAMILIES[name].kind == "masked":
        return transformers.AutoModelForMaskedLM.from_pretrained(folder)
    if name in ("gemma3", "mistral3"):
        return transformers.AutoModelForImageTextToText.from_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


@torch.no_grad()
def bits_by_hand(network, tokenizer, text, causal):
    """One unpadded pass for a causal model, and one for each token of a masked one."""
    ids = torch.tensor([2] * causal + tokenizer(text)["input_ids"])
    if causal:
        logs = network(input_ids=ids[None], use_cache=False).logits[0, :-1].log_softmax(-1)
        return -logs.gather(1, ids[1:, None])[:, 0].numpy() / np.log(2)
    nats = []
    for at in range(1, len(ids) - 1):
        masked = ids.index_fill(0, torch.tensor(at), tokenizer.mask_token_id)
        nats.append(network(input_ids=masked[None]).logits[0, at].log_softmax(0)[ids[at]])
    return -np.array(nats) / np.log(2)


def first_of(output, states):
    return type(output)([states, *output[1:]]) if isinstance(output, tuple | list) else states


@pytest.mark.parametrize("name", WITH_HEAD)
def test_lenses_and_resumed_passes_equal_hooks(name, tmp_path):
    family, folder = FAMILIES[name], save(name, tmp_path)
    # BigBird goes over to full attention for good after a short text, so it reads one length.
    texts = TEXTS[:1] if name == "big_bird" else TEXTS if family.kind == "causal" else TEXTS[1:]
    network, tokenizer = loaded(folder, name), transformers.AutoTokenizer.from_pretrained(folder)
    # Llama 4's `base_model` is the whole model.
    is_llama4 = name.startswith("llama4")
    blocks = network.model.layers if is_llama4 else network.base_model.get_submodule(family.blocks)

    def by_hand(*hooks):
        causal = family.kind == "causal"
        bits = [bits_by_hand(network, tokenizer, text, causal) for text in texts]
        for hook in hooks:
            hook.remove()
        return np.concatenate(bits)

    def at_input(block, function):
        def hook(_, args, kwargs):
            if args:
                return (function(args[0]), *args[1:]), kwargs
            return args, kwargs | {"hidden_states": function(kwargs["hidden_states"])}

        return blocks[block].register_forward_pre_hook(hook, with_kwargs=True)

    seen = []
    plain, altered = by_hand(), by_hand(at_input(2, twisted))
    through_lens = by_hand(
        at_input(1, lambda states: seen.append(states.clone()) or states),
        blocks[-1].register_forward_hook(lambda _, __, output: first_of(output, seen[-1])),
    )

    reader = ModelArguments(folder).load()
    variants = [*lenses(reader.model), Variant({Site("residual", 2): twisted})]
    variants.append(Variant({Site("residual", LAYERS): lambda states: states}))
    found = np.hstack(reader.by_token([*map(Sentence.from_text, texts)], variants))
    for row, expected in ((LAYERS, plain), (-1, plain), (1, through_lens), (-2, altered)):
        np.testing.assert_allclose(found[row], expected, atol=2e-3)
    assert not np.allclose(plain, altered, atol=2e-3)
    assert not np.allclose(plain, through_lens, atol=2e-3)


@pytest.mark.parametrize("family", ["gpt2", "bert", "albert", "llama"])
def test_the_last_layer_of_the_lens_is_the_model(models, family):
    lens, own = api.logit_lens(models / family, TEXTS), api.surprisal(models / family, TEXTS)
    assert list(lens) == ["sentence", "position", "word", "layer", "surprisal"]
    last = lens.query("layer == 2").drop(columns="layer").reset_index(drop=True)
    pd.testing.assert_frame_equal(last, own, atol=1e-4)
    assert lens.groupby("layer")["surprisal"].sum().round(2).nunique() == 3


def test_the_lens_is_the_final_norm_and_head_on_a_hidden_state(models):
    network = transformers.AutoModelForCausalLM.from_pretrained(models / "gpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(models / "gpt2")
    ids = torch.tensor([[2, *tokenizer("the")["input_ids"]]])
    states = network(ids, output_hidden_states=True).hidden_states
    lens = api.logit_lens(models / "gpt2", ["the"], top=3)
    for layer in (0, 1):
        logs = network.lm_head(network.transformer.ln_f(states[layer]))[0].log_softmax(-1)
        bits = -logs[:-1].gather(1, ids[0, 1:, None]).sum().item() / np.log(2)
        assert lens["surprisal"][layer] == pytest.approx(bits, abs=1e-4)
        assert lens["top"][layer] == [tokenizer.decode([n]) for n in logs[0].topk(3).indices]


def test_top_tokens_of_a_masked_model(models):
    fill = transformers.pipeline("fill-mask", str(models / "bert"), top_k=2)
    lens = api.logit_lens(models / "bert", ["the and that"], top=2)
    found = lens.query("position == 1 and layer == 2")["top"].item()
    assert found == [guess["token_str"] for guess in fill("the [MASK] that")]


def test_the_lens_sees_an_intervention_from_its_layer_on(models):
    plain = api.logit_lens(models / "gpt2", TEXTS)
    altered = api.logit_lens(models / "gpt2", TEXTS, interventions={1: twisted})
    changed = (plain["surprisal"] - altered["surprisal"]).abs().groupby(plain["layer"]).max()
    assert list(changed > 1e-4) == [False, True, True]


@pytest.mark.parametrize("family", ["gpt2", "bert", "albert"])
def test_a_pass_runs_only_the_blocks_above_what_it_alters(models, family):
    reader, calls = ModelArguments(models / family).load(), []
    sentences = [Sentence.from_text("the and")]
    variants = [Variant({Site("residual", layer): twisted}) for layer in range(3)]
    variants.append(Variant({Site("mlp", 2): twisted}))
    resumed = reader.by_token(sentences, variants)
    inner = {reader.model.layout.places[Site("mlp", layer)].module for layer in (1, 2)}
    for module in inner:
        module.register_forward_hook(lambda *_: calls.append(1))
    reader.by_token(sentences, variants)
    # ALBERT's blocks are one module, so a pass that alters a part of one starts from the input.
    assert len(calls) == 2 + (2 + 1 + 0 + (2 if family == "albert" else 1))
    for variant, found in zip(variants, resumed[0], strict=True):
        with reader.model.altered(variant.hooks):
            np.testing.assert_allclose(found, reader.by_token(sentences, PLAIN)[0][0], atol=1e-5)


@pytest.mark.parametrize("slope", [0, 8])
def test_reading_times_and_suite_effects_are_found_only_where_they_are(models, here, slope):
    random = np.random.default_rng(0)
    texts = [list(random.choice(["the", "and", "that", "was", "she"], 30)) for _ in range(40)]
    words = api.surprisal(models / "gpt2", texts).rename(columns={"sentence": "sentence_id"})
    words["time"] = slope * words.pop("surprisal") + random.normal(300, 10, len(words))
    words.drop(columns="position").to_csv("times.csv", index=False)
    suite = suite_file(here, "(3;%a%) < (3;%b-x%)", "(1;%a%) < (1;%b-x%)", "(1;%a%) = (1;%b-x%)")
    content = json.loads(suite.read_text())
    content["items"] = [content["items"][n % 2] | {"item_number": n} for n in range(20)]
    suite.write_text(json.dumps(content))
    entry = {"model": "gpt2", "lens": True}
    entries = {
        "times": entry | {"source": "times.csv", "reading_time": "time"},
        "paths": entry | {"source": suite.name, "suites": "all"},
    }
    params = {"models": {"gpt2": {"source": str(models / "gpt2")}}, "corpora": {}}
    study = run_study(params | {"surprisal": entries})
    last = study.table("lens").query("layer == 2").set_index("metric")
    plain = study.table("reading_times").set_index("metric")
    assert last["value"]["r2_gain"] == pytest.approx(plain["value"]["r2_gain"])
    assert last["significant"]["log_likelihood_gain"] == bool(slope)
    assert ("improve the fit to reading times at no layer" in page()) == (not slope)
    assert "prediction 1: the effect is shown at layers 0 to 2" in page()
    assert "prediction 2: the effect is shown at no layer" in page()
    assert "prediction 3: the effect" not in page()
