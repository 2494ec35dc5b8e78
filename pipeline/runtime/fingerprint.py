"""Digests of files and of this package's own code."""

import hashlib
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def code_digests() -> dict[str, str]:
    paths = sorted(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".jinja"))
    return {path.relative_to(PACKAGE).as_posix(): file_digest(path) for path in paths}


def computing_code_digest() -> str:
    """One digest of all the code that a shard can depend on."""
    return digest(
        [e for e in code_digests().items() if not e[0].startswith(("report/", "studies/"))]
    )
