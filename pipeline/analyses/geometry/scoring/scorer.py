"""geometry.csv: each layer's measures, with intervals and tests against the extreme layers."""

import numpy as np
import pandas as pd

from pipeline.analyses.base import Scorer
from pipeline.analyses.geometry.scoring.jackknife import differs_from, half_width
from pipeline.analyses.geometry.stored import GEOMETRY_RESULTS, MEAN_COSINE, MEASUREMENTS
from pipeline.stats.inference.cautions import Doubt, warnings_table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults

_CURVE = ["model", "unit", "site", "pooling", "metric"]
_COLUMNS = [
    "model", "corpus", "unit", "site", "pooling", "layer", "metric", "value", "ci_low", "ci_high",
    "rows", "width", "below_highest", "above_lowest", "reason",
]  # fmt: skip


class GeometryScorer(Scorer):
    def tables(self, study: StudyResults, draws: int) -> Tables:
        curves = []
        doubts = []
        for corpus, results in study[GEOMETRY_RESULTS].items():
            for _, curve in results.table(MEASUREMENTS).groupby(_CURVE, sort=False):
                curves.append(score_curve(curve).assign(corpus=corpus))
            for message in results.manifest.warnings:
                doubts.append(Doubt("geometry", corpus, None, None, message))
        table = pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=_COLUMNS)
        return {"geometry": table[_COLUMNS], "warnings": warnings_table(doubts)}


def score_curve(curve: pd.DataFrame) -> pd.DataFrame:
    """Adds intervals and tests to the measurements of one metric, which have a row a layer.

    `below_highest` and `above_lowest` mark the layers that are shown to differ from the two ends.
    """
    values = curve["value"].to_numpy(float)
    replicates = np.stack(curve["replicates"].tolist())
    margins = half_width(replicates)
    least, most = (-1, 1) if curve["metric"].iloc[0] == MEAN_COSINE else (0, np.inf)
    curve = curve.assign(
        ci_low=np.clip(values - margins, least, most),
        ci_high=np.clip(values + margins, least, most),
        below_highest=False,
        above_lowest=False,
    )
    if not np.isnan(values).all():
        curve["below_highest"] = differs_from(int(np.nanargmax(values)), values, replicates)
        curve["above_lowest"] = differs_from(int(np.nanargmin(values)), values, replicates)
    return curve


SCORER = GeometryScorer()
