"""Digests of files, of this package's own code, and of the libraries under it."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
_NUMERICAL = (
    "accelerate numpy pandas pyarrow scikit-learn scipy tokenizers torch transformers wordfreq"
)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def file_state(path: Path) -> tuple[object, ...]:
    """Changes whenever the file does, and costs no reading."""
    status = path.stat()
    return (
        str(path.resolve()),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )


def folder_digest(folder: Path) -> str:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return digest([(path.relative_to(folder).as_posix(), file_digest(path)) for path in files])


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def code_digests(places: Iterable[str] = ("pipeline",)) -> dict[str, str]:
    """By path, for the code in these files and folders of the study, and any data beside it."""
    roots = [PACKAGE.parent / place for place in places]
    paths = sorted(path for root in roots for path in (root, *root.rglob("*")))
    return {
        path.relative_to(PACKAGE.parent).as_posix(): file_digest(path)
        for path in paths
        if path.is_file() and not _is_litter(path)
    }


def _is_litter(path: Path) -> bool:
    """What Python and editors leave beside code."""
    return path.parent.name == "__pycache__" or path.name[0] in ".#" or path.name.endswith("~")


def numerical_libraries() -> dict[str, str]:
    return {name: version(name) for name in _NUMERICAL.split()}
