"""The user's files that the params name, and the folders that they lie in.

Two guards need to know where a source lies: that for private data, and that for the folders which
DVC clears. A path can hide its place behind links, `..` or another case of its letters, so every
spelling of it is examined.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import InputError
from pipeline.store.layout import ANSWERS, PRIVATE, SHARED, expand_home, original_study


class Source(NamedTuple):
    """One value of the params that names a file, a folder or a model.

    Attributes:
        key: Such as `corpora.main.source`.
        written: The value as params.yaml has it. For a model it may be a hub id.
    """

    key: str
    written: str

    @property
    def path(self) -> Path:
        """The value as a path, with a leading ~ expanded."""
        return expand_home(self.written)

    @property
    def holds_text(self) -> bool:
        """Whether it is a corpus of some kind, and not a model or an array of vectors."""
        return not self.key.startswith("models.") or self.key.endswith(".rows")


def answers_name(corpus: Mapping[str, Any]) -> str | None:
    """Returns the name of the answers that an entry under `corpora` reads, if it reads any."""
    source = Path(str(corpus.get("source")))
    return source.name if source.parent == ANSWERS else None


def named_sources(params: Mapping[str, Any]) -> Iterator[Source]:
    """Yields the user's files in every entry. The check of params explains any malformed entry."""
    for group, entries in params.items():
        # `embed.chat_template_kwargs` may have keys of any name, and none of them is a file.
        if group == "embed" or not isinstance(entries, dict):
            continue
        for name, entry in entries.items():
            if not isinstance(entry, dict) or (group == "corpora" and answers_name(entry)):
                continue
            for key in ("source", "rows", "neutral"):
                written = entry.get(key)
                if written and isinstance(written, str):
                    yield Source(f"{group}.{name}.{key}", written)


def require_sources(params: Mapping[str, Any]) -> None:
    """Refuses params that name a missing corpus. A model's own stage explains a missing model."""
    problems = []
    for source in named_sources(params):
        if source.key.startswith("models.") or Path(source.written).exists():
            continue
        advice = ""
        if source.path.is_relative_to(PRIVATE):
            advice = " Private data is never pushed, so only someone who has it can run the study."
        elif source.path.is_relative_to(SHARED):
            advice = " In a clone, `dvc pull` and then `dvc repro locate` put it there."
        problems.append(f"{source.key}: no file or folder '{source.written}'.{advice}")
    if problems:
        raise InputError("In params.yaml:\n" + "\n".join(problems))


def home_among(source: Path, folders: Iterable[Path]) -> Path | None:
    """Finds the first of these folders of the study that holds the source, by any spelling."""
    ancestors: set[Path] = set()
    for spelling in _spellings(source):
        ancestors.add(spelling)
        ancestors.update(spelling.parents)
    identities = {_identity(ancestor) for ancestor in ancestors}
    for folder in folders:
        if any(_identity(study / folder) in identities for study in _study_folders()):
            return folder
    return None


def private_sources(params: Mapping[str, Any]) -> list[Source]:
    """Lists the sources that make the study private."""
    return [source for source in named_sources(params) if lies_in_private(source.path)]


def lies_in_private(path: Path) -> bool:
    """Says whether the path lies in any study's data/private/, or holds that of this study."""
    if home_among(path, [PRIVATE]):
        return True
    return any(_has_private_name(spelling) for spelling in _spellings(path))


def _has_private_name(path: Path) -> bool:
    """Says whether an absolute path leads through a data/private/, or to a folder above ours."""
    for study in sorted(_study_folders(), reverse=True):
        if path.is_relative_to(study):
            # The path that leads to the study says nothing of what is in it.
            path = path.relative_to(study)
            break
    parts = [part.casefold() for part in path.parts]
    leads_through = any(pair == PRIVATE.parts for pair in pairwise(parts))
    return leads_through or path in PRIVATE.parents


def _spellings(source: Path) -> set[Path]:
    """Gives the absolute paths of a source and of each link in it, as named and as resolved."""
    spellings = set()
    for study in _study_folders():
        path = study / source
        links = [member for member in path.rglob("*") if member.is_symlink()]
        for member in (path, *links):
            spellings.add(Path(os.path.normpath(member)))
            spellings.add(Path(os.path.realpath(member)))
            if member.name != "..":
                # This is where the link itself lies, wherever it points.
                spellings.add(Path(os.path.realpath(member.parent), member.name))
    return spellings


def _study_folders() -> set[Path]:
    """Gives this folder and the original, to which an experiment in a copy brings its outputs."""
    return {Path.cwd(), original_study()}


def _identity(path: Path) -> object:
    """Returns a value that every spelling of a place shares, even on a disk that ignores case."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    if not status.st_ino:
        # Some file systems have no inode numbers.
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino)
