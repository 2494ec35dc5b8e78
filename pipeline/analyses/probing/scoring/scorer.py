"""The entry point through which a study scores its probes."""

from pipeline.analyses.base import Scorer
from pipeline.analyses.probing.scoring.headlines import headline_metrics
from pipeline.analyses.probing.scoring.tables import probe_tables
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults


class ProbingScorer(Scorer):
    """Computes the probes' tables and their numbers for metrics.json."""

    def tables(self, study: StudyResults, draws: int) -> Tables:
        return probe_tables(study, draws)

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        return headline_metrics(study, tables)


SCORER = ProbingScorer()
