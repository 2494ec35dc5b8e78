"""`generate` against transformers' own, one prompt at a time and with hooks placed by hand."""

import json
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

from pipeline import api
from pipeline.analyses.generation.notebook.answering import Speaker
from pipeline.errors import InputError
from pipeline.models.settings import Decoding, PromptSettings
from pipeline.models.writing import Request
from tests.architectures import FAMILIES, save
from tests.unit.test_prompts import chat_model

# The first two open alike, and the first is longer than any window of attention in the table.
PROMPTS = ["The cat that we saw ran off, and then the old dog", "The cat sat.", "No", "It is"]
NEW_TOKENS = 6
COMMON = ("gpt2", "llama", "gpt_neox", "mistral", "mamba")
CAUSAL = [
    pytest.param(name, marks=() if name in COMMON else pytest.mark.slow)
    for name, family in FAMILIES.items()
    if family.kind == "causal" and (name in COMMON or "+" not in family.mlp if family.mlp else True)
]


def direction_of(width=16, seed=0):
    return api.fit_direction(np.random.default_rng(seed).normal(size=(2, width)), [0, 1])


def on_input(module, change):
    def hook(module, args, kwargs):
        if args:
            return (change(args[0]), *args[1:]), kwargs
        return args, kwargs | {"hidden_states": change(kwargs["hidden_states"])}

    return module.register_forward_pre_hook(hook, with_kwargs=True)


def on_output(module, change):
    def hook(module, args, output):
        return change(output) if torch.is_tensor(output) else (change(output[0]), *output[1:])

    return module.register_forward_hook(hook)


@torch.no_grad()
def one_at_a_time(network, prompts, place_hooks=lambda length: [], new_tokens=NEW_TOKENS):
    """Return the ids of each answer before its end, and their summed log-probability."""
    answers = []
    for prompt in prompts:
        with ExitStack() as stack:
            for handle in place_hooks(len(prompt)):
                stack.enter_context(handle)
            output = network.generate(
                torch.tensor([prompt]),
                attention_mask=torch.ones(1, len(prompt), dtype=int),
                max_new_tokens=new_tokens,
                do_sample=False,
                output_logits=True,
                return_dict_in_generate=True,
            )
        ids = output.sequences[0, len(prompt) :].tolist()
        ends = np.ravel(network.generation_config.eos_token_id)
        ids = ids[:-1] if ids[-1] in ends else ids
        logprobs = [
            step[0].log_softmax(0)[token] for step, token in zip(output.logits, ids, strict=False)
        ]
        answers.append((ids, float(sum(logprobs))))
    return answers


def assert_same(table, expected):
    assert table["ids"].tolist() == [ids for ids, _ in expected]
    assert table["logprob"].tolist() == pytest.approx([value for _, value in expected], abs=1e-3)


def prompt_ids(folder, prompts=PROMPTS):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return [[2, *tokenizer(text, add_special_tokens=False)["input_ids"]] for text in prompts]


