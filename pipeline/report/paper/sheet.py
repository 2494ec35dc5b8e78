"""Lays out a figure's panels and legend on one SVG sheet of an exact width.

Vega draws each panel alone. The legend, the titles and the placing are done here, because Vega
cannot fit a figure of several panels to a width. All lengths are in points.
"""

import math
import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.report.charts import Spec
from pipeline.report.export import draw_svg, svg_text
from pipeline.report.legends import LegendEntry, without_legends
from pipeline.report.text_width import text_width, wrap_text

FONT_SIZE = 8
LINE_HEIGHT = 10
"""The height of a line of text."""
# This is the height of a page's text, less room for a caption.
MAX_HEIGHT = 600
# vl-convert comes with the first font, so it can always embed it. The others have the same widths.
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
# Dark and light colours alternate, so that neighbours differ in greyscale too.
COLOURS = "#0072B2 #E69F00 #000000 #56B4E9 #882255 #CC79A7 #009E73 #D55E00".split()
_GAP = 5
_SWATCH_WIDTH = 20
_RAMP_WIDTH = 48
_ENTRY_GAP = 6
# Titles are bold, which is up to a tenth wider. So they are measured as if they had this size.
_TITLE_SIZE = 1.1 * FONT_SIZE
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


class LineStyle(NamedTuple):
    """A legend's entry that has a colour, a dash and a mark at once."""

    label: str
    colour: str
    """If it is empty, the mark is a black outline."""
    dash: Sequence[float] = ()
    """If it is empty, only the mark is drawn."""
    shape: str = ""
    """The mark, as an SVG path."""
    width: float = 1


class _DrawnPanel(NamedTuple):
    """A panel as Vega drew it."""

    elements: str
    height: float
    plot_left: float
    plot_top: float
    """Where the plot begins, inside the axes' labels."""


class _Piece(NamedTuple):
    """SVG elements that are placed on the sheet, and the y at which they end."""

    elements: list[str]
    bottom: float


def text(x: float, y: float, words: str, bold: bool = False, anchor: str = "start") -> str:
    """Makes an SVG element for one line of text, whose top is at `y`."""
    weight = "bold" if bold else "normal"
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.1f}" y="{y + FONT_SIZE:.1f}" {style}>{escape(svg_text(words))}</text>'


def document(parts: Sequence[str], width: float, height: float) -> str:
    """Makes an SVG file of these elements on white, and refuses one that is taller than a page."""
    if height > MAX_HEIGHT:
        raise InputError(
            f"it would be {height / 72 * 2.54:.0f} cm tall, which no page holds. Name fewer "
            "`tasks`, `models` or `layers`, or a greater `width`."
        )
    # The width is rounded down, so that the picture never overflows its column.
    width = math.floor(100 * width) / 100
    height = math.ceil(height)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{_FONT}" font-size="{FONT_SIZE}">'
        f'<rect width="{width}" height="{height}" fill="white"/>{"".join(parts)}</svg>\n'
    )


