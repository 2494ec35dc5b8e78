"""A command's output file. It replaces an earlier output, and never a file of the user's."""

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
    root = home_among(path, OWNED_ROOTS)
    if root:
        raise InputError(f"{path} lies in {root}, which a run clears. Name another place.")
    if not path.is_file() or not path.stat().st_size:
        return
    for source in named_sources(read_params()) if PARAMS.exists() else ():
        if source.path.exists() and path.resolve().is_relative_to(source.path.resolve()):
            raise InputError(f"The output would replace {path}, which {source.key} names.")
    if not _mark(file_digest(path)).exists():
        raise InputError(
            f"{path} exists, and is not an unedited output of Layerscope. Name a new file, or "
            "delete that one."
        )


def write_output(path: Path, content: bytes) -> None:
    # Again, as the work may have taken long.
    require_free(path)
    if path.exists() and not path.is_file():
        # A pipe, or a device such as /dev/stdout.
        path.write_bytes(content)
        return
    replace_file(Path(os.path.realpath(path)), content)
    mark = _mark(hashlib.sha256(content).hexdigest())
    # Without the mark, the only cost is that the user must delete the file to write it again.
    with suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def _mark(sha256: str) -> Path:
    """An empty file that says that Layerscope wrote this content. A CSV has no room for that."""
    return user_cache() / "outputs" / sha256