@pytest.mark.parametrize("name", CAUSAL)
def test_greedy_answers_equal_transformers_plain_steered_and_ablated(name, tmp_path):
    family = FAMILIES[name]
    folder = save(name, tmp_path)
    is_visual = name in ("gemma3", "mistral3", "llama4")
    loader = "AutoModelForImageTextToText" if is_visual else "AutoModelForCausalLM"
    network = getattr(transformers, loader).from_pretrained(folder)
    body = network if name == "llama4" else network.base_model
    blocks = (network.model if name == "llama4_text" else body).get_submodule(family.blocks)
    direction = direction_of()
    step = torch.tensor(direction.vector).float()
    unit = step / step.norm()

    def ablate(states):
        return states - (states @ unit)[..., None] * unit

    def steered(length):
        return [on_input(blocks[layer], lambda states: states + 2 * step) for layer in (1, 2)]

    def steered_answer(length):
        passes = []

        def add(states):
            passes.append(states)
            # A model without a cache is given its prompt again.
            first = length if len(passes) == 1 or states.shape[1] > 1 else 0
            return torch.cat([states[:, :first], states[:, first:] + 2 * step], 1)

        return [on_input(blocks[1], add)]

    def ablated(length):
        parts = [b.get_submodule(part) for b in blocks for part in family[2:4] if part]
        if not (parts and family.final_norm):
            parts += [
                *blocks[:-1],
                body.get_submodule(family.final_norm) if family.final_norm else blocks[-1],
            ]
        return [on_input(blocks[0], ablate), *(on_output(part, ablate) for part in parts)]

    speaker = Speaker(folder)
    ids = prompt_ids(folder)
    cases = [
        (None, lambda length: []),
        (direction.add(2, layers=[1, 2]), steered),
        (direction.add(2, layers=1, tokens="generated"), steered_answer),
        (direction.ablate(), ablated),
    ]
    logprobs = set()
    for interventions, place_hooks in cases:
        decoding = Decoding(max_new_tokens=NEW_TOKENS)
        table = speaker.answer(PROMPTS, decoding, PromptSettings(), interventions=interventions)
        assert_same(table, one_at_a_time(network, ids, place_hooks))
        logprobs.add(table["logprob"].sum())
    assert len(logprobs) == len(cases)
    if name in COMMON:
        assert speaker.generator._can_pad == (name != "mamba")


@pytest.fixture(scope="module")
def ending_model(models, tmp_path_factory):
    """One token in eight ends its answers, and it asks for a penalty that must not apply."""
    folder = shutil.copytree(models / "gpt2", tmp_path_factory.mktemp("ending") / "model")
    config = {"eos_token_id": list(range(5, 900, 8)), "repetition_penalty": 5.0}
    (folder / "generation_config.json").write_text(json.dumps(config))
    return folder


MANY = [f"The {word} {'very ' * count}old" for word in ("cat", "dog", "sun") for count in range(6)]


def test_answers_that_end_early_leave_the_others_as_they_are(ending_model):
    network = transformers.AutoModelForCausalLM.from_pretrained(ending_model)
    network.generation_config.repetition_penalty = None
    table = api.generate(ending_model, MANY, 12)
    assert_same(table, one_at_a_time(network, prompt_ids(ending_model, MANY), new_tokens=12))
    assert table["tokens"].nunique() > 3
    assert table["cut_off"].tolist() == (table["tokens"] == 12).tolist()
    tokenizer = transformers.AutoTokenizer.from_pretrained(ending_model)
    assert table["text"].tolist() == [tokenizer.decode(ids) for ids in table["ids"]]
    assert table["sentence"].tolist() == list(range(len(MANY)))


def test_samples_depend_on_the_prompt_and_the_seed_alone(ending_model):
    speaker = Speaker(ending_model)

    def sample(prompts, seed=0):
        decoding = Decoding(max_new_tokens=8, temperature=1, samples=2, seed=seed)
        return speaker.answer(prompts, decoding, PromptSettings())["ids"].tolist()

    together = sample(MANY)
    assert sample(MANY[5:6]) == together[10:12]
    assert sample(MANY[::-1])[:2] == together[-2:]
    assert together[0] != together[1]
    assert sample(MANY, seed=1) != together
    speaker.generator.model.budget.tokens = 20
    assert sample(MANY) == together


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.5, 0.6)])
def test_samples_follow_the_distribution_of_the_model(models, temperature, top_p):
    network = transformers.AutoModelForCausalLM.from_pretrained(models / "gpt2")
    logits = network(torch.tensor(prompt_ids(models / "gpt2", ["It is"]))).logits[0, -1].detach()
    probabilities, order = (logits.double() / temperature).softmax(0).sort(descending=True)
    kept = (probabilities.cumsum(0) - probabilities < top_p).sum()
    table = api.generate(models / "gpt2", ["It is"] * 4000, 1, temperature, top_p=top_p)
    ranks = order.argsort()[[ids[0] if ids else 2 for ids in table["ids"]]]
    assert ranks.max() < kept
    bins = (10 * probabilities[:kept].cumsum(0) / probabilities[:kept].sum()).long().clamp(max=9)
    expected = torch.bincount(bins, probabilities[:kept])
    observed = torch.bincount(bins[ranks])[expected > 0]
    assert stats.chisquare(observed, 4000 * expected[expected > 0] / expected.sum()).pvalue > 0.001


