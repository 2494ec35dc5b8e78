"""Finding an earlier output in DVC's cache, which names a file by its MD5."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path


def dvc_cache_folder() -> Path | None:
    """None outside a DVC repository."""
    asked = [sys.executable, "-m", "dvc", "cache", "dir"]
    answer = subprocess.run(asked, capture_output=True, text=True, check=False)
    return None if answer.returncode else Path(answer.stdout.strip())


def cached_file(cache: Path, md5: str) -> Path:
    return cache / "files/md5" / md5[:2] / md5[2:]


def file_md5(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def folder_listing(folder: Path) -> dict[str, str]:
    """The MD5 of each file, by its path within the folder."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".DS_Store")
    return {path.relative_to(folder).as_posix(): file_md5(path) for path in files}


def cached_listing(cache: Path, md5: str) -> dict[str, str] | None:
    """As `folder_listing`, for the folder that DVC stored under this hash."""
    path = cached_file(cache, md5)
    if not path.exists():
        return None
    return {entry["relpath"]: entry["md5"] for entry in json.loads(path.read_bytes())}


def listing_md5(listing: dict[str, str]) -> str:
    """The hash that dvc.lock gives a folder."""
    entries = [{"md5": listing[name], "relpath": name} for name in sorted(listing)]
    return hashlib.md5(json.dumps(entries).encode(), usedforsecurity=False).hexdigest() + ".dir"


def path_md5(path: Path) -> str:
    """The hash that dvc.lock gives a file or a folder."""
    return listing_md5(folder_listing(path)) if path.is_dir() else file_md5(path)
