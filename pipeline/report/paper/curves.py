"""Figures of lines by layer. Each line has its own dash and mark, so it holds in greyscale."""

import math

import pandas as pd

from pipeline.errors import InputError
from pipeline.report import charts
from pipeline.report.lines import DASHES
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.sheet import COLOURS, FONT_SIZE, LINE, Line, columns_for, sheet
from pipeline.report.text_width import text_width, wrapped
from pipeline.report.wording import CHANCE, axis_title

# The SVG, the caption, and a note on its marks.
Drawn = tuple[str, str, str]
BANDS_NOTE = "Bands are 95% intervals."
BEST_BASELINE, _CHOSEN, _ZERO = "best baseline", "chosen layer", "zero"
# A solid line under a dotted one makes no third pattern where they meet.
_LEVELS: dict[str, tuple[str, list[float]]] = {
    BEST_BASELINE: ("#a0a0a0", [1, 0]),
    CHANCE: ("#555555", [0.7, 1.5]),
    _ZERO: ("#a0a0a0", [1, 0]),
    "token count": ("#a0a0a0", [1, 0]),
}
_LEAST_WIDTH = 82
_MARKS_A_LINE = 7
NO_LEVELS = pd.DataFrame(columns=["panel", "line", "value"])


def line_figure(
    choice: Choice, rows: pd.DataFrame, levels: pd.DataFrame = NO_LEVELS, ring: str = _CHOSEN
) -> str:
    """`rows` have a `panel`, `series`, `metric` and `changed`, and `levels` a `line`.

    `ring` says what it means that a row is `chosen`.
    """
    names, width = list(rows["series"].unique()), choice.settings.points
    if len(names) > len(DASHES):
        raise InputError(
            f"it would have {len(names)} lines, and only {len(DASHES)} can be told apart in "
            "greyscale. Name fewer `models`, `poolings` or `probes`."
        )
    lines = [*map(Line, names, COLOURS, DASHES, charts.SHAPES)]
    groups = rows.groupby(["panel", "metric"], sort=False)
    columns, room = columns_for(len(groups), width - LINE, _LEAST_WIDTH)
    height = int(min(125, max(68, 0.5 * room)))
    panels: list[charts.Spec] = [
        _panel(own, levels[levels["panel"] == title], lines, height, room) | {"title": title}
        for (title, _), own in groups
    ]
    titles = [_y_title(choice, own.iloc[0]) for _, own in groups]
    is_shared = len(set(titles)) == 1 and text_width(titles[0], FONT_SIZE) < 1.3 * height
    for at, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        own = None if is_shared else wrapped(title, FONT_SIZE, height + 2 * FONT_SIZE)
        panel["encoding"]["y"]["title"] = own
        panel["encoding"]["x"]["title"] = (
            None if at + columns < len(panels) else choice.label("layer")
        )
    keys = lines + [Line(choice.label(name), *_LEVELS[name]) for name in levels["line"].unique()]
    if "chosen" in rows and rows["chosen"].any():
        keys.append(Line(choice.label(ring), "", shape=charts.RING))
    return sheet(panels, keys, width, _LEAST_WIDTH, titles[0] if is_shared else "")


def _y_title(choice: Choice, row: pd.Series) -> str:
    return choice.label(row.get("y_title") or axis_title(row["metric"], row["changed"]))


def _panel(
    rows: pd.DataFrame, levels: pd.DataFrame, lines: list[Line], height: int, room: int
) -> charts.Spec:
    first, names = rows.iloc[0], [line.label for line in lines]
    y: charts.Spec = charts.score_axis(first["metric"], first["changed"])
    y["scale"] |= {"padding": 4, "nice": False}
    y["axis"] |= {"tickCount": 4, "minExtent": 14}
    x = charts.layer_axis(rows["layer"])
    x["axis"]["values"] = charts.ticks(rows["layer"], max(4, room // 20))
    colour, dash, shape = (
        charts.keyed("series", names, values) for values in list(zip(*lines, strict=True))[1:]
    )
    step = math.ceil(rows["layer"].nunique() / max(_MARKS_A_LINE, room // 15))
    # Staggered, so that lines which coincide still show each its mark.
    turn = rows.groupby("series")["layer"].rank().astype(int) - 1 + rows["series"].map(names.index)
    if first["changed"]:
        levels = pd.DataFrame({"line": [_ZERO], "value": [0.0]})
    shown, point = ["series", "layer", "value"], {"type": "point", "opacity": 1}
    placed = {"color": colour}
    layers: list[charts.Spec] = [
        {
            "data": charts.data(rows.dropna(subset="ci_low"), [*shown, "ci_low", "ci_high"]),
            # A band over one layer has no width.
            "mark": {"type": "area", "opacity": 0.14}
            if rows["layer"].nunique() > 1
            else {"type": "rule", "opacity": 0.25, "strokeWidth": 8},
            "encoding": placed | charts.between({}),
        },
        *(
            {
                "data": {"values": [{"value": value}]},
                "mark": {"type": "rule", "color": _LEVELS[name][0], "strokeDash": _LEVELS[name][1]},
                "encoding": {"x": None},
            }
            for name, value in zip(levels["line"], levels["value"], strict=True)
        ),
        {
            "data": charts.data(rows, shown),
            "mark": {"type": "line", "strokeWidth": 1},
            "encoding": placed | {"strokeDash": dash},
        },
        {
            "data": charts.data(rows[(turn % step == 0).to_numpy()], shown),
            "mark": point | {"filled": True, "size": 13},
            "encoding": placed | {"shape": shape},
        },
        {
            "data": charts.data(rows[rows["chosen"]] if "chosen" in rows else rows[:0], shown),
            "mark": point | {"size": 50, "strokeWidth": 0.8},
            "encoding": placed,
        },
    ]
    drawn = [layer for layer in layers if layer["data"]["values"]]
    return {"height": height, "encoding": {"x": x, "y": y}, "layer": drawn}
