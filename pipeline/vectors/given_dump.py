"""A dump made by looking texts up among vectors that were computed elsewhere.

A row of the dump takes the given vector of exactly its range of text. If there is none, it takes
the mean of the given vectors within that range, which must then cover it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.models.given import KEYS, VECTORS, row_keys
from pipeline.models.site_kinds import RESIDUAL
from pipeline.models.stored import MODEL
from pipeline.tasks.stored import TEXTS, text_batches
from pipeline.vectors.draft import write_arrays
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import DumpManifest, View, array_name
from pipeline.vectors.writing import finish_dump, write_index

POOLING = "given"
_ROWS_AT_ONCE = 1024


class _GivenRange(NamedTuple):
    """The characters of a text that one given row stands for."""

    start: int
    end: int
    row: int


def write_given_dump(folder: Path, model: Path, texts: Path, settings: EmbedSettings) -> None:
    """Writes the dump in the given precision: at an unknown scale, float16 could lose the signal.

    Args:
        folder: Where the dump goes.
        model: The stored model's folder, with the given vectors and their keys.
        texts: The folder of the corpus's texts.
        settings: The model's params under `embed`.
    """
    card = MODEL.read(model)
    texts_manifest = TEXTS.read(texts)
    keys = np.load(model / KEYS).astype(str).tolist()
    groups = list(_given_rows(keys, texts))
    stack = np.load(model / VECTORS, mmap_mode="r")
    dtypes = write_arrays(folder, _mean_blocks(stack, groups), len(groups))
    write_index(folder, text_batches(texts), np.ones(len(groups), bool))
    manifest = DumpManifest(
        unit=texts_manifest.unit,
        rows=len(groups),
        model=card,
        layers=card.layer_names(),
        probe_poolings=[POOLING],
        similarity_pooling=POOLING,
        arrays=dtypes,
        precision=stack.dtype.name,
        added_bos=False,
        losses=[],
        libraries={},
        paired=texts_manifest.paired,
        targeted=texts_manifest.targeted,
    )
    finish_dump(folder, manifest, settings)


def _given_rows(keys: list[str], texts: Path) -> Iterator[list[int]]:
    """Yields, for each row of the dump, the given rows whose mean it is."""
    # Of equal keys, the first counts.
    row_of: dict[str, int] = {}
    for row, key in enumerate(keys):
        row_of.setdefault(key, row)
    ranges_by_text = defaultdict(list)
    for key, row in row_of.items():
        text_key, start, end, _ = key.split()
        ranges_by_text[text_key].append(_GivenRange(int(start), int(end), row))

    for batch in text_batches(texts):
        spans_by_text = batch.spans or [[(0, len(text))] for text in batch.texts]
        for text, spans in zip(batch.texts, spans_by_text, strict=True):
            for span, key in zip(spans, row_keys(text, spans), strict=True):
                if key in row_of:
                    yield [row_of[key]]
                else:
                    yield _rows_within(text, span, ranges_by_text[key.split()[0]])


def _rows_within(text: str, span: Sequence[int], ranges: list[_GivenRange]) -> list[int]:
    """Returns the given rows that lie within a span of a text, rising.

    Raises:
        InputError: If they leave out any of the span but spaces.
    """
    start, end = span
    inside = [given for given in ranges if start <= given.start and given.end <= end]
    uncovered = set(range(start, end))
    for given in inside:
        uncovered.difference_update(range(given.start, given.end))
    if any(not text[position].isspace() for position in uncovered):
        part = "" if end - start == len(text) else f"{text[start:end]!r} in "
        raise InputError(
            f"No given vector is of {part}{text[:80]!r}. The model's `rows` must hold "
            "each text of each corpus, as it is. Built tasks change the texts, so "
            "an unlabelled corpus needs `tasks.build: none`."
        )
    return sorted(given.row for given in inside)


def _mean_blocks(stack: NDArray, groups: list[list[int]]) -> Iterator[dict[str, NDArray]]:
    """Yields the dump's arrays, a layer and a block of rows at a time.

    Args:
        stack: The given vectors, of shape (layers, given rows, width).
        groups: For each row of the dump, the given rows whose mean it is.
    """
    for first in range(0, len(groups), _ROWS_AT_ONCE):
        block = groups[first : first + _ROWS_AT_ONCE]
        rows = np.concatenate(block)
        sizes = np.array([len(group) for group in block], np.int32)
        starts = np.cumsum(sizes) - sizes
        for layer, vectors in enumerate(stack):
            sums = np.add.reduceat(vectors[rows].astype(np.float32), starts)
            means = sums / sizes[:, None]
            yield {array_name(View(RESIDUAL, POOLING), layer): means.astype(stack.dtype)}
