"""Files that are read through gzip, bzip2, xz or zip."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from pipeline.corpora import limits
from pipeline.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# zipfile raises RuntimeError for a password, or a method that it lacks.
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile, RuntimeError)
_CHUNK_BYTES = 1 << 20


def is_compressed(path: Path) -> bool:
    return path.suffix.casefold() in (*_OPENERS, ".zip")


def unpacked(path: Path) -> Path:
    """`train.csv.gz` gives `train.csv`."""
    return path.with_suffix("") if is_compressed(path) else path


def inner_name(path: Path) -> PurePath:
    """The name that tells the format, which a zip keeps inside."""
    if path.suffix.casefold() != ".zip":
        return PurePath(unpacked(path).name)
    with _naming_damage(path), ZipFile(path) as archive:
        return PurePath(PurePath(_only_member(path, archive)).name)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    suffix = path.suffix.casefold()
    if suffix == ".zip":
        with (
            _naming_damage(path),
            ZipFile(path) as archive,
            archive.open(_only_member(path, archive)) as stream,
        ):
            yield stream
    elif suffix in _OPENERS:
        with _naming_damage(path), _OPENERS[suffix](path) as stream:
            yield stream
    else:
        with path.open("rb") as stream:
            yield stream


def unpacked_size(path: Path) -> int:
    """The number of bytes that `open_bytes` gives, or an error if `check_packing` refuses it."""
    suffix = path.suffix.casefold()
    if suffix == ".zip":
        # zipfile never gives more than the size that the archive declares.
        with _naming_damage(path), ZipFile(path) as archive:
            member = archive.getinfo(_only_member(path, archive))
        check_packing(path, member.compress_size, member.file_size)
        return member.file_size
    if suffix not in _OPENERS:
        return path.stat().st_size
    # These formats declare no reliable size. Unpacking is much faster than reading sentences.
    size = 0
    with _naming_damage(path), path.open("rb") as packed, _OPENERS[suffix](packed) as stream:
        for chunk in iter(lambda: stream.read(_CHUNK_BYTES), b""):
            size += len(chunk)
            check_packing(path, packed.tell(), size)
    return size


def check_packing(
    path: Path, packed_bytes: int, unpacked_bytes: int, advice: str = "unpack it first"
) -> None:
    """Refuses data that is large once unpacked, and is packed more tightly than real text is.

    Args:
        path: The file to name.
        packed_bytes: The size of the data in the file.
        unpacked_bytes: The size of the same data once unpacked.
        advice: How to get the file read, if it is sound.
    """
    if unpacked_bytes > max(limits.FREELY_UNPACKED_BYTES, limits.MAX_PACKING_RATIO * packed_bytes):
        raise InputError(
            f"{path}: it unpacks to over {limits.FREELY_UNPACKED_BYTES:,} bytes and over "
            f"{limits.MAX_PACKING_RATIO} times its packed size, which is the limit. If it really "
            f"is a corpus, {advice}."
        )


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise InputError(f"{path}: it cannot be unpacked ({error}).") from None


def _only_member(path: Path, archive: ZipFile) -> str:
    # macOS adds a hidden twin of each file.
    names = [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
    ]
    if len(names) != 1:
        raise InputError(
            f"{path}: the archive holds {len(names)} files, not one. Unpack it and name the folder."
        )
    return names[0]
