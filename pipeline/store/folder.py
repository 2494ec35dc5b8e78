"""Files in an output folder."""

import stat
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq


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
        Path(folder, path.name).replace(path)


def write_table(path: Path, table: pa.Table) -> None:
    pq.write_table(table.replace_schema_metadata(), fresh(path), compression="zstd")


def row_groups(path: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """A table in the batches in which it was written, and so within their bound."""
    file = pq.ParquetFile(path)
    for group in range(file.num_row_groups):
        yield file.read_row_group(group, columns)
