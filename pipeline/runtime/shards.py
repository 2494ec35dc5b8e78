"""Finished pieces of a stage's work, kept outside DVC's sight so that a killed run can resume."""

import os
import shutil
import sys
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from pipeline.errors import InputError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError)


@contextmanager
def scratch_folder(home: Path, key: str) -> Iterator[Path]:
    """A locked folder for the work that `key` identifies, removed when that work succeeds."""
    home.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(home.with_name(f"{home.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is working on {home.name}. Wait for it, or stop it."
        ) from None
    try:
        folder = home / key
        folder.mkdir(parents=True, exist_ok=True)
        for other in home.iterdir():
            if other != folder:
                shutil.rmtree(other)
        for partial in folder.glob("*.partial"):
            partial.unlink()
        yield folder.resolve()
        shutil.rmtree(home)
    finally:
        lock.release()


def write_shard(path: Path, arrays: Mapping[str, NDArray]) -> None:
    # Two workers may race on one shard when the scheduler has given one of them up.
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    named: dict[str, Any] = dict(arrays)
    try:
        with partial.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **named)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_shard(path: Path) -> dict[str, NDArray]:
    """The archive's checksums are verified as it is read."""
    try:
        with np.load(path) as archive:
            return dict(archive)
    except _DAMAGE:
        raise InputError(f"The shard {path} is damaged. Run again, and it is recomputed.") from None


def is_finished(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        read_shard(path)
    except InputError:
        print(f"The shard {path.name} is damaged and will be recomputed.", file=sys.stderr)
        path.unlink()
        return False
    return True
