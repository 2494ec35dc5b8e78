"""A function under `interventions` equals a plain hook on one sentence at a time."""

from itertools import count, product

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from pipeline import api
from pipeline.models.language_model import LanguageModel
from tests.oracles import relative_error
from tests.unit.test_prompts import chat_model, render_chat, user

TEXTS = [
    "The dog sat.",
    "The dog sat on a cat that we saw.",
    "A cat ran off.",
    "The dog sat.",
    "The dog ran.",
]
BLOCKS = {"gpt2": "h", "llama": "layers", "bert": "encoder.layer"}


def at_position_2():
    """Make a function that changes one position in place."""

    def function(states):
        states[:, 2] *= -3
        return states

    return function


def by_turn():
    """Make a function that gives each sentence another change than the one before."""
    turns = count(1)
    return lambda states: states + next(turns) * torch.arange(16) / 16


# Each value makes a new function, since one of them counts its calls.
FUNCTIONS = {
    "one position, in place": at_position_2,
    "the last token": lambda: lambda states: torch.cat([states[:, :-1], -states[:, -1:]], 1),
    "the sentence's mean": lambda: lambda states: states - 2 * states.mean(1, keepdim=True),
    "only long sentences": lambda: lambda states: -states if states.shape[1] > 9 else states,
    "each token alone": lambda: torch.tanh,
    "another change for each sentence": by_turn,
}


def hooked(network, family, function):
    """Put a plain hook on layer 1, which is what the first block gives."""
    block = network.base_model.get_submodule(BLOCKS[family])[0]
    block.register_forward_hook(lambda module, inputs, output: function(output))
    return network


def ids_of(folder, text):
    """Tokenize a text as Layerscope does, with a BOS for GPT-2."""
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text)["input_ids"]
    return torch.tensor([[2, *ids] if folder.name == "gpt2" else ids])


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("family", ["gpt2", "bert"])
@torch.no_grad()
def test_vectors_equal_a_plain_hooks(models, family, name):
    folder = models / family
    network = hooked(transformers.AutoModel.from_pretrained(folder), family, FUNCTIONS[name]())
    text_end = -1 if family == "bert" else None
    expected = [network(ids_of(folder, text))[0][0, 1:text_end].mean(0) for text in TEXTS]
    actual = api.embed(folder, TEXTS, "mean", interventions={1: FUNCTIONS[name]()})
    assert relative_error(actual[-1], np.stack(expected)) < 1e-4


@pytest.mark.parametrize("name", FUNCTIONS)
@torch.no_grad()
def test_a_function_sees_the_whole_prompt(models, tmp_path, name):
    folder = chat_model(models / "llama", tmp_path / "chat")
    network = hooked(transformers.AutoModel.from_pretrained(folder), "llama", FUNCTIONS[name]())
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    expected = []
    for text in TEXTS:
        prompt = render_chat(folder, user(text))
        encoding = tokenizer(prompt, add_special_tokens=False)
        last = encoding.char_to_token(prompt.rindex(text) + len(text) - 1)
        expected.append(network(torch.tensor([encoding["input_ids"]]))[0][0, last])
    actual = api.embed(folder, TEXTS, "last", template="chat", interventions={1: FUNCTIONS[name]()})
    assert relative_error(actual[-1], np.stack(expected)) < 1e-4


@pytest.mark.parametrize("name", FUNCTIONS)
@torch.no_grad()
def test_minimal_pairs_equal_a_plain_hooks(models, name):
    folder = models / "gpt2"
    pairs = pd.DataFrame({"sentence_good": TEXTS[:-1], "sentence_bad": TEXTS[1:]})
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    hooked(network, "gpt2", FUNCTIONS[name]())
    expected = []
    for text in pairs.to_numpy().ravel():
        ids = ids_of(folder, text)
        expected.append(-network(ids, labels=ids).loss.item() * (ids.shape[1] - 1) / np.log(2))
    actual = api.minimal_pairs(folder, pairs, interventions={1: FUNCTIONS[name]()})
    np.testing.assert_allclose(actual[["good", "bad"]].to_numpy().ravel(), expected, rtol=1e-4)


