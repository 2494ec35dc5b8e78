"""The analyses. To add one, add the name of its folder here."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.analyses.base import Analysis, Scorer

if TYPE_CHECKING:
    from pipeline.report.presenter import Presenter

# The report shows them in this order, after those whose presenter sets `leads`.
FOLDERS = (
    "probing",
    "components",
    "transfer",
    "monitors",
    "similarity",
    "finetuning",
    "surprisal",
    "usage",
    "generation",
    "steering",
    "patching",
    "geometry",
)


@cache
def analyses() -> list[Analysis]:
    """Loads what each analysis declares. This imports neither torch nor pandas."""
    return _load_each("analysis", "ANALYSIS")


def scorers() -> list[Scorer]:
    """Loads the statistics of each analysis."""
    return _load_each("scoring.scorer", "SCORER")


def presenters() -> list["Presenter"]:
    """Loads each analysis's part of the report."""
    return _load_each("presentation.presenter", "PRESENTER")


def _load_each(module: str, attribute: str) -> list[Any]:
    """Takes one attribute from the module of this name in every analysis's folder."""
    modules = [import_module(f"pipeline.analyses.{folder}.{module}") for folder in FOLDERS]
    return [getattr(loaded, attribute) for loaded in modules]
