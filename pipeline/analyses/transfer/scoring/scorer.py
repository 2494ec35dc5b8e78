"""The entry point through which the report scores transfer."""

from pipeline.analyses.base import Scorer
from pipeline.analyses.transfer.scoring.tables import transfer_tables
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class TransferScorer(Scorer):
    """Scores probes on other corpora than their own."""

    def tables(self, study: StudyResults, draws: int) -> Tables:
        return transfer_tables(study, draws)


SCORER = TransferScorer()
