"""Writes a command's output file, which may replace an earlier output but never a user's file.

A CSV has no room to say who wrote it. So each output leaves an empty marker in the user's cache,
named by the digest of its content. A file that was edited since has another digest, and no marker.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pipeline.errors import InputError
from pipeline.store.fingerprint import file_digest
from pipeline.store.folder import replace_file
from pipeline.store.layout import OWNED_ROOTS, user_cache
from pipeline.store.params import PARAMS, read_params
from pipeline.store.sources import home_among, named_sources


def require_free(path: Path) -> None:
    """Refuses a path at which writing would lose something, or the output would be lost."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    owned_root = home_among(path, OWNED_ROOTS)
    if owned_root:
        raise InputError(f"{path} lies in {owned_root}, which a run clears. Name another place.")
    if not path.is_file() or not path.stat().st_size:
        return
    sources = named_sources(read_params()) if PARAMS.exists() else ()
    for source in sources:
        if source.path.exists() and path.resolve().is_relative_to(source.path.resolve()):
            raise InputError(f"The output would replace {path}, which {source.key} names.")
    if not _marker_file(file_digest(path)).exists():
        raise InputError(
            f"{path} exists, and is not an unedited output of Layerscope. Name a new file, or "
            "delete that one."
        )


def write_output(path: Path, content: bytes) -> None:
    """Writes the file, and notes that this content is an output."""
    # The caller checked the path before its work, but a file may have appeared since.
    require_free(path)
    if path.exists() and not path.is_file():
        # This is a pipe, or a device such as /dev/stdout, and cannot be replaced.
        path.write_bytes(content)
        return
    replace_file(Path(os.path.realpath(path)), content)
    marker = _marker_file(hashlib.sha256(content).hexdigest())
    # Without the marker, the only cost is that the user must delete the file to write it again.
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def _marker_file(sha256: str) -> Path:
    """Returns the file whose presence says that Layerscope wrote content with this digest."""
    return user_cache() / "outputs" / sha256
