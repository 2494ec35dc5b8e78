"""Keeping sentences on disk, and building tasks in several processes, changes no result."""

import pickle

import numpy as np
import pytest

from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.stored import CorpusInfo
from pipeline.tasks import balancing, spool
from pipeline.tasks.distinct import DistinctTexts
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings
from pipeline.tasks.task import Example


@pytest.mark.parametrize("block_bytes", [1, 150, 10_000])
def test_a_spool_on_disk_reads_as_a_list_does(monkeypatch, block_bytes):
    monkeypatch.setattr(spool, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 100)
    records = spool.Spool(Example)
    expected = []
    for n in range(50):
        example = Example("é\n" * n, str(n), "group", "train")
        records.append(example)
        expected.append(example)
        assert records[n // 2] == expected[n // 2]
        assert list(records) == expected

    indices = [49, 0, 7, 7]
    assert list(records.select(indices)) == [expected[index] for index in indices]
    # Two walks at once must not disturb each other.
    assert list(zip(records, records, strict=True)) == list(zip(expected, expected, strict=True))


def test_each_use_points_at_its_distinct_text():
    random = np.random.default_rng(0)
    uses = []
    for number in random.integers(200, size=500):
        # Odd numbers are always altered, and even ones in half of their uses.
        altered = bool(number % 2 or random.integers(2))
        uses.append((str(number), altered))

    distinct = DistinctTexts(uses)
    texts = []
    for batch in distinct.batches():
        texts += batch
    assert texts == sorted({text for text, _ in uses}, key=int)
    assert [texts[number] for number in distinct.numbers()] == [text for text, _ in uses]
    unaltered = {text for text, altered in uses if not altered}
    assert {texts[number] for number in distinct.natural} == unaltered


def test_a_spool_comes_back_from_another_process(monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 100)
    records = [Example("text", str(n), "group") for n in range(50)]
    pickled = pickle.dumps(spool.Spool(Example, records))
    assert list(pickle.loads(pickled)) == records


def build_sample_tasks(workers):
    """Return the examples of each of the sample's tasks, and the tasks that were skipped."""
    settings = TaskSettings(max_examples=200)
    task_set = sentence_tasks(generate(2500, 0), CorpusInfo("sample"), settings, workers)
    examples = {task.name: list(task.examples) for task in task_set.tasks}
    return examples, task_set.skipped


def test_tasks_are_the_same_when_built_side_by_side_or_from_every_candidate(monkeypatch):
    with_shortcuts = build_sample_tasks(workers=2)
    monkeypatch.setattr(balancing, "_until_filled", lambda candidates, *_: candidates)
    assert with_shortcuts == build_sample_tasks(workers=1)
