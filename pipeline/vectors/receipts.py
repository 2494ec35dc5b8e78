"""Writing one shard's rows into a draft, with a receipt by which they can be checked later.

Rows are hashed from memory as they are written, so nothing is read back unless a killed run
resumes. A row is stored in float16 unless it would overflow, and then in float32. That row widens
its whole array, so the hashes are of each row in its own type, whatever type its file has.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from xxhash import xxh3_128

from pipeline.store.cache import content_key, pack, unpack
from pipeline.vectors.draft import SHORT_RUN_BYTES, Draft

_RECEIPT_FILE = "receipt.safetensors"
_NOTES = "notes"
_ROWS_AT_ONCE = 2048
_MAX_UNWRITTEN_BYTES = 64_000_000


def narrow(vectors: NDArray, dtype: str) -> NDArray:
    """Rounds rows (rows, width) to `dtype`. If any would overflow it, they keep their own type.

    The others are rounded all the same, so that no row depends on those beside it.
    """
    if vectors.dtype == dtype:
        return vectors
    with np.errstate(over="ignore"):
        rounded = vectors.astype(dtype)
    fits = np.isfinite(rounded).all(1)
    return rounded if fits.all() else np.where(fits[:, None], rounded, vectors)


def in_blocks(rows: NDArray) -> Iterator[NDArray]:
    """Yields row numbers a few at a time, so that their vectors take little memory."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield rows[start : start + _ROWS_AT_ONCE]


class _Checksum:
    """A hash of one array's rows, which does not depend on how they are divided into blocks."""

    def __init__(self, dtype: str) -> None:
        self._dtype = dtype
        self._of_all_rows = xxh3_128()
        self._of_wide_rows = xxh3_128()

    def add(self, vectors: NDArray) -> None:
        """Hashes the next rows."""
        with np.errstate(over="ignore"):
            rounded = np.ascontiguousarray(vectors, self._dtype)
        self._of_all_rows.update(rounded.view(np.uint8).data)
        if vectors.dtype != self._dtype:
            wide_rows = vectors[(rounded != vectors).any(1)]
            self._of_wide_rows.update(wide_rows.tobytes())

    def __str__(self) -> str:
        return self._of_all_rows.hexdigest() + self._of_wide_rows.hexdigest()


@dataclass(frozen=True)
class Receipt:
    """What was written of one shard.

    Attributes:
        dtype: The type that was asked for.
        checksums: By array.
        orders: By view, the shard's rows in the order in which they were written and hashed.
        reuse_key: The cache's key of the run that computed them, which includes the runtime.
        tf32: Whether they were computed with TF32.
    """

    dtype: str
    checksums: Mapping[str, str]
    orders: Mapping[str, NDArray]
    reuse_key: str
    tf32: bool

    @property
    def digest(self) -> str:
        """One hash of all the shard's vectors."""
        orders = [self.orders[view] for view in sorted(self.orders)]
        return content_key(sorted(self.checksums.items()), *orders)

    def matches(self, draft: Draft, rows: NDArray) -> bool:
        """Checks that the draft still holds the shard, whose `rows` of it are given."""
        if not self.checksums.keys() <= draft.dtypes.keys():
            return False
        for name, expected in self.checksums.items():
            checksum = _Checksum(self.dtype)
            for block in in_blocks(self.orders[_view_name(name)]):
                checksum.add(draft.read(name, rows[block]))
            if str(checksum) != expected:
                return False
        return True

    def save(self, folder: Path) -> None:
        """Writes the receipt into a shard's folder."""
        notes = {name: value for name, value in vars(self).items() if name != "orders"}
        save_file({**self.orders, _NOTES: pack(notes)}, folder / _RECEIPT_FILE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Reads what `save` wrote."""
        arrays = {name: array.copy() for name, array in load_file(folder / _RECEIPT_FILE).items()}
        notes = unpack(arrays.pop(_NOTES))
        return cls(orders=arrays, **notes)


class ShardWriter:
    """Writes a shard's vectors into a draft as they come.

    Args:
        draft: Where they go.
        rows: The shard's rows of the draft.
        dtype: The type to store.
    """

    def __init__(self, draft: Draft, rows: NDArray, dtype: str) -> None:
        self._draft = draft
        self._rows = rows
        self._dtype = dtype
        self._checksums: dict[str, _Checksum] = defaultdict(lambda: _Checksum(dtype))
        self._blocks: dict[str, list[NDArray]] = defaultdict(list)
        self._unwritten: dict[str, list[tuple[NDArray, NDArray]]] = defaultdict(list)
        self._unwritten_bytes = 0

    def write(self, name: str, block: NDArray, vectors: NDArray) -> None:
        """Writes vectors (rows, width) of one array. `block` says which of the shard's they are.

        All the arrays of one view must get their rows in the same order.
        """
        self._checksums[name].add(vectors)
        self._blocks[name].append(block)
        if vectors.shape[1] * vectors.itemsize >= SHORT_RUN_BYTES:
            self._draft.write(name, self._rows[block], vectors)
            return
        # Narrow rows are written faster many at a time.
        self._unwritten[name].append((block, vectors.copy()))
        self._unwritten_bytes += vectors.nbytes
        if self._unwritten_bytes > _MAX_UNWRITTEN_BYTES:
            self._flush()

    def _flush(self) -> None:
        for name, parts in self._unwritten.items():
            blocks, vectors = zip(*parts, strict=True)
            self._draft.write(name, self._rows[np.concatenate(blocks)], np.concatenate(vectors))
        self._unwritten.clear()
        self._unwritten_bytes = 0

    def finish(self, reuse_key: str = "", tf32: bool = False) -> Receipt:
        """Writes any rows that are left, and describes all that has been written."""
        self._flush()
        checksums = {name: str(checksum) for name, checksum in self._checksums.items()}
        blocks_by_view = {_view_name(name): blocks for name, blocks in self._blocks.items()}
        orders = {view: np.concatenate(blocks) for view, blocks in blocks_by_view.items()}
        return Receipt(self._dtype, checksums, orders, reuse_key, tf32)


def _view_name(array: str) -> str:
    """Returns `mlp_mean` for `mlp_mean_03`."""
    return array.rpartition("_")[0]