@torch.no_grad()
def test_a_masked_model_gives_a_function_each_masked_sentence(models):
    folder = models / "bert"
    function = FUNCTIONS["the sentence's mean"]()
    network = hooked(transformers.AutoModelForMaskedLM.from_pretrained(folder), "bert", function)
    ids = ids_of(folder, TEXTS[1])
    nats = 0
    for position in range(1, ids.shape[1] - 1):
        masked = ids.index_fill(1, torch.tensor(position), 4)
        nats -= network(masked).logits[0, position].log_softmax(-1)[ids[0, position]].item()
    actual = api.surprisal(folder, TEXTS, interventions={1: function}).query("sentence == 1")
    assert actual["surprisal"].sum() == pytest.approx(nats / np.log(2), rel=1e-4)


@pytest.mark.parametrize("call", [api.embed, api.surprisal])
def test_the_model_still_runs_on_one_pack(models, monkeypatch, call):
    passes = []
    run = LanguageModel._run

    def counted(model, sources, **inputs):
        passes.append(inputs)
        return run(model, sources, **inputs)

    def note(states):
        seen_in.append(len(passes))
        return states

    seen_in = []
    monkeypatch.setattr(LanguageModel, "_run", counted)
    call(models / "gpt2", TEXTS, interventions={1: note})
    assert len(seen_in) == len(TEXTS)
    assert len(set(seen_in)) == 1


def test_a_position_that_a_sentence_lacks_is_named(models):
    with pytest.raises(api.InputError, match=r"in the shape \(1, 2, 16\)"):
        api.embed(models / "gpt2", ["the dog sat", "a"], interventions={1: at_position_2()})


def test_an_eraser_of_cls_vectors_alters_that_token(models):
    texts = [f"The {noun} saw {n} birds." for n, noun in product(range(20), ("dog", "cat"))]
    plain = api.embed(models / "bert", texts, "cls")
    eraser = api.fit_eraser(plain[1], [0, 1] * 20)
    actual = api.embed(models / "bert", texts, "cls", interventions={1: eraser})
    np.testing.assert_allclose(actual[1], eraser(plain[1]), atol=1e-4)
    spared = api.embed(models / "bert", texts, "cls", interventions={1: eraser.text_only()})
    np.testing.assert_allclose(spared[1], plain[1], atol=1e-5)


def test_an_eraser_spares_a_templates_markers(models):
    random = np.random.default_rng(0)
    eraser = api.fit_eraser(random.normal(size=(60, 16)), [0, 1] * 30)
    options = {"template": "{text}[PAD]", "layers": 1}
    for pooling, is_spared in (("end", True), ("last", False)):
        plain = api.embed(models / "gpt2", TEXTS, pooling, **options)
        actual = api.embed(models / "gpt2", TEXTS, pooling, interventions={1: eraser}, **options)
        np.testing.assert_allclose(actual, plain if is_spared else eraser(plain), atol=1e-4)


@pytest.mark.parametrize("call", [api.embed, api.surprisal, api.logit_lens, api.minimal_pairs])
@pytest.mark.parametrize("family", ["gpt2", "bert"])
def test_values_that_are_not_finite_never_become_a_score(models, family, call):
    given = TEXTS
    if call is api.minimal_pairs:
        given = pd.DataFrame({"sentence_good": TEXTS[:-1], "sentence_bad": TEXTS[1:]})
    with pytest.raises(api.InputError, match="function at residual layer 1 gave values that"):
        call(models / family, given, interventions={1: lambda states: states / 0})
    with pytest.raises(api.InputError, match=r"not finite\. Is an intervention too strong"):
        call(models / family, given, interventions={1: np.resize([3e38, -3e38], 16)})