def test_an_answer_ends_before_a_stop_string(models):
    (whole,) = api.generate(models / "gpt2", ["It is"], 12, 1).itertuples()
    stop = whole.text[8:11]
    (stopped,) = api.generate(models / "gpt2", ["It is"], 12, 1, stop=stop).itertuples()
    assert stopped.text == whole.text[: whole.text.index(stop)]
    assert whole.cut_off
    assert not stopped.cut_off
    assert 0 < stopped.tokens < 12
    assert stopped.ids == whole.ids[: stopped.tokens]


def test_a_chat_prompt_is_the_one_of_transformers(models, tmp_path):
    folder = chat_model(models / "gpt2", tmp_path / "chat")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    system = {"role": "system", "content": "Be brief."}
    chats = [[system, {"role": "user", "content": text}] for text in PROMPTS]
    ids = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    expected = one_at_a_time(transformers.AutoModelForCausalLM.from_pretrained(folder), ids)
    assert_same(api.generate(folder, PROMPTS, NEW_TOKENS, system="Be brief."), expected)
    assert_same(api.generate(folder, chats, NEW_TOKENS), expected)
    with pytest.warns(UserWarning, match="template: chat"):
        api.generate(folder, PROMPTS, 1)


def test_a_function_of_the_users_sees_one_prompt_at_a_time(models):
    network = transformers.AutoModelForCausalLM.from_pretrained(models / "llama")

    def centre(states):
        return states - states.mean((0, 1)) / 2

    table = api.generate(models / "llama", PROMPTS, NEW_TOKENS, interventions={1: centre})
    block = network.model.layers[1]
    ids = prompt_ids(models / "llama")
    assert_same(table, one_at_a_time(network, ids, lambda length: [on_input(block, centre)]))


@pytest.mark.parametrize("tokens", ["all", "generated"])
def test_a_sweep_computes_what_its_strengths_share_once(tmp_path, tokens):
    generator = Speaker(save("llama", tmp_path)).generator
    model = generator.model
    requests = [Request([2, 50, 51, 52, *range(60, 60 + length)]) for length in (5, 6, 6)]
    decoding = Decoding(max_new_tokens=3)
    variants = [direction_of().add(strength, 2, tokens).hooks(model) for strength in (1, 2, 4)]
    apart = [generator.answer(requests, decoding, [hooks])[0] for hooks in variants]
    assert generator._can_skip_blocks

    prompt_tokens = [0, 0, 0]
    for index, block in enumerate(model.network.model.layers):

        def count(states, index=index):
            prompt_tokens[index] += states.shape[:2].numel() * (states.shape[1] > 1)
            return states

        on_input(block.mlp, count)
    assert generator.answer(requests, decoding, variants) == apart
    # The opening of 8 tokens, and the rests of the two distinct prompts, which have one token.
    once = 8
    assert prompt_tokens == [once, once, once if tokens == "generated" else 4 * once]


@pytest.mark.parametrize(
    ("model", "prompts", "options", "message"),
    [
        ("bert", ["It is"], {}, "bert' cannot generate"),
        ("t5", ["It is"], {}, "t5' cannot generate"),
        ("gpt2", ["It is", "very " * 120], {}, r"Prompt 1 \('very very.*leaves no room for 64"),
        ("gpt2", [[{"role": "assistant", "content": "Hi"}]], {}, "nothing to answer"),
        ("gpt2", "It is", {}, "must be a list"),
        ("gpt2", ["It is"], {"samples": 2}, "need a `temperature`"),
        ("gpt2", ["It is"], {"temperature": -1}, "temperature"),
        ("gpt2", ["It is"], {"interventions": {1: np.full(16, 1e38)}}, "intervention too strong"),
    ],
)
def test_what_cannot_be_answered_is_refused_by_name(models, model, prompts, options, message):
    with pytest.raises(InputError, match=message):
        api.generate(models / model, prompts, **options)
