"""How an entry of the cache lies on disk: its name, its checksum and its atomic write.

An entry is a file or a folder named `<key>.kept`. It is written as `<random>.partial` and then
renamed, so it appears whole or not at all. A file starts with the XXH3 checksum of the rest. A
folder lists the XXH3 checksum of each of its files in `checksums.json`.
"""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128, xxh3_128_digest

from pipeline.store.folder import link_or_copy, remove_tree

_ENTRY_NAME = re.compile(r"[0-9a-f]{32}\.(kept|partial)")
_CHECKSUM_BYTES = 16
_CHECKSUMS_FILE = "checksums.json"
_BLOCK_BYTES = 1 << 20


class Entry(NamedTuple):
    """A finished or unfinished entry, as eviction sees it."""

    path: Path
    size: int
    last_used_ns: int


def list_entries(folder: Path) -> list[Entry]:
    """Lists the entries and nothing else, since the folder may be a link to one of the user's."""
    entries = []
    for path in folder.glob("*"):
        if _ENTRY_NAME.fullmatch(path.name):
            # Another process may remove it at any moment.
            with suppress(FileNotFoundError):
                entries.append(Entry(path, size_on_disk(path), path.stat().st_mtime_ns))
    return entries


def size_on_disk(path: Path) -> int:
    """Returns the bytes of a file, or of all the files below a folder."""
    if not path.is_dir():
        return path.stat().st_size
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def mark_used(entry: Path) -> None:
    """Moves an entry to the back of the queue for eviction."""
    with suppress(OSError):
        os.utime(entry)


def write_file(entry: Path, content: bytes) -> None:
    """Writes an entry that is one file."""
    with _atomic_write(entry) as partial:
        partial.write_bytes(xxh3_128_digest(content) + content)


def read_file(entry: Path) -> bytes | None:
    """Returns what `write_file` wrote, or None if it is missing or damaged."""
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    content = stored[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] != xxh3_128_digest(content):
        return None
    return content


def write_folder(entry: Path, write: Callable[[Path], None]) -> None:
    """Writes an entry that is a folder, and flushes it so that it outlasts a power cut.

    Args:
        entry: Where the entry is to appear.
        write: Puts files, but no folders, in the folder that it is given.
    """
    with _atomic_write(entry) as partial:
        partial.mkdir()
        write(partial)
        _write_checksums(partial, _members(partial))
        for path in partial.iterdir():
            with path.open("ab") as stream:
                os.fsync(stream.fileno())


def is_whole_folder(entry: Path) -> bool:
    """Checks that a folder entry has exactly the files that were written."""
    try:
        return _matches_checksums(entry, _members(entry))
    except FileNotFoundError:
        return False


def link_into_folder(entry: Path, outputs: Mapping[str, Path]) -> None:
    """Writes a folder entry that holds hard links to these files or folders, by name."""
    with _atomic_write(entry) as partial:
        partial.mkdir()
        for name, output in outputs.items():
            _link_tree(output, partial / name)
        # The checksums are those of the originals. If another process evicts some of the links
        # meanwhile, the entry then counts as damaged.
        _write_checksums(partial, outputs)


def link_from_folder(entry: Path, outputs: Mapping[str, Path]) -> bool:
    """Puts back what `link_into_folder` stored, and returns whether all of it arrived intact."""
    try:
        for name, output in outputs.items():
            _link_tree(entry / name, output)
        # The outputs are checked, and not the entry, which another process may be evicting.
        return _matches_checksums(entry, outputs)
    except OSError:
        return False


@contextmanager
def _atomic_write(entry: Path) -> Iterator[Path]:
    """Yields a new path at which to make a file or folder, and then renames that to `entry`."""
    partial = entry.with_name(f"{uuid.uuid4().hex}.partial")
    entry.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        try:
            partial.replace(entry)
        except OSError:
            # A folder cannot replace another. The writer that came first did the same work.
            if not entry.exists():
                raise
    finally:
        with suppress(OSError):
            remove_tree(partial)


def _link_tree(source: Path, target: Path) -> None:
    """Mirrors a file or a folder, if it exists, with hard links where the disk allows them."""
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for member in source.iterdir():
            _link_tree(member, target / member.name)
    elif source.exists():
        link_or_copy(source, target)


def _members(entry: Path) -> dict[str, Path]:
    """Returns what a folder entry holds beside its checksums, by name."""
    return {path.name: path for path in entry.iterdir() if path.name != _CHECKSUMS_FILE}


def _write_checksums(entry: Path, members: Mapping[str, Path]) -> None:
    (entry / _CHECKSUMS_FILE).write_text(json.dumps(_checksums(members)), encoding="utf-8")


def _matches_checksums(entry: Path, members: Mapping[str, Path]) -> bool:
    """Compares these files and folders with the checksums that the entry lists."""
    try:
        expected = json.loads((entry / _CHECKSUMS_FILE).read_bytes())
    except ValueError:
        return False
    return bool(expected == _checksums(members))


def _checksums(members: Mapping[str, Path]) -> dict[str, object]:
    """Returns each file's checksum by name. A folder gives a dictionary of the same kind."""
    checksums: dict[str, object] = {}
    for name, path in members.items():
        if path.is_dir():
            checksums[name] = _checksums({member.name: member for member in path.iterdir()})
        elif path.exists():
            checksums[name] = _file_checksum(path)
    return checksums


def _file_checksum(path: Path) -> str:
    """Hashes a file a block at a time, since a shard may be large."""
    checksum = xxh3_128()
    with path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            checksum.update(block)
    return checksum.hexdigest()
