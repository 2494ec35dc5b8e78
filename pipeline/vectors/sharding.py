"""Cutting a corpus into shards by its content.

A vector's last bit may depend on its batch. So a shard is the unit of reuse, and its bounds must
follow from the corpus alone. Each shard ends at the sentence with the smallest hash among those at
which it could end. An edit then moves only the bounds around it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pipeline.models.token_table import tokens_from_table
from pipeline.runtime.batches import MAX_CHARACTERS
from pipeline.store.cache import content_key

_MAX_SENTENCES = 288
# Further into a corpus, a shard may hold this share of all that came before it.
_GROWTH = 1 / 24
# A shard's vectors take at most this much in float32, unless that would allow too few rows.
_MAX_BYTES = 256_000_000
_MIN_ROWS = 64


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


def shards_of(table: pa.Table, arrivals: NDArray, row_floats: int) -> Iterator[Shard]:
    """Cuts a table of tokens into shards.

    Args:
        table: A row for each sentence.
        arrivals: The numbers of the sentences to embed, in the order of the corpus's file.
        row_floats: How many numbers the dump stores for each of its rows.
    """
    if not len(table):
        return
    ids = table["ids"].combine_chunks()
    flat_ids = ids.values.to_numpy()
    offsets = ids.offsets.to_numpy()
    hashes = (xxh3_64_intdigest(flat_ids[start:end]) for start, end in pairwise(offsets))
    digests = np.fromiter(hashes, np.uint64)
    token_counts = np.diff(offsets)
    row_counts = table["rows"].to_numpy()
    first_rows = np.cumsum(row_counts) - row_counts

    parts = cut_shards(digests[arrivals], row_counts[arrivals], token_counts[arrivals], row_floats)
    for part in parts:
        sentences = np.sort(arrivals[part])
        shard_table = table.take(sentences)
        tokens = tokens_from_table(shard_table)
        has_tokens = []
        for sentence in tokens:
            for start, end in sentence.units:
                has_tokens.append(start < end)
        rows = rows_of(sentences, row_counts, first_rows)
        yield Shard(content_key(tokens), shard_table, rows, np.array(has_tokens, bool))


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
    digests: NDArray, rows: NDArray, tokens: NDArray, row_floats: int
) -> Iterator[slice]:
    """Yields consecutive slices of the sentences, each of which is a shard.

    Args:
        digests: A hash of each sentence, in the order of the corpus's file.
        rows: How many rows of the dump each has.
        tokens: How many tokens each has.
        row_floats: How many numbers the dump stores for each of its rows.
    """
    max_rows = max(_MIN_ROWS, _MAX_BYTES // (4 * row_floats))
    rows_before = np.cumulative_sum(rows, include_initial=True)
    tokens_before = np.cumulative_sum(tokens, include_initial=True)
    start = 0
    while start < len(digests):
        latest_stop = min(
            start + max(_MAX_SENTENCES, int(_GROWTH * start)),
            _last_stop_within(rows_before, start, max_rows),
            _last_stop_within(tokens_before, start, MAX_CHARACTERS),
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
