"""Work that is kept by content, so that a later run computes only what is new.

A piece is a few arrays, under a key that is made of all that decides them. Any piece may be lost,
damaged or removed by another process at any moment, and is then computed again.
"""

import json
import os
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from xxhash import xxh3_128, xxh3_128_digest

from pipeline.store.layout import SCRATCH, original_study

Arrays = Mapping[str, NDArray]
_CHECKSUM_BYTES = 16
_COUNTING = Lock()
_PIECE = re.compile(r"[0-9a-f]{32}\.(kept|partial)")
_TRIMS_A_LIMIT = 20


def cache_folder() -> Path:
    """An experiment that runs in a copy of the study uses the study's own."""
    return (original_study() / SCRATCH / "kept").resolve()


def content_key(*parts: object) -> str:
    """Of arrays of numbers, and of values whose `repr` says all about them."""
    key = xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            assert not part.dtype.hasobject, "its bytes are addresses"
            key.update(f"{part.dtype}{part.shape}".encode())
            key.update(np.ascontiguousarray(part).ravel().view(np.uint8).data)
        else:
            key.update(f"{part!r}\0".encode(errors="backslashreplace"))
    return key.hexdigest()


def packed(value: object) -> NDArray:
    """Lists, strings and numbers as an array."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpacked(array: NDArray) -> Any:
    return json.loads(array.tobytes())


@dataclass(frozen=True)
class Cache:
    """Without a folder, it keeps nothing."""

    folder: Path | None = None
    key: str = ""
    limit: int | None = None
    """Bytes, to which writing trims the folder now and then."""
    tally: Counter[tuple[str, bool]] = field(default_factory=Counter, compare=False)
    """How much of each kind of work was reused, and how much was not."""

    def under(self, *parts: object) -> Self:
        """The piece, or family of pieces, that these further parts decide."""
        return replace(self, key=content_key(self.key, *parts)) if self.folder else self

    @property
    def path(self) -> Path:
        return Path(self.folder or "", f"{self.key}.kept")

    def read(self) -> Arrays | None:
        if not self.folder:
            return None
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != xxh3_128_digest(content):
            return None
        with suppress(OSError):
            os.utime(self.path)
        return dict(sorted(safetensors.numpy.load(content).items()))

    def write(self, arrays: Arrays) -> None:
        if not self.folder:
            return
        content = safetensors.numpy.save({n: np.asarray(a, order="C") for n, a in arrays.items()})
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(xxh3_128_digest(content) + content)
            partial.replace(self.path)
        except OSError:
            # The disk is full, or another run trims the folder. The piece is not needed.
            with suppress(OSError):
                partial.unlink()
        # The key serves as a lot, since the writers are many processes that share no count.
        if self.limit and int(self.key, 16) % self.limit < _TRIMS_A_LIMIT * len(content):
            trim(self.folder, self.limit)

    def get(self, compute: Callable[[], Arrays], what: str, count: int = 1) -> Arrays:
        """The piece, computed now if need be, in the order of its arrays' names."""
        arrays = self.read()
        self.count(what, arrays is not None, count)
        if arrays is None:
            self.write(arrays := dict(sorted(compute().items())))
        return arrays

    def count(self, what: str, reused: bool, count: int = 1) -> None:
        with _COUNTING:
            self.tally[what, reused] += count

    def counted_apart(self) -> Self:
        """For a job, which may run in another process and hands its tally over in a file."""
        return replace(self, tally=Counter())

    def save_tally(self, path: Path) -> None:
        path.write_text(json.dumps([*self.tally.items()]), encoding="utf-8")

    def add_tally(self, path: Path) -> None:
        for (what, reused), count in json.loads(path.read_bytes()):
            self.count(what, reused, count)

    def summary(self) -> str:
        """Such as "3 of 4 probes, 0 of 1 sets of baselines"."""
        tally = self.tally
        return ", ".join(
            f"{tally[what, True]:,} of {tally[what, True] + tally[what, False]:,} {what}"
            for what in sorted({what for what, _ in +tally})
        )


NO_CACHE = Cache()


def _pieces(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Nothing else, as the folder may be a link to one of the user's."""
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            if _PIECE.fullmatch(path.name) and path.is_file():
                yield path, path.stat()


def trim(folder: Path, limit: int) -> int:
    """Removes the pieces that were used longest ago, down to `limit` bytes. Returns those freed."""
    held = freed = 0
    for path, status in sorted(_pieces(folder), key=lambda piece: -piece[1].st_mtime_ns):
        if (held := held + status.st_size) > limit or not limit:
            with suppress(FileNotFoundError, PermissionError):
                path.unlink()
                freed += status.st_size
    return freed


def forget_since(folder: Path, seconds: float) -> None:
    """Removes the pieces that were written or used since that time."""
    for path, status in _pieces(folder):
        if status.st_mtime >= seconds:
            path.unlink(missing_ok=True)
