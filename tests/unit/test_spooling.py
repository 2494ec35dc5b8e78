import numpy as np

from pipeline.tasks import spool
from pipeline.tasks.distinct import DistinctTexts
from pipeline.tasks.task import Example


def test_a_spool_on_disk_reads_as_a_list_does(monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 100)
    kept, expected = spool.Spool(Example), []
    for n in range(50):
        expected.append(Example("é\n" * n, str(n), "group", "train"))
        kept.append(expected[-1])
        assert kept[n // 2] == expected[n // 2]
    assert list(zip(kept, kept, strict=True)) == list(zip(expected, expected, strict=True))


def test_each_use_points_at_its_distinct_text():
    random = np.random.default_rng(0)
    uses = [(str(n), bool(n % 2 or random.integers(2))) for n in random.integers(200, size=500)]
    distinct = DistinctTexts(uses)
    texts = [text for batch in distinct.batches() for text in batch]
    assert texts == sorted({text for text, _ in uses}, key=int)
    assert [texts[row] for row in distinct.numbers()] == [text for text, _ in uses]
    assert {texts[row] for row in distinct.natural} == {t for t, altered in uses if not altered}
