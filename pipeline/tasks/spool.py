"""A list that moves to a temporary file as it grows, so that a corpus need not fit in memory."""

import marshal
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_MEMORY_BYTES = 2_000_000


class Spool(Generic[T]):
    """Keeps each record's fields, which must be of built-in types, and gives `make(*fields)`."""

    def __init__(self, make: Callable[..., T], records: Iterable[Iterable[Any]] = ()) -> None:
        self._make, self._ends = make, array("q", [0])
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._at_end = True
        for record in records:
            self.append(record)

    def append(self, record: Iterable[Any]) -> None:
        if not self._at_end:
            self._file.seek(self._ends[-1])
            self._at_end = True
        self._ends.append(self._ends[-1] + self._file.write(marshal.dumps(tuple(record))))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> T:
        if not 0 <= index < len(self):
            raise IndexError(index)
        start, self._at_end = self._ends[index], False
        self._file.seek(start)
        return self._make(*marshal.loads(self._file.read(self._ends[index + 1] - start)))

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, record: object) -> bool:
        return any(kept == record for kept in self)