def fit_columns(count: int, width: float, least: float) -> tuple[int, int]:
    """Divides `count` panels, each at least `least` wide, into rows that are about equally full.

    Returns:
        The number of panels in a row, and the width of each panel.
    """
    most_columns = max(1, int((width + _GAP) // (least + _GAP)))
    row_count = math.ceil(count / most_columns)
    columns = math.ceil(count / row_count)
    return columns, int((width + _GAP) / columns - _GAP)


def draw_sheet(
    panels: Sequence[Spec],
    keys: Sequence[LineStyle | LegendEntry],
    width: float,
    least: float,
    side: str = "",
) -> str:
    """Draws a legend and, below it, a grid of panels, and returns the SVG.

    Args:
        panels: Each has a `title`, a `height` and an `encoding`.
        keys: The legend's entries. A `LegendEntry` must be a ramp.
        width: That of the sheet.
        least: The width below which a panel cannot be read.
        side: One title for all the y axes, which runs up the left side.
    """
    margin = LINE_HEIGHT if side else 0
    columns, panel_width = fit_columns(len(panels), width - margin, least)
    legend = _draw_legend(keys, width)
    elements = list(legend.elements)
    y = legend.bottom
    for start in range(0, len(panels), columns):
        row_panels = panels[start : start + columns]
        row = _draw_row(row_panels, panel_width, margin, y)
        elements += row.elements
        y = row.bottom + _GAP
        if y > MAX_HEIGHT + _GAP:
            # `document` will refuse it, and needs only an estimate of the height for its message.
            y *= len(panels) / (start + len(row_panels))
            break
    if side:
        rotation = f"translate(0,{(legend.bottom + y) / 2 - LINE_HEIGHT / 2:.1f}) rotate(-90)"
        elements.append(f'<g transform="{rotation}">{text(0, 0, side, anchor="middle")}</g>')
    return document(elements, width, y - _GAP)


def _draw_row(panels: Sequence[Spec], panel_width: int, margin: int, top: float) -> _Piece:
    """Draws panels side by side under their titles, with the tops of their plots aligned."""
    titles = [wrap_text(panel["title"], _TITLE_SIZE, panel_width) for panel in panels]
    drawings = [_draw_panel(panel, panel_width) for panel in panels]
    top += LINE_HEIGHT * max(len(lines) for lines in titles) + 1
    plot_top = top + max(drawing.plot_top for drawing in drawings)
    elements = []
    for column, (drawing, title_lines) in enumerate(zip(drawings, titles, strict=True)):
        left = margin + column * (panel_width + _GAP)
        # The title is centred over the plot, unless it would then stick out on the right.
        title_width = max(text_width(line, _TITLE_SIZE) for line in title_lines)
        centre = left + min((drawing.plot_left + panel_width) / 2, panel_width - title_width / 2)
        for lines_up, line in enumerate(reversed(title_lines), start=1):
            elements.append(text(centre, top - 1 - lines_up * LINE_HEIGHT, line, True, "middle"))
        shift = f"translate({left},{plot_top - drawing.plot_top})"
        elements.append(f'<g transform="{shift}">{drawing.elements}</g>')
    bottom = plot_top + max(drawing.height - drawing.plot_top for drawing in drawings)
    return _Piece(elements, bottom)


def _draw_panel(panel: Spec, width: int) -> _DrawnPanel:
    """Has Vega draw one panel at a width, and reads from the SVG where its plot lies."""
    spec = without_legends(_with_titles_on_axes(panel))
    spec |= {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}, "padding": 1}
    spec |= {"config": _CONFIG, "background": None}
    svg = draw_svg(spec)
    frame = re.search(r' height="([\d.]+)".*?translate\(([\d.]+),([\d.]+)\)', svg)
    assert frame
    after_opening_tag = svg.partition(">")[2]
    return _DrawnPanel(
        elements=after_opening_tag.rpartition("</svg>")[0],
        height=float(frame[1]),
        plot_left=float(frame[2]),
        plot_top=float(frame[3]),
    )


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


def _draw_legend(keys: Sequence[LineStyle | LegendEntry], width: float) -> _Piece:
    """Draws the entries at the top of the sheet, in columns if they need several lines."""
    if not keys:
        return _Piece([], 0)
    elements: list[str] = []
    column_width = _legend_column_width(keys, width)
    x = y = 0.0
    for key in keys:
        # An entry is a symbol and then a label. A ramp's symbol includes the label of its low end.
        if isinstance(key, LegendEntry):
            symbol_width = text_width(key.label, FONT_SIZE) + _RAMP_WIDTH + 6
            label = key.end
        else:
            symbol_width = _SWATCH_WIDTH + 3
            label = key.label
        lines = wrap_text(label, FONT_SIZE, width - symbol_width)
        entry_width = symbol_width + max(text_width(line, FONT_SIZE) for line in lines)
        entry_width = max(entry_width, column_width)
        if x and x + entry_width > width:
            x = 0
            y += LINE_HEIGHT

        if isinstance(key, LegendEntry):
            elements += _draw_ramp(key, x + symbol_width, y)
        else:
            elements += _draw_swatch(key, x, y)
        for index, line in enumerate(lines):
            elements.append(text(x + symbol_width, y + index * LINE_HEIGHT, line))

        if len(lines) == 1:
            x = x + entry_width + _ENTRY_GAP
        else:
            # After a label of several lines, the next entry starts a new line.
            x = width
            y += (len(lines) - 1) * LINE_HEIGHT
    return _Piece(elements, y + LINE_HEIGHT + 3)


def _legend_column_width(keys: Sequence[LineStyle | LegendEntry], width: float) -> float:
    """Gives the width of a legend's columns, or 0 if it fits on one line or has no room for two."""
    widths = [_SWATCH_WIDTH + 3 + text_width(key.label, FONT_SIZE) for key in keys]
    fits_one_line = sum(widths) + _ENTRY_GAP * (len(keys) - 1) <= width
    fits_two_columns = 2 * max(widths) + _ENTRY_GAP <= width
    return max(widths) if fits_two_columns and not fits_one_line else 0


def _draw_swatch(key: LineStyle, x: float, y: float) -> Iterator[str]:
    """Draws a short sample of a line, with its mark."""
    middle = y + LINE_HEIGHT / 2 + 0.3
    if key.dash:
        dash = " ".join(str(length) for length in key.dash)
        stroke = f'stroke="{key.colour}" stroke-width="{key.width}" stroke-dasharray="{dash}"'
        yield f'<path d="M{x:.1f},{middle}h{_SWATCH_WIDTH}" {stroke}/>'
    if key.shape:
        centre = x + (_SWATCH_WIDTH / 2 if key.dash else _SWATCH_WIDTH - 3)
        if key.colour:
            paint = f'fill="{key.colour}"'
            scale = 2.2
        else:
            paint = 'fill="none" stroke="black" stroke-width=".2"'
            scale = 3.5
        transform = f"translate({centre:.1f},{middle}) scale({scale})"
        yield f'<path d="{key.shape}" transform="{transform}" {paint}/>'


def _draw_ramp(key: LegendEntry, right: float, y: float) -> Iterator[str]:
    """Draws the label of a ramp's low end and then the ramp, which ends just before `right`."""
    colours = key.value.split(", ")
    left = right - 3 - _RAMP_WIDTH
    stops = ""
    for index, colour in enumerate(colours):
        stops += f'<stop offset="{index / (len(colours) - 1)}" stop-color="{colour}"/>'
    gradient_id = f"ramp{left:.0f}-{y:.0f}"
    yield text(left - 3, y, key.label, anchor="end")
    yield f'<linearGradient id="{gradient_id}">{stops}</linearGradient>'
    paint = f'fill="url(#{gradient_id})" stroke="black" stroke-width=".3"'
    yield f'<rect x="{left:.1f}" y="{y + 2}" width="{_RAMP_WIDTH}" height="6" {paint}/>'
