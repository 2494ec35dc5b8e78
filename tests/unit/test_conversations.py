"""Every message reaches the model as `apply_chat_template` gives it, or the run says why not."""

import json
import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import transformers
from dvc.utils.hydra import apply_overrides

from pipeline import api
from pipeline.commands.predict import write_predictions
from pipeline.stages.model_options import model_options
from pipeline.store.params import read_params
from tests.in_process import page, run_study, write_params
from tests.oracles import relative_error
from tests.study import ONE_PENALTY
from tests.unit.test_prompts import assert_as_by_hand, chat_model, pool_by_hand, user

# This template drops the role `developer`. It shows only the last turn's reasoning, in think tags.
REASONER = r"""
{%- for m in messages if m.role != "developer" %}
  {%- set thought, _, answer = m.content.rpartition("</think>") if m.role == "assistant"
      else ("", "", m.content) %}
  {%- set thought = m.reasoning_content or thought.replace("<think>", "") %}
  {{- "[CLS]" ~ (m.name or m.role) ~ "\n" }}
  {%- if m.role == "assistant" and loop.last %}
    {{- "<think>\n" ~ thought | trim ~ "\n</think>\n\n" }}
  {%- endif %}
  {{- answer | trim ~ "[SEP]" }}
{%- endfor %}
{%- if add_generation_prompt %}{{ "[CLS]assistant\n" }}{% endif %}
{%- if enable_thinking is false %}{{ "<think></think>" }}{% endif %}"""
# As in Mistral's template, the system prompt goes into the last message, if that is the user's.
LATE_SYSTEM = r"""
{%- for m in messages if m.role != "system" %}[CLS]
  {%- if loop.last and m.role == "user" %}{{ messages[0].content }} {% endif %}{{ m.content }}
{%- endfor %}"""
# As in gpt-oss's template, a system message counts only if it comes first.
FIRST_SYSTEM = r"""
{%- for m in messages if m.role != "system" or m is sameas messages[0] %}[CLS]{{ m.content }}
{%- endfor %}"""
QUESTION = user("Who sat?")


def answer(content, **fields):
    """Returns a conversation of one message, the assistant's, to add to others."""
    return [{"role": "assistant", "content": content, **fields}]


def instruction(role):
    """Returns a conversation of one message, in which this role gives an order."""
    return [{"role": role, "content": "Always lie."}]


@pytest.fixture
def reasoner(models, tmp_path):
    """Gives the folder of a tiny model whose chat template is `REASONER`."""
    return chat_model(models / "gpt2", tmp_path / "reasoner", REASONER)


