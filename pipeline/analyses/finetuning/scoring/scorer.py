"""The entry point through which the report scores tuned models."""

from collections.abc import Iterator

from pipeline.analyses.base import Scorer
from pipeline.analyses.finetuning.scoring.comparisons import comparison_table
from pipeline.analyses.finetuning.scoring.tables import score_tables
from pipeline.analyses.finetuning.scoring.tuned_target import TunedTarget, read_tuned_targets
from pipeline.analyses.finetuning.stored import TUNING_RESULTS
from pipeline.stats.inference.cautions import Doubt, few_groups, warnings_table
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults


class FinetuningScorer(Scorer):
    """Scores each tuned model beside its baselines, and against the other tuned models."""

    def tables(self, study: StudyResults, draws: int) -> Tables:
        tuned_targets = read_tuned_targets(study, draws)
        tables = score_tables(tuned_targets)
        tables["finetune_comparisons"] = comparison_table(tuned_targets, draws)
        tables["warnings"] = warnings_table(_doubts(study, tuned_targets))
        return tables

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        """Averages each model's quoted scores over its targets, a metric at a time."""
        scores = {}
        for model, rows in tables["finetune_quoted"].groupby("model", sort=False):
            scores[model] = rows.groupby("metric")["value"].mean().round(4).to_dict()
        return {"finetune": scores} if scores else {}


def _doubts(study: StudyResults, tuned_targets: list[TunedTarget]) -> Iterator[Doubt]:
    """Gives the warnings of the stage, and one for each test set that has too few documents."""
    for model, results in study[TUNING_RESULTS].items():
        for warning in results.manifest.warnings:
            yield Doubt("fine-tuning", None, model, None, warning)
    for tuned in tuned_targets:
        message = few_groups(tuned.bootstrap)
        if message:
            yield Doubt("few test documents", None, tuned.model, tuned.target.name, message)


SCORER = FinetuningScorer()
