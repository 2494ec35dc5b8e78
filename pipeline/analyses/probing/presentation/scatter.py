"""The scatter plot of a task's vectors on their first two principal components."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.presentation.heatmaps import OTHERS
from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.heatmaps import VIRIDIS, ramp
from pipeline.report.wording import sorted_classes

# Points are rounded to this many steps a side. Steps finer than a pixel would only swell the page.
_GRID_STEPS = 200
_MARGIN_STEPS = 6
_OTHERS_COLOUR = "#cccccc"


def label_colours(labels: pd.Series, kind: str, palette: Sequence[str] = charts.PALETTE) -> Spec:
    """Makes the colour encoding that all the panels of a task share.

    A regression gets a ramp, and classes get a colour each. If the palette has too few, the rarest
    classes share a grey.
    """
    if kind == "regression":
        values = labels.astype(float)
        # The legend prints the two ends, so they are rounded to three digits.
        low = float(f"{values.min():.3g}")
        high = float(f"{values.max():.3g}")
        return ramp("label", low, high, VIRIDIS)
    class_sizes = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(class_sizes) <= len(palette):
        return charts.category_encoding("label", sorted_classes(class_sizes.index), palette)
    commonest = sorted_classes(class_sizes.index[: len(palette) - 1])
    return charts.category_encoding("label", [*commonest, OTHERS], [*palette[:-1], _OTHERS_COLOUR])


def is_ramp(colour: Spec) -> bool:
    """Whether an encoding from `label_colours` is for numbers, and not for classes."""
    return "type" in colour


def scatter_panel(title: str, points: pd.DataFrame, colour: Spec, start_layer: int) -> Spec:
    """Draws one task's points for one model.

    Args:
        title: What stands above the panel.
        points: The projected points. The panel holds all their layers, for the page's slider.
        colour: The task's `label_colours`.
        start_layer: The layer that is drawn until the slider is moved.
    """
    axis = {"labels": False, "ticks": False, "grid": False}
    scale = {"domain": [-_MARGIN_STEPS, _GRID_STEPS + _MARGIN_STEPS], "nice": False}
    return {
        "title": title,
        "width": 225,
        "height": 210,
        "data": {"values": _layer_records(points, colour)},
        "transform": [
            {"filter": f"datum.layer == {start_layer}"},
            {"flatten": ["x", "y", "label"]},
        ],
        "mark": {"type": "point", "filled": True, "size": 22, "opacity": 0.75, "aria": False},
        "encoding": {
            "x": charts.quantitative("x", "first component", axis=axis, scale=scale),
            "y": charts.quantitative("y", "second component", axis=axis, scale=scale),
            "color": colour,
            "tooltip": charts.tooltips(label="Label"),
        },
        "usermeta": {"start": int(start_layer)},
    }


def _layer_records(points: pd.DataFrame, colour: Spec) -> list[Spec]:
    """Packs the points into one record a layer, which is far smaller than one record a point."""
    labels = points["label"]
    if is_ramp(colour):
        labels = labels.astype(float)
    else:
        labels = labels.where(labels.isin(colour["scale"]["domain"]), OTHERS)
    shown_labels = labels.to_numpy()
    coordinates = points[["first", "second"]].to_numpy(float)
    shares = points[["first_share", "second_share"]].to_numpy(float)

    records = []
    for layer, rows in points.groupby("layer").indices.items():
        layer_coordinates = coordinates[rows]
        if np.ptp(layer_coordinates, axis=0).any():
            first_share, second_share = shares[rows[0]]
            remark = f"{first_share:.0%} and {second_share:.0%} of the variance"
        else:
            remark = "all alike"
        steps = _round_to_grid(layer_coordinates)
        records.append(
            {
                "layer": int(layer),
                "said": remark,
                "x": steps[:, 0].tolist(),
                "y": steps[:, 1].tolist(),
                "label": shown_labels[rows].tolist(),
            }
        )
    return records


def _round_to_grid(coordinates: NDArray) -> NDArray:
    """Stretches each column of (points, 2) to run from 0 to `_GRID_STEPS`, in whole numbers."""
    extents = np.ptp(coordinates, axis=0)
    divisors = np.where(extents, extents, 1)
    return np.rint(_GRID_STEPS * (coordinates - coordinates.min(axis=0)) / divisors).astype(int)