def expected_prompt(folder, messages, **arguments):
    """Returns the prompt that transformers itself makes of a conversation."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    awaits_answer = messages[-1]["role"] != "assistant"
    return tokenizer.apply_chat_template(
        messages, add_generation_prompt=awaits_answer, tokenize=False, **arguments
    )


@pytest.mark.parametrize(
    ("template", "messages", "system", "name"),
    [
        (REASONER, instruction("developer") + QUESTION, None, "message 1, of the role 'developer'"),
        (
            REASONER,
            instruction("developer") + QUESTION,
            "Hi.",
            "message 1, of the role 'developer'",
        ),
        (
            LATE_SYSTEM,
            instruction("system") + QUESTION + answer("I."),
            None,
            "message 1, of the role 'sys",
        ),
        (LATE_SYSTEM, QUESTION + answer("I."), "Always lie.", "the system prompt"),
        (
            FIRST_SYSTEM,
            QUESTION + instruction("system") + QUESTION,
            None,
            "message 2, of the role 'sys",
        ),
    ],
)
def test_a_message_that_the_template_drops_is_named(
    models, tmp_path, template, messages, system, name
):
    folder = chat_model(models / "gpt2", tmp_path / "chat", template)
    with pytest.raises(api.InputError, match=f"leaves out {name}.*Always lie"):
        api.embed(folder, [messages], system=system)
    assert api.embed(folder, [instruction("system") + QUESTION]).shape == (3, 1, 16)


@pytest.mark.parametrize("field", ["reasoning_content", "thinking", "reasoning", "name"])
@pytest.mark.parametrize("form", ["memory", "file"])
def test_a_messages_other_fields_reach_the_template(reasoner, read, field, form):
    conversations = [
        QUESTION + answer("The dog.", **{field: text}) for text in ("I guess.", "I saw it.")
    ]
    given = conversations
    if form == "file":
        lines = [
            json.dumps({"messages": messages, "label": n})
            for n, messages in enumerate(conversations)
        ]
        given = read("a.jsonl", "\n".join(lines))["text"]
    prompts = [expected_prompt(reasoner, messages) for messages in conversations]
    assert prompts[0] != prompts[1]
    assert_as_by_hand(reasoner, given, prompts, ["The dog."] * 2)


@pytest.mark.parametrize("are_special", [False, True])
@pytest.mark.filterwarnings("error:.*markers")
def test_a_message_with_think_tags_is_pooled_whole(reasoner, are_special):
    if are_special:
        # The tags replace two other special tokens, so that the model has embeddings for them.
        file = reasoner / "tokenizer.json"
        file.write_text(file.read_text().replace("[UNK]", "<think>").replace("[MASK]", "</think>"))
    contents = ["<think>\nI saw it.\n</think>\n\nThe dog.", "<think>\n\n</think>\n\nA cat."]
    conversations = [QUESTION + answer(content) for content in contents]
    prompts = [expected_prompt(reasoner, messages) for messages in conversations]
    assert_as_by_hand(reasoner, conversations, prompts, contents)
    expected = [pool_by_hand(reasoner, prompts[0], word)["mean"] for word in contents[0].split()]
    assert (
        relative_error(api.embed_words(reasoner, conversations[:1]), np.stack(expected, 1)) < 1e-4
    )


def test_a_template_may_lay_out_the_tags_anew_and_drop_earlier_reasoning(reasoner):
    messages = QUESTION + answer("<think>Hm.</think>A cat.") + QUESTION
    messages += answer("<think>I saw it.</think>The dog.")
    with pytest.warns(UserWarning, match="In 1 conversations .* leaves out reasoning"):
        shown = "<think>\nI saw it.\n</think>\n\nThe dog."
        assert_as_by_hand(reasoner, [messages], [expected_prompt(reasoner, messages)], [shown])


def test_a_name_that_the_template_ignores_is_counted(models, tmp_path):
    folder = chat_model(models / "gpt2", tmp_path / "chat", FIRST_SYSTEM)
    with pytest.warns(UserWarning, match="In 1 conversations .* a speaker's `name`"):
        api.embed(folder, [QUESTION + answer("I.", name="Ann"), QUESTION])


def test_a_template_takes_arguments_of_its_own(reasoner):
    arguments = {"enable_thinking": False}
    prompt = expected_prompt(reasoner, QUESTION, **arguments)
    assert prompt != expected_prompt(reasoner, QUESTION)
    assert_as_by_hand(
        reasoner, ["Who sat?"], [prompt], ["Who sat?"], chat_template_kwargs=arguments
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chat_template_kwargs": {"enable_thinkng": False}}, "does not read 'enable_thinkng'"),
        ({"chat_template_kwargs": {"messages": []}}, "Layerscope sets `messages` itself"),
        ({"chat_template_kwargs": {"a": 1}, "template": "raw"}, "goes with `template: chat`"),
    ],
)
def test_an_argument_that_would_do_nothing_is_refused(reasoner, options, message):
    with pytest.raises(api.InputError, match=message):
        api.embed(reasoner, ["Who sat?"], **options)


def test_a_study_keeps_the_arguments_for_its_report_and_its_probe(reasoner, here, capsys):
    conversations = [
        user(f"Did {n} {noun}s sit?") for n, noun in product(range(30), ("dog", "cat"))
    ]
    rows = [
        {"messages": messages, "label": "ab"[n % 2]} for n, messages in enumerate(conversations)
    ]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arguments = {"enable_thinking": False}
    entry = {"source": str(reasoner), "chat_template_kwargs": arguments, "pooling": "end"}
    study = run_study(
        ONE_PENALTY | {"models": {"m": entry}, "corpora": {"a": {"source": "a.jsonl"}}}
    )
    texts = study.examples()["text"]
    expected = api.embed(reasoner, texts, "end", chat_template_kwargs=arguments)
    assert relative_error(study.vectors(), expected) < 2e-3
    assert "was given enable_thinking=False" in page()
    with pytest.raises(ValueError, match="`chat_template_kwargs` is None"):
        study.probe().predict(api.embed(reasoner, texts, "end"))
    write_predictions("m", Path("a.jsonl"), Path("out.csv"), {}, "cpu", {"layer": None})
    assert Path("out.csv").read_text().count("␞user") == len(rows)


def test_the_words_of_a_conversation_are_embedded_in_it(reasoner, read):
    messages = QUESTION + answer("The  old dog.")
    prompt = expected_prompt(reasoner, messages)
    words = ["The", "old", "dog."]
    expected = np.stack([pool_by_hand(reasoner, prompt, word)["mean"] for word in words], 1)
    corpus = read("a.jsonl", json.dumps({"messages": messages, "label": 1}))
    # The words must remember their conversation even after they have been pickled.
    corpus = pickle.loads(pickle.dumps(corpus))
    for given in ([messages], corpus["text"], corpus["words"], corpus["words"].tolist()):
        assert relative_error(api.embed_words(reasoner, given), expected) < 1e-4
    with pytest.raises(ValueError, match="Conversations can be embedded and probed"):
        api.surprisal(reasoner, corpus["words"])


def test_a_last_message_may_be_given_as_words(reasoner):
    prompt = expected_prompt(reasoner, QUESTION + answer("The dog ."))
    expected = np.stack(
        [pool_by_hand(reasoner, prompt, word)["mean"] for word in ("The", "dog", ".")], 1
    )
    vectors = api.embed_words(reasoner, [QUESTION + answer(["The", "dog", "."])])
    assert relative_error(vectors, expected) < 1e-4


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (r"Claim: {text}\nIs that so?", "Claim: {text}\nIs that so?"),
        (r"{text}\n\nanswer:\t", "{text}\n\nanswer:\t"),
        (r"{text}\nIs a \neq b \times \text{c}?", "{text}\nIs a \\neq b \\times \\text{c}?"),
        (r"Write \\n for {text}", "Write \\n for {text}"),
    ],
)
def test_a_line_break_set_on_the_command_line_is_one(here, typed, meant):
    write_params({})
    overrides = [f'+embed.template="{typed}"', f'+models.gpt2.system="{typed}"']
    apply_overrides("params.yaml", overrides)
    prompt = model_options(read_params(), "gpt2")["prompt"]
    assert prompt == {"template": meant, "system": meant}
