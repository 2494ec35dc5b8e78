"""The tables and headline numbers of surprisal, minimal pairs and the logit lens."""

from pipeline.analyses.base import Scorer
from pipeline.analyses.surprisal.scoring.lens_tables import lens_tables
from pipeline.analyses.surprisal.scoring.pair_tables import pair_tables
from pipeline.analyses.surprisal.scoring.surprisal_tables import surprisal_tables
from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults


class SurprisalScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        doubts = []
        for name, results in study[SURPRISAL_RESULTS].items():
            for message in results.manifest.warnings:
                doubts.append(Doubt("surprisal", None, name, None, message))
        tables = surprisal_tables(study, draws)
        tables |= pair_tables(study, draws)
        tables |= lens_tables(study, draws)
        assert "warnings" not in tables
        return tables | {"warnings": warnings_table(doubts)}

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        scores: dict[str, dict[str, float]] = {}
        for metric, rows in (
            ("accuracy", tables["suites"].query("criterion == 'all'")),
            ("accuracy", tables["pairs"].query("level == 'all'")),
            ("perplexity", tables["perplexity"].rename(columns={"perplexity": "value"})),
            ("r2_gain", tables["reading_times"].query("metric == 'r2_gain'")),
        ):
            for run, values in rows.groupby("run", sort=False)["value"]:
                scores.setdefault(run, {})[metric] = round(float(values.mean()), 4)
        return {"surprisal": scores} if scores else {}


SCORER = SurprisalScorer()
