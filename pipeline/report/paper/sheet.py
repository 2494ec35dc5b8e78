"""Panels and their legend on one sheet of an exact width. All lengths are in points."""

import math
import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.report.charts import Spec
from pipeline.report.export import draw_svg, svg_text
from pipeline.report.legends import Key, without_legends
from pipeline.report.text_width import text_width, wrapped

FONT_SIZE = 8
LINE = 10
# A page of text, less room for a caption.
MAX_HEIGHT = 600
# vl-convert carries the first, so it is there to embed. The others have the same widths.
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
# Dark and light in turn, for greyscale.
COLOURS = "#0072B2 #E69F00 #000000 #56B4E9 #882255 #CC79A7 #009E73 #D55E00".split()
_GAP = 5
_SWATCH = 20
_RAMP = 48
_CONFIG = {
    "font": _FONT,
    "view": {"stroke": None},
    "text": {"fontSize": FONT_SIZE},
    "axis": {
        "labelFontSize": FONT_SIZE,
        "titleFontSize": FONT_SIZE,
        "titleFontWeight": "normal",
        "titlePadding": 2,
        "tickSize": 2,
        "tickWidth": 0.5,
        "domainWidth": 0.5,
        "domainColor": "black",
        "tickColor": "black",
        "grid": False,
    },
}


class Line(NamedTuple):
    """A legend's entry that has a colour, a dash and a mark at once."""

    label: str
    colour: str
    dash: Sequence[float] = ()
    shape: str = ""


def text(x: float, y: float, words: str, bold: bool = False, anchor: str = "start") -> str:
    """`y` is the top of its line."""
    words = svg_text(words)
    style = f'text-anchor="{anchor}" font-weight="{"bold" if bold else "normal"}"'
    return f'<text x="{x:.1f}" y="{y + FONT_SIZE:.1f}" {style}>{escape(words)}</text>'


def document(parts: Sequence[str], width: float, height: float) -> str:
    if height > MAX_HEIGHT:
        raise InputError(
            f"it would be {height / 72 * 2.54:.0f} cm tall, which no page holds. Name fewer "
            "`tasks`, `models` or `layers`, or a greater `width`."
        )
    width, height = math.floor(100 * width) / 100, math.ceil(height)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{_FONT}" font-size="{FONT_SIZE}">'
        f'<rect width="{width}" height="{height}" fill="white"/>{"".join(parts)}</svg>\n'
    )


