"""Gets local copies of the files that a manifest names, checked against its checksums.

A file is looked for in a mirror folder, then in the user's cache, then at a mirror's URL, and last
at the manifest's own URL. `LAYERSCOPE_MIRROR` names the mirror, which is a folder or a URL.
"""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tqdm import tqdm

from pipeline.corpora.archives import extract_members
from pipeline.corpora.manifest import Manifest, RemoteFile
from pipeline.errors import InputError
from pipeline.store.layout import original_study, user_cache

ATTEMPTS = 3
_CHUNK_BYTES = 1 << 16
# In seconds: to connect, and then for each read.
_TIMEOUTS = (10, 60)
_TOO_MANY_REQUESTS = 429


class LocalFile(NamedTuple):
    """A file that is ready to read, with the split that the manifest gives it."""

    path: Path
    split: str | None


class _DownloadError(Exception):
    """Says why a URL did not give the file. pooch does not try again after this error."""


def fetch(manifest: Manifest, file: RemoteFile) -> Path:
    """Returns a local copy of `file` that matches its checksum, downloading it if need be.

    Raises:
        InputError: If the copy in a mirror folder is wrong, or no URL gives the file.
    """
    mirror = os.environ.get("LAYERSCOPE_MIRROR", "")
    mirror_parts = [manifest.mirror, file.mirror or file.path]
    path_in_mirror = "/".join(part for part in mirror_parts if part)
    upstream_url = _join_url(manifest.url, file.path)

    urls = [upstream_url]
    if mirror.startswith(("http://", "https://")):
        urls.insert(0, _join_url(mirror, path_in_mirror))
    elif mirror:
        copy = original_study() / Path(mirror).expanduser() / path_in_mirror
        if copy.is_file():
            if not _matches_checksum(copy, file):
                raise InputError(
                    f"{copy} does not match the checksum in its manifest. "
                    f"Replace it with {upstream_url}, or remove it from LAYERSCOPE_MIRROR."
                )
            return copy

    url_hash = hashlib.sha256(manifest.url.encode()).hexdigest()[:16]
    target = user_cache() / url_hash / file.path
    if target.is_file():
        if _matches_checksum(target, file):
            return target
        target.unlink()

    failures = []
    for url in urls:
        try:
            _download(url, target, file)
            return target
        except _DownloadError as error:
            failures.append(f"  {url}: {error}\n")
    raise InputError(
        f"Could not download {file.path}:\n{''.join(failures)}Nothing was kept. Try again, or "
        f"save the file as {path_in_mirror} in a folder and point LAYERSCOPE_MIRROR at it."
    )


def fetch_parts(manifest: Manifest, file: RemoteFile) -> list[LocalFile]:
    """Returns what there is to read of `file`: its members if it is an archive, or else itself."""
    path = fetch(manifest, file)
    if not file.members:
        return [LocalFile(path, file.split)]
    # The folder is named by the archive's content, so a changed archive finds no old members.
    folder = user_cache() / "unpacked" / _digest(path, "sha256")
    missing = {member.path for member in file.members if not (folder / member.path).is_file()}
    if missing:
        extract_members(path, sorted(missing), folder)
    return [LocalFile(folder / member.path, member.split or file.split) for member in file.members]


def _join_url(base: str, path: str) -> str:
    return f"{base.rstrip('/')}/{quote(path)}"


def _digest(path: Path, algorithm: str, header: bytes = b"") -> str:
    """Returns the hexadecimal hash of `header` followed by the file's bytes."""
    digest = hashlib.new(algorithm, header, usedforsecurity=False)
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: digest).hexdigest()


def _matches_checksum(path: Path, file: RemoteFile) -> bool:
    """Checks each checksum that the manifest gives. pooch could not check a git blob id."""
    if file.sha256 is not None and file.sha256 != _digest(path, "sha256"):
        return False
    if file.git_blob is None:
        return True
    blob_header = b"blob %d\0" % path.stat().st_size
    return file.git_blob == _digest(path, "sha1", blob_header)


def _download(url: str, target: Path, file: RemoteFile) -> None:
    """Downloads to `target`, and tries again after a failure that may pass.

    Raises:
        _DownloadError: If the URL did not give the right file. Nothing is left at `target`.
    """
    import pooch
    import requests

    def transfer(url: str, partial_file: str, _store: object) -> None:
        """Makes one attempt. pooch moves `partial_file` into place if it succeeds."""
        # pooch makes this file private to the user, but a cache may be shared.
        Path(partial_file).unlink()
        try:
            with tqdm(desc=target.name, total=1, unit="B", unit_scale=True, disable=None) as bar:
                downloader = pooch.HTTPDownloader(bar, _CHUNK_BYTES, timeout=_TIMEOUTS)
                downloader(url, partial_file, None)
        except requests.HTTPError as error:
            status = error.response.status_code
            may_pass = status >= 500 or status == _TOO_MANY_REQUESTS
            if may_pass:
                raise
            raise _DownloadError(f"HTTP {status}") from None
        if not _matches_checksum(Path(partial_file), file):
            raise _DownloadError("the file does not match the checksum in its manifest")

    pooch.get_logger().setLevel("WARNING")
    store = pooch.Pooch(
        target.parent.absolute(),
        base_url="",
        registry={target.name: None},
        urls={target.name: url},
        retry_if_failed=ATTEMPTS - 1,
    )
    try:
        store.fetch(target.name, downloader=transfer)
    except requests.exceptions.ChunkedEncodingError:
        raise _DownloadError(f"the transfer was cut, {ATTEMPTS} times") from None
    except requests.HTTPError as error:
        raise _DownloadError(f"{error}, {ATTEMPTS} times") from None
    except requests.RequestException as error:
        raise _DownloadError(f"no connection ({type(error).__name__}), {ATTEMPTS} times") from None
