"""What an example points at is data: texts, words, spans and pairs take one path to a probe."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.tasks.registry import BUILDERS
from pipeline.tasks.rows import write_tasks
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.stored import LABELS, ROW_COLUMNS, natural_rows, read_task, text_batches
from pipeline.tasks.task import Example, Task, TaskSet
from pipeline.tasks.treebank import Entry
from tests.synthetic_results import probe_dump, write_dump

TEXTS_FOLDER = Path("texts")
LABELS_FOLDER = Path("labels")
SPLITS = ["train"] * 7 + ["dev"] + ["test"] * 2


@pytest.fixture(autouse=True)
def in_a_study(tmp_path, monkeypatch):
    """Run each test in an empty folder."""
    monkeypatch.chdir(tmp_path)


def write_and_list_rows(task_set):
    """Write the tasks, and return the text that each row of their dump would stand for."""
    write_tasks(task_set, CorpusInfo("test"), "word", TEXTS_FOLDER, LABELS_FOLDER)
    rows = []
    for batch in text_batches(TEXTS_FOLDER):
        if batch.spans is None:
            rows += batch.texts
            continue
        for text, spans in zip(batch.texts, batch.spans, strict=True):
            rows += [text[start:end] for start, end in spans]
    return rows


def tasks_from_rules(sentences, **rules):
    """Make a task of each rule, which maps the words of a sentence to a label and its ranges."""
    sentence_by_text = {sentence.text: sentence for sentence in sentences}
    task_set = TaskSet(unlabelled=list(sentence_by_text), sentences=sentence_by_text)
    for name, rule in rules.items():
        examples = []
        for number, (text, sentence) in enumerate(sentence_by_text.items()):
            label, ranges = rule(sentence.words)
            examples.append(Example(text, str(label), text, SPLITS[number % 10], ranges))
        task_set.add(Task(name, examples))
    return task_set


def digit_sentences(count):
    """Make sentences of six random digits."""
    digits = np.random.default_rng(0).integers(10, size=(count, 6))
    return [Sentence.from_words(row) for row in digits.astype(str).tolist()]


def test_each_range_is_a_row_and_similarity_sees_the_words_alone():
    sentences = digit_sentences(200)
    task_set = tasks_from_rules(
        sentences,
        word=lambda words: (words[2], ((2, 3),)),
        span=lambda words: (" ".join(words[1:4]), ((1, 4),)),
        pair=lambda words: (f"{words[4]} {words[5]}\t{words[0]}", ((4, 6), (0, 1))),
    )
    rows = write_and_list_rows(task_set)
    # Each sentence has six words, and two ranges of several words.
    assert len(rows) == 200 * (6 + 2)

    for task in LABELS.read(LABELS_FOLDER).tasks:
        table = read_task(LABELS_FOLDER, task)
        row_texts = table[list(ROW_COLUMNS[: task.ranges])].map(rows.__getitem__)
        assert list(row_texts.agg("\t".join, axis=1)) == list(table["label"])
        assert list(table["form"]) == list(table["label"])

    words = []
    for sentence in sentences:
        words += sentence.words
    assert sorted(rows[row] for row in natural_rows(LABELS_FOLDER)) == sorted(words)


def test_a_pair_is_probed_on_both_of_its_ranges():
    def second_exceeds_fifth(words):
        """Give a label that depends on two words."""
        return int(words[1]) > int(words[4])

    task_set = tasks_from_rules(
        digit_sentences(600),
        both=lambda words: (second_exceeds_fifth(words), ((1, 2), (4, 5))),
        one=lambda words: (second_exceeds_fifth(words), ((1, 2), (5, 6))),
    )
    # In each of two layers, the vector of a word is its digit.
    digits = np.array(write_and_list_rows(task_set), np.float32)
    write_dump(Path("dump"), digits[None, :, None].repeat(2, 0), texts=TEXTS_FOLDER)
    probe_dump(Path("dump"), LABELS_FOLDER, Path("results"))

    accuracy = {}
    for task in json.loads(Path("results/manifest.json").read_text())["tasks"]:
        answers = pd.read_parquet(f"results/{task['file']}_predictions.parquet")
        is_right = answers["gold"].astype(str) == answers["predicted"].astype(str)
        accuracy[task["name"]] = is_right.groupby(answers["condition"]).mean()
    assert accuracy["both"]["task"] == 1
    assert accuracy["one"]["task"] < 0.85
    assert {"control", "word_identity", "length", "majority"} < set(accuracy["both"].index)


def shouting(treebank):
    """Build a task that alters every other text, and does not say so."""
    examples = []
    for number, entry in enumerate(treebank):
        label = number % 2
        text = f"{entry.text} !" if label else entry.text
        examples.append(Example(text, str(label), entry.group, SPLITS[number // 2 % 10]))
    return Task("Shout", examples)


def test_no_altered_text_reaches_similarity_whichever_task_made_it(monkeypatch):
    monkeypatch.setitem(BUILDERS.entries, "Shout", f"{__name__}:shouting")
    sentences = list(generate(600, 0))
    settings = TaskSettings(build=["Shout", "BShift"], max_examples=120)
    rows = write_and_list_rows(sentence_tasks(sentences, CorpusInfo("sample"), settings))

    real_texts = {Entry(sentence).text for sentence in sentences}
    shouted_texts = [text for text in rows if text.endswith(" !") and text not in real_texts]
    assert len(shouted_texts) > 100
    assert {rows[row] for row in natural_rows(LABELS_FOLDER)} == real_texts & set(rows)


def test_sentevals_altered_lines_are_left_out_too():
    lines = []
    for number in range(60):
        split = ("tr", "va", "te")[number % 3]
        label = "OI"[number % 2]
        lines.append(f"{split}\t{label}\tline {number}\n")
    Path("bigram_shift.txt").write_text("".join(lines))

    sentences = [
        Sentence.from_text(row.text, split=row.split, labels={row.task: row.label})
        for row in api.read_corpus("bigram_shift.txt").itertuples()
    ]
    info = CorpusInfo("files", formats=["senteval"], labels=["BShift"])
    rows = write_and_list_rows(sentence_tasks(sentences, info, TaskSettings()))
    originals = {f"line {number}" for number in range(0, 60, 2)}
    assert {rows[row] for row in natural_rows(LABELS_FOLDER)} == originals
