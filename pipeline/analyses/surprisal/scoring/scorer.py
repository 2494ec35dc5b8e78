"""The entry point through which the report scores surprisal, minimal pairs and the logit lens."""

from pipeline.analyses.base import Scorer
from pipeline.analyses.surprisal.scoring.lens_tables import lens_table, top_tokens_table
from pipeline.analyses.surprisal.scoring.pair_probes import pair_probes_table
from pipeline.analyses.surprisal.scoring.pair_tables import pairs_table
from pipeline.analyses.surprisal.scoring.surprisal_tables import surprisal_tables
from pipeline.analyses.surprisal.stored import SURPRISAL_RESULTS
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.store.scores import Headlines, Tables
from pipeline.store.study_results import StudyResults


class SurprisalScorer(Scorer):
    """Scores every entry under `surprisal`. The tables call an entry a run."""

    def tables(self, study: StudyResults, draws: int) -> Tables:
        doubts = []
        for run, results in study[SURPRISAL_RESULTS].items():
            for message in results.manifest.warnings:
                doubts.append(Doubt("surprisal", None, run, None, message))
        return surprisal_tables(study, draws) | {
            "pairs": pairs_table(study),
            "pair_probes": pair_probes_table(study, draws),
            "lens": lens_table(study, draws),
            "lens_top": top_tokens_table(study),
            "warnings": warnings_table(doubts),
        }

    def headlines(self, study: StudyResults, tables: Tables) -> Headlines:
        """Gives each run's main numbers. The accuracy of several suites is their mean."""
        rows_by_metric = (
            ("accuracy", tables["suites"].query("criterion == 'all'")),
            ("accuracy", tables["pairs"].query("level == 'all'")),
            ("perplexity", tables["perplexity"].rename(columns={"perplexity": "value"})),
            ("r2_gain", tables["reading_times"].query("metric == 'r2_gain'")),
        )
        scores: dict[str, dict[str, float]] = {}
        for metric, rows in rows_by_metric:
            for run, values in rows.groupby("run", sort=False)["value"]:
                scores.setdefault(run, {})[metric] = round(float(values.mean()), 4)
        return {"surprisal": scores} if scores else {}


SCORER = SurprisalScorer()
