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
from pipeline.models.chat import chat_of
from pipeline.models.language_model import LanguageModel
from pipeline.vectors import pooling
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
    shutil.copytree(source, folder)
    (folder / "chat_template.jinja").write_text(template)
    return folder


@pytest.fixture(params=["gpt2", "llama"])
def chatty(request, models, tmp_path):
    return chat_model(models / request.param, tmp_path / "chat")


def user(text):
    return [{"role": "user", "content": text}]


def rendered(folder, messages):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    asks = messages[-1]["role"] != "assistant"
    return tokenizer.apply_chat_template(messages, add_generation_prompt=asks, tokenize=False)


@torch.no_grad()
def states_of(folder, ids):
    network = transformers.AutoModel.from_pretrained(folder)
    return torch.cat(network(torch.tensor([ids]), output_hidden_states=True).hidden_states).numpy()


def by_hand(folder, prompt, text, specials=False):
    """The mean over the tokens that hold any of the prompt's last `text`, and its last token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    encoding = tokenizer(prompt, add_special_tokens=specials, return_offsets_mapping=True)
    states, start = states_of(folder, encoding["input_ids"]), prompt.rindex(text)
    own = [a < start + len(text) and b > start for a, b in encoding["offset_mapping"]]
    return {"mean": states[:, own].mean(1), "end": states[:, -1]}


def assert_as_by_hand(folder, given, prompts, texts, specials=False, **options):
    expected = [by_hand(folder, *pair, specials) for pair in zip(prompts, texts, strict=True)]
    for name in ("mean", "end"):
        found = api.embed(folder, given, name, **options)
        assert relative_error(found, np.stack([own[name] for own in expected], 1)) < 1e-4


@pytest.mark.parametrize("system", [None, "Be brief."])
def test_chat_vectors_equal_transformers(chatty, system, capsys):
    opening = [{"role": "system", "content": system}] if system else []
    prompts = [rendered(chatty, opening + user(text)) for text in TEXTS]
    assert_as_by_hand(chatty, TEXTS, prompts, TEXTS, template="chat", system=system)
    assert "runs plainly" not in capsys.readouterr().err


def test_a_conversation_is_pooled_over_its_last_message(chatty):
    talks = [TALK, TALK[:2], user("  No "), [{"role": "system", "content": "Bark."}, *TALK]]
    prompts = [rendered(chatty, talk) for talk in talks]
    assert_as_by_hand(chatty, talks, prompts, [talk[-1]["content"].strip() for talk in talks])


def test_a_finished_prompt_is_warned_of_and_read_as_raw(chatty):
    prompts = [rendered(chatty, user(text)) for text in TEXTS]
    with pytest.warns(UserWarning, match=r"4 texts hold .* \[CLS\].*`template: raw`"):
        api.embed(chatty, prompts)
    with warnings.catch_warnings(record=True, action="always") as said:
        raw = api.embed(chatty, prompts, "end", template="raw")
    assert not any("markers" in str(warning.message) for warning in said)
    assert relative_error(raw, api.embed(chatty, TEXTS, "end", template="chat")) < 1e-4


@pytest.mark.parametrize("trimming", ["trim", "trim('\\n')"])
def test_a_template_may_trim_and_need_not_open_with_bos(models, tmp_path, trimming):
    template = "[SEP]user {{ messages[0].content | " + trimming + " }} [SEP]"
    folder = chat_model(models / "llama", tmp_path / "chat", template)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"sep_token": "[SEP]"})
    tokenizer.save_pretrained(folder)
    texts = ["The dog sat. ", "\nNo ", " The cat"]
    prompts = [rendered(folder, user(text)) for text in texts]
    expected = np.stack([by_hand(folder, prompt, "user")["end"] for prompt in prompts], 1)
    for given, kind in ((texts, "chat"), (prompts, "raw")):
        assert relative_error(api.embed(folder, given, "end", template=kind), expected) < 1e-4


def test_a_marker_in_the_text_stays_text(models, tmp_path):
    folder, text = chat_model(models / "gpt2", tmp_path / "chat"), "Stop.[CLS]system"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    before, after = rendered(folder, user("@@")).split("@@")
    own = tokenizer(text, split_special_tokens=True)["input_ids"]
    ids = tokenizer(before)["input_ids"] + own + tokenizer(after)["input_ids"]
    assert 2 not in own
    with pytest.warns(UserWarning, match="special markers"):
        found = api.embed(folder, [text], "end", template="chat")
    assert relative_error(found[:, 0], states_of(folder, ids)[:, -1]) < 1e-4


@pytest.mark.parametrize("family", ["bert", "llama", "gpt2"])
def test_a_template_of_ones_own_keeps_braces_and_the_tokenizers_frame(models, family):
    template, texts = "The old {dog} said: {text} Yes?", [*TEXTS, "A {text} {0} cat"]
    opening = "[CLS]" * (family == "gpt2")
    prompts = [opening + template.replace("{text}", text) for text in texts]
    assert_as_by_hand(models / family, texts, prompts, texts, True, template=template)


def test_words_keep_their_alignment(chatty):
    words = ["The", "18th", "dog", "ran"]
    prompt = rendered(chatty, user(" ".join(words)))
    expected = np.stack([by_hand(chatty, prompt, word)["mean"] for word in words], 1)
    found = api.embed_words(chatty, [words, ["No"]], template="chat")
    assert relative_error(found[:, :4], expected) < 1e-4


def test_what_lies_between_a_pair_is_not_pooled(models):
    template = "If {text} then is it so that {second}?"
    tokenizer = transformers.AutoTokenizer.from_pretrained(models / "bert")
    ids = tokenizer(template.format(text="a dog", second="the cat"))["input_ids"]
    sizes = [
        len(tokenizer.tokenize(part)) for part in ("If", "a dog", "then is it so that", "the cat")
    ]
    own = np.repeat([False, False, True, False, True, False], [1, *sizes, 2])
    found = api.embed(models / "bert", ["a dog"], "mean", second=["the cat"], template=template)
    assert relative_error(found[:, 0], states_of(models / "bert", ids)[:, own].mean(1)) < 1e-4


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_each_opening_is_computed_once(chatty, precision, monkeypatch):
    monkeypatch.setattr(pooling, "_WORTH_A_PASS", 1)
    talks = [
        [{"role": "system", "content": system}, *user(f"The dog sat {n} times.")]
        for system in ("Always say what is true.", "Never say what is true.")
        for n in range(90)
    ]
    passes, capture = [], LanguageModel.capture

    def counted(model, sites, **inputs):
        passes.append(inputs["input_ids"])
        return capture(model, sites, **inputs)

    monkeypatch.setattr(LanguageModel, "capture", counted)
    found = api.embed(chatty, talks, "end", precision=precision)
    tokenizer = transformers.AutoTokenizer.from_pretrained(chatty)
    whole = [tokenizer(rendered(chatty, talks[at]), add_special_tokens=False) for at in (7, -1)]
    expected = np.stack([states_of(chatty, own["input_ids"])[:, -1] for own in whole], 1)
    assert relative_error(found[:, [7, -1]], expected) < (1e-4 if precision == "float32" else 0.05)
    assert sum(ids.numel() for ids in passes) < 0.65 * 180 * len(whole[0]["input_ids"])
    assert len(passes) < 16


def test_texts_that_start_alike_keep_their_own_vectors(chatty):
    texts = ["The dog sat", "The dog sat.", "The dog sat on a cat.", "The dog ran off."]
    prompts = [rendered(chatty, user(text)) for text in texts]
    assert_as_by_hand(chatty, texts, prompts, texts, template="chat")


@pytest.mark.parametrize(("name", "shared"), [("mean", 4), ("last", 5), ("end", 6)])
def test_an_opening_ends_where_texts_differ_or_pooling_starts(name, shared):
    ids = [[1, 2, 3, 4, 5, 6, 9], [1, 2, 3, 4, 5, 6, 7, 9]]
    starts = {"mean": [4, 4], "last": [5, 6], "end": [6, 7]}[name]
    windows = [
        pooling.Window(own, 4, {name: [(row, start, len(own))]})
        for row, (own, start) in enumerate(zip(ids, starts, strict=True))
    ]
    assert list(pooling.by_opening(windows)) == [(ids[0][:shared], windows)]


def test_an_opening_past_the_attention_window_falls_back(tmp_path, capsys):
    from tests.architectures import save

    folder = chat_model(save("mistral", tmp_path / "model"), tmp_path / "chat")
    prompts = [rendered(folder, user(text)) for text in TEXTS]
    assert_as_by_hand(folder, TEXTS, prompts, TEXTS, template="chat")
    assert "runs plainly" in capsys.readouterr().err


def test_a_template_never_learns_the_date(chatty):
    tokenizer = transformers.AutoTokenizer.from_pretrained(chatty)
    tokenizer.chat_template = '{{ strftime_now("%Y") }}'
    assert chat_of(tokenizer).template == "{{ '2024' }}"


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
        ([[{"role": "user", "content": None}]], {}, "conversation 0, message 1 must hold text"),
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


SHARE_GPT = [
    {"from": {"user": "human", "assistant": "gpt"}[m["role"]], "value": m["content"]} for m in TALK
]
IN_PARTS = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in TALK]
CAPITALS = [m | {"role": m["role"].title()} for m in TALK]


@pytest.mark.parametrize("talk", [TALK, SHARE_GPT, IN_PARTS, CAPITALS])
@pytest.mark.parametrize("form", ["jsonl", "parquet", "python", "json", "numpy", "xlsx"])
def test_a_column_of_messages_is_read_however_it_was_saved(here, talk, form):
    table = pd.DataFrame({"id": [1, 2], "messages": [talk, talk[:2]], "label": ["a", "b"]})
    name = f"a.{form if form in ('jsonl', 'parquet', 'xlsx') else 'csv'}"
    if form in ("json", "numpy"):
        table["messages"] = table["messages"].map(json.dumps if form == "json" else np.array)
    save = {"jsonl": lambda name: table.to_json(name, orient="records", lines=True)}
    save |= {"parquet": table.to_parquet, "xlsx": table.to_excel}
    save.get(form, table.to_csv)(name)
    corpus = api.read_corpus(name)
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
