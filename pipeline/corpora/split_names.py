"""Recognises train, dev and test in the ways that cells and file names spell them."""

import re
from pathlib import Path

from pipeline.corpora.column_names import SPLIT_FLAGS
from pipeline.corpora.compression import without_compression

_SPLIT_BY_SPELLING = {
    **dict.fromkeys(("train", "training", "tr", "trn"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "valid", "validation", "val", "va"), "dev"),
    **dict.fromkeys(("test", "testing", "te", "tst"), "test"),
}
_FLAG_BY_SPELLING = {
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0"), False),
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0"), True),
}


def split_from_name(name: str) -> str | None:
    """Returns "train", "dev" or "test" for any spelling of it, or else None."""
    return _SPLIT_BY_SPELLING.get(name.strip().casefold())


def split_from_flag(column: str, cell: str) -> str | None:
    """Returns the split that true or false means in a column such as `is_test`, or else None."""
    flag = _FLAG_BY_SPELLING.get(cell.strip().casefold())
    if flag is None or column not in SPLIT_FLAGS:
        return None
    return SPLIT_FLAGS[column][flag]


def split_in_filename(path: Path) -> str | None:
    """Returns the split that a file's name mentions, or None if it mentions none or several."""
    stem = without_compression(path).stem.casefold()
    # Two-letter spellings are left out, because `tr` and `te` are also language codes.
    words = [word for word in re.split(r"[^a-z]+", stem) if len(word) > 2]
    splits = {split_from_name(word) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None
