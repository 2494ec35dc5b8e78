"""A few predicted trees, drawn against the gold ones."""

import math

import pandas as pd

from pipeline.report.charts import Spec
from pipeline.scoring.stored import WORD_SEPARATOR

_ARC_POINTS = 16


def tree_chart(arcs: pd.DataFrame) -> Spec:
    return {"vconcat": [_one_tree(part) for _, part in arcs.groupby("sentence", sort=False)]}


def _one_tree(arcs: pd.DataFrame) -> Spec:
    words = arcs["words"].iloc[0].split(WORD_SEPARATOR)
    points = []
    for number, arc in enumerate(arcs.itertuples()):
        kind = (
            "gold"
            if arc.tree == "gold"
            else "predicted, right"
            if arc.correct
            else "predicted, wrong"
        )
        middle, radius = (arc.first + arc.second) / 2, (arc.second - arc.first) / 2
        for step in range(_ARC_POINTS + 1):
            angle = math.pi * step / _ARC_POINTS
            height = (0.3 + math.sqrt(radius) * math.sin(angle)) * (1 if kind == "gold" else -1)
            x = middle - radius * math.cos(angle)
            points.append({"arc": number, "edge": kind, "x": round(x, 3), "y": round(height, 3)})
    x_axis = {
        "field": "x",
        "type": "quantitative",
        "axis": None,
        "scale": {"domain": [-0.5, len(words) - 0.5], "nice": False},
    }
    y_axis = {"field": "y", "type": "quantitative", "axis": None}
    colours = {
        "domain": ["gold", "predicted, right", "predicted, wrong"],
        "range": ["#444444", "#0072B2", "#D55E00"],
    }
    return {
        "width": 64 * len(words),
        "height": 130,
        "encoding": {"x": x_axis, "y": y_axis},
        "layer": [
            {
                "data": {"values": points},
                "mark": {"type": "line", "strokeWidth": 1.5},
                "encoding": {
                    "detail": {"field": "arc"},
                    "color": {"field": "edge", "scale": colours},
                },
            },
            {
                "data": {
                    "values": [{"x": at, "y": 0, "word": word} for at, word in enumerate(words)]
                },
                "mark": {"type": "text", "limit": 62},
                "encoding": {"text": {"field": "word"}},
            },
        ],
    }
