"""Verified downloads, by way of a mirror and a cache."""

import hashlib
import os
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import requests
from tqdm import tqdm

from pipeline.corpora.manifest import Manifest, RemoteFile
from pipeline.errors import InputError

ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 1.0


class _Refused(Exception):
    """An answer that asking again will not change."""


def fetch(manifest: Manifest, file: RemoteFile) -> Path:
    """A local copy of `file` that matches its checksum."""
    mirror = os.environ.get("LAYERSCOPE_MIRROR", "")
    in_mirror = "/".join(filter(None, [manifest.mirror, file.mirror or file.path]))
    upstream = f"{manifest.url.rstrip('/')}/{quote(file.path)}"
    urls = [upstream]
    if mirror.startswith(("http://", "https://")):
        urls.insert(0, f"{mirror.rstrip('/')}/{quote(in_mirror)}")
    elif mirror:
        # DVC_ROOT is the user's project even while a queued experiment runs in a copy.
        copy = Path(os.environ.get("DVC_ROOT", ""), Path(mirror).expanduser(), in_mirror)
        if copy.is_file():
            if not _matches(copy, file):
                raise InputError(
                    f"{copy} does not match the checksum in its manifest. "
                    f"Replace it with {upstream}, or remove it from LAYERSCOPE_MIRROR."
                )
            return copy

    folder = _cache() / hashlib.sha256(manifest.url.encode()).hexdigest()[:16]
    target = folder / file.path
    if target.is_file() and _matches(target, file):
        return target
    failures = []
    for url in urls:
        failure = _download_with_retries(url, target, file)
        if failure is None:
            return target
        failures.append(f"  {url}: {failure}")
    raise InputError(
        f"Could not download {file.path}:\n" + "\n".join(failures) + "\nNothing was kept. "
        f"Try again, or save the file as {in_mirror} in a folder and point LAYERSCOPE_MIRROR at it."
    )


def _cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LAYERSCOPE_CACHE") or home / "layerscope")


def _matches(path: Path, file: RemoteFile) -> bool:
    sha256 = hashlib.sha256()
    blob = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            sha256.update(block)
            blob.update(block)
    return file.sha256 in (None, sha256.hexdigest()) and file.git_blob in (None, blob.hexdigest())


def _download_with_retries(url: str, target: Path, file: RemoteFile) -> str | None:
    """Returns why it failed, or None."""
    for attempt in range(ATTEMPTS):
        if attempt:
            time.sleep(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
        try:
            _download(url, target, file)
            return None
        except _Refused as refusal:
            return str(refusal)
        except requests.exceptions.ChunkedEncodingError:
            failure = "the transfer was cut"
        except requests.HTTPError as error:
            failure = str(error)
        except requests.RequestException as error:
            failure = f"no connection ({type(error).__name__})"
    return f"{failure}, {ATTEMPTS} times"


def _download(url: str, target: Path, file: RemoteFile) -> None:
    with requests.get(url, stream=True, timeout=(10, 60)) as response:
        if 400 <= response.status_code < 500 and response.status_code != 429:
            raise _Refused(f"HTTP {response.status_code}")
        response.raise_for_status()
        target.parent.mkdir(parents=True, exist_ok=True)
        total = int(response.headers.get("Content-Length", 0)) or None
        with (
            tempfile.TemporaryDirectory(dir=target.parent) as scratch,
            tqdm(desc=target.name, total=total, unit="B", unit_scale=True, disable=None) as bar,
        ):
            partial = Path(scratch, "partial")
            with partial.open("wb") as stream:
                for block in response.iter_content(1 << 16):
                    bar.update(stream.write(block))
            if not _matches(partial, file):
                raise _Refused("the file does not match the checksum in its manifest")
            partial.replace(target)
