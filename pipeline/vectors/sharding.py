"""Cutting a corpus into shards by its content.

A vector's last bit may depend on its batch. So a shard is the unit of reuse, and its bounds must
follow from the corpus alone. Each shard ends at the sentence with the smallest hash among those at
which it could end. An edit then moves only the bounds around it.

On a CPU shards are small, so that little is computed again. A GPU needs shards of many batches,
since a batch never spans two shards and the last of each is not full.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pipeline.models.tokenizing import Tokens
from pipeline.runtime.batches import MAX_CHARACTERS
from pipeline.store.cache import content_key

_MAX_SENTENCES = 288
# Further into a corpus, a shard may hold this share of all that came before it.
_GROWTH = 1 / 24
# A shard's vectors take at most this much in float32, unless that would allow too few rows.
_MAX_BYTES = 256_000_000
_MIN_ROWS = 64
# A shard has at least a third of its limit, so on a GPU over ten batches that are 90% full.
_GPU_BATCHES = 32
_GPU_MAX_TOKENS = 1_000_000
_GPU_MAX_BYTES = 32_000_000_000


class Shard(NamedTuple):
    """Sentences that are embedded together.

    Attributes:
        key: A hash of their tokens.
        tokens: Their part of the table of tokens.
        rows: Their rows of the dump, rising. A sentence has a row for each unit that is pooled.
        has_tokens: For each of those rows, whether it has a token to pool.
    """

    key: str
    tokens: pa.Table
    rows: NDArray
    has_tokens: NDArray

    @property
    def token_count(self) -> int:
        """How many tokens the sentences have of their own."""
        return int(self.tokens["ids"].combine_chunks().value_lengths().to_numpy().sum())


def shards_of(
    table: pa.Table, order: NDArray, row_floats: int, gpu_batch_tokens: int | None = None
) -> Iterator[Shard]:
    """Cuts a table of tokens into shards.

    Args:
        table: A row for each sentence.
        order: The numbers of the sentences to embed, in the order in which to cut them.
        row_floats: How many numbers the dump stores for each of its rows.
        gpu_batch_tokens: The size of a batch, if a GPU will run them.
    """
    if not len(table):
        return
    ids = table["ids"].combine_chunks()
    flat_ids = ids.values.to_numpy()
    offsets = ids.offsets.to_numpy()
    bounds = pairwise(offsets.tolist())
    hashes = (xxh3_64_intdigest(flat_ids[start:end]) for start, end in bounds)
    digests = np.fromiter(hashes, np.uint64)
    token_counts = np.diff(offsets)
    row_counts = table["rows"].to_numpy()
    first_rows = np.cumsum(row_counts) - row_counts

    sizes = (digests[order], row_counts[order], token_counts[order])
    for part in cut_shards(*sizes, row_floats, gpu_batch_tokens):
        sentences = np.sort(order[part])
        shard_table = table.take(sentences)
        contents = []
        for name in Tokens._fields:
            contents += _flattened(shard_table[name].combine_chunks())
        rows = rows_of(sentences, row_counts, first_rows)
        yield Shard(content_key(*contents), shard_table, rows, _has_tokens(shard_table))


def _flattened(array: pa.Array) -> list[NDArray]:
    """Returns arrays of numbers that say all about a column of numbers, or of nested lists."""
    is_null = array.is_null().to_numpy(zero_copy_only=False)
    if not pa.types.is_list(array.type):
        return [is_null, array.fill_null(0).to_numpy()]
    lengths = array.value_lengths().fill_null(0).to_numpy()
    return [is_null, lengths, *_flattened(array.flatten())]


def _has_tokens(table: pa.Table) -> NDArray[np.bool_]:
    """Says of each row of vectors whether its word, or else its sentence, has a token."""
    words = table["words"].combine_chunks()
    is_word = np.repeat(words.is_valid().to_numpy(zero_copy_only=False), table["rows"].to_numpy())
    starts, ends = words.flatten().flatten().to_numpy().reshape(-1, 2).T
    sentence_lengths = table["ids"].combine_chunks().value_lengths().to_numpy()
    has_tokens = np.repeat(sentence_lengths > 0, table["rows"].to_numpy())
    has_tokens[is_word] = starts < ends
    return has_tokens


def rows_of(sentences: NDArray, row_counts: NDArray, first_rows: NDArray | None = None) -> NDArray:
    """Returns these sentences' rows of a dump, one sentence after the other.

    Args:
        sentences: Their numbers.
        row_counts: How many rows each sentence of the dump has.
        first_rows: The first row of each, if the caller has that already.
    """
    if first_rows is None:
        first_rows = np.cumsum(row_counts) - row_counts
    sizes = row_counts[sentences]
    starts_in_result = sizes.cumsum() - sizes
    shifts = first_rows[sentences] - starts_in_result
    rows: NDArray = np.arange(sizes.sum()) + np.repeat(shifts, sizes)
    return rows


def cut_shards(
    digests: NDArray,
    rows: NDArray,
    tokens: NDArray,
    row_floats: int,
    gpu_batch_tokens: int | None = None,
) -> Iterator[slice]:
    """Yields consecutive slices of the sentences, each of which is a shard.

    Args:
        digests: A hash of each sentence, in the order in which to cut them.
        rows: How many rows of the dump each has.
        tokens: How many tokens each has.
        row_floats: How many numbers the dump stores for each of its rows.
        gpu_batch_tokens: The size of a batch, if a GPU will run them.
    """
    max_sentences = _MAX_SENTENCES
    max_bytes = _MAX_BYTES
    max_tokens = MAX_CHARACTERS
    if gpu_batch_tokens:
        max_sentences = len(digests)
        max_bytes = _GPU_MAX_BYTES
        max_tokens = min(_GPU_BATCHES * gpu_batch_tokens, _GPU_MAX_TOKENS)
    max_rows = max(_MIN_ROWS, max_bytes // (4 * row_floats))
    rows_before = np.cumulative_sum(rows, include_initial=True)
    tokens_before = np.cumulative_sum(tokens, include_initial=True)
    start = 0
    while start < len(digests):
        latest_stop = min(
            start + max(max_sentences, int(_GROWTH * start)),
            _last_stop_within(rows_before, start, max_rows),
            _last_stop_within(tokens_before, start, max_tokens),
        )
        stop = max(start + 1, latest_stop)
        if stop < len(digests):
            # It may not end within its first third, so that no shard is tiny.
            earliest_end = start + (stop - start) // 3
            stop = earliest_end + int(digests[earliest_end:stop].argmin()) + 1
        yield slice(start, stop)
        start = stop


def _last_stop_within(totals_before: NDArray, start: int, limit: int) -> int:
    """Returns how far a slice from `start` can reach while its sizes sum to at most `limit`."""
    return int(totals_before.searchsorted(totals_before[start] + limit, "right")) - 1
