"""Which files of a folder hold its data."""

import re
from pathlib import Path

from pipeline.corpora.compression import is_compressed, unpacked
from pipeline.corpora.formats.registry import SUFFIXES
from pipeline.corpora.split_names import split_in_filename
from pipeline.errors import InputError

_NOT_DATA = re.compile(r"[._~]|(readme|licen[cs]e|copying|changelog|citation)\b", re.IGNORECASE)
# Corpora are often shipped in one of these as well as in a common format.
_SECOND_FORMS = (".conllup", ".cupt", ".conllulex", ".iob2", ".iob", ".bio", ".bioes", ".bmes")


def data_files(folder: Path) -> list[Path]:
    return files_and_copies(folder)[0]


def files_and_copies(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files to read, and those that may be copies of them: packed, or in a second form."""
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and unpacked(path).suffix.casefold() in SUFFIXES
        and not any(_NOT_DATA.match(part) for part in path.relative_to(folder).parts)
    )
    if not files:
        raise InputError(f"{folder}: no data file in it ({', '.join(sorted(SUFFIXES))}).")
    plain = {
        path
        for path in files
        if not is_compressed(path) and path.suffix.casefold() not in _SECOND_FORMS
    }
    covered = {None, *map(split_in_filename, plain)} if plain else set()
    copies = {
        path
        for path in set(files) - plain
        if split_in_filename(path) in covered or (is_compressed(path) and unpacked(path) in files)
    }
    return [path for path in files if path not in copies], sorted(copies)
