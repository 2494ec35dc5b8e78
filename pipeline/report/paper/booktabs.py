"""A table laid out to fit its width, as LaTeX and as a picture. All lengths are in points."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import ceil
from typing import NamedTuple

import pandas as pd

from pipeline.errors import InputError
from pipeline.report.latex import escaped
from pipeline.report.paper.sheet import FONT_SIZE, LINE, document, text
from pipeline.report.text_width import text_width, wrapped

_SEPARATION = 7
_BOLD = 1.17
# A longer name is wrapped before a group of columns goes to the next block.
_NAME_ROOM = 75


class Cell(NamedTuple):
    text: str
    span: int = 1
    bold: bool = False


class Layout(NamedTuple):
    lines: list[list[Cell] | None]
    """None is a rule."""
    widths: list[float]


def lay_out(cells: pd.DataFrame, corner: str, width: float) -> Layout:
    """From rows of `row`, `group`, `column`, `text` and `bold`.

    Groups that do not fit side by side go into further blocks, below.
    """
    groups, columns = list(cells["group"].unique()), list(cells["column"].unique())
    sizes = [
        text_width(t, FONT_SIZE * (_BOLD if b else 1)) for t, b in cells[["text", "bold"]].values
    ]
    widest = pd.Series(sizes, cells.index).groupby(cells["column"]).max()
    widths = [max(widest[name], _longest_word(name)) for name in columns]
    group_width = sum(widths) + _SEPARATION * len(widths)
    names = max(text_width(name, FONT_SIZE) for name in (corner, *cells["row"]))
    most = max(1, int((width - min(names, _NAME_ROOM)) // group_width))
    abreast = ceil(len(groups) / ceil(len(groups) / most))
    room = min(names, width - abreast * group_width)
    if room < min(names, _NAME_ROOM / 2):
        needed = (group_width + min(names, _NAME_ROOM / 2)) / 72 * 2.54
        raise InputError(f"its columns need a `width` of {ceil(10 * needed) / 10}cm.")
    # What room is left goes to the groups' titles.
    spare = (width - room) / abreast - group_width
    titled = max(text_width(group, FONT_SIZE) for group in groups) + _SEPARATION
    widths[-1] += (extra := max(0, min(spare, titled - group_width)))
    group_width += extra
    by_place = {(own.row, own.group, own.column): own for own in cells.itertuples()}
    lines: list[list[Cell] | None] = []
    for start in range(0, len(groups), abreast):
        block = groups[start : start + abreast]
        rooms = [room, *widths * len(block)]
        lines.append(None)
        if len(columns) > 1:
            titles = [Cell(""), *(Cell(group, len(columns)) for group in block)]
            lines += _wrapped(titles, [room] + [group_width - _SEPARATION] * len(block))
        header = [corner, *(columns * len(block) if len(columns) > 1 else block)]
        lines += [*_wrapped([*map(Cell, header)], rooms), None]
        for row in cells.loc[cells["group"].isin(block), "row"].unique():
            found = [by_place.get((row, group, name)) for group in block for name in columns]
            own = [Cell(cell.text, 1, cell.bold) if cell else Cell("") for cell in found]
            lines += _wrapped([Cell(row), *own], rooms)
    return Layout([*lines, None], [room, *widths * abreast])


def _longest_word(title: str) -> float:
    return max((text_width(word, FONT_SIZE) for word in title.split()), default=0)


def _wrapped(cells: Sequence[Cell], rooms: Sequence[float]) -> Iterator[list[Cell]]:
    # The sums that gave the rooms may have lost a last bit.
    parts = [
        wrapped(cell.text, FONT_SIZE, room + 0.01) for cell, room in zip(cells, rooms, strict=True)
    ]
    for at in range(max(map(len, parts))):
        yield [
            cell._replace(text=own[at] if at < len(own) else "")
            for cell, own in zip(cells, parts, strict=True)
        ]


def as_latex(layout: Layout) -> list[str]:
    def written(cell: Cell) -> str:
        words = rf"\textbf{{{escaped(cell.text)}}}" if cell.bold else escaped(cell.text)
        return rf"\multicolumn{{{cell.span}}}{{c@{{}}}}{{{words}}}" if cell.span > 1 else words

    body = [
        " & ".join(map(written, line)) + r" \\" if line else r"\midrule"
        for line in layout.lines[1:-1]
    ]
    return [
        rf"\fontsize{{{FONT_SIZE}}}{{{LINE}}}\selectfont",
        rf"\setlength{{\tabcolsep}}{{{_SEPARATION / 2}pt}}",
        rf"\begin{{tabular}}{{@{{}}l{'r' * (len(layout.widths) - 1)}@{{}}}}",
        r"\toprule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]


def as_svg(layout: Layout) -> str:
    ends = [end - _SEPARATION for end in accumulate(own + _SEPARATION for own in layout.widths)]
    parts, y = [], 0.0
    for at, line in enumerate(layout.lines):
        if line is None:
            weight = 0.8 if at in (0, len(layout.lines) - 1) else 0.4
            parts.append(
                f'<path d="M0,{y + 2}H{ends[-1]:.1f}" stroke="black" stroke-width="{weight}"/>'
            )
            y += 5
            continue
        column = 0
        for cell in line:
            x, anchor = (ends[column], "end") if column else (0, "start")
            if cell.span > 1:
                x, anchor = (
                    (ends[column - 1] + _SEPARATION + ends[column + cell.span - 1]) / 2,
                    "middle",
                )
            parts.append(text(x, y, cell.text, cell.bold, anchor))
            column += cell.span
        y += LINE
    return document(parts, ends[-1], y)
