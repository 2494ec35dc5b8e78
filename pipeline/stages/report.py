"""Scores the study's results, and shows them as a page with its tables and figures.

The scores are cached by the results that they come from. So a new title, caption or chart computes
no statistic again.
"""

from functools import partial

from pipeline.analyses.registry import presenters
from pipeline.analyses.study import naming_keys, read_study, result_paths
from pipeline.report.build import build_report
from pipeline.report.settings import ReportSettings
from pipeline.runtime.stage import Stage, run
from pipeline.store.fingerprint import folder_digest
from pipeline.store.scores import SCORES_FOLDER
from pipeline.store.study_results import StudyResults


def main(stage: Stage) -> None:
    settings = stage.settings(ReportSettings, "report")
    params = stage.params(*naming_keys())
    study = read_study(params, stage.private)
    results = [(folder.as_posix(), folder_digest(folder)) for folder in result_paths(params)]
    cache = stage.cache_for(_can_change_a_score).under(results, settings.draws)
    cache.folders(
        {"scores": SCORES_FOLDER}, partial(_score, study, settings.draws), "sets of scores"
    )
    summary = build_report(study, SCORES_FOLDER, presenters(), settings, stage.cache)
    stage.closing_text = summary.text()


def _score(study: StudyResults, draws: int) -> None:
    # The statistics import scipy, which a run with cached scores is spared.
    from pipeline.analyses.scoring import score_study

    score_study(study, draws, SCORES_FOLDER)


def _can_change_a_score(code_path: str) -> bool:
    return not code_path.startswith("pipeline/report/") and "/presentation/" not in code_path


if __name__ == "__main__":
    run("report", main)
