"""What every output folder has: a manifest with its format and version."""

import json
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.errors import InputError

MANIFEST = "manifest.json"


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


def write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    fresh(path).write_text(text + "\n", encoding="utf-8", newline="\n")


def write_table(path: Path, table: pa.Table) -> None:
    pq.write_table(table.replace_schema_metadata(), fresh(path), compression="zstd")


def row_groups(path: Path, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """A table in the batches in which it was written, and so within their bound."""
    file = pq.ParquetFile(path)
    for group in range(file.num_row_groups):
        yield file.read_row_group(group, columns)


class Format:
    def __init__(self, name: str, version: int, file: str = MANIFEST) -> None:
        self.name, self.version, self.file = name, version, file

    def write(self, folder: Path, content: dict[str, Any]) -> None:
        write_json(folder / self.file, {"format": self.name, "version": self.version, **content})

    def read(self, folder: Path) -> dict[str, Any]:
        path = folder / self.file
        try:
            content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
            name, version = content.pop("format"), content.pop("version")
        except FileNotFoundError:
            raise InputError(f"{path} is missing. Run `dvc pull` or `dvc repro`.") from None
        except (ValueError, KeyError):
            raise InputError(f"{path} is damaged. Delete it and run `dvc repro`.") from None
        if name != self.name:
            raise InputError(f"{folder} holds {name}, not {self.name}.")
        if version > self.version:
            raise InputError(
                f"{folder} has {name} format {version}, and this Layerscope reads up to "
                f"{self.version}. Install a newer one and run `layerscope upgrade`."
            )
        return content
