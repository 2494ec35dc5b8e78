"""Cutting a corpus into shards by its content.

A vector's last bit may depend on its batch. So a shard is the unit of reuse, and its bounds follow
from the corpus alone. They lie where the sentences' own digests put them, and an edit moves only
those around it.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from pipeline.models.token_table import tokens_in
from pipeline.runtime.batches import MAX_CHARACTERS
from pipeline.store.cache import content_key

_MOST_SENTENCES = 288
# Further into a corpus, a shard may hold this share of all that came before it.
_GROWTH = 1 / 24
_MOST_BYTES, _LEAST_ROWS = 256_000_000, 64


class Shard(NamedTuple):
    key: str
    tokens: pa.Table
    rows: NDArray
    """Its rows of the dump, rising."""
    kept: NDArray
    """For each of those, whether it has a token."""


def shards_of(table: pa.Table, arrivals: NDArray, row_floats: int) -> Iterator[Shard]:
    """From the table of tokens, and its sentences' numbers in the order of the corpus."""
    if not len(table):
        return
    ids, counts = table["ids"].combine_chunks(), table["rows"].to_numpy()
    values, ends = ids.values.to_numpy(), ids.offsets.to_numpy()
    digests = np.fromiter((xxh3_64_intdigest(values[a:b]) for a, b in pairwise(ends)), np.uint64)
    first_rows = np.cumsum(counts) - counts
    sizes = (digests[arrivals], counts[arrivals], np.diff(ends)[arrivals])
    for part in cut_shards(*sizes, row_floats):
        sentences = np.sort(arrivals[part])
        rows = rows_of(sentences, counts, first_rows)
        tokens = tokens_in(taken := table.take(sentences))
        kept = np.array([start < end for one in tokens for start, end in one.units], bool)
        yield Shard(content_key(tokens), taken, rows, kept)


def rows_of(sentences: NDArray, counts: NDArray, first_rows: NDArray | None = None) -> NDArray:
    """These sentences' rows of the dump, from every sentence's number of rows and its first."""
    if first_rows is None:
        first_rows = np.cumsum(counts) - counts
    sizes = counts[sentences]
    shifts = first_rows[sentences] - (sizes.cumsum() - sizes)
    rows: NDArray = np.arange(sizes.sum()) + np.repeat(shifts, sizes)
    return rows


def cut_shards(
    digests: NDArray, rows: NDArray, tokens: NDArray, row_floats: int
) -> Iterator[slice]:
    """From each sentence's digest, rows and tokens, in the order of their arrival."""
    most_rows = max(_LEAST_ROWS, _MOST_BYTES // (4 * row_floats))
    bounds = [
        (np.cumulative_sum(sizes, include_initial=True), most)
        for sizes, most in ((rows, most_rows), (tokens, MAX_CHARACTERS))
    ]
    start = 0
    while start < len(digests):
        fitting = (
            before.searchsorted(before[start] + most, "right") - 1 for before, most in bounds
        )
        longest = start + max(_MOST_SENTENCES, int(_GROWTH * start))
        stop = max(start + 1, int(min(longest, *fitting)))
        if stop < len(digests):
            first = start + (stop - start) // 3
            stop = first + int(digests[first:stop].argmin()) + 1
        yield slice(start, stop)
        start = stop
