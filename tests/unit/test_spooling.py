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


@pytest.mark.parametrize("block", [1, 150, 10_000])
def test_a_spool_on_disk_reads_as_a_list_does(monkeypatch, block):
    monkeypatch.setattr(spool, "_BLOCK_BYTES", block)
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 100)
    kept, expected = spool.Spool(Example), []
    for n in range(50):
        expected.append(Example("é\n" * n, str(n), "group", "train"))
        kept.append(expected[-1])
        assert kept[n // 2] == expected[n // 2]
        assert list(kept) == expected
    assert list(kept.taken([49, 0, 7, 7])) == [expected[n] for n in (49, 0, 7, 7)]
    assert list(zip(kept, kept, strict=True)) == list(zip(expected, expected, strict=True))


def test_each_use_points_at_its_distinct_text():
    random = np.random.default_rng(0)
    uses = [(str(n), bool(n % 2 or random.integers(2))) for n in random.integers(200, size=500)]
    distinct = DistinctTexts(uses)
    texts = [text for batch in distinct.batches() for text in batch]
    assert texts == sorted({text for text, _ in uses}, key=int)
    assert [texts[row] for row in distinct.numbers()] == [text for text, _ in uses]
    assert {texts[row] for row in distinct.natural} == {t for t, altered in uses if not altered}


def test_a_spool_comes_back_from_another_process(monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 100)
    records = [Example("text", str(n), "group") for n in range(50)]
    assert list(pickle.loads(pickle.dumps(spool.Spool(Example, records)))) == records


def test_tasks_are_the_same_when_built_side_by_side_or_from_every_candidate(monkeypatch):
    def built(workers):
        info, settings = CorpusInfo("sample"), TaskSettings(max_examples=200)
        found = sentence_tasks(generate(2500, 0), info, settings, workers)
        return {task.name: list(task.examples) for task in found.tasks}, found.skipped

    quick = built(2)
    monkeypatch.setattr(balancing, "_until_filled", lambda candidates, *_: candidates)
    assert quick == built(1)
