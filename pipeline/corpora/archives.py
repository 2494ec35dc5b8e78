"""Extracts the members that a manifest names from a downloaded zip or tar archive."""

import lzma
import os
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from pipeline.errors import InputError

# Each compression has an error of its own, and a zip with a password raises RuntimeError.
_UNPACKING_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,
)


def extract_members(archive: Path, members: list[str], folder: Path) -> None:
    """Extracts files so that each one appears in `folder` either whole or not at all.

    Args:
        archive: A zip or tar file, whatever its suffix.
        members: The files' paths within the archive, which they keep within `folder`.
        folder: It is made if need be.

    Raises:
        InputError: If the archive is damaged, or a member is absent or is not a plain file.
    """
    folder.mkdir(parents=True, exist_ok=True)
    # A file that exists is later taken to be complete, so only whole ones are moved into place.
    with tempfile.TemporaryDirectory(dir=folder.parent.absolute()) as scratch:
        _extract(archive, members, scratch)
        absent = [member for member in members if not Path(scratch, member).is_file()]
        if absent:
            raise InputError(
                f"{archive} holds no file {', '.join(absent)}. "
                "Under `members`, give each file's whole path within the archive."
            )
        # `a.txt` and `./a.txt` are one path, which can be moved only once.
        for path in {Path(member) for member in members}:
            target = folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, path).replace(target)


def _extract(archive: Path, members: list[str], scratch: str) -> None:
    """Has pooch extract the members into a scratch folder."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        if tarfile.is_tarfile(archive):
            _require_plain_files(archive, members)
            processor = pooch.Untar(members, extract_dir=scratch)
        else:
            processor = pooch.Unzip(members, extract_dir=scratch)
        processor(str(archive), "download", None)
    except _UNPACKING_ERRORS as error:
        raise InputError(
            f"{archive} could not be unpacked as a zip or tar archive ({error}). "
            "If it is damaged, remove it and try again."
        ) from None


def _require_plain_files(archive: Path, members: list[str]) -> None:
    """Refuses a tar archive from which a link, a device or a path with `..` would be extracted.

    pooch extracts every entry whose path starts with a member's, and before Python 3.12 it does so
    without a filter.
    """
    prefixes = tuple(os.path.normpath(member) for member in members)
    with tarfile.open(archive) as entries:
        for entry in entries:
            if not os.path.normpath(entry.name).startswith(prefixes):
                continue
            is_plain = entry.isfile() or entry.isdir()
            if not is_plain or ".." in PureWindowsPath(entry.name).parts:
                raise InputError(f"{archive}: {entry.name} is not a plain file within the archive.")
