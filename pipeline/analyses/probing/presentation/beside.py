"""A task's curve by layer, for other analyses to draw beside their maps."""

import pandas as pd

from pipeline.analyses.probing.presentation.curve_panel import curve_panel
from pipeline.analyses.probing.presentation.series import first_probes, quoted_curves
from pipeline.report.charts import Spec
from pipeline.report.wording import CHANCE, site_name
from pipeline.store.scores import Tables


def linear_curves(tables: Tables) -> pd.DataFrame:
    """Gives the linear probes' scores by layer, in the metric that each task is judged by."""
    return first_probes(quoted_curves(tables))


def sites_panel(curves: pd.DataFrame, sites: list[str]) -> Spec:
    """Draws one task of one model and pooling, with a line for each site and one for chance.

    Args:
        curves: Rows of `linear_curves`.
        sites: Those of the whole figure, in the order of their colours.
    """
    first = curves.iloc[0]
    lines = curves.assign(series=curves["site"].map(site_name), line=first["probe"])
    chance = lines[:1].assign(line=CHANCE, value=first["chance"], ci_low=None, ci_high=None)
    title = f"{first['task']}: a probe of each layer"
    series = [site_name(site) for site in sites]
    rows = pd.concat([lines, chance.astype({"ci_low": float, "ci_high": float})])
    return curve_panel(title, first["metric"], rows, series, [first["probe"]], [CHANCE])
