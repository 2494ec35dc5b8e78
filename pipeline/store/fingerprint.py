"""Digests of files, of this package's own code, and of the libraries under it."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_NUMERICAL_LIBRARIES = (
    "accelerate numpy pandas pyarrow scikit-learn scipy tokenizers torch transformers wordfreq"
).split()


def file_digest(path: Path) -> str:
    """Returns the SHA-256 of a file's content."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def file_state(path: Path) -> tuple[object, ...]:
    """Returns a value that changes whenever the file does, and that costs no reading."""
    status = path.stat()
    return (
        str(path.resolve()),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )


def folder_digest(folder: Path) -> str:
    """Returns one digest of the paths and the contents of all the files below a folder."""
    files = []
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            files.append((path.relative_to(folder).as_posix(), file_digest(path)))
    return digest(files)


def source_digest(path: Path) -> str:
    """Returns the digest of a file or of a folder."""
    return folder_digest(path) if path.is_dir() else file_digest(path)


def digest(*parts: object) -> str:
    """Returns a short hash of values whose `repr` says all about them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def code_digests(places: Iterable[str] = ("pipeline",)) -> dict[str, str]:
    """Returns each file's digest by its path, for code and for any data that lies beside it.

    Args:
        places: Files and folders, relative to the folder that holds this package.
    """
    paths = []
    for place in places:
        root = PACKAGE.parent / place
        paths.append(root)
        paths.extend(root.rglob("*"))
    digests = {}
    for path in sorted(paths):
        if path.is_file() and not _is_litter(path):
            digests[path.relative_to(PACKAGE.parent).as_posix()] = file_digest(path)
    return digests


def _is_litter(path: Path) -> bool:
    """Says whether a file is one that Python or an editor leaves beside code."""
    is_from_editor = path.name.startswith((".", "#")) or path.name.endswith("~")
    return is_from_editor or path.parent.name == "__pycache__"


def numerical_libraries() -> dict[str, str]:
    """Returns the version of each library that can change a result."""
    return {name: version(name) for name in _NUMERICAL_LIBRARIES}
