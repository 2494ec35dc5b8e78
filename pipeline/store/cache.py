"""The cache, from which a later run reuses work and a killed run resumes.

An entry lies under a key that is made of all that decides it, so a result never depends on history.
It is one of three things:

- a few arrays (`get`, `read`, `write`);
- a folder of files: a stage's outputs (`folders`), or a job's shard (`write_shard`);
- a pointer to outputs that DVC's cache holds, such as a dump (`point_to`, `pointers`).

When the cache passes its limit, the entries that were used longest ago go first. So any entry may
be lost at any moment, and is then computed again. The exception is what an unfinished stage holds:
see `holds.py`. `entries.py` has the format on disk.
"""

import json
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from xxhash import xxh3_128

from pipeline.errors import InputError
from pipeline.store import entries
from pipeline.store.dvc_cache import dvc_cache_folder, file_md5, intact_files, listing_with
from pipeline.store.folder import remove_tree
from pipeline.store.layout import SCRATCH, original_study

Arrays = Mapping[str, NDArray]

_TALLY_LOCK = Lock()
# How often the cache is trimmed, on average, while as many bytes as its limit are written.
_TRIMS_PER_LIMIT = 20
_POINTERS_PER_KEY = 32
_MARKER_ARRAY = "marker"


def cache_folder() -> Path:
    """Returns the study's cache, which an experiment in a copy of the study shares."""
    return (original_study() / SCRATCH / "kept").resolve()


def content_key(*parts: object) -> str:
    """Hashes arrays of numbers, and values whose `repr` says all about them."""
    key = xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            assert not part.dtype.hasobject, "its bytes are addresses"
            key.update(f"{part.dtype}{part.shape}".encode())
            key.update(np.ascontiguousarray(part).ravel().view(np.uint8).data)
        else:
            key.update(f"{part!r}\0".encode(errors="backslashreplace"))
    return key.hexdigest()


def pack(value: object) -> NDArray:
    """Encodes lists, strings and numbers as an array of bytes, which an entry can hold."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack(array: NDArray) -> Any:
    """Decodes what `pack` encoded."""
    return json.loads(array.tobytes())


class Pointer(NamedTuple):
    """Earlier outputs that DVC's cache still has intact, with the notes on what they hold."""

    files: Mapping[str, Path]
    notes: Arrays


