"""The dumps and tuned models from before an upgrade, each beside what it was computed from.

They are hard links, so they take no room while DVC's cache holds the same files. A stage reuses
one if today's inputs are the same and no correction has changed the result.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from pipeline.store.folder import remove_tree
from pipeline.store.layout import INHERITED, original_study

DUMPS, TUNINGS = INHERITED / "dumps", INHERITED / "tunings"


class InheritedDump(NamedTuple):
    """The folders of one dump."""

    dump: Path
    tokens: Path
    model: Path

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(*(folder / name for name in cls._fields))


class InheritedTuning(NamedTuple):
    """The folders of one tuned model, and a file with the hash that DVC gave its corpus."""

    model: Path
    results: Path
    base: Path
    source_md5: Path

    @classmethod
    def at(cls, folder: Path) -> Self:
        return cls(*(folder / name for name in cls._fields))


def inherited_dumps() -> Iterator[InheritedDump]:
    return map(InheritedDump.at, _finished(DUMPS))


def inherited_tunings() -> Iterator[InheritedTuning]:
    return map(InheritedTuning.at, _finished(TUNINGS))


def forget_inherited() -> int:
    """Removes them all, and returns how many there were."""
    folders = [*_finished(DUMPS), *_finished(TUNINGS)]
    for folder in folders:
        # Under this name, what a killed removal leaves is not reused.
        remove_tree(folder.rename(folder.with_suffix(".partial")))
    return len(folders)


def _finished(kind: Path) -> list[Path]:
    folders = sorted((original_study() / kind).glob("*"))
    return [folder for folder in folders if folder.is_dir() and folder.suffix != ".partial"]
