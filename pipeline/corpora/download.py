"""Verified downloads, by way of a mirror and a cache, and the members of archives."""

import hashlib
import lzma
import os
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

from tqdm import tqdm

from pipeline.corpora.manifest import Manifest, RemoteFile
from pipeline.errors import InputError
from pipeline.store.layout import original_study, user_cache

ATTEMPTS = 3
# Each compression has an error of its own, and a zip with a password raises RuntimeError.
_BROKEN = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
)


class _Failed(Exception):
    """Why a URL did not give the file. pooch does not try again after this one."""


def fetch(manifest: Manifest, file: RemoteFile) -> Path:
    """A local copy of `file` that matches its checksum."""
    mirror = os.environ.get("LAYERSCOPE_MIRROR", "")
    in_mirror = "/".join(filter(None, [manifest.mirror, file.mirror or file.path]))
    upstream = f"{manifest.url.rstrip('/')}/{quote(file.path)}"
    urls = [upstream]
    if mirror.startswith(("http://", "https://")):
        urls.insert(0, f"{mirror.rstrip('/')}/{quote(in_mirror)}")
    elif mirror:
        copy = original_study() / Path(mirror).expanduser() / in_mirror
        if copy.is_file():
            if not _matches(copy, file):
                raise InputError(
                    f"{copy} does not match the checksum in its manifest. "
                    f"Replace it with {upstream}, or remove it from LAYERSCOPE_MIRROR."
                )
            return copy

    folder = user_cache() / hashlib.sha256(manifest.url.encode()).hexdigest()[:16]
    target = folder / file.path
    if target.is_file():
        if _matches(target, file):
            return target
        target.unlink()
    failures = []
    for url in urls:
        try:
            _download(url, target, file)
            return target
        except _Failed as failure:
            failures.append(f"  {url}: {failure}")
    raise InputError(
        f"Could not download {file.path}:\n" + "\n".join(failures) + "\nNothing was kept. "
        f"Try again, or save the file as {in_mirror} in a folder and point LAYERSCOPE_MIRROR at it."
    )


def fetch_parts(manifest: Manifest, file: RemoteFile) -> list[tuple[Path, str | None]]:
    """What there is to read of `file`, each with its split: its members, or else itself."""
    path = fetch(manifest, file)
    if not file.members:
        return [(path, file.split)]
    # Kept by the archive's content, so that one that has changed finds no old members.
    folder = user_cache() / "unpacked" / _digest(path, "sha256")
    if missing := {m.path for m in file.members if not (folder / m.path).is_file()}:
        _unpack(path, sorted(missing), folder)
    return [(folder / member.path, member.split or file.split) for member in file.members]


def _digest(path: Path, algorithm: str, header: bytes = b"") -> str:
    digest = hashlib.new(algorithm, header, usedforsecurity=False)
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: digest).hexdigest()


def _matches(path: Path, file: RemoteFile) -> bool:
    # Not left to pooch, which cannot check a git blob id.
    header = b"blob %d\0" % path.stat().st_size
    return (file.sha256 is None or file.sha256 == _digest(path, "sha256")) and (
        file.git_blob is None or file.git_blob == _digest(path, "sha1", header)
    )


def _download(url: str, target: Path, file: RemoteFile) -> None:
    import pooch
    import requests

    def transfer(url: str, partial: str, _: object) -> None:
        Path(partial).unlink()  # pooch makes it private, and a cache may be shared.
        try:
            with tqdm(desc=target.name, total=1, unit="B", unit_scale=True, disable=None) as bar:
                pooch.HTTPDownloader(bar, 1 << 16, timeout=(10, 60))(url, partial, None)
        except requests.HTTPError as error:
            if (status := error.response.status_code) < 500 and status != 429:
                raise _Failed(f"HTTP {status}") from None
            raise
        if not _matches(Path(partial), file):
            raise _Failed("the file does not match the checksum in its manifest")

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
        raise _Failed(f"the transfer was cut, {ATTEMPTS} times") from None
    except requests.HTTPError as error:
        raise _Failed(f"{error}, {ATTEMPTS} times") from None
    except requests.RequestException as error:
        raise _Failed(f"no connection ({type(error).__name__}), {ATTEMPTS} times") from None


def _unpack(archive: Path, members: list[str], folder: Path) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    folder.mkdir(parents=True, exist_ok=True)
    # pooch takes any file that exists for complete, so only whole ones are moved into place.
    with tempfile.TemporaryDirectory(dir=folder.parent.absolute()) as scratch:
        try:
            if is_tar := tarfile.is_tarfile(archive):
                _require_plain_files(archive, members)
            processor = pooch.Untar if is_tar else pooch.Unzip
            processor(members, extract_dir=scratch)(str(archive), "download", None)
        except _BROKEN as error:
            raise InputError(
                f"{archive} could not be unpacked as a zip or tar archive ({error}). "
                "If it is damaged, remove it and try again."
            ) from None
        if absent := [member for member in members if not Path(scratch, member).is_file()]:
            raise InputError(
                f"{archive} holds no file {', '.join(absent)}. "
                "Under `members`, give each file's whole path within the archive."
            )
        for member in set(map(Path, members)):
            (folder / member).parent.mkdir(parents=True, exist_ok=True)
            (scratch / member).replace(folder / member)


def _require_plain_files(archive: Path, members: list[str]) -> None:
    """pooch unpacks whatever starts with a member's path, and unfiltered before Python 3.12."""
    starts = tuple(map(os.path.normpath, members))
    with tarfile.open(archive) as entries:
        for entry in entries:
            plain = (entry.isfile() or entry.isdir()) and ".." not in PureWindowsPath(
                entry.name
            ).parts
            if not plain and os.path.normpath(entry.name).startswith(starts):
                raise InputError(f"{archive}: {entry.name} is not a plain file within the archive.")
