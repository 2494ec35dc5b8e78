"""Finding an earlier output in DVC's cache, which names a file by its MD5."""

import hashlib
import subprocess
import sys
from pathlib import Path


def cache_folder() -> Path | None:
    """None outside a DVC repository."""
    asked = [sys.executable, "-m", "dvc", "cache", "dir"]
    answer = subprocess.run(asked, capture_output=True, text=True, check=False)
    return None if answer.returncode else Path(answer.stdout.strip())


def cached_file(cache: Path, md5: str) -> Path:
    return cache / "files/md5" / md5[:2] / md5[2:]


def file_md5(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
