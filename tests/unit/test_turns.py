"""The tokens of chosen turns, and of tool calls, equal those of transformers' own prompt."""

import json

import numpy as np
import pytest
import transformers

from benchmarks.cuda_stand_in import as_if_cuda
from pipeline import api
from pipeline.errors import InputError
from tests.oracles import relative_error
from tests.unit.test_prompts import CHAT, TALK, chat_model, render_chat, states_of, user

WITH_TOOLS = r"""
{%- if tools %}[CLS]tools {{ tools | tojson }}{% endif %}
{%- for m in messages %}[CLS]{{ m.role ~ "\n" ~ m.content }}
  {%- for call in m.tool_calls or [] %}
    {{- " call " ~ call.function.name ~ " " ~ call.function.arguments | tojson }}
  {%- endfor %}[CLS]
{%- endfor %}"""
CALL = {"name": "look", "arguments": {"at": "dog"}}
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Looks."}}]
ANSWER = {"role": "assistant", "content": "The cat."}
STANDARD = [
    *user("Who sat?"),
    {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": CALL}]},
    {"role": "tool", "content": "No dog."},
    ANSWER,
]
AS_JSON_TEXT = {"function": CALL | {"arguments": '{"at": "dog"}'}}
FORMS = {
    "transformers": STANDARD,
    "OpenAI": [
        STANDARD[0],
        {"role": "assistant", "content": None, "tool_calls": [AS_JSON_TEXT]},
        *STANDARD[2:],
    ],
    "Anthropic": [
        STANDARD[0],
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "name": "look", "input": CALL["arguments"]}],
        },
        {"role": "user", "content": [{"type": "tool_result", "content": "No dog."}]},
        ANSWER,
    ],
    "ShareGPT": [
        {"from": "human", "value": "Who sat?"},
        {"from": "function_call", "value": json.dumps(CALL)},
        {"from": "observation", "value": "No dog."},
        {"from": "gpt", "value": "The cat."},
    ],
}


def states_by_hand(folder, prompt, parts):
    """Returns the states (layers, tokens, width) of the tokens that overlap these parts."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    encoding = tokenizer(prompt, add_special_tokens=False, return_offsets_mapping=True)
    spans = [(prompt.rindex(part), prompt.rindex(part) + len(part)) for part in parts]
    is_read = [
        any(start < last and end > first for first, last in spans)
        for start, end in encoding["offset_mapping"]
    ]
    return states_of(folder, encoding["input_ids"])[:, is_read]


@pytest.mark.parametrize("turns", ["last", "assistant", "user"])
@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_tokens_of_each_choice_of_turns_equal_transformers(models, tmp_path, family, turns):
    folder = chat_model(models / family, tmp_path / "chat")
    chats = [[*TALK, ANSWER], TALK, TALK[:2]]
    expected = []
    for chat in chats:
        chosen = chat[-1:] if turns == "last" else [m for m in chat if m["role"] == turns]
        parts = [message["content"] for message in chosen]
        expected.append(states_by_hand(folder, render_chat(folder, chat), parts))

    tokens = api.embed_tokens(folder, chats, turns=turns)
    assert relative_error(tokens.vectors, np.concatenate(expected, 1)) < 1e-4
    assert list(tokens.tokens.groupby("sentence").size()) == [part.shape[1] for part in expected]
    means = np.stack([states.mean(1) for states in expected], 1)
    assert relative_error(api.embed(folder, chats, "mean", turns=turns), means) < 1e-4
    with as_if_cuda():
        on_cuda = api.embed_tokens(folder, chats, turns=turns, tf32=False)
    assert relative_error(on_cuda.vectors, tokens.vectors) < 1e-4


@pytest.mark.parametrize("form", FORMS)
def test_tool_calls_go_through_the_template_in_any_form(models, tmp_path, read, form):
    folder = chat_model(models / "gpt2", tmp_path / "chat", WITH_TOOLS)
    corpus = read("a.jsonl", json.dumps({"messages": FORMS[form], "tools": TOOLS, "label": "a"}))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(STANDARD, tools=TOOLS, tokenize=False)
    expected = states_by_hand(folder, prompt, ['look {"at": "dog"', "The cat."])
    tokens = api.embed_tokens(folder, corpus["text"], turns="assistant")
    assert relative_error(tokens.vectors, expected) < 1e-4


def test_a_dropped_call_and_a_missing_turn_are_named(models, tmp_path):
    folder = chat_model(models / "gpt2", tmp_path / "chat", CHAT)
    with pytest.raises(InputError, match="tool call"):
        api.embed(folder, [STANDARD])
    with pytest.raises(InputError, match="has no assistant turn"):
        api.embed_tokens(folder, [TALK, user("Who sat?")], turns="assistant")
