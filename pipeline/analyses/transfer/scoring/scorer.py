"""The table of transfer."""

from pipeline.analyses.base import Scorer
from pipeline.analyses.transfer.scoring.tables import transfer_tables
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults


class TransferScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        return transfer_tables(study, draws)


SCORER = TransferScorer()
