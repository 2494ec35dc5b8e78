"""The part of the cache that an unfinished stage holds, so that a killed run can resume.

A hold is a folder `<key>.held` within the cache, with entries like any others. Eviction passes it
by, whatever its size and whatever the limit. It belongs to one stage in one copy of a study, and a
lock in that copy keeps a second run out. So an experiment never touches the study's own hold.

A hold ends when its stage succeeds, when the stage starts on other inputs, when its copy of the
study is gone, or on `layerscope clear`.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from pipeline.errors import InputError
from pipeline.store.cache import Cache, content_key
from pipeline.store.entries import size_on_disk
from pipeline.store.folder import remove_tree
from pipeline.store.layout import SCRATCH

_HOLD_NAME = re.compile(r"[0-9a-f]{32}\.held")
_OWNER_FILE = "owner.json"


class _Owner(NamedTuple):
    """Whose work a hold has.

    Attributes:
        lock: The stage's lock file. It is relative to the cache, so that a study may be moved.
        key: All that decides the work.
    """

    lock: str
    key: str


@contextmanager
def hold(folder: Path, stage: str, key: str) -> Iterator[Cache]:
    """Yields a cache from which nothing is evicted. It is emptied unless an error ends the block.

    Args:
        folder: The study's cache.
        stage: The name of the stage that holds it.
        key: All that decides the work. What the stage held under another key is dropped.

    Raises:
        InputError: If another run of this stage is at work in this copy of the study.
    """
    SCRATCH.mkdir(parents=True, exist_ok=True)
    lock_file = SCRATCH.resolve() / f"{stage}.lock"
    lock = FileLock(lock_file, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is working on {stage}. Wait for it, or stop it.") from None
    try:
        owner = _Owner(_relative_path(lock_file, folder), key)
        hold_folder = folder / f"{content_key(owner.lock)}.held"
        release_orphans(folder)
        _prepare(hold_folder, owner)
        yield Cache(hold_folder, key)
        _release(hold_folder)
    finally:
        lock.release()


def release_orphans(folder: Path) -> None:
    """Ends the holds of copies of the study that are gone, as that of a failed experiment is."""
    for hold_folder, lock_file in _list_holds(folder):
        # Another run may be removing it too.
        with suppress(OSError):
            if not lock_file.parent.exists():
                _release(hold_folder)


def release_idle(folder: Path) -> int:
    """Ends the holds of all stages that are not running, and returns the bytes that it freed."""
    freed = 0
    for hold_folder, lock_file in _list_holds(folder):
        # A stage that is running has its lock, and `Timeout` is an OSError.
        with suppress(OSError):
            size = size_on_disk(hold_folder)
            if lock_file.parent.exists():
                with FileLock(lock_file, timeout=0):
                    _release(hold_folder)
            else:
                _release(hold_folder)
            freed += size
    return freed


def _prepare(hold_folder: Path, owner: _Owner) -> None:
    """Makes the hold, with only the finished entries of an earlier run on the same inputs."""
    if _read_owner(hold_folder) == owner:
        for partial in hold_folder.glob("*.partial"):
            remove_tree(partial)
        return
    if hold_folder.exists():
        _release(hold_folder)
    hold_folder.mkdir(parents=True)
    (hold_folder / _OWNER_FILE).write_text(json.dumps(owner._asdict()), encoding="utf-8")


def _release(hold_folder: Path) -> None:
    """Removes a hold. Its owner goes last, so that what a killed removal leaves is still found."""
    for path in hold_folder.iterdir():
        if path.name != _OWNER_FILE:
            remove_tree(path)
    remove_tree(hold_folder)


def _list_holds(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each hold's folder and lock file, and nothing that may be the user's."""
    for path in folder.glob("*.held"):
        owner = _read_owner(path)
        if owner and _HOLD_NAME.fullmatch(path.name):
            yield path, Path(os.path.normpath(folder / owner.lock))


def _read_owner(hold_folder: Path) -> _Owner | None:
    try:
        return _Owner(**json.loads((hold_folder / _OWNER_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _relative_path(path: Path, start: Path) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:
        # On Windows, no relative path leads to another drive.
        return str(path)
