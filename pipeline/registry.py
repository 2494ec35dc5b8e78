"""Tables of the things that a param can name."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, TypeVar

from pipeline.errors import suggest

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """From a name to `module` or `module:attribute` inside `package`.

    An entry is imported on first use, so that params can be checked without torch.
    """

    def __init__(self, package: str, entries: Mapping[str, str]) -> None:
        self.entries = {name: f"{package}.{entry}" for name, entry in entries.items()}

    def __getitem__(self, name: str) -> T:
        entry: T = resolve_name(self.entries[name])
        return entry

    def __contains__(self, name: Any) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def known(self, name: str) -> str:
        """A validator for settings."""
        if name not in self:
            raise ValueError(f"no such name. {suggest(name, self)}")
        return name
