"""What the analyses of a study have together: their params and their stored results."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.analyses.base import ResultFolders
from pipeline.analyses.registry import analyses
from pipeline.errors import InputError
from pipeline.schema import Settings
from pipeline.store.manifest import Format
from pipeline.store.params import Params
from pipeline.store.results import Results, read_results
from pipeline.store.study_results import SeriesStep, StudyResults


def analysis_sections() -> dict[str, type[Settings]]:
    """Gives the settings of each top-level key that holds one set of an analysis's settings."""
    sections: dict[str, type[Settings]] = {}
    for analysis in analyses():
        sections |= analysis.sections
    return sections


def analysis_groups() -> dict[str, type[Settings]]:
    """Gives the settings of each top-level key that holds an analysis's named entries."""
    groups: dict[str, type[Settings]] = {}
    for analysis in analyses():
        groups |= analysis.groups
    return groups


def naming_keys() -> list[str]:
    """Lists the params that decide which results a study has. dvc.yaml has the same list."""
    return ["models", "corpora", "words.models", *analysis_groups()]


def with_empty_groups(params: Params) -> Params:
    """Copies the params, and switches off each analysis that they do not mention."""
    return {group: {} for group in analysis_groups()} | params


def result_folders(params: Params) -> ResultFolders:
    """Says where every analysis stores its results under these params."""
    params = with_empty_groups(params)
    folders: ResultFolders = {}
    for analysis in analyses():
        folders |= analysis.result_folders(params)
    return folders


def result_paths(params: Params) -> list[Path]:
    """Lists the folders of `result_folders`, whatever their kind."""
    paths: list[Path] = []
    for folders in result_folders(params).values():
        paths += folders.values()
    return paths


def read_study(params: Params, private: bool = False) -> StudyResults:
    """Opens the results that the params name, and never whatever else is on disk.

    Args:
        params: Only their `naming_keys` are read.
        private: Whether the report must quote none of the study's text.
    """
    study = StudyResults(private=private, series=_series_steps(params["models"]))
    for result_format, folders in result_folders(params).items():
        study.results[result_format.name] = {
            key: _read_current(folder, result_format) for key, folder in folders.items()
        }
    for analysis in analyses():
        study.cards |= analysis.model_cards(study)
        study.sources += [(name, info) for name, info in analysis.data_sources(study) if info]
        study.libraries += analysis.libraries(study)
    return study


def _read_current(folder: Path, result_format: Format[Any]) -> Results[Any]:
    """Opens one folder of results, unless an earlier release computed it.

    Such results still open through `open_study`. But they may lack a baseline or a control that
    the findings rest on, so they are never scored.
    """
    results = read_results(folder, result_format)
    if result_format.is_outdated(folder):
        raise InputError(
            f"{folder} is from an earlier release. Run `dvc repro` for the whole study."
        )
    return results


def _series_steps(models: Mapping[str, Any]) -> dict[str, SeriesStep]:
    """Finds the models that belong to a series, such as the checkpoints of one training."""
    return {
        name: SeriesStep(entry["series"], entry["step"])
        for name, entry in models.items()
        if entry.get("series")
    }
