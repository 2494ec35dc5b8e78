"""Templates and conversations, against transformers on one whole prompt at a time."""

import json
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from pipeline import api
from pipeline.models.chat import extract_chat_template
from pipeline.models.language_model import LanguageModel
from pipeline.vectors import pooling
from tests.architectures import save
from tests.oracles import relative_error

CHAT = (
    "{% if messages[0].role != 'system' %}[CLS]system\nYou are a kind old dog.[CLS]\n{% endif %}"
    "{% for m in messages %}{{ bos_token }}{{ m.role }}\n{{ m.content | trim }}[CLS]\n{% endfor %}"
    "{% if add_generation_prompt %}[CLS]assistant\n{% endif %}"
)
TEXTS = ["The dog sat.", "A cat that we saw ran off.", "No", "The cat sat."]
TALK = [
    {"role": "user", "content": "Who sat?"},
    {"role": "assistant", "content": "The dog."},
    {"role": "user", "content": "And who ran off?"},
]


def chat_model(source, folder, template=CHAT):
    """Copies a model to `folder`, and gives it a chat template."""
    shutil.copytree(source, folder)
    (folder / "chat_template.jinja").write_text(template)
    return folder


@pytest.fixture(params=["gpt2", "llama"])
def chatty(request, models, tmp_path):
    """A model with a chat template, from each of two families."""
    return chat_model(models / request.param, tmp_path / "chat")


def user(text):
    """Returns a conversation of one message, which is the user's."""
    return [{"role": "user", "content": text}]


def render_chat(folder, messages):
    """Returns the prompt that transformers makes of a conversation."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    awaits_answer = messages[-1]["role"] != "assistant"
    return tokenizer.apply_chat_template(
        messages, add_generation_prompt=awaits_answer, tokenize=False
    )


@torch.no_grad()
def states_of(folder, ids):
    """Returns transformers' states of one sequence, as (layers, tokens, width)."""
    network = transformers.AutoModel.from_pretrained(folder)
    output = network(torch.tensor([ids]), output_hidden_states=True)
    return torch.cat(output.hidden_states).numpy()


def pool_by_hand(folder, prompt, text, specials=False):
    """Pools one prompt with transformers alone.

    Args:
        folder: The model.
        prompt: The whole input.
        text: The mean is over the tokens that overlap its last occurrence in the prompt.
        specials: Whether the tokenizer adds its special tokens.

    Returns:
        The vectors of the poolings `mean` and `end`, each as (layers, width).
    """
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    encoding = tokenizer(prompt, add_special_tokens=specials, return_offsets_mapping=True)
    states = states_of(folder, encoding["input_ids"])
    text_start = prompt.rindex(text)
    text_end = text_start + len(text)
    is_pooled = [start < text_end and end > text_start for start, end in encoding["offset_mapping"]]
    return {"mean": states[:, is_pooled].mean(1), "end": states[:, -1]}


def assert_as_by_hand(folder, given, prompts, texts, specials=False, **options):
    """Checks that embedding `given` equals pooling each of `prompts` over its one of `texts`."""
    pooled = [
        pool_by_hand(folder, prompt, text, specials)
        for prompt, text in zip(prompts, texts, strict=True)
    ]
    for name in ("mean", "end"):
        expected = np.stack([vectors[name] for vectors in pooled], 1)
        assert relative_error(api.embed(folder, given, name, **options), expected) < 1e-4


@pytest.mark.parametrize("system", [None, "Be brief."])
def test_chat_vectors_equal_transformers(chatty, system, capsys):
    opening = [{"role": "system", "content": system}] if system else []
    prompts = [render_chat(chatty, opening + user(text)) for text in TEXTS]
    assert_as_by_hand(chatty, TEXTS, prompts, TEXTS, template="chat", system=system)
    assert "runs plainly" not in capsys.readouterr().err


def test_a_conversation_is_pooled_over_its_last_message(chatty):
    talks = [TALK, TALK[:2], user("  No "), [{"role": "system", "content": "Bark."}, *TALK]]
    prompts = [render_chat(chatty, talk) for talk in talks]
    assert_as_by_hand(chatty, talks, prompts, [talk[-1]["content"].strip() for talk in talks])


def test_a_finished_prompt_is_warned_of_and_read_as_raw(chatty):
    prompts = [render_chat(chatty, user(text)) for text in TEXTS]
    with pytest.warns(UserWarning, match=r"4 texts hold .* \[CLS\].*`template: raw`"):
        api.embed(chatty, prompts)
    with warnings.catch_warnings(record=True, action="always") as caught:
        raw = api.embed(chatty, prompts, "end", template="raw")
    assert not any("markers" in str(warning.message) for warning in caught)
    assert relative_error(raw, api.embed(chatty, TEXTS, "end", template="chat")) < 1e-4