def columns_for(count: int, width: float, least: float) -> tuple[int, int]:
    """How many panels go in a row so that the rows are even, and the width of each."""
    most = max(1, int((width + _GAP) // (least + _GAP)))
    columns = math.ceil(count / math.ceil(count / most))
    return columns, int((width + _GAP) / columns - _GAP)


def sheet(
    panels: Sequence[Spec], keys: Sequence[Line | Key], width: float, least: float, side: str = ""
) -> str:
    """`least` is the width below which a panel cannot be read. `side` titles all the y axes."""
    gutter = LINE if side else 0
    columns, room = columns_for(len(panels), width - gutter, least)
    parts, top = _legend(keys, width)
    first = top
    for start in range(0, len(panels), columns):
        row = panels[start : start + columns]
        # Bold is up to a tenth wider.
        titles = [wrapped(panel["title"], 1.1 * FONT_SIZE, room) for panel in row]
        drawn = [_drawn(panel, room) for panel in row]
        top += LINE * max(map(len, titles)) + 1
        plots = top + max(own.top for own in drawn)
        for at, (own, title) in enumerate(zip(drawn, titles, strict=True)):
            left = gutter + at * (room + _GAP)
            half = max(text_width(line, 1.1 * FONT_SIZE) for line in title) / 2
            centre = left + min((own.left + room) / 2, room - half)
            for up, line in enumerate(reversed(title), start=1):
                parts.append(text(centre, top - 1 - up * LINE, line, True, "middle"))
            parts.append(f'<g transform="translate({left},{plots - own.top})">{own.inside}</g>')
        top = plots + max(own.height - own.top for own in drawn) + _GAP
        if top > MAX_HEIGHT + _GAP:
            # Without drawing the rest.
            top *= len(panels) / (start + len(row))
            break
    if side:
        turned = f"translate(0,{(first + top) / 2 - LINE / 2:.1f}) rotate(-90)"
        parts.append(f'<g transform="{turned}">{text(0, 0, side, anchor="middle")}</g>')
    return document(parts, width, top - _GAP)


class _Drawn(NamedTuple):
    inside: str
    height: float
    left: float
    top: float
    """Where its plot begins."""


def _with_titles_on_axes(panel: Spec) -> Spec:
    """Moves each x and y title to its axis, where it stays text.

    Vega-Lite pastes an encoding's own title into an expression, which reads backslashes as escapes.
    """
    encoding = dict(panel["encoding"])
    for name in ("x", "y"):
        channel = dict(encoding.get(name, {}))
        if channel.get("title"):
            title = channel.pop("title")
            channel["axis"] = channel.get("axis", {}) | {"title": title}
            encoding[name] = channel
    return panel | {"encoding": encoding}


def _drawn(panel: Spec, room: int) -> _Drawn:
    panel = _with_titles_on_axes(panel)
    fitted = {"width": room, "autosize": {"type": "fit-x", "contains": "padding"}, "padding": 1}
    svg = draw_svg(without_legends(panel) | fitted | {"config": _CONFIG, "background": None})
    frame = re.search(r' height="([\d.]+)".*?translate\(([\d.]+),([\d.]+)\)', svg)
    assert frame
    return _Drawn(svg.partition(">")[2].rpartition("</svg>")[0], *map(float, frame.groups()))


def _legend(keys: Sequence[Line | Key], width: float) -> tuple[list[str], float]:
    """Its parts and its height. Entries flow like words."""
    parts: list[str] = []
    x = y = 0.0
    for key in keys:
        is_ramp = isinstance(key, Key)
        before = text_width(key.label, FONT_SIZE) + _RAMP + 6 if is_ramp else _SWATCH + 3
        lines = wrapped(key.end if isinstance(key, Key) else key.label, FONT_SIZE, width - before)
        own = before + max(text_width(line, FONT_SIZE) for line in lines)
        if x and x + own > width:
            x, y = 0, y + LINE
        parts += _ramp(key, x + before, y) if isinstance(key, Key) else _swatch(key, x, y)
        parts += [text(x + before, y + at * LINE, line) for at, line in enumerate(lines)]
        x, y = (x + own + 6, y) if len(lines) == 1 else (width, y + (len(lines) - 1) * LINE)
    return parts, y + LINE + 3 if keys else 0


def _swatch(key: Line, x: float, y: float) -> Iterator[str]:
    middle = y + LINE / 2 + 0.3
    if key.dash:
        dash = " ".join(map(str, key.dash))
        stroke = f'stroke="{key.colour}" stroke-dasharray="{dash}"'
        yield f'<path d="M{x:.1f},{middle}h{_SWATCH}" {stroke}/>'
    if key.shape:
        centre = x + (_SWATCH / 2 if key.dash else _SWATCH - 3)
        paint = (
            f'fill="{key.colour}"' if key.colour else 'fill="none" stroke="black" stroke-width=".2"'
        )
        place = f"translate({centre:.1f},{middle}) scale({2.2 if key.colour else 3.5})"
        yield f'<path d="{key.shape}" transform="{place}" {paint}/>'


def _ramp(key: Key, right: float, y: float) -> Iterator[str]:
    colours, left = key.value.split(", "), right - 3 - _RAMP
    stops = "".join(
        f'<stop offset="{at / (len(colours) - 1)}" stop-color="{colour}"/>'
        for at, colour in enumerate(colours)
    )
    name = f"ramp{left:.0f}-{y:.0f}"
    yield text(left - 3, y, key.label, anchor="end")
    yield f'<linearGradient id="{name}">{stops}</linearGradient>'
    paint = f'fill="url(#{name})" stroke="black" stroke-width=".3"'
    yield f'<rect x="{left:.1f}" y="{y + 2}" width="{_RAMP}" height="6" {paint}/>'
