"""Corpora in data/shared/, which reach co-authors through the remote.

DVC never owns the user's file, so no checkout can undo an edit. It holds a copy, and a clone
that lacks the file gets that copy.
"""

import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.errors import InputError
from pipeline.store.fingerprint import file_digest, folder_digest
from pipeline.store.folder import prune, remove_tree, replace_file
from pipeline.store.layout import DERIVED, SCRATCH, SHARED, original_study

COPIES = DERIVED / "shared"
_HISTORY_FILE = SCRATCH / "shared.json"


@dataclass
class _History:
    """What this clone knows of one source. Without it, any file there counts as the user's.

    Attributes:
        read: The digest of each version that a run here has read.
        restored: The digest of the file, if Layerscope put it there.
    """

    read: list[str] = field(default_factory=list)
    restored: str | None = None


def shared_among(sources: Iterable[Path]) -> list[Path]:
    """Returns the sources that lie in data/shared/, but for any within another."""
    paths = {Path(os.path.normpath(source)) for source in sources}
    inside = {path for path in paths if path.is_relative_to(SHARED)}
    return sorted(path for path in inside if inside.isdisjoint(path.parents))


def bring_from_original(source: Path) -> None:
    """Copies a source from the study into an experiment's copy, which lacks what git ignores."""
    path = Path(os.path.normpath(source))
    original = original_study() / path
    is_outside_study = path.is_absolute() or ".." in path.parts
    if is_outside_study or path.exists() or not original.exists():
        return
    history = _read_histories(original_study()).get(path.as_posix(), _History())
    is_restored = history.restored is not None and history.restored == _digest(original)
    # A restored file may be older than the copy that came with a later pull.
    if not (is_restored and _copy_of(path).exists()):
        _copy(original, path)


def restore_shared(sources: Iterable[Path]) -> None:
    """Puts DVC's copy in the place of each source that the user does not have.

    Raises:
        InputError: If the user's file would replace a version that came from a co-author.
    """
    histories = _read_histories(Path())
    for source in sources:
        history = histories.setdefault(source.as_posix(), _History())
        _restore(source, history)
        _write_histories(histories)


def _restore(source: Path, history: _History) -> None:
    """Restores one source if it is missing or was restored before, and updates its history."""
    copy = _copy_of(source)
    source_digest = _digest(source)
    copy_digest = _digest(copy)
    copy_differs = copy_digest is not None and copy_digest != source_digest
    is_users_file = source_digest is not None and source_digest != history.restored
    if is_users_file:
        if copy_differs and history.read and copy_digest not in history.read:
            raise InputError(
                f"{source} differs from {copy}, which came from a co-author or an "
                "experiment since your last run. Compare the two. To keep yours, delete that "
                "copy. To take the copy, move your file away. Then run `dvc repro`."
            )
        history.restored = None
    elif copy_differs:
        _copy(copy, source)
        source_digest = copy_digest
        history.restored = copy_digest
        print(f"{source} is now the copy that came with the study.")
    if source_digest and source_digest not in history.read:
        history.read.append(source_digest)


def copy_shared(sources: Iterable[Path]) -> None:
    """Makes DVC's folder hold a copy of these sources, and of no others."""
    present = [source for source in sources if source.exists()]
    for source in present:
        if _digest(source) != _digest(_copy_of(source)):
            _copy(source, _copy_of(source))
    COPIES.mkdir(parents=True, exist_ok=True)
    prune(COPIES, [_copy_of(source) for source in present])


def _copy_of(source: Path) -> Path:
    """Returns where DVC holds its copy of a source."""
    return COPIES / source.relative_to(SHARED)


def _digest(path: Path) -> str | None:
    """Returns the digest of a file or a folder, or None if there is none."""
    if not path.exists():
        return None
    return folder_digest(path) if path.is_dir() else file_digest(path)


def _copy(source: Path, target: Path) -> None:
    """Makes a copy that can be edited. A killed run leaves no part of one."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as folder:
        finished = Path(folder, target.name)
        if source.is_dir():
            shutil.copytree(source, finished, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, finished)
        remove_tree(target)
        finished.replace(target)


def _read_histories(study: Path) -> dict[str, _History]:
    """Returns the history of each source, by its path."""
    if not (study / _HISTORY_FILE).exists():
        return {}
    stored = json.loads((study / _HISTORY_FILE).read_bytes())
    return {name: _History(**fields) for name, fields in stored.items()}


def _write_histories(histories: dict[str, _History]) -> None:
    content = {name: asdict(history) for name, history in histories.items()}
    replace_file(_HISTORY_FILE, json.dumps(content).encode())
