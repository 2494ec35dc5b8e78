"""The tables of erasure and interventions."""

from pipeline.analyses.base import Scorer
from pipeline.analyses.usage.scoring.tables import usage_tables
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class UsageScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        return usage_tables(study, draws)


SCORER = UsageScorer()
