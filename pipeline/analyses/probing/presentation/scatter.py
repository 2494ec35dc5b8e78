"""The scatter plot of a task's vectors on their first two principal components."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.presentation.heatmaps import OTHERS
from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.heatmaps import VIRIDIS, ramp
from pipeline.report.wording import sorted_classes
from pipeline.store.joint_label import split_numbers

# Points are rounded to this many steps a side. Steps finer than a pixel would only swell the page.
_GRID_STEPS = 200
_MARGIN_STEPS = 6
_OTHERS_COLOUR = "#cccccc"
# The page's slider sets the Vega signal of this name.
_SHOWN_LAYER = "shownLayer"


def label_colours(labels: pd.Series, kind: str, palette: Sequence[str] = charts.PALETTE) -> Spec:
    """Makes the colour encoding that all the panels of a task share.

    A regression gets a ramp, which follows the first column of a joint label. Classes get a colour
    each. If the palette has too few, the rarest classes share a grey.
    """
    if kind == "regression":
        values = _first_numbers(labels)
        # The legend prints the two ends, so they are rounded to three digits.
        low = float(f"{values.min():.3g}")
        high = float(f"{values.max():.3g}")
        return ramp("label", low, high, VIRIDIS)
    class_sizes = labels.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(class_sizes) <= len(palette):
        return charts.category_encoding("label", sorted_classes(class_sizes.index), palette)
    commonest = sorted_classes(class_sizes.index[: len(palette) - 1])
    return charts.category_encoding("label", [*commonest, OTHERS], [*palette[:-1], _OTHERS_COLOUR])


def _first_numbers(labels: pd.Series) -> pd.Series:
    """Reads a regression's labels, and of a joint label only the first column."""
    return labels.map(lambda label: split_numbers(label)[0])


def colour_note(columns: Sequence[str]) -> str:
    """Gives a sentence to append to a caption, if the task has a joint label's `columns`."""
    return f" The colour gives the {columns[0]}." if columns else ""


def component_title(number: int, share: float) -> str:
    """Names the axis of a principal component, as in "PC 1 (12% of the variance)"."""
    return f"PC {number} ({share:.0%} of the variance)"


def tag_with_model(panel: Spec, model: str) -> Spec:
    """Lets the page's filter hide a panel together with its model."""
    return panel | {"usermeta": panel["usermeta"] | {"models": [model]}}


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
    x_axis = _component_axis(1, points, "first_share")
    y_axis = _component_axis(2, points, "second_share")
    scale = {"domain": [-_MARGIN_STEPS, _GRID_STEPS + _MARGIN_STEPS], "nice": False}
    return {
        "title": title,
        "width": 225,
        "height": 210,
        "data": {"values": _layer_records(points, colour)},
        "params": [{"name": _SHOWN_LAYER, "value": int(start_layer)}],
        "transform": [
            {"filter": f"datum.layer == {start_layer}"},
            {"flatten": ["x", "y", "label"]},
        ],
        "mark": {"type": "point", "filled": True, "size": 22, "opacity": 0.75, "aria": False},
        "encoding": {
            "x": charts.quantitative("x", None, axis=x_axis, scale=scale),
            "y": charts.quantitative("y", None, axis=y_axis, scale=scale),
            "color": colour,
            "tooltip": charts.tooltips(label="Label"),
        },
        "usermeta": {"start": int(start_layer)},
    }


def _component_axis(number: int, points: pd.DataFrame, share_column: str) -> Spec:
    """Makes an axis whose title follows the slider, and gives the share of the layer shown."""
    shares = points.groupby("layer")[share_column].first()
    titles = {str(layer): component_title(number, share) for layer, share in shares.items()}
    title = {"expr": f"{json.dumps(titles)}[{_SHOWN_LAYER}]"}
    return {"labels": False, "ticks": False, "grid": False, "title": title}


def _layer_records(points: pd.DataFrame, colour: Spec) -> list[Spec]:
    """Packs the points into one record a layer, which is far smaller than one record a point."""
    labels = points["label"]
    if is_ramp(colour):
        labels = _first_numbers(labels)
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
            remark = f"together {first_share + second_share:.0%} of the variance"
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
