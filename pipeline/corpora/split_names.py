"""The names of the splits, as files spell them."""

import re
from pathlib import Path

from pipeline.corpora.compression import unpacked

_SPELLINGS = {
    "train": ("train", "training", "tr", "trn"),
    "dev": ("dev", "devel", "development", "valid", "validation", "val", "va"),
    "test": ("test", "testing", "te", "tst"),
}
_SPLIT_OF = {name: split for split, names in _SPELLINGS.items() for name in names}


def split_named(name: str) -> str | None:
    return _SPLIT_OF.get(name.strip().casefold())


def split_in_filename(path: Path) -> str | None:
    # Two-letter spellings are left out: `tr` and `te` are also language codes.
    stem = unpacked(path).stem.casefold()
    parts = [part for part in re.split(r"[^a-z]+", stem) if len(part) > 2]
    found = {split_named(part) for part in parts} - {None}
    return found.pop() if len(found) == 1 else None