@dataclass(frozen=True)
class Cache:
    """One key of the cache: an entry, or the start of the keys of a family of entries.

    Attributes:
        folder: Where the entries lie. Without one, nothing is stored and all work is computed.
        key: A hash of all the parts that were given to `under`.
        limit: The bytes to which writing trims the folder now and then. None never trims.
        tally: How many items were asked for, by their kind and by whether they were reused.
    """

    folder: Path | None = None
    key: str = ""
    limit: int | None = None
    tally: Counter[tuple[str, bool]] = field(default_factory=Counter, compare=False)

    def under(self, *parts: object) -> Self:
        """Returns the entry, or the family of entries, that these further parts decide."""
        if not self.folder:
            return self
        return replace(self, key=content_key(self.key, *parts))

    @property
    def path(self) -> Path:
        """The entry's file or folder."""
        assert self.folder, "this cache stores nothing"
        return self.folder / f"{self.key}.kept"

    # Arrays

    def get(self, compute: Callable[[], Arrays], what: str, count: int = 1) -> Arrays:
        """Returns the entry's arrays in the order of their names, computing them if need be.

        Args:
            compute: Gives the arrays.
            what: The kind of work, in the plural, for `summary`.
            count: How many items of that kind the entry stands for.
        """
        arrays = self.read()
        self.count(what, arrays is not None, count)
        if arrays is None:
            arrays = dict(sorted(compute().items()))
            self.write(arrays)
        return arrays

    def read(self) -> Arrays | None:
        """Returns the entry's arrays in the order of their names, or None if it has none."""
        if not self.folder:
            return None
        content = entries.read_file(self.path)
        if content is None:
            return None
        entries.mark_used(self.path)
        return dict(sorted(safetensors.numpy.load(content).items()))

    def write(self, arrays: Arrays) -> None:
        """Stores arrays, if it can."""
        if not self.folder:
            return
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        content = safetensors.numpy.save(contiguous)
        # The disk may be full, or another run may trim the folder. Neither harms this run.
        with suppress(OSError):
            entries.write_file(self.path, content)
        self._trim_now_and_then(len(content))

    def _trim_now_and_then(self, written_bytes: int) -> None:
        """Trims on a random few writes, chosen by their keys, as processes share no counter."""
        if not self.folder or not self.limit:
            return
        if int(self.key, 16) % self.limit < _TRIMS_PER_LIMIT * written_bytes:
            trim(self.folder, self.limit)

    # Folders of files

    def folders(self, outputs: Mapping[str, Path], write: Callable[[], object], what: str) -> bool:
        """Fills a stage's outputs from the entry, or else writes them and stores them there.

        The entry and the outputs share their files as hard links, so an output must later be
        replaced (see `folder.fresh`) and never written in place.

        Args:
            outputs: Folders or single files, each under a plain name. **Whatever they hold is
                removed first**, as DVC does, so that no older file is stored with them.
            write: Writes the outputs at those paths.
            what: The kind of work, in the plural, for `summary`.

        Returns:
            Whether the outputs came from the cache, in which case `write` was not called.
        """
        entry = self.under(sorted(outputs))
        _remove_outputs(outputs)
        is_reused = entry._restore_outputs(outputs)
        self.count(what, is_reused)
        if not is_reused:
            write()
            entry._store_outputs(outputs)
        return is_reused

    def _restore_outputs(self, outputs: Mapping[str, Path]) -> bool:
        """Returns whether the entry could fill the outputs. If not, it leaves nothing in them."""
        if not self.folder or not self.path.exists():
            return False
        entries.mark_used(self.path)
        if entries.link_from_folder(self.path, outputs):
            return True
        _remove_outputs(outputs)
        self.remove()
        return False

    def _store_outputs(self, outputs: Mapping[str, Path]) -> None:
        """Stores the outputs if it can, unless they alone would fill the cache."""
        if not self.folder:
            return
        size = sum(entries.size_on_disk(path) for path in outputs.values() if path.exists())
        if self.limit and size > self.limit:
            return
        with suppress(OSError):
            entries.link_into_folder(self.path, outputs)
        self._trim_now_and_then(size)

    def write_shard(self, write: Callable[[Path], None]) -> None:
        """Stores the files that `write` puts in the folder that it is given.

        A stage needs its shards until it ends, so they belong in a cache that it holds.
        """
        entries.write_folder(self.path, write)

    def has_shard(self, name: str) -> bool:
        """Checks for a finished shard. A damaged one is removed, and reported under this name."""
        if not self.path.exists():
            return False
        if entries.is_whole_folder(self.path):
            return True
        print(f"The shard {name} is damaged and will be recomputed.", file=sys.stderr)
        remove_tree(self.path)
        return False

    def read_shard(self) -> Path:
        """Returns the shard's folder. It is checked again, as it may have been written hours ago.

        Raises:
            InputError: If it is missing or damaged.
        """
        if not entries.is_whole_folder(self.path):
            raise InputError(f"The shard {self.path} is damaged. Run again, and it is recomputed.")
        return self.path

    def remove(self) -> None:
        """Removes the entry, if it can."""
        with suppress(OSError):
            remove_tree(self.path)

    # Pointers into DVC's cache

    def point_to(self, folder: Path, marker: str, notes: Arrays) -> None:
        """Remembers an output folder, which DVC is about to hash and take into its cache.

        The key keeps its latest few pointers, since `dvc gc` may remove any one's files.

        Args:
            folder: The output.
            marker: The path within it of a small file that differs whenever the needed ones do. The
                folder is found by it, so that the others need not be hashed here too.
            notes: What a later run needs to know of the folder, under any names but `marker`.
        """
        if not self.folder:
            return
        identity = [marker, file_md5(folder / marker)]
        pointer = self.under(identity, list(notes))
        pointer.write({**notes, _MARKER_ARRAY: pack(identity)})
        older = [key for key in self._pointer_keys() if key != pointer.key]
        keys = [pointer.key, *older]
        self.write({"pointers": pack(keys[:_POINTERS_PER_KEY])})

    def pointers(
        self, names: Collection[str], is_useful: Callable[[Arrays], bool]
    ) -> Iterator[Pointer]:
        """Yields the outputs that `point_to` remembered and DVC still has, the latest first.

        Args:
            names: The files of the folder that are needed.
            is_useful: Judges a pointer by its notes, just before its turn. Checking the files
                means reading them all, so the others are skipped.
        """
        dvc_cache = None
        for key in self._pointer_keys():
            notes = dict(replace(self, key=key).read() or {})
            if not notes:
                continue
            marker, marker_md5 = unpack(notes.pop(_MARKER_ARRAY))
            if not is_useful(notes):
                continue
            dvc_cache = dvc_cache or dvc_cache_folder()
            if not dvc_cache:
                return
            listing = listing_with(dvc_cache, marker, marker_md5)
            if listing is None or not listing.keys() >= set(names):
                continue
            files = intact_files(dvc_cache, {name: listing[name] for name in names})
            if files is not None:
                yield Pointer(files, notes)

    def _pointer_keys(self) -> list[str]:
        arrays = self.read()
        return unpack(arrays["pointers"]) if arrays else []

    # Counting what was reused

    def count(self, what: str, reused: bool, count: int = 1) -> None:
        """Adds items of one kind of work to the tally."""
        with _TALLY_LOCK:
            self.tally[what, reused] += count

    def with_empty_tally(self) -> Self:
        """Returns this cache with an empty tally, for work that may run in another process."""
        return replace(self, tally=Counter())

    def save_tally(self, path: Path) -> None:
        """Writes the tally to a file, which is how a job hands it to its stage."""
        path.write_text(json.dumps(list(self.tally.items())), encoding="utf-8")

    def add_tally(self, path: Path) -> None:
        """Adds the tally that a job saved."""
        for (what, reused), count in json.loads(path.read_bytes()):
            self.count(what, reused, count)

    def summary(self) -> str:
        """Says what was reused, such as "3 of 4 probes, 0 of 1 sets of baselines"."""
        kinds = {what for (what, _), count in self.tally.items() if count > 0}
        phrases = []
        for what in sorted(kinds):
            reused = self.tally[what, True]
            total = reused + self.tally[what, False]
            phrases.append(f"{reused:,} of {total:,} {what}")
        return ", ".join(phrases)


NO_CACHE = Cache()


def trim(folder: Path, limit: int) -> int:
    """Evicts the entries that were used longest ago, down to `limit` bytes.

    Returns:
        The bytes that it freed.
    """
    latest_first = sorted(entries.list_entries(folder), key=lambda entry: -entry.last_used_ns)
    total = 0
    freed = 0
    for entry in latest_first:
        total += entry.size
        if total > limit or limit == 0:
            with suppress(OSError):
                remove_tree(entry.path)
                freed += entry.size
    return freed


def forget_since(folder: Path, seconds: float) -> None:
    """Removes the entries that were written or used since that time, in seconds of the epoch."""
    for entry in entries.list_entries(folder):
        if entry.last_used_ns >= seconds * 1e9:
            with suppress(FileNotFoundError):
                remove_tree(entry.path)


def _remove_outputs(outputs: Mapping[str, Path]) -> None:
    for path in outputs.values():
        remove_tree(path)
