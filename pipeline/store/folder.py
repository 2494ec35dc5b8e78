"""Files in an output folder."""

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
    """The name of a corpus's or a model's folder, for sentences or for words."""
    return name if unit == "sentence" else f"{name}.{unit}s"


def remove(path: Path) -> None:
    """DVC's outputs are read-only, and Windows will not delete such a file as it is."""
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
    on_the_way = {parent for path in wanted for parent in path.parents}
    removed = []
    for path in sorted(folder.glob("*")):
        if path in on_the_way:
            removed += prune(path, wanted)
        elif path not in wanted:
            remove_tree(path)
            removed.append(path)
    return removed


def remove_empty_folders(folder: Path) -> None:
    """This one, and those above it that are then empty."""
    with suppress(OSError):
        while folder.name:
            folder.rmdir()
            folder = folder.parent


def link_or_copy(source: Path, target: Path) -> None:
    """A hard link takes no room, but cannot cross disks."""
    try:
        os.link(source.resolve(), fresh(target))
    except OSError:
        shutil.copyfile(source, target)


def fresh(path: Path) -> Path:
    """An old output may be a hard link into DVC's cache, which a write would go through."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove(path)
    return path


def replace_file(path: Path, content: bytes) -> None:
    """For a file of the user's, which a failed write must leave as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, path.name).write_bytes(content)
        if path.is_file():
            shutil.copymode(path, Path(folder, path.name))
        Path(folder, path.name).replace(path)


def write_table(path: Path, table: "pa.Table") -> None:
    # Here, so that the commands start without pyarrow.
    import pyarrow.parquet as pq

    pq.write_table(table.replace_schema_metadata(), fresh(path), compression="zstd")


def row_groups(path: Path, columns: list[str] | None = None) -> Iterator["pa.Table"]:
    """A table in the batches in which it was written, and so within their bound."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path)
    for group in range(file.num_row_groups):
        yield file.read_row_group(group, columns)
