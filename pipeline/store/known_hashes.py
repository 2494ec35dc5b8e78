"""Hashes of large files, remembered for as long as a file is unchanged.

A checkpoint takes minutes to hash, and every stage that runs it must know that it is still the
pinned one. The memory lies in the user's cache, so all stages, studies and calls share it.
"""

from collections.abc import Callable
from pathlib import Path

from pipeline.store.cache import Cache, pack, unpack
from pipeline.store.fingerprint import file_digest, file_state
from pipeline.store.layout import user_cache

# A smaller file is hashed as quickly as it is looked up.
_SMALLEST_REMEMBERED = 1_000_000
_MAX_BYTES = 1_000_000

# The state of each file when this process first relied on its hash.
_states_relied_on: dict[Path, object] = {}


def remembered(compute: Callable[[], str], *inputs: object) -> str:
    """Returns `compute()`, a hash that the `inputs` decide, from memory if it is there."""
    entry = Cache(user_cache() / "hashes", limit=_MAX_BYTES).under(*inputs)
    return str(unpack(entry.get(lambda: {"hash": pack(compute())}, "hashes")["hash"]))


def known_digest(file: Path) -> str:
    """Returns a file's SHA-256, and reads a large file only if it has changed."""
    if file.stat().st_size < _SMALLEST_REMEMBERED:
        return file_digest(file)
    return remembered(lambda: file_digest(file), file_state(file))


def watched_digest(file: Path) -> str:
    """Returns the `known_digest` of a file of the user's, which `edited_files` then watches."""
    _states_relied_on.setdefault(file, _content_state(file))
    return known_digest(file)


def edited_files() -> list[Path]:
    """Lists the files that have changed since `watched_digest` was asked for them."""
    return [file for file, state in _states_relied_on.items() if _content_state(file) != state]


def forget_watched() -> None:
    """Stops watching all files, as a new stage begins."""
    _states_relied_on.clear()


def _content_state(file: Path) -> object:
    if not file.exists():
        return None
    status = file.stat()
    return status.st_size, status.st_mtime_ns
