"""A few predicted trees, drawn against the gold ones."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.report.probed import Probed
from pipeline.report.scores import Row

COLUMNS = "model corpus layer sentence words tree first second correct".split()
_SENTENCES = 3
_LENGTHS = (8, 14)
_ARC_POINTS = 16
_WORD_SEPARATOR = " | "


def arc_rows(probed: Probed) -> Iterator[Row]:
    """At the best layer and first seed.

    Sentences are picked by length alone, not by how well they went.
    """
    if probed.about["kind"] != "distance":
        return
    examples, runs = probed.tables["examples"], probed.tables["runs"]
    layer = int(probed.main_curve("structural").dev.argmax())
    first_run = runs.index[runs["layer"] == layer][0]
    fitting = examples[examples["words"].map(len).between(*_LENGTHS)]
    for at, example in (
        fitting.iloc[:: max(1, len(fitting) // _SENTENCES)].head(_SENTENCES).iterrows()
    ):
        flat = probed.tables["predictions"]["predicted"][first_run * len(examples) + at].tolist()
        predicted = set(zip(flat[::2], flat[1::2], strict=True))
        gold = {
            (min(word, head - 1), max(word, head - 1))
            for word, head in enumerate(example["heads"].tolist())
            if head and not example["punctuation"][[word, head - 1]].any()
        }
        place = {
            "layer": layer,
            "sentence": example["sentence"],
            "words": _WORD_SEPARATOR.join(example["words"]),
        }
        for tree, edges in (("gold", gold), ("predicted", predicted)):
            for edge in sorted(edges):
                yield (
                    probed.keys
                    | place
                    | {"tree": tree, "first": edge[0], "second": edge[1], "correct": edge in gold}
                )


def tree_chart(arcs: pd.DataFrame) -> dict[str, Any]:
    return {"vconcat": [_one_tree(part) for _, part in arcs.groupby("sentence", sort=False)]}


def _one_tree(arcs: pd.DataFrame) -> dict[str, Any]:
    words = arcs["words"].iloc[0].split(_WORD_SEPARATOR)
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
