"""A list that moves to a temporary file as it grows, so that a corpus need not fit in memory."""

import marshal
import os
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar

T = TypeVar("T")
_MEMORY_BYTES = 2_000_000
_BLOCK_BYTES = 250_000


class Spool(Generic[T]):
    """Keeps each record's fields, which must be of built-in types, and gives `make(*fields)`."""

    def __init__(self, make: Callable[..., T], records: Iterable[Iterable[Any]] = ()) -> None:
        self._make, self._ends = make, array("q", [0])
        # The records that have not been written yet, which start at `_written`.
        self._tail, self._written = bytearray(), 0
        self._file: IO[bytes] | None = None
        for record in records:
            self.append(record)

    def append(self, record: Iterable[Any]) -> None:
        self._add(marshal.dumps(tuple(record)))

    def taken(self, order: Iterable[int]) -> "Spool[T]":
        """A copy of these records, so that walks in this order read the file from end to end."""
        copy = Spool(self._make)
        for at in order:
            copy._add(self._read(self._ends[at], self._ends[at + 1]))
        return copy

    def _add(self, packed: bytes | bytearray) -> None:
        self._tail += packed
        self._ends.append(self._written + len(self._tail))
        if len(self._tail) > _MEMORY_BYTES:
            if not self._file:
                self._file = TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(self._written)
            self._file.write(self._tail)
            self._file.flush()
            self._tail, self._written = bytearray(), self._ends[-1]

    def _read(self, start: int, stop: int) -> bytes | bytearray:
        """Bytes that lie all in the file, or all in the tail."""
        if not self._file or start >= self._written:
            return self._tail[start - self._written : stop - self._written]
        # Forked processes share the file's position.
        if hasattr(os, "pread"):
            return os.pread(self._file.fileno(), stop - start, start)
        self._file.seek(start)
        return self._file.read(stop - start)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> T:
        if index < 0:
            raise IndexError(index)
        return self._make(*marshal.loads(self._read(self._ends[index], self._ends[index + 1])))

    def __iter__(self) -> Iterator[T]:
        block, first, last, make = memoryview(b""), 0, 0, self._make
        for start, stop in pairwise(islice(self._ends, len(self._ends))):
            if stop > last:
                limit = self._written if start < self._written else self._ends[-1]
                first, last = start, min(limit, max(stop, start + _BLOCK_BYTES))
                block = memoryview(self._read(first, last))
            yield make(*marshal.loads(block[start - first : stop - first]))

    def __reduce__(self) -> tuple[Any, ...]:
        """For a forked process to hand over its result."""
        tail = bytearray(self._read(0, self._written)) + self._tail
        return Spool, (self._make,), {"_tail": tail, "_ends": self._ends}

    def __contains__(self, record: object) -> bool:
        return any(kept == record for kept in self)
