"""A dump's arrays while they are written, in any order of rows.

Each array is a `.npy` file of its final size from the start, and each row goes straight to its
place. So a dump is written once, and takes its own size on disk and no more.
"""

import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.store.folder import fresh, link_or_copy, remove

SHORT_RUN_BYTES = 512
_WIDENING_BLOCK_BYTES = 1 << 24


class _Array(NamedTuple):
    """What the header of an array's file says, and where its rows start."""

    dtype: np.dtype
    width: int
    offset: int


class Draft:
    """The arrays in one folder. A row that is never written is zero.

    Args:
        folder: It is made if need be.
        rows: How many rows each array has.
    """

    def __init__(self, folder: Path, rows: int) -> None:
        self.folder = folder
        self.rows = rows
        self._arrays: dict[str, _Array] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def resume(self) -> None:
        """Goes on with the arrays that a killed run left in the folder."""
        for path in sorted(self.folder.glob("*.npy")):
            self._take_up(path)

    def _take_up(self, path: Path) -> None:
        """Goes on with an earlier run's array, unless it is cut short."""
        try:
            array = np.load(path, mmap_mode="r")
        except (OSError, ValueError, EOFError):
            remove(path)
            return
        self._arrays[path.stem] = _Array(array.dtype, array.shape[1], array.offset)
        if path.stat().st_nlink > 1:
            # A run that failed at its very end has linked it to an output, which must not change.
            Path(shutil.copyfile(path, path.with_suffix(".new"))).replace(path)

    @property
    def dtypes(self) -> dict[str, str]:
        """The type of each array that has a file, by name and in that order."""
        return {name: self._arrays[name].dtype.name for name in sorted(self._arrays)}

    def width(self, name: str) -> int:
        """Returns how many numbers each row of an array has."""
        return self._arrays[name].width

    def bytes_taken(self) -> int:
        """Returns the disk that the rows have taken so far."""
        statuses = [self.path(name).stat() for name in self._arrays]
        # Windows counts no blocks, and gives a file all its room at once.
        return sum(512 * getattr(status, "st_blocks", status.st_size // 512) for status in statuses)

    def path(self, name: str) -> Path:
        """Returns an array's file."""
        return self.folder / f"{name}.npy"

    def write(self, name: str, rows: NDArray, vectors: NDArray) -> None:
        """Writes some rows of one array, which is made, or given a wider type, if need be.

        Args:
            name: The array's.
            rows: Their numbers. Runs of consecutive ones are the fastest to write.
            vectors: Of the shape (rows, width).
        """
        if name not in self._arrays:
            self._arrays[name] = self._create(self.path(name), vectors.dtype, vectors.shape[1])
        elif vectors.dtype.itemsize > self._arrays[name].dtype.itemsize:
            self._widen(name, vectors.dtype)
        dtype, width, offset = self._arrays[name]
        row_bytes = width * dtype.itemsize
        run_starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
        has_short_runs = len(rows) * row_bytes < SHORT_RUN_BYTES * len(run_starts)
        with self.path(name).open("r+b") as file:
            if has_short_runs and hasattr(os, "posix_fallocate"):
                # A call for each would cost more than a tiny model's pass. The room is taken
                # first, since through a memory map a full disk would kill the process.
                os.posix_fallocate(file.fileno(), 0, offset + self.rows * row_bytes)
                np.memmap(file, dtype, "r+", offset, (self.rows, width))[rows] = vectors
                return
            content = np.ascontiguousarray(vectors, dtype).reshape(-1).view(np.uint8).data
            places = (offset + rows[run_starts].astype(np.int64) * row_bytes).tolist()
            bounds = pairwise([*(run_starts * row_bytes).tolist(), len(content)])
            for place, (start, end) in zip(places, bounds, strict=True):
                file.seek(place)
                file.write(content[start:end])

    def read(self, name: str, rows: NDArray) -> NDArray:
        """Returns some rows of one array, with shape (rows, width)."""
        return read_rows(self.path(name), rows)

    def publish(self, folder: Path) -> None:
        """Puts the arrays into a dump's folder, as hard links where the disk allows them."""
        for name in self._arrays:
            link_or_copy(self.path(name), folder / f"{name}.npy")

    def _create(self, path: Path, dtype: np.dtype, width: int) -> _Array:
        """Makes a file of zeros, which on most file systems takes no room yet."""
        with fresh(path).open("wb") as file:
            header = {"descr": dtype.str, "fortran_order": False, "shape": (self.rows, width)}
            np.lib.format.write_array_header_1_0(file, header)
            offset = file.tell()
            file.truncate(offset + self.rows * width * dtype.itemsize)
        return _Array(dtype, width, offset)

    def _widen(self, name: str, dtype: np.dtype) -> None:
        """Rewrites an array in a wider type."""
        narrow = self._arrays[name]
        wide_path = self.path(name).with_suffix(".new")
        wide = self._create(wide_path, dtype, narrow.width)
        with self.path(name).open("rb") as narrow_file, wide_path.open("r+b") as wide_file:
            narrow_file.seek(narrow.offset)
            wide_file.seek(wide.offset)
            while block := narrow_file.read(_WIDENING_BLOCK_BYTES):
                wide_file.write(np.frombuffer(block, narrow.dtype).astype(dtype).data)
        wide_path.replace(self.path(name))
        self._arrays[name] = wide


def read_rows(path: Path, rows: Sequence[int] | NDArray) -> NDArray:
    """Reads rows of a `.npy` file. It is mapped anew each time, so that no pages pile up."""
    vectors: NDArray = np.load(path, mmap_mode="r")[rows]
    return vectors


def write_arrays(
    folder: Path, blocks: Iterable[Mapping[str, NDArray]], rows: int
) -> dict[str, str]:
    """Writes arrays whose rows come in order.

    Args:
        folder: The dump's.
        blocks: Each has the next rows of one or more arrays by name, of shape (rows, width).
        rows: How many rows each array has in the end.

    Returns:
        Each array's type, which is the widest among its blocks.
    """
    draft = Draft(folder, rows)
    next_rows: dict[str, int] = {}
    for block in blocks:
        for name, vectors in block.items():
            first_row = next_rows.get(name, 0)
            next_rows[name] = first_row + len(vectors)
            draft.write(name, np.arange(first_row, next_rows[name]), vectors)
    return draft.dtypes
