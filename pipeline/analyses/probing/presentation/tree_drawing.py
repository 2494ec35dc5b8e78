"""Drawing a few predicted trees against the gold ones.

A sentence's words stand on a line, with the gold edges as arcs above it and the predicted ones
below. Widths are in pixels.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from pipeline.analyses.probing.stored import WORD_SEPARATOR
from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.text_width import text_width

_SEGMENTS_PER_ARC = 16
_FONT_SIZE = 12
_GAP_BETWEEN_WORDS = 10
_EDGE_COLOURS = {
    "gold": "#444444",
    "predicted, right": charts.GAIN_COLOUR,
    "predicted, wrong": charts.LOSS_COLOUR,
}


def tree_chart(arcs: pd.DataFrame) -> Spec:
    """Draws each sentence of these rows of trees.csv, one below another."""
    panels = []
    for _, sentence_arcs in arcs.groupby("sentence", sort=False):
        panels.append(_sentence_panel(sentence_arcs))
    return {"vconcat": panels}


def _sentence_panel(arcs: pd.DataFrame) -> Spec:
    """Draws one sentence with both its trees."""
    words = arcs["words"].iloc[0].split(WORD_SEPARATOR)
    word_widths = np.array([text_width(word, _FONT_SIZE) + _GAP_BETWEEN_WORDS for word in words])
    centres = (np.cumsum(word_widths) - word_widths / 2).round(1).tolist()
    width = math.ceil(word_widths.sum())

    arc_points = []
    for number, arc in enumerate(arcs.itertuples()):
        arc_points += _arc_points(number, arc, centres)
    arc_layer = {
        "data": {"values": arc_points},
        "mark": {"type": "line", "strokeWidth": 1.5},
        "encoding": {
            "detail": {"field": "arc"},
            "color": charts.category_encoding("edge", _EDGE_COLOURS, list(_EDGE_COLOURS.values())),
        },
    }
    word_points = [{"x": x, "y": 0, "word": word} for x, word in zip(centres, words, strict=True)]
    word_layer = {
        "data": {"values": word_points},
        "mark": {"type": "text", "fontSize": _FONT_SIZE},
        "encoding": {"text": {"field": "word"}},
    }
    x_axis = charts.quantitative("x", None, axis=None, scale={"domain": [0, width], "nice": False})
    return {
        "width": width,
        "height": 130,
        "encoding": {"x": x_axis, "y": charts.quantitative("y", None, axis=None)},
        "layer": [arc_layer, word_layer],
        "usermeta": {"least": width},
    }


def _arc_points(number: int, arc: Any, centres: list[float]) -> list[Spec]:
    """Traces one edge as half an ellipse, which is higher the more words it spans.

    Args:
        number: Tells this arc's line from the others in the panel.
        arc: A row of trees.csv.
        centres: The x of each word of the sentence.
    """
    is_gold = arc.tree == "gold"
    if is_gold:
        edge = "gold"
    elif arc.correct:
        edge = "predicted, right"
    else:
        edge = "predicted, wrong"
    left = centres[arc.first]
    right = centres[arc.second]
    rise = math.sqrt((arc.second - arc.first) / 2)
    points = []
    for step in range(_SEGMENTS_PER_ARC + 1):
        angle = math.pi * step / _SEGMENTS_PER_ARC
        x = left + (right - left) * (1 - math.cos(angle)) / 2
        # An arc starts a little off the line, to clear the words.
        height = 0.3 + rise * math.sin(angle)
        y = height if is_gold else -height
        points.append({"arc": number, "edge": edge, "x": round(x, 1), "y": round(y, 3)})
    return points
