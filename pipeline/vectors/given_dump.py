"""A dump made by looking texts up among vectors computed elsewhere."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.models.given import KEYS, VECTORS, row_keys
from pipeline.models.stored import MODEL
from pipeline.tasks.stored import TEXTS, text_batches
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import RESIDUAL, DumpManifest, View, array_name
from pipeline.vectors.writing import finish_dump, write_arrays, write_index

POOLING = "given"
_ROWS_AT_ONCE = 1024


def write_given_dump(folder: Path, model: Path, texts: Path, settings: EmbedSettings) -> None:
    """In the given precision: at an unknown scale, float16 could round the signal away."""
    card, of_texts = MODEL.read(model), TEXTS.read(texts)
    bags = list(_bags(np.load(model / KEYS).astype(str).tolist(), texts))
    stack = np.load(model / VECTORS, mmap_mode="r")
    types = write_arrays(folder, _shards(stack, bags), len(bags))
    write_index(folder, text_batches(texts), np.ones(len(bags), bool))
    manifest = DumpManifest(
        unit=of_texts.unit,
        rows=len(bags),
        model=card,
        layers=card.layer_names(),
        probe_poolings=[POOLING],
        similarity_pooling=POOLING,
        arrays=types,
        precision=stack.dtype.name,
        added_bos=False,
        losses=[],
        libraries={},
        paired=of_texts.paired,
        targeted=of_texts.targeted,
    )
    finish_dump(folder, manifest, settings)


def _bags(keys: list[str], texts: Path) -> Iterator[list[int]]:
    """For each row of the dump, the given row that it is, or else those of the words within it."""
    row_of = {key: row for row, key in reversed(list(enumerate(keys)))}
    within = defaultdict(list)
    for key, row in row_of.items():
        name, first, last, _ = key.split()
        within[name].append((int(first), int(last), row))
    for batch in text_batches(texts):
        every = batch.spans or [[(0, len(text))] for text in batch.texts]
        for text, spans in zip(batch.texts, every, strict=True):
            for (start, end), key in zip(spans, row_keys(text, spans), strict=True):
                if key in row_of:
                    yield [row_of[key]]
                    continue
                parts = [p for p in within[key.split()[0]] if start <= p[0] and p[1] <= end]
                covered = {at for a, b, _ in parts for at in range(a, b)}
                if any(at not in covered and not text[at].isspace() for at in range(start, end)):
                    part = "" if end - start == len(text) else f"{text[start:end]!r} in "
                    raise InputError(
                        f"No given vector is of {part}{text[:80]!r}. The model's `rows` must hold "
                        "each text of each corpus, as it is. Built tasks change the texts, so "
                        "an unlabelled corpus needs `tasks.build: none`."
                    )
                yield sorted(row for *_, row in parts)


def _shards(stack: NDArray, bags: list[list[int]]) -> Iterator[dict[str, NDArray]]:
    for first in range(0, len(bags), _ROWS_AT_ONCE):
        block = bags[first : first + _ROWS_AT_ONCE]
        rows, sizes = np.concatenate(block), np.array([len(bag) for bag in block], np.int32)
        starts = np.cumsum(sizes) - sizes
        for layer, vectors in enumerate(stack):
            means = np.add.reduceat(vectors[rows].astype(np.float32), starts) / sizes[:, None]
            yield {array_name(View(RESIDUAL, POOLING), layer): means.astype(stack.dtype)}
