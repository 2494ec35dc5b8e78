"""The dumps and tuned models from before an upgrade, each beside what it was computed from.

They are hard links, so they take no room while DVC's cache holds the same files. A stage reuses
one if today's inputs are the same and no correction has changed the result.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.store.folder import remove_tree
from pipeline.store.layout import INHERITED, original_study

DUMPS, TUNINGS = INHERITED / "dumps", INHERITED / "tunings"


class InheritedDump(NamedTuple):
    """The folders of one dump."""

    dump: Path
    tokens: Path
    model: Path


class InheritedTuning(NamedTuple):
    """The folders of one tuned model, and a file with the hash that DVC gave its corpus."""

    model: Path
    results: Path
    base: Path
    source_md5: Path


def inherited_dumps() -> Iterator[InheritedDump]:
    return map(InheritedDump._make, _parts(DUMPS, InheritedDump._fields))


def inherited_tunings() -> Iterator[InheritedTuning]:
    return map(InheritedTuning._make, _parts(TUNINGS, InheritedTuning._fields))


def forget_inherited() -> int:
    """Removes them all, and returns how many there were."""
    folders = [*_finished(DUMPS), *_finished(TUNINGS)]
    for folder in folders:
        # Under this name, what a killed removal leaves is not reused.
        remove_tree(folder.rename(folder.with_suffix(".partial")))
    return len(folders)


def _parts(kind: Path, names: Sequence[str]) -> Iterator[list[Path]]:
    """The paths of these parts, for each dump or each tuned model."""
    for folder in _finished(kind):
        yield [folder / name for name in names]


def _finished(kind: Path) -> list[Path]:
    folders = sorted((original_study() / kind).glob("*"))
    return [folder for folder in folders if folder.is_dir() and folder.suffix != ".partial"]
