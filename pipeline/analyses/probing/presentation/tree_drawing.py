"""A few predicted trees, drawn against the gold ones."""

import math

import numpy as np
import pandas as pd

from pipeline.analyses.probing.stored import WORD_SEPARATOR
from pipeline.report import charts
from pipeline.report.charts import Spec
from pipeline.report.text_width import text_width

_ARC_POINTS = 16
_FONT_SIZE = 12
_GAP = 10
_EDGES = {
    "gold": "#444444",
    "predicted, right": charts.GAIN,
    "predicted, wrong": charts.LOSS_COLOUR,
}


def tree_chart(arcs: pd.DataFrame) -> Spec:
    return {"vconcat": [_one_tree(part) for _, part in arcs.groupby("sentence", sort=False)]}


def _one_tree(arcs: pd.DataFrame) -> Spec:
    words = arcs["words"].iloc[0].split(WORD_SEPARATOR)
    room = np.array([text_width(word, _FONT_SIZE) + _GAP for word in words])
    centres, width = (np.cumsum(room) - room / 2).round(1).tolist(), math.ceil(room.sum())
    points = []
    for number, arc in enumerate(arcs.itertuples()):
        is_gold = arc.tree == "gold"
        kind = "gold" if is_gold else f"predicted, {'right' if arc.correct else 'wrong'}"
        left, right = centres[arc.first], centres[arc.second]
        for step in range(_ARC_POINTS + 1):
            angle = math.pi * step / _ARC_POINTS
            height = 0.3 + math.sqrt((arc.second - arc.first) / 2) * math.sin(angle)
            x = left + (right - left) * (1 - math.cos(angle)) / 2
            y = height if is_gold else -height
            points.append({"arc": number, "edge": kind, "x": round(x, 1), "y": round(y, 3)})
    x_axis = charts.number("x", None, axis=None, scale={"domain": [0, width], "nice": False})
    return {
        "width": width,
        "height": 130,
        "encoding": {"x": x_axis, "y": charts.number("y", None, axis=None)},
        "layer": [
            {
                "data": {"values": points},
                "mark": {"type": "line", "strokeWidth": 1.5},
                "encoding": {
                    "detail": {"field": "arc"},
                    "color": charts.keyed("edge", _EDGES, list(_EDGES.values())),
                },
            },
            {
                "data": {
                    "values": [
                        {"x": x, "y": 0, "word": word}
                        for x, word in zip(centres, words, strict=True)
                    ]
                },
                "mark": {"type": "text", "fontSize": _FONT_SIZE},
                "encoding": {"text": {"field": "word"}},
            },
        ],
        "usermeta": {"least": width},
    }
