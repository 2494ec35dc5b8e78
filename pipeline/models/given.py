"""Vectors computed elsewhere, which stand in for a model.

The user gives a .npy file. It is checked and copied into a model's folder, with a card and with a
key for each row. The key says which text, and which range in it, the row stands for, so that the
`embed` stage can look up the rows of any corpus.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.settings import GIVEN
from pipeline.models.stored import MODEL
from pipeline.store.fingerprint import digest
from pipeline.store.folder import fresh
from pipeline.store.known_hashes import known_digest

VECTORS = "vectors.npy"
KEYS = "keys.npy"
# Two runs of one text differ by rounding. In bfloat16, that is about this share of the norm.
_ROUNDING_TOLERANCE = 0.05


def row_keys(text: str, spans: Iterable[tuple[int, int]]) -> Iterator[str]:
    """Yields a key for each range of a text's characters.

    A key also counts the earlier words with the same range, because two words can share one, as
    `de` and `le` do in the French `du`.
    """
    text_digest = digest(text)
    occurrences: Counter[tuple[int, int]] = Counter()
    for start, end in spans:
        yield f"{text_digest} {start} {end} {occurrences[start, end]}"
        occurrences[start, end] += 1


def open_array(path: Path) -> NDArray:
    """Maps the user's array into memory, and checks that it has numbers on two or three axes."""
    try:
        array = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        raise InputError(f"{path} is not a whole array of numbers, as numpy.save writes.") from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiub":
        raise InputError(f"{path} must hold one array of numbers.")
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{path} must be (rows, width) or (layers, rows, width), not {array.shape}."
        )
    return array


def as_stack(array: NDArray, rows: int) -> NDArray | None:
    """Views an array as (layers, rows, width), or returns None if it has not that many rows.

    Args:
        array: Of shape (rows, width), (layers, rows, width) or (rows, layers, width).
        rows: The number of rows that it should have.
    """
    if array.ndim == 2:
        return array[None] if len(array) == rows else None
    if array.shape[1] == rows:
        return array
    if array.shape[0] == rows:
        return array.swapaxes(0, 1)
    return None


def write_given(folder: Path, source: Path, keys: list[str]) -> None:
    """Writes a model's folder with a copy of the vectors, so that DVC can hand them on.

    Args:
        folder: The model's folder in the study.
        source: The user's .npy file.
        keys: The key of each of its rows.
    """
    stack = as_stack(open_array(source), len(keys))
    assert stack is not None, "the pin holds the file's hash"
    _check_values(source, stack, keys)
    card = ModelCard(
        architecture=GIVEN,
        layers=len(stack) - 1,
        width=stack.shape[2],
        max_tokens=0,
        causal=False,
        final_norm=False,
        prefix=[],
        suffix=[],
        bos=None,
        has_cls=False,
        weights_sha256=known_digest(source),
    )
    MODEL.write(folder, card)
    np.save(fresh(folder / KEYS), np.array(keys, bytes))

    dtype = np.float16 if stack.dtype == np.float16 else np.float32
    copy = np.lib.format.open_memmap(fresh(folder / VECTORS), "w+", dtype, stack.shape)
    for layer, vectors in enumerate(stack):
        copy[layer] = vectors
    copy.flush()


def _check_values(source: Path, stack: NDArray, keys: list[str]) -> None:
    """Refuses values that are not finite, and rows that have one key but different vectors.

    Such rows show that the vectors are not in the order of their texts.
    """
    _, first_row_of_key, key_of_row = np.unique(keys, return_index=True, return_inverse=True)
    first_rows = first_row_of_key[key_of_row]
    repeated_rows = np.flatnonzero(first_rows != np.arange(len(keys)))
    for layer in stack:
        vectors = np.asarray(layer, np.float32)
        is_broken = ~np.isfinite(vectors).all(axis=1)
        if is_broken.any():
            raise InputError(f"{source}: row {is_broken.argmax()} holds NaN or infinity.")

        repeats = vectors[repeated_rows]
        originals = vectors[first_rows[repeated_rows]]
        distances = np.linalg.norm(repeats - originals, axis=1)
        differs = distances > _ROUNDING_TOLERANCE * np.linalg.norm(repeats, axis=1)
        if differs.any():
            row = repeated_rows[differs.argmax()]
            raise InputError(
                f"{source}: rows {first_rows[row]} and {row} have one text but different vectors. "
                "Are they in the order of `rows`? If a vector is of one word or a pair of texts, "
                "name the corpus's own file as `rows`, with `target_column` or "
                "`second_text_column`."
            )
