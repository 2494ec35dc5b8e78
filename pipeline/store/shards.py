"""Finished pieces of a stage's work, kept outside DVC's sight so that a killed run can resume.

A shard is a folder of ordinary files with their checksums. It appears whole or not at all.
"""

import json
import os
import shutil
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.errors import InputError
from pipeline.store.layout import SCRATCH

_CHECKSUMS = "checksums.json"


@contextmanager
def scratch_folder(name: str, key: str) -> Iterator[Path]:
    """A locked folder for the work that `key` identifies, removed when that work succeeds."""
    home = SCRATCH / name
    SCRATCH.mkdir(parents=True, exist_ok=True)
    lock = FileLock(SCRATCH / f"{name}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is working on {name}. Wait for it, or stop it.") from None
    try:
        folder = home / key
        folder.mkdir(parents=True, exist_ok=True)
        for leftover in [*home.iterdir(), *folder.glob("*.partial")]:
            if leftover != folder:
                shutil.rmtree(leftover)
        yield folder.resolve()
        shutil.rmtree(home)
    finally:
        lock.release()


def write_shard(shard: Path, write: Callable[[Path], None]) -> None:
    """`write` puts the shard's files in the folder that it is given."""
    partial = shard.with_name(f"{uuid.uuid4().hex}.partial")
    partial.mkdir()
    try:
        write(partial)
        (partial / _CHECKSUMS).write_text(json.dumps(_checksums(partial)), encoding="utf-8")
        for path in partial.iterdir():
            with path.open("ab") as stream:
                os.fsync(stream.fileno())
        try:
            partial.rename(shard)
        except OSError:
            # Two workers may race on one shard when the scheduler has given one of them up.
            if not shard.exists():
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def is_finished(shard: Path) -> bool:
    """Removes a damaged shard."""
    if not shard.exists():
        return False
    if not _is_whole(shard):
        print(f"The shard {shard.name} is damaged and will be recomputed.", file=sys.stderr)
        shutil.rmtree(shard)
        return False
    return True


def verified(shard: Path) -> Path:
    """For the moment of reading, which may be hours after the writing."""
    if not _is_whole(shard):
        raise InputError(f"The shard {shard} is damaged. Run again, and it is recomputed.")
    return shard


def _is_whole(shard: Path) -> bool:
    try:
        return bool(json.loads((shard / _CHECKSUMS).read_bytes()) == _checksums(shard))
    except (FileNotFoundError, ValueError):
        return False


def _checksums(folder: Path) -> dict[str, int]:
    sums = {path.name: 0 for path in sorted(folder.iterdir()) if path.name != _CHECKSUMS}
    for name in sums:
        with (folder / name).open("rb") as stream:
            while block := stream.read(1 << 20):
                sums[name] = zlib.crc32(block, sums[name])
    return sums
