"""A task's vectors on their first two components."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.analyses.probing.presentation.series import in_order
from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.heatmaps import OTHERS, VIRIDIS, ramp

# Finer than a panel's pixels would only swell the page.
_GRID = 200


def label_colours(labels: pd.Series, kind: str, palette: Sequence[str] = charts.PALETTE) -> Spec:
    """For all the panels of a task. The rarer classes of too many are grey."""
    if kind == "regression":
        values = labels.astype(float)
        return ramp("label", float(f"{values.min():.3g}"), float(f"{values.max():.3g}"), VIRIDIS)
    sizes = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(sizes) <= len(palette):
        return charts.keyed("label", in_order(sizes.index), palette)
    names = in_order(sizes.index[: len(palette) - 1])
    return charts.keyed("label", [*names, OTHERS], [*palette[:-1], "#cccccc"])


def scatter_panel(title: str, points: pd.DataFrame, colour: Spec, start: int) -> Spec:
    """Of one task and model. It holds every layer, and draws `start`."""
    labels = points["label"]
    if "type" in colour:
        labels = labels.astype(float)
    else:
        labels = labels.where(labels.isin(colour["scale"]["domain"]), OTHERS)
    values = points[["first", "second", "first_share", "second_share"]].to_numpy(float)
    names, layers = labels.to_numpy(), []
    for layer, rows in points.groupby("layer").indices.items():
        places, shares = values[rows, :2], values[rows[0], 2:]
        spans = np.ptp(places, axis=0)
        x, y = np.rint(_GRID * (places - places.min(0)) / np.where(spans, spans, 1)).T.astype(int)
        said = "{:.0%} and {:.0%} of the variance".format(*shares) if spans.any() else "all alike"
        row = {"x": x.tolist(), "y": y.tolist(), "label": names[rows].tolist()}
        layers.append({"layer": int(layer), "said": said, **row})
    axis = {"labels": False, "ticks": False, "grid": False}
    scale = {"domain": [-6, _GRID + 6], "nice": False}
    return {
        "title": title,
        "width": 225,
        "height": 210,
        "data": {"values": layers},
        "transform": [{"filter": f"datum.layer == {start}"}, {"flatten": ["x", "y", "label"]}],
        "mark": {"type": "point", "filled": True, "size": 22, "opacity": 0.75, "aria": False},
        "encoding": {
            "x": charts.number("x", "first component", axis=axis, scale=scale),
            "y": charts.number("y", "second component", axis=axis, scale=scale),
            "color": colour,
            "tooltip": charts.tooltips(label="Label"),
        },
        "usermeta": {"start": int(start)},
    }
