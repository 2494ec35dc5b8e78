"""The dumps and tuned models from before an upgrade, each beside what it was computed from.

They are hard links, so they take no room while DVC's cache holds the same files. A stage reuses
one if today's inputs are the same and no correction has changed the result.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pipeline.store.folder import remove_tree
from pipeline.store.layout import INHERITED, original_study

DUMPS = INHERITED / "dumps"
TUNINGS = INHERITED / "tunings"


class InheritedDump(NamedTuple):
    """The folders of one dump, and of its tokens and its model. Each has its field's name."""

    dump: Path
    tokens: Path
    model: Path


class InheritedTuning(NamedTuple):
    """The parts of one tuned model, each of which has its field's name on disk.

    Attributes:
        base: The model that it was tuned from.
        source_md5: A file with the hash that DVC gave its corpus.
    """

    model: Path
    results: Path
    base: Path
    source_md5: Path


def inherited_dumps() -> Iterator[InheritedDump]:
    """Yields the dumps that an upgrade set aside."""
    for folder in _finished_folders(DUMPS):
        yield InheritedDump._make(folder / name for name in InheritedDump._fields)


def inherited_tunings() -> Iterator[InheritedTuning]:
    """Yields the tuned models that an upgrade set aside."""
    for folder in _finished_folders(TUNINGS):
        yield InheritedTuning._make(folder / name for name in InheritedTuning._fields)


def forget_inherited() -> int:
    """Removes them all, and returns how many there were."""
    folders = _finished_folders(DUMPS) + _finished_folders(TUNINGS)
    for folder in folders:
        # Under this name, what a killed removal leaves is not reused.
        remove_tree(folder.rename(folder.with_suffix(".partial")))
    return len(folders)


def _finished_folders(parent: Path) -> list[Path]:
    """Lists the folders in `DUMPS` or `TUNINGS`, but for any that a killed command left."""
    folders = sorted((original_study() / parent).glob("*"))
    return [folder for folder in folders if folder.is_dir() and folder.suffix != ".partial"]
