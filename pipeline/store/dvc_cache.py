"""Finding an earlier output in DVC's cache.

DVC names a file by its MD5. It stores a folder as a listing of its files' MD5s, and names that
listing by its own MD5 with the suffix `.dir`.
"""

import hashlib
import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def dvc_cache_folder() -> Path | None:
    """Asks DVC where its cache is. Outside a DVC repository there is none."""
    command = [sys.executable, "-m", "dvc", "cache", "dir"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode:
        return None
    return Path(answer.stdout.strip())


def cached_file(cache: Path, md5: str) -> Path:
    """Returns where DVC's cache would have the file with this hash."""
    return cache / "files/md5" / md5[:2] / md5[2:]


def intact_files(cache: Path, md5s: Mapping[str, str]) -> dict[str, Path] | None:
    """Finds files by their hashes, under the same names. None if any is missing or damaged."""
    files = {}
    for name, md5 in md5s.items():
        path = cached_file(cache, md5)
        if not path.is_file() or file_md5(path) != md5:
            return None
        files[name] = path
    return files


def file_md5(path: Path) -> str:
    """Returns the hash that dvc.lock gives a file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def folder_listing(folder: Path) -> dict[str, str]:
    """Returns the MD5 of each file, by its path within the folder."""
    listing = {}
    for path in folder.rglob("*"):
        if path.is_file() and path.name != ".DS_Store":
            listing[path.relative_to(folder).as_posix()] = file_md5(path)
    return listing


def cached_listing(cache: Path, md5: str) -> dict[str, str] | None:
    """Returns the `folder_listing` that DVC stored under this hash, if it has it."""
    path = cached_file(cache, md5)
    if not path.exists():
        return None
    return {entry["relpath"]: entry["md5"] for entry in json.loads(path.read_bytes())}


def listing_with(cache: Path, name: str, md5: str) -> dict[str, str] | None:
    """Returns the listing of a cached folder that has this file with this hash, if there is one."""
    for path in cache.glob("files/md5/*/*.dir"):
        # `dvc gc` may remove a listing meanwhile, and a damaged one costs only its reuse.
        with suppress(OSError, ValueError):
            listing = cached_listing(cache, path.parent.name + path.name)
            if listing and listing.get(name) == md5:
                return listing
    return None


def listing_md5(listing: dict[str, str]) -> str:
    """Returns the hash that dvc.lock gives the folder with this listing."""
    entries = [{"md5": listing[name], "relpath": name} for name in sorted(listing)]
    return hashlib.md5(json.dumps(entries).encode(), usedforsecurity=False).hexdigest() + ".dir"


def path_md5(path: Path) -> str:
    """Returns the hash that dvc.lock gives a file or a folder."""
    if path.is_dir():
        return listing_md5(folder_listing(path))
    return file_md5(path)