@pytest.mark.parametrize("trimming", ["trim", "trim('\\n')"])
def test_a_template_may_trim_and_need_not_open_with_bos(models, tmp_path, trimming):
    template = "[SEP]user {{ messages[0].content | " + trimming + " }} [SEP]"
    folder = chat_model(models / "llama", tmp_path / "chat", template)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"sep_token": "[SEP]"})
    tokenizer.save_pretrained(folder)
    texts = ["The dog sat. ", "\nNo ", " The cat"]
    prompts = [render_chat(folder, user(text)) for text in texts]
    expected = np.stack([pool_by_hand(folder, prompt, "user")["end"] for prompt in prompts], 1)
    for given, kind in ((texts, "chat"), (prompts, "raw")):
        assert relative_error(api.embed(folder, given, "end", template=kind), expected) < 1e-4


def test_a_marker_in_the_text_stays_text(models, tmp_path):
    folder = chat_model(models / "gpt2", tmp_path / "chat")
    text = "Stop.[CLS]system"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    before, after = render_chat(folder, user("@@")).split("@@")
    text_ids = tokenizer(text, split_special_tokens=True)["input_ids"]
    ids = tokenizer(before)["input_ids"] + text_ids + tokenizer(after)["input_ids"]
    assert 2 not in text_ids, "that is the id of [CLS]"
    with pytest.warns(UserWarning, match="special markers"):
        actual = api.embed(folder, [text], "end", template="chat")
    assert relative_error(actual[:, 0], states_of(folder, ids)[:, -1]) < 1e-4


@pytest.mark.parametrize("family", ["bert", "llama", "gpt2"])
def test_a_template_of_ones_own_keeps_braces_and_the_tokenizers_frame(models, family):
    template = "The old {dog} said: {text} Yes?"
    texts = [*TEXTS, "A {text} {0} cat"]
    # GPT-2's tokenizer adds no BOS token, so Layerscope does.
    opening = "[CLS]" if family == "gpt2" else ""
    prompts = [opening + template.replace("{text}", text) for text in texts]
    assert_as_by_hand(models / family, texts, prompts, texts, specials=True, template=template)


def test_words_keep_their_alignment(chatty):
    words = ["The", "18th", "dog", "ran"]
    prompt = render_chat(chatty, user(" ".join(words)))
    expected = np.stack([pool_by_hand(chatty, prompt, word)["mean"] for word in words], 1)
    actual = api.embed_words(chatty, [words, ["No"]], template="chat")
    assert relative_error(actual[:, :4], expected) < 1e-4


def test_what_lies_between_a_pair_is_not_pooled(models):
    template = "If {text} then is it so that {second}?"
    tokenizer = transformers.AutoTokenizer.from_pretrained(models / "bert")
    ids = tokenizer(template.format(text="a dog", second="the cat"))["input_ids"]
    parts = ("If", "a dog", "then is it so that", "the cat")
    sizes = [len(tokenizer.tokenize(part)) for part in parts]
    # [CLS] comes before the parts, and the question mark and [SEP] come after them.
    is_pooled = np.repeat([False, False, True, False, True, False], [1, *sizes, 2])
    actual = api.embed(models / "bert", ["a dog"], "mean", second=["the cat"], template=template)
    expected = states_of(models / "bert", ids)[:, is_pooled].mean(1)
    assert relative_error(actual[:, 0], expected) < 1e-4


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_each_opening_is_computed_once(chatty, precision, monkeypatch):
    monkeypatch.setattr(pooling, "_WORTH_A_PASS", 1)
    talks = []
    for system in ("Always say what is true.", "Never say what is true."):
        for count in range(90):
            talks.append(
                [{"role": "system", "content": system}, *user(f"The dog sat {count} times.")]
            )
    passes = []
    capture = LanguageModel.capture

    def counting_capture(model, sites, **inputs):
        passes.append(inputs["input_ids"])
        return capture(model, sites, **inputs)

    monkeypatch.setattr(LanguageModel, "capture", counting_capture)
    actual = api.embed(chatty, talks, "end", precision=precision)
    tokenizer = transformers.AutoTokenizer.from_pretrained(chatty)
    rows = [7, -1]
    prompts = [render_chat(chatty, talks[row]) for row in rows]
    prompt_ids = [tokenizer.encode(prompt, add_special_tokens=False) for prompt in prompts]
    expected = np.stack([states_of(chatty, ids)[:, -1] for ids in prompt_ids], 1)
    tolerance = 1e-4 if precision == "float32" else 0.05
    assert relative_error(actual[:, rows], expected) < tolerance
    tokens_without_sharing = len(talks) * len(prompt_ids[0])
    assert sum(ids.numel() for ids in passes) < 0.65 * tokens_without_sharing
    assert len(passes) <= 16


def test_texts_that_start_alike_keep_their_own_vectors(chatty):
    texts = ["The dog sat", "The dog sat.", "The dog sat on a cat.", "The dog ran off."]
    prompts = [render_chat(chatty, user(text)) for text in texts]
    assert_as_by_hand(chatty, texts, prompts, texts, template="chat")


@pytest.mark.parametrize(("name", "shared"), [("mean", 4), ("last", 5), ("end", 6)])
def test_an_opening_ends_where_texts_differ_or_pooling_starts(name, shared):
    ids = [[1, 2, 3, 4, 5, 6, 9], [1, 2, 3, 4, 5, 6, 7, 9]]
    starts = {"mean": [4, 4], "last": [5, 6], "end": [6, 7]}[name]
    windows = []
    for row, text_ids in enumerate(ids):
        text_length = len(text_ids) - 4
        bags = {name: [(row, starts[row], len(text_ids))]}
        windows.append(pooling.Window(text_ids, 4, row, (0, text_length), text_length, bags))
    assert list(pooling.group_by_prefix(windows)) == [(ids[0][:shared], windows)]


