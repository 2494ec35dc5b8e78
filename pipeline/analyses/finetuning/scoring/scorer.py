"""The tuned models' tables and headline numbers."""

import pandas as pd

from pipeline.analyses.base import Scorer
from pipeline.analyses.finetuning.scoring.tables import tuning_tables
from pipeline.analyses.finetuning.stored import TUNING_RESULTS
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults


class FinetuningScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        tables = tuning_tables(study, draws)
        doubts = []
        for name, results in study[TUNING_RESULTS].items():
            for message in results.manifest.warnings:
                doubts.append(Doubt("fine-tuning", None, name, None, message))
        tables["warnings"] = pd.concat([warnings_table(doubts), tables["warnings"]])
        return tables

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        scores = {}
        for model, rows in tables["finetune_quoted"].groupby("model", sort=False):
            scores[model] = rows.groupby("metric")["value"].mean().round(4).to_dict()
        return {"finetune": scores} if scores else {}


SCORER = FinetuningScorer()
