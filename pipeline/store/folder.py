"""Writing and removing files without harm to DVC's cache or to the user's own files.

DVC turns outputs into read-only hard links into its cache. So an output is never written in place:
`fresh` removes the old one first. Removal never follows a symbolic link.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


def of_unit(name: str, unit: str) -> str:
    """Returns the name of a corpus's or a model's folder, for sentences or for words."""
    return name if unit == "sentence" else f"{name}.{unit}s"


def remove(path: Path) -> None:
    """Removes a file, if it is there, even a read-only one, which Windows would refuse."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        path.chmod(path.stat().st_mode | stat.S_IWRITE)
        path.unlink()


def remove_tree(path: Path) -> None:
    """Removes a file or a folder, if it is there. A link goes, and what it points to stays."""
    if path.is_symlink() or not path.is_dir():
        remove(path)
        return
    for member in path.iterdir():
        remove_tree(member)
    path.rmdir()


def prune(folder: Path, wanted: Collection[Path]) -> list[Path]:
    """Removes all below `folder` that is not `wanted` or on the way there. Returns what went."""
    if folder.is_symlink():
        # It may lead to a folder that holds the user's other work too.
        return []
    on_the_way: set[Path] = set()
    for path in wanted:
        on_the_way.update(path.parents)
    removed = []
    for path in sorted(folder.glob("*")):
        if path in on_the_way:
            removed += prune(path, wanted)
        elif path not in wanted:
            remove_tree(path)
            removed.append(path)
    return removed


def remove_empty_folders(folder: Path) -> None:
    """Removes this folder if it is empty, and those above it that are then empty."""
    with suppress(OSError):
        while folder.name:
            folder.rmdir()
            folder = folder.parent


def link_or_copy(source: Path, target: Path) -> None:
    """Makes a hard link, which takes no room, or a copy where a link cannot cross disks."""
    try:
        os.link(source.resolve(), fresh(target))
    except OSError:
        shutil.copyfile(source, target)


def fresh(path: Path) -> Path:
    """Makes way for a new output, and returns its path.

    The old output may be a hard link into DVC's cache, which a write would go through.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(path)
    return path


def replace_file(path: Path, content: bytes) -> None:
    """Writes a file of the user's in one step, so that a failed write leaves it as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        new_file = Path(folder, path.name)
        new_file.write_bytes(content)
        if path.is_file():
            shutil.copymode(path, new_file)
        new_file.replace(path)


def write_table(path: Path, table: "pa.Table") -> None:
    """Writes a Parquet output, without the metadata that names libraries' versions."""
    # Imported here, so that the commands start without pyarrow.
    import pyarrow.parquet as pq

    pq.write_table(table.replace_schema_metadata(), fresh(path), compression="zstd")


def row_groups(path: Path, columns: list[str] | None = None) -> Iterator["pa.Table"]:
    """Reads a Parquet file in the batches in which it was written, and so within their bound."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    for group in range(file.num_row_groups):
        yield file.read_row_group(group, columns)
