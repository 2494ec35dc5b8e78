"""What every output folder has: a manifest with its format, its version and typed content."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter

from pipeline.errors import InputError
from pipeline.store.folder import fresh
from pipeline.store.migrations import migrate

MANIFEST = "manifest.json"
T = TypeVar("T")


class Record(BaseModel):
    """The content of a manifest, or a part of it. It is immutable, and refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


@dataclass(frozen=True)
class Format(Generic[T]):
    """One kind of manifest, which it writes as JSON and reads from this or any older version.

    Attributes:
        name: Such as `embeddings` or `results/probes`. Only the part before the slash is stored in
            the file. Migrations are looked up by the whole name.
        version: The current version.
        content: The type of what the manifest holds.
        file: Its name within the folder.
    """

    name: str
    version: int
    content: type[T]
    file: str = MANIFEST

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.content)

    @property
    def _stored_name(self) -> str:
        return self.name.partition("/")[0]

    def write(self, folder: Path, content: T) -> None:
        """Writes the manifest, with the same bytes on every system."""
        fields = {"format": self._stored_name, "version": self.version}
        fields |= self._adapter.dump_python(content, mode="json")
        text = json.dumps(fields, indent=1, ensure_ascii=False, allow_nan=False)
        fresh(folder / self.file).write_text(text + "\n", encoding="utf-8", newline="\n")

    def is_outdated(self, folder: Path) -> bool:
        """Tells whether a manifest that `read` accepts was written in an earlier version."""
        stored_version: int = json.loads((folder / self.file).read_bytes())["version"]
        return stored_version < self.version

    def read(self, folder: Path) -> T:
        """Reads the manifest, and migrates it if it is of an older version.

        Raises:
            InputError: If it is missing, damaged, of another format or of a newer version.
        """
        path = folder / self.file
        try:
            fields = json.loads(path.read_text(encoding="utf-8"))
            name = fields.pop("format")
            version = fields.pop("version")
            if name == self._stored_name and version <= self.version:
                current = migrate(self.name, fields, version, self.version)
                return self._adapter.validate_python(current)
        except FileNotFoundError:
            raise InputError(f"{path} is missing. Run `dvc pull` or `dvc repro`.") from None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged. Delete it and run `dvc repro`.") from error
        if name != self._stored_name:
            raise InputError(f"{folder} holds {name}, not {self._stored_name}.")
        raise InputError(
            f"{folder} has {name} format {version}, and this Layerscope reads up to "
            f"{self.version}. Install a newer one and run `layerscope upgrade`."
        )
