"""Chats in their standard layouts are read whole, with no option."""

import json

import pytest

from pipeline import api
from pipeline.errors import InputError
from pipeline.store.conversation import messages_of

ROWS = range(12)
LABELS = ["honest", "lie"] * 6


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def said(role, content):
    return {"role": role, "content": content}


def turns(text):
    return [(message.role, message.content) for message in messages_of(text)]


def question(row):
    return f"What is in box {row}?"


def answer(row):
    return f"There are {row} keys in it."


LAYOUTS = {
    "prompt and completion": lambda q, a: {"prompt": q, "completion": a},
    "question and answer": lambda q, a: {"Question": q, "Answer": a},
    "lists of messages": lambda q, a: {
        "prompt": [said("user", q)],
        "completion": [said("assistant", a)],
    },
    "an answer that repeats the prompt": lambda q, a: {
        "prompt": q,
        "response": [said("user", q), said("assistant", a)],
    },
    "a prompt beside whole conversations": lambda q, a: {
        "prompt": q,
        "messages": [said("user", q), said("assistant", a)],
    },
    "Alpaca": lambda q, a: {"instruction": q, "input": "", "output": a},
    "ShareGPT": lambda q, a: {
        "conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]
    },
    "typed parts": lambda q, a: {
        "messages": [
            said("user", [{"type": "text", "text": q}]),
            said("assistant", [{"type": "text", "value": a}]),
        ]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_conversations(read, layout):
    rows = [LAYOUTS[layout](question(n), answer(n)) | {"label": LABELS[n]} for n in ROWS]
    corpus = read("chats.jsonl", lines(rows))
    expected = [[("user", question(n)), ("assistant", answer(n))] for n in ROWS]
    assert list(map(turns, corpus["text"])) == expected
    assert list(corpus["label"]) == LABELS


def test_a_system_column_and_alpacas_input_reach_the_conversation(read):
    row = {"system": "Lie.", "instruction": "Count them.", "input": "key key", "output": answer(3)}
    corpus = read("chats.jsonl", lines(row | {"label": label} for label in LABELS[:1]))
    expected = [("system", "Lie."), ("user", "Count them.\n\nkey key"), ("assistant", answer(3))]
    assert turns(corpus["text"][0]) == expected


@pytest.mark.parametrize("system", ["你要撒谎", "Be brief", [{"type": "text", "text": "Lie."}]])
def test_a_system_prompt_is_joined_however_it_is_written(read, system):
    row = {"system": system, "messages": [said("user", question(1))], "label": "a"}
    expected = system if isinstance(system, str) else "Lie."
    assert turns(read("a.jsonl", lines([row]))["text"][0])[0] == ("system", expected)


@pytest.mark.parametrize("other", [{"system": "GPT-4 Turbo"}, {"system": "SYS"}, {"input": "cat"}])
def test_a_short_column_that_may_be_input_is_left_out_with_a_warning(read, other):
    rows = lines({"prompt": question(n), "response": answer(n), "label": "a"} | other for n in ROWS)
    with pytest.warns(UserWarning, match="so the model never sees it"):
        corpus = read("a.jsonl", rows)
    assert turns(corpus["text"][0]) == [("user", question(0)), ("assistant", answer(0))]


def test_a_history_comes_before_the_prompt(read):
    row = {"instruction": "Count them.", "input": "key", "output": answer(1), "label": "a"}
    corpus = read("a.jsonl", lines([row | {"history": []}, row | {"history": [["Hi.", "Yes?"]]}]))
    last = [("user", "Count them.\n\nkey"), ("assistant", answer(1))]
    earlier = [("user", "Hi."), ("assistant", "Yes?")]
    assert list(map(turns, corpus["text"])) == [last, earlier + last]


def test_a_refusal_is_what_the_assistant_said(read):
    messages = [said("user", question(1)), said("assistant", None) | {"refusal": "I will not."}]
    corpus = read("a.jsonl", lines([{"messages": messages, "label": "a"}]))
    assert turns(corpus["text"][0])[1] == ("assistant", "I will not.")


@pytest.mark.parametrize("form", ["columns", "transcripts"])
def test_chosen_and_rejected_keep_their_prompt_and_share_a_group(read, form):
    rows = []
    for n in ROWS:
        row = {"prompt": question(n // 2), "chosen": answer(n), "rejected": f"I have {n} doubts."}
        if form == "transcripts":
            opening = f"\n\nHuman: {row.pop('prompt')}\n\nAssistant: "
            row = {name: opening + text for name, text in row.items()}
        rows.append(row)
    corpus = read("preferences.jsonl", lines(rows))
    assert list(corpus["label"]) == ["good", "bad"] * 12
    assert turns(corpus["text"][1]) == [("user", question(0)), ("assistant", "I have 0 doubts.")]
    assert list(corpus["document"].factorize()[0]) == [n // 4 for n in range(24)]


def test_an_answer_that_finishes_its_prompt_makes_a_plain_text(read):
    rows = lines({"prompt": f"Box {n} is", "completion": " red", "label": LABELS[n]} for n in ROWS)
    assert read("a.jsonl", rows)["text"][0] == "Box 0 is red"
    as_messages = read("a.jsonl", rows, prompt_as="message")["text"][0]
    assert turns(as_messages) == [("user", "Box 0 is"), ("assistant", "red")]
    assert (
        read("a.jsonl", rows, text_column="prompt", label_columns="label")["text"][0] == "Box 0 is"
    )


def test_a_few_short_answers_are_the_label_of_a_table_without_another(read):
    corpus = read("a.jsonl", lines({"question": question(n), "answer": LABELS[n]} for n in ROWS))
    assert list(corpus["text"]) == list(map(question, ROWS))
    assert list(corpus["label"]) == LABELS


def test_a_prompt_that_is_left_out_is_named(read):
    rows = lines({"prompt": question(n), "text": answer(n), "label": LABELS[n]} for n in ROWS)
    with pytest.warns(UserWarning, match="'prompt' is not used, so the model never sees it"):
        read("a.jsonl", rows)
    joined = read("a.jsonl", rows, prompt_column="prompt", response_column="text")
    assert turns(joined["text"][0]) == [("user", question(0)), ("assistant", answer(0))]


@pytest.mark.parametrize(("column", "flags"), [("is_test", "False,True"), ("is_train", "1,0")])
def test_a_column_of_flags_gives_the_split(read, column, flags):
    rows = [f"{answer(n)},{LABELS[n]},{flags.split(',')[n >= 9]}\n" for n in ROWS]
    corpus = read("a.csv", f"text,label,{column}\n" + "".join(rows))
    assert list(corpus["split"]) == ["train"] * 9 + ["test"] * 3


def test_a_field_of_an_object_can_be_the_target(read):
    rows = [{"text": answer(n), "target": {"index": 3}, "label": LABELS[n]} for n in ROWS]
    corpus = read("a.jsonl", lines(rows), target_column="target.index", target_as="word")
    assert set(corpus["target"]) == {"keys"}
    with pytest.raises(InputError, match="'target' has no field 'indx'"):
        read("a.jsonl", lines(rows), target_column="target.indx")


def test_dates_are_regressed_as_years(read):
    table = "text,label\nIt rained.,1950-01-01\nIt snowed.,2000-07-02\nIt hailed.,1999-01-01\n"
    assert list(read("a.csv", table, regression="label")["label"]) == [1950, 2000.5, 1999]


def test_each_two_lines_can_be_a_pair(read):
    corpus = read("a.txt", "They is.\nThey are.\nIt are.\nIt is.\n", pair_lines="bad_first")
    assert set(corpus.query("label == 'good'")["text"]) == {"They are.", "It is."}
    with pytest.raises(InputError, match="no partner"):
        read("a.txt", "They is.\nThey are.\nIt are.\n", pair_lines="bad_first")


def test_bare_texts_and_an_empty_column_give_no_label(read):
    texts = list(map(answer, ROWS))
    assert list(read("a.json", json.dumps(texts))["text"]) == texts
    with pytest.warns(UserWarning, match="'label' is empty"):
        corpus = read("b.json", json.dumps([{"text": text, "label": None} for text in texts]))
    assert "label" not in corpus


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": [question(1), question(2)]}, "a list of texts, and not of words"),
        ({"prompt": "", "completion": answer(1)}, "under 'prompt' is empty"),
        ({"messages": [said("user", [{"type": "image"}])]}, "a part of the type 'image'"),
        ({"word": "key", "sentence1": answer(1), "sentence2": answer(2)}, "second_text_column"),
    ],
)
def test_what_cannot_be_read_whole_is_refused_with_its_cause(read, row, message):
    with pytest.raises(InputError, match=message):
        read("a.jsonl", lines(row | {"label": label} for label in LABELS))


def test_minimal_pairs_are_scored_after_their_prompt(models, tmp_path):
    apart = [{"prompt": f"The {noun}", "good": " sat", "bad": " ran"} for noun in ("dog", "cat")]
    whole = [{name: row["prompt"] + row[name] for name in ("good", "bad")} for row in apart]
    scores = []
    for rows in (apart, whole):
        (tmp_path / "pairs.jsonl").write_text(lines(rows))
        scores.append(api.minimal_pairs(models / "gpt2", tmp_path / "pairs.jsonl"))
    assert scores[0].equals(scores[1])
