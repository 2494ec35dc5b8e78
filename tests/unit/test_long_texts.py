"""Batches are bounded by their characters too, so that long texts take no more memory."""

from itertools import chain

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.analyses.surprisal.compute.runs import measure_words
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo, read_corpus, write_corpus
from pipeline.models.tokenizing import encode
from pipeline.runtime.batches import MAX_CHARACTERS, batches
from pipeline.tasks.stored import text_batches, write_texts
from pipeline.vectors.sharding import cut_shards
from tests.unit.test_readers import seeded

TEXTS = [f"{n:04} " * 5000 for n in range(25)]
# Ten of these texts fill a batch.
BATCH_SIZES = [10, 10, 5]


@seeded
@given(st.lists(st.integers(0, 2 * MAX_CHARACTERS)), st.integers(1, 5))
def test_batches_keep_every_item_in_order_within_both_bounds(sizes, rows):
    items = []
    for batch in batches(sizes, int, rows):
        assert 0 < len(batch) <= rows
        assert sum(batch) <= MAX_CHARACTERS or len(batch) == 1
        items.extend(batch)
    assert items == sizes


def test_a_corpus_is_stored_in_bounded_batches(tmp_path):
    write_corpus(tmp_path, map(Sentence.from_text, TEXTS), CorpusInfo("long"))
    layout = pq.read_metadata(tmp_path / "sentences.parquet")
    group_sizes = [layout.row_group(index).num_rows for index in range(layout.num_row_groups)]
    assert group_sizes == BATCH_SIZES
    assert [sentence.text for sentence in read_corpus(tmp_path)] == TEXTS


@pytest.mark.parametrize("spans", [None, [(0, 4)]])
def test_texts_come_in_bounded_batches(tmp_path, spans):
    write_texts(tmp_path, "any", ((text, spans) for text in TEXTS), with_spans=bool(spans))
    expected = [TEXTS[:10], TEXTS[10:20], TEXTS[20:]]
    assert [batch.texts for batch in text_batches(tmp_path)] == expected


def test_tokenizers_and_surprisal_get_bounded_batches():
    sizes = []

    class Counting:
        """Stands in for a tokenizer and for a reader, and notes the size of each batch."""

        def encode_batch(self, texts, **options):
            sizes.append(len(texts))
            return []

        def __call__(self, sentences):
            sizes.append(len(sentences))
            return [np.zeros(len(sentence.words)) for sentence in sentences]

    list(encode(Counting(), TEXTS))
    measure_words(list(map(Sentence.from_text, TEXTS)), Counting(), "test")
    assert sizes == 2 * BATCH_SIZES


def test_shards_are_cut_by_tokens_as_well_as_by_rows():
    digests = np.random.default_rng(0).permutation(2500)
    rows = np.ones(2500, int)
    for tokens, floats, largest_shard in (
        (20, 100, 288),
        (5000, 100, MAX_CHARACTERS // 5000),
        (20, 10**6, 64),
    ):
        shards = [range(2500)[part] for part in cut_shards(digests, rows, tokens * rows, floats)]
        assert 0.9 * largest_shard < max(len(shard) for shard in shards) <= largest_shard
        assert list(chain.from_iterable(shards)) == list(range(2500))
