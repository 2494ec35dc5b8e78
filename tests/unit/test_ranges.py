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
from pipeline.tasks.stored import LABELS, natural_rows, read_task, text_batches
from pipeline.tasks.task import Example, Task, TaskSet
from pipeline.tasks.treebank import Entry
from tests.synthetic_results import probe_dump, write_dump

TEXTS, LABELLED = Path("texts"), Path("labels")
SPLITS = ["train"] * 7 + ["dev"] + ["test"] * 2


@pytest.fixture(autouse=True)
def in_a_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(tasks):
    """The text of each row of the dump."""
    write_tasks(tasks, CorpusInfo("test"), "word", TEXTS, LABELLED)
    return [
        text[start:end]
        for batch in text_batches(TEXTS)
        for text, spans in zip(batch.texts, batch.spans or [[(0, None)]] * 9999, strict=False)
        for start, end in spans
    ]


def pointing(sentences, **tasks):
    """Each task is a function from a sentence's words to a label and its ranges."""
    by_text = {sentence.text: sentence for sentence in sentences}
    found = TaskSet(unlabelled=list(by_text), sentences=by_text)
    for name, rule in tasks.items():
        rows = [(text, *rule(sentence.words)) for text, sentence in by_text.items()]
        examples = [
            Example(text, str(label), text, SPLITS[n % 10], ranges)
            for n, (text, label, ranges) in enumerate(rows)
        ]
        found.add(Task(name, examples))
    return found


def digit_sentences(count):
    numbers = np.random.default_rng(0).integers(10, size=(count, 6))
    return [Sentence.from_words([str(digit) for digit in row]) for row in numbers]


def test_each_range_is_a_row_and_similarity_sees_the_words_alone():
    sentences = digit_sentences(200)
    rows = written(
        pointing(
            sentences,
            word=lambda words: (words[2], ((2, 3),)),
            span=lambda words: (" ".join(words[1:4]), ((1, 4),)),
            pair=lambda words: (f"{words[4]} {words[5]}\t{words[0]}", ((4, 6), (0, 1))),
        )
    )
    assert len(rows) == 200 * (6 + 2)
    for task in LABELS.read(LABELLED).tasks:
        table = read_task(LABELLED, task)
        pointed = table[["row", "second_row"][: task.ranges]].map(rows.__getitem__)
        assert list(pointed.agg("\t".join, axis=1)) == list(table["label"]) == list(table["form"])
    words = [word for sentence in sentences for word in sentence.words]
    assert sorted(rows[row] for row in natural_rows(LABELLED)) == sorted(words)


def test_a_pair_is_probed_on_both_of_its_ranges():
    def larger(words):
        return int(words[1]) > int(words[4])

    rows = written(
        pointing(
            digit_sentences(600),
            both=lambda words: (larger(words), ((1, 2), (4, 5))),
            one=lambda words: (larger(words), ((1, 2), (5, 6))),
        )
    )
    write_dump(Path("dump"), np.array(rows, np.float32)[None, :, None].repeat(2, 0), texts=TEXTS)
    probe_dump(Path("dump"), LABELLED, Path("results"))
    accuracy = {}
    for task in json.loads(Path("results/manifest.json").read_text())["tasks"]:
        answers = pd.read_parquet(f"results/{task['file']}_predictions.parquet")
        right = answers["gold"].astype(str) == answers["predicted"].astype(str)
        accuracy[task["name"]] = right.groupby(answers["condition"]).mean()
    assert accuracy["both"]["task"] == 1
    assert accuracy["one"]["task"] < 0.85
    assert {"control", "word_identity", "length", "majority"} < set(accuracy["both"].index)


def shouting(treebank):
    """A builder that alters texts and does not say so."""
    examples = [
        Example(entry.text + " !" * (n % 2), str(n % 2), entry.group, SPLITS[n // 2 % 10])
        for n, entry in enumerate(treebank)
    ]
    return Task("Shout", examples)


def test_no_altered_text_reaches_similarity_whichever_task_made_it(monkeypatch):
    monkeypatch.setitem(BUILDERS.entries, "Shout", f"{__name__}:shouting")
    sentences = list(generate(600, 0))
    settings = TaskSettings(build=["Shout", "BShift"], max_examples=120)
    rows = written(sentence_tasks(sentences, CorpusInfo("sample"), settings))
    real = {Entry(sentence).text for sentence in sentences}
    assert sum(text.endswith(" !") and text not in real for text in rows) > 100
    assert {rows[row] for row in natural_rows(LABELLED)} == real & set(rows)


def test_sentevals_altered_lines_are_left_out_too():
    lines = [(("tr", "va", "te")[n % 3], "OI"[n % 2], f"line {n}") for n in range(60)]
    Path("bigram_shift.txt").write_text("".join("\t".join(line) + "\n" for line in lines))
    corpus = api.read_corpus("bigram_shift.txt")
    sentences = [
        Sentence.from_text(row.text, split=row.split, labels={row.task: row.label})
        for row in corpus.itertuples()
    ]
    info = CorpusInfo("files", formats=["senteval"], labels=["BShift"])
    rows = written(sentence_tasks(sentences, info, TaskSettings()))
    assert {rows[row] for row in natural_rows(LABELLED)} == {f"line {n}" for n in range(0, 60, 2)}
