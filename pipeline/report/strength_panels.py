"""Panels of a measure against the strength of steering: their labelled ends and shared scale."""

from collections.abc import Sequence

import pandas as pd

from pipeline.report import charts
from pipeline.report.charts import Spec

# In pixels below the plot, which is under the axis's own title.
_LABEL_OFFSET = 44


def strength_axis(strengths: pd.Series) -> Spec:
    """Makes an axis with a tick at zero and at each strength."""
    values = sorted({0, *strengths.tolist()})
    scale = {"domain": [values[0], values[-1]], "padding": 8, "nice": False}
    axis = {"values": values, "format": "~g", "labelOverlap": True}
    return charts.quantitative("strength", "strength", axis=axis, scale=scale)


def with_labelled_ends(panel: Spec, backward: str, forward: str) -> Spec:
    """Says under each end of a `line_panel` with a `strength_axis` which way it steers.

    Args:
        panel: The panel.
        backward: Where a negative strength steers, such as "away from plural".
        forward: Where a positive one does.
    """
    lowest, highest = panel["encoding"]["x"]["scale"]["domain"]
    left = f"← {backward}" if lowest < 0 else "not steered"
    right = f"{forward} →" if highest > 0 else "not steered"
    labels = [_end_label(left, "left", 0), _end_label(right, "right", "width")]
    return panel | {"layer": [*panel["layer"], *labels]}


def _end_label(text: str, align: str, x: int | str) -> Spec:
    limit = charts.PANEL["width"] // 2 - 2
    return {
        "data": {"values": [{"label": text}]},
        "mark": {
            "type": "text",
            "align": align,
            "dy": _LABEL_OFFSET,
            "fontSize": 10,
            "limit": limit,
        },
        "encoding": {
            "x": {"value": x},
            "y": {"value": "height"},
            "color": {"value": "black"},
            "text": {"field": "label"},
        },
    }


def share_y_scale(panels: Sequence[Spec]) -> None:
    """Gives these `line_panel`s one y scale, which holds all their lines and whiskers.

    The page draws each panel by itself, so Vega cannot do that.
    """
    rows = pd.DataFrame([row for panel in panels for row in panel["data"]["values"]])
    numbers = rows.filter(["value", "ci_low", "ci_high"]).astype(float)
    lowest = float(numbers.min(axis=None))
    highest = float(numbers.max(axis=None))
    if not lowest < highest:
        return
    for panel in panels:
        # The whiskers' encoding holds this same scale.
        scale = panel["layer"][0]["encoding"]["y"]["scale"]
        # A logarithmic scale would be rounded out to whole powers of ten.
        scale.update(domain=[lowest, highest], nice=scale.get("type") != "log")
