"""Vectors computed elsewhere, which stand in for a model: a .npy file, and what each row is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.settings import GIVEN
from pipeline.models.stored import MODEL
from pipeline.store.fingerprint import digest, file_digest
from pipeline.store.folder import fresh

VECTORS, KEYS = "vectors.npy", "keys.npy"
# Two runs of one text differ by rounding, which in bfloat16 comes to about this share.
_ROUNDING = 0.05


def row_keys(text: str, spans: Iterable[tuple[int, int]]) -> Iterator[str]:
    """A text's digest, and each range of its characters. French `de` and `le` share theirs."""
    name, seen = digest(text), Counter[tuple[int, int]]()
    for start, end in spans:
        yield f"{name} {start} {end} {seen[start, end]}"
        seen[start, end] += 1


def open_array(path: Path) -> NDArray:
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
    """As (layers, rows, width), if it has that many rows."""
    stack = array if array.ndim == 3 else array[None]
    if stack.shape[1] != rows and array.ndim == 3:
        stack = stack.swapaxes(0, 1)
    return stack if stack.shape[1] == rows else None


def write_given(folder: Path, source: Path, keys: list[str]) -> None:
    """A model's folder with a copy of the vectors, so that DVC can hand them on."""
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
        weights_sha256=file_digest(source),
    )
    MODEL.write(folder, card)
    np.save(fresh(folder / KEYS), np.array(keys, bytes))
    dtype = np.float16 if stack.dtype == np.float16 else np.float32
    copy = np.lib.format.open_memmap(fresh(folder / VECTORS), "w+", dtype, stack.shape)
    for layer, vectors in enumerate(stack):
        copy[layer] = vectors
    copy.flush()


def _check_values(source: Path, stack: NDArray, keys: list[str]) -> None:
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero((first := firsts[places]) != np.arange(len(keys)))
    for layer in stack:
        vectors = np.asarray(layer, np.float32)
        if (bad := ~np.isfinite(vectors).all(1)).any():
            raise InputError(f"{source}: row {bad.argmax()} holds NaN or infinity.")
        a, b = vectors[repeats], vectors[first[repeats]]
        if (apart := np.linalg.norm(a - b, axis=1) > _ROUNDING * np.linalg.norm(a, axis=1)).any():
            row = repeats[apart.argmax()]
            raise InputError(
                f"{source}: rows {first[row]} and {row} have one text but different vectors. Are "
                "they in the order of `rows`? If a vector is of one word or a pair of texts, "
                "name the corpus's own file as `rows`, with `target_column` or "
                "`second_text_column`."
            )
