"""Chooses the files of a folder that hold its data.

A corpus often ships the same sentences twice: packed and unpacked, or in two formats. Reading both
would double the examples, so the likely copies are set apart.
"""

import re
from pathlib import Path
from typing import NamedTuple

from pipeline.corpora.compression import is_compressed, without_compression
from pipeline.corpora.formats.registry import SUFFIXES
from pipeline.corpora.split_names import split_in_filename
from pipeline.errors import InputError

_NOT_DATA = re.compile(r"[._~]|(readme|licen[cs]e|copying|changelog|citation)\b", re.IGNORECASE)
# Corpora are often shipped in one of these formats as well as in a common one.
_SECONDARY_SUFFIXES = (
    ".conllup",
    ".cupt",
    ".conllulex",
    ".iob2",
    ".iob",
    ".bio",
    ".bioes",
    ".bmes",
)


class FolderFiles(NamedTuple):
    """The data files of a folder, sorted: those to read, and those that may be copies of them."""

    to_read: list[Path]
    copies: list[Path]


def data_files(folder: Path) -> list[Path]:
    """Returns the files to read in a folder and its subfolders, sorted."""
    return files_and_copies(folder).to_read


def files_and_copies(folder: Path) -> FolderFiles:
    """Divides the data files into those to read and possible copies of them.

    A file that is compressed or in a secondary format may be a copy. It counts as one if it lies
    beside its unpacked self. Where there are ordinary files, it also counts as one unless its name
    gives a split that they lack.
    """
    files = sorted(path for path in folder.rglob("*") if _is_data_file(path, folder))
    if not files:
        raise InputError(f"{folder}: no data file in it ({', '.join(sorted(SUFFIXES))}).")

    covered_splits = {split_in_filename(path) for path in files if _is_ordinary(path)}
    if covered_splits:
        covered_splits.add(None)

    to_read = []
    copies = []
    for path in files:
        repeats_a_split = not _is_ordinary(path) and split_in_filename(path) in covered_splits
        has_unpacked_twin = is_compressed(path) and without_compression(path) in files
        if repeats_a_split or has_unpacked_twin:
            copies.append(path)
        else:
            to_read.append(path)
    return FolderFiles(to_read, copies)


def _is_data_file(path: Path, folder: Path) -> bool:
    """Tells whether a file has a known suffix, and is neither hidden nor a README or the like."""
    if not path.is_file() or without_compression(path).suffix.casefold() not in SUFFIXES:
        return False
    return not any(_NOT_DATA.match(part) for part in path.relative_to(folder).parts)


def _is_ordinary(path: Path) -> bool:
    """Tells whether a file is neither compressed nor in a secondary format."""
    return not is_compressed(path) and path.suffix.casefold() not in _SECONDARY_SUFFIXES
