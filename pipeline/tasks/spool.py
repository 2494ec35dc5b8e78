"""A list that moves to a temporary file as it grows, so that a corpus need not fit in memory.

The records are marshalled one after another into a stream of bytes. The start of the stream is in
the file, and its tail is in a buffer. The buffer is written out whole when it grows too large, so
no record lies partly in the file and partly in the buffer.
"""

import marshal
import os
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from tempfile import TemporaryFile
from typing import IO, Any, Generic, TypeVar

T = TypeVar("T")

# The buffer is written to the file when it exceeds this size.
_MEMORY_BYTES = 2_000_000
# Iteration reads about this much at a time.
_BLOCK_BYTES = 250_000


class Spool(Generic[T]):
    """A list of records that can only be appended to.

    Args:
        make: Called as `make(*fields)` to rebuild a record whenever it is read.
        records: The first records, each as in `append`.
    """

    def __init__(self, make: Callable[..., T], records: Iterable[Iterable[Any]] = ()) -> None:
        self._make = make
        # Record n lies between offsets n and n + 1 of the stream.
        self._offsets = array("q", [0])
        self._file: IO[bytes] | None = None
        self._file_size = 0
        self._buffer = bytearray()
        for record in records:
            self.append(record)

    def append(self, record: Iterable[Any]) -> None:
        """Add a record, given as its fields. They must be of built-in types."""
        self._append_bytes(marshal.dumps(tuple(record)))

    def select(self, indices: Iterable[int]) -> "Spool[T]":
        """Copy these records into a new spool, which is then fast to walk in this order."""
        selection = Spool(self._make)
        for index in indices:
            selection._append_bytes(self._read(self._offsets[index], self._offsets[index + 1]))
        return selection

    def _append_bytes(self, record: bytes | bytearray) -> None:
        """Add a record that is already marshalled."""
        self._buffer += record
        self._offsets.append(self._file_size + len(self._buffer))
        if len(self._buffer) > _MEMORY_BYTES:
            self._flush()

    def _flush(self) -> None:
        """Move the buffer to the end of the file, which is created on first use."""
        if not self._file:
            self._file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._file.seek(self._file_size)
        self._file.write(self._buffer)
        self._file.flush()
        self._file_size = self._offsets[-1]
        self._buffer = bytearray()

    def _read(self, start: int, stop: int) -> bytes | bytearray:
        """Read a part of the stream that lies wholly in the file, or wholly in the buffer."""
        if not self._file or start >= self._file_size:
            return self._buffer[start - self._file_size : stop - self._file_size]
        # Forked processes share the file's position, so they must read without moving it.
        if hasattr(os, "pread"):
            return os.pread(self._file.fileno(), stop - start, start)
        self._file.seek(start)
        return self._file.read(stop - start)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> T:
        if index < 0:
            raise IndexError(index)
        record = self._read(self._offsets[index], self._offsets[index + 1])
        return self._make(*marshal.loads(record))

    def __iter__(self) -> Iterator[T]:
        """Yield the records that the spool has when the walk begins."""
        make = self._make
        block = memoryview(b"")
        block_start = 0
        block_stop = 0
        for start, stop in pairwise(islice(self._offsets, len(self._offsets))):
            if stop > block_stop:
                # A block holds at least this record, and never reaches from the file into the
                # buffer.
                limit = self._file_size if start < self._file_size else self._offsets[-1]
                block_start = start
                block_stop = min(limit, max(stop, start + _BLOCK_BYTES))
                block = memoryview(self._read(block_start, block_stop))
            yield make(*marshal.loads(block[start - block_start : stop - block_start]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the whole stream as a buffer, so that a forked process can hand over a spool."""
        stream = bytearray(self._read(0, self._file_size)) + self._buffer
        return Spool, (self._make,), {"_buffer": stream, "_offsets": self._offsets}

    def __contains__(self, record: object) -> bool:
        return any(other == record for other in self)