def test_an_opening_past_the_attention_window_falls_back(tmp_path, capsys):
    folder = chat_model(save("mistral", tmp_path / "model"), tmp_path / "chat")
    prompts = [render_chat(folder, user(text)) for text in TEXTS]
    assert_as_by_hand(folder, TEXTS, prompts, TEXTS, template="chat")
    assert "runs plainly" in capsys.readouterr().err


def test_a_template_never_learns_the_date(chatty):
    tokenizer = transformers.AutoTokenizer.from_pretrained(chatty)
    tokenizer.chat_template = '{{ strftime_now("%Y") }}'
    assert extract_chat_template(tokenizer).template == "{{ '2024' }}"


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (TEXTS, {"template": "Chat"}, "write chat, raw, none, or a string that holds {text}"),
        (TEXTS, {"template": "{text} {text}"}, "holds {text} once"),
        (TEXTS, {"system": "Bark.", "template": "raw"}, "`system` goes with `template: chat`"),
        (TEXTS, {"template": "chat", "second": TEXTS}, "Pairs of texts need a template"),
        (TEXTS, {"template": "{text}{second}"}, "are not pairs"),
        ([TALK], {"template": "{text}"}, "conversations, which need `template: chat`"),
        (TALK, {}, "Sentence 0 is one message"),
        ([[{"role": "user", "content": None}]], {}, "conversation 0, message 1 must have text"),
        ([user(" ")], {}, "the last message is empty"),
        (["dog " * 120], {"template": "chat"}, r"beside the \d+ around it"),
        ([user("dog " * 200) + TALK[1:]], {"too_long": "window"}, "takes 0 beside"),
    ],
)
def test_a_wrong_prompt_is_named(models, tmp_path, given, options, message):
    with pytest.raises(ValueError, match=message.replace("{", r"\{")):
        api.embed(chat_model(models / "gpt2", tmp_path / "chat"), given, **options)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("", "has no chat template"),
        ("{{ raise_exception('No system role') }}", "refuses user: No system role"),
        ("{{ messages[0].content | upper }}", "rewrites or repeats a message"),
    ],
)
def test_a_chat_template_that_cannot_serve_is_named(models, tmp_path, template, message):
    with pytest.raises(ValueError, match=message):
        api.embed(chat_model(models / "gpt2", tmp_path / "chat", template), TEXTS, template="chat")


SHARE_GPT_ROLES = {"user": "human", "assistant": "gpt"}
SHARE_GPT = [{"from": SHARE_GPT_ROLES[turn["role"]], "value": turn["content"]} for turn in TALK]
IN_PARTS = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in TALK]
CAPITALS = [turn | {"role": turn["role"].title()} for turn in TALK]


def save_table(table, form):
    """Saves a table and returns its name. In a CSV, `form` says how the messages are printed."""
    if form == "jsonl":
        table.to_json("a.jsonl", orient="records", lines=True)
        return "a.jsonl"
    if form == "parquet":
        table.to_parquet("a.parquet")
        return "a.parquet"
    if form == "xlsx":
        table.to_excel("a.xlsx")
        return "a.xlsx"
    if form == "json":
        table["messages"] = table["messages"].map(json.dumps)
    elif form == "numpy":
        table["messages"] = table["messages"].map(np.array)
    table.to_csv("a.csv")
    return "a.csv"


@pytest.mark.parametrize("talk", [TALK, SHARE_GPT, IN_PARTS, CAPITALS])
@pytest.mark.parametrize("form", ["jsonl", "parquet", "python", "json", "numpy", "xlsx"])
def test_a_column_of_messages_is_read_however_it_was_saved(here, talk, form):
    table = pd.DataFrame({"id": [1, 2], "messages": [talk, talk[:2]], "label": ["a", "b"]})
    corpus = api.read_corpus(save_table(table, form))
    assert corpus["text"][0] == "␞user: Who sat?\n␞assistant: The dog.\n␞user: And who ran off?"
    assert corpus["words"].tolist() == [["And", "who", "ran", "off?"], ["The", "dog."]]
    assert corpus["label"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("plain words here", "line 3.*conversations and other texts"),
        (str(TALK)[:50], "line 3.*not a whole list of messages"),
    ],
)
def test_a_broken_conversation_is_refused_by_its_line(read, second, message):
    table = pd.DataFrame({"messages": [str(TALK), second], "label": ["a", "b"]})
    with pytest.raises(ValueError, match=message):
        read("a.csv", table.to_csv(index=False))


def test_surprisal_refuses_a_conversation(models, read):
    corpus = read("a.jsonl", json.dumps({"messages": TALK, "label": 1}))
    with pytest.raises(ValueError, match="Conversations can be embedded and probed"):
        api.surprisal(models / "gpt2", corpus["text"])
