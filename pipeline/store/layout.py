"""Who owns which folder of a study. DVC owns two, and all others are the user's."""

import os
from pathlib import Path

from pipeline.store.migrations import former_place

DERIVED = Path("data/derived")
GENERATED = Path("reports/generated")
OWNED_ROOTS = (DERIVED, GENERATED)

TABLES = GENERATED / "tables"

SHARED = Path("data/shared")
PRIVATE = Path("data/private")

ANSWERS = DERIVED / "answers"
"""Holds the corpora that models write. They are the only outputs that a `source` may name."""
SCRATCH = DERIVED / "scratch"
"""The cache, locks, and all else that is no output and stays on this machine."""
INHERITED = DERIVED / "inherited"
"""The dumps and tuned models of an earlier release, which `layerscope upgrade` keeps for reuse."""


def expand_home(source: str) -> Path:
    """Expands a leading ~. `Path.expanduser` would raise for a typo such as ~models."""
    return Path(os.path.expanduser(source))  # noqa: PTH111


def original_study() -> Path:
    """Returns the study's folder, even while an experiment runs in a copy of it."""
    return Path(os.environ.get("DVC_ROOT", "")).resolve()


def stored_at(study: Path, output: Path) -> Path:
    """Returns where a study keeps an output. The study may be at a commit from before its upgrade.

    Args:
        study: The study's folder.
        output: The output's place in today's layout, relative to a study.
    """
    pipeline = study / "dvc.yaml"
    if pipeline.is_file() and DERIVED.as_posix().encode() not in pipeline.read_bytes():
        return study / former_place(output.as_posix())
    return study / output


def user_cache() -> Path:
    """Returns the folder that all of a user's studies share."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("LAYERSCOPE_CACHE") or home / "layerscope")
