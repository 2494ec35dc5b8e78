"""The user's files that the params name, and the folders that they lie in."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import InputError
from pipeline.store.layout import PRIVATE, SHARED, at_home, original_study


class Source(NamedTuple):
    key: str
    """Such as corpora.main.source."""
    written: str
    """The value in params.yaml. For a model it may be a hub id."""

    @property
    def path(self) -> Path:
        return at_home(self.written)

    @property
    def holds_text(self) -> bool:
        return not self.key.startswith("models.") or self.key.endswith(".rows")


def named_sources(params: Mapping[str, Any]) -> Iterator[Source]:
    """Those of every entry. Malformed entries are left for the check of params to explain."""
    for group, entries in params.items():
        if group == "embed":
            # Its `chat_template_kwargs` may have keys of any name, and none is a file.
            continue
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            for key in ("source", "rows"):
                written = entry.get(key) if isinstance(entry, dict) else None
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


def _real_places(source: Path) -> set[Path]:
    """Where the source lies, and each file that it links to: as named, and with links resolved."""
    places = set()
    for study in _studies():
        path = study / source
        links = [member for member in path.rglob("*") if member.is_symlink()]
        for member in (path, *links):
            places.add(Path(os.path.normpath(member)))
            places.add(Path(os.path.realpath(member)))
            if member.name != "..":
                places.add(Path(os.path.realpath(member.parent), member.name))
    return places


def _studies() -> set[Path]:
    """An experiment that runs in a copy brings its outputs back to the original."""
    return {Path.cwd(), original_study()}


def home_among(source: Path, folders: Iterable[Path]) -> Path | None:
    """The first of these folders of the study that the source lies in, by any spelling or link."""
    homes = {home for place in _real_places(source) for home in (place, *place.parents)}
    identities = set(map(_identity, homes))
    for folder in folders:
        if any(_identity(study / folder) in identities for study in _studies()):
            return folder
    return None


def private_sources(params: Mapping[str, Any]) -> list[Source]:
    return [source for source in named_sources(params) if lies_in_private(source.path)]


def lies_in_private(path: Path) -> bool:
    """Whether it lies in a data/private/, of this study or of another, or holds this one's."""
    return bool(home_among(path, [PRIVATE])) or any(map(_is_private, _real_places(path)))


def _is_private(place: Path) -> bool:
    for study in sorted(_studies(), reverse=True):
        if place.is_relative_to(study):
            # The path that leads to the study says nothing of what is in it.
            place = place.relative_to(study)
            break
    steps = pairwise(part.casefold() for part in place.parts)
    return any(step == PRIVATE.parts for step in steps) or place in PRIVATE.parents


def _identity(path: Path) -> object:
    """The same for every spelling of a place, even on a disk that ignores case."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)
