"""Reads files through gzip, bzip2, xz or zip, and measures how large they are once unpacked.

The last suffix of a file's name tells its compression. A zip must hold exactly one file.
"""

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
# zipfile raises RuntimeError for a password, or for a method of compression that it lacks.
_UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, BadZipFile, RuntimeError)
_CHUNK_BYTES = 1 << 20


def is_compressed(path: Path) -> bool:
    return path.suffix.casefold() in (*_OPENERS, ".zip")


def without_compression(path: Path) -> Path:
    """Removes the suffix of a compression, so that `train.csv.gz` gives `train.csv`."""
    return path.with_suffix("") if is_compressed(path) else path


def inner_name(path: Path) -> str:
    """Returns the file name that tells the format. For a zip, it is that of the file inside."""
    if path.suffix.casefold() != ".zip":
        return without_compression(path).name
    with _explain_errors(path), ZipFile(path) as archive:
        return PurePath(_only_member(path, archive)).name


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Opens a file for reading, and unpacks it on the way if it is compressed."""
    suffix = path.suffix.casefold()
    if suffix == ".zip":
        with _explain_errors(path), ZipFile(path) as archive:
            member = _only_member(path, archive)
            with archive.open(member) as stream:
                yield stream
    elif suffix in _OPENERS:
        with _explain_errors(path), _OPENERS[suffix](path) as stream:
            yield stream
    else:
        with path.open("rb") as stream:
            yield stream


def unpacked_size(path: Path) -> int:
    """Returns the number of bytes that `open_bytes` gives.

    Raises:
        InputError: If the file is damaged, or `check_compression_ratio` refuses it.
    """
    suffix = path.suffix.casefold()
    if suffix == ".zip":
        # The declared size can be trusted, because zipfile never gives more than that.
        with _explain_errors(path), ZipFile(path) as archive:
            member = archive.getinfo(_only_member(path, archive))
        check_compression_ratio(path, member.compress_size, member.file_size)
        return member.file_size
    if suffix not in _OPENERS:
        return path.stat().st_size

    # These formats declare no reliable size. Unpacking them to count is cheap next to parsing.
    size = 0
    with _explain_errors(path), path.open("rb") as packed, _OPENERS[suffix](packed) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            size += len(chunk)
            check_compression_ratio(path, packed.tell(), size)
    return size


def check_compression_ratio(
    path: Path, packed_bytes: int, unpacked_bytes: int, advice: str = "unpack it first"
) -> None:
    """Refuses data that is large once unpacked, and is packed more tightly than real text is.

    Args:
        path: The file to name.
        packed_bytes: The size of the data in the file.
        unpacked_bytes: The size of the same data once unpacked.
        advice: How to get the file read, if it really is a corpus.
    """
    allowed_bytes = max(limits.FREELY_UNPACKED_BYTES, limits.MAX_PACKING_RATIO * packed_bytes)
    if unpacked_bytes > allowed_bytes:
        raise InputError(
            f"{path}: it unpacks to over {limits.FREELY_UNPACKED_BYTES:,} bytes and over "
            f"{limits.MAX_PACKING_RATIO} times its packed size, which is the limit. If it really "
            f"is a corpus, {advice}."
        )


@contextmanager
def _explain_errors(path: Path) -> Iterator[None]:
    """Turns the errors of a damaged archive into an `InputError` that names the file."""
    try:
        yield
    except _UNPACKING_ERRORS as error:
        raise InputError(f"{path}: it cannot be unpacked ({error}).") from None


def _only_member(path: Path, archive: ZipFile) -> str:
    """Returns the name of the one file in a zip, and refuses a zip with none or several."""
    names = []
    for member in archive.infolist():
        # macOS adds a hidden twin of each file.
        is_hidden = PurePath(member.filename).name.startswith(".")
        if not member.is_dir() and not is_hidden:
            names.append(member.filename)
    if len(names) != 1:
        raise InputError(
            f"{path}: the archive holds {len(names)} files, not one. Unpack it and name the folder."
        )
    return names[0]
