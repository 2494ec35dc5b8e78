"""Makes one entry of `report.paper` into a PDF, an SVG and a LaTeX float."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import vl_convert

from pipeline.errors import InputError, suggest, warn
from pipeline.report.latex import escape_latex
from pipeline.report.paper.booktabs import as_latex, as_svg, lay_out
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.paper.table_content import TableContent
from pipeline.report.presenter import Presenter, paper_figures, paper_tables, publishable_tables
from pipeline.store.results import read_results
from pipeline.store.scores import SCORES
from pipeline.store.study_results import StudyResults

# No two-column style has a column wider than this many points, so a wider float spans both.
_WIDEST_COLUMN = 260


class _Float(NamedTuple):
    """A figure or a table, as a picture and as the parts of its LaTeX float."""

    svg: str
    environment: str
    package: str
    """The LaTeX package that `body` needs."""
    body: list[str]
    caption: str
    note: str


def paper_entry(
    name: str,
    settings: PaperSettings,
    study: StudyResults,
    scores: Path,
    presenters: Sequence[Presenter],
) -> dict[str, bytes]:
    """Makes an entry's figure or table, and returns the content of each file by its suffix.

    Args:
        name: The entry's key under `report.paper`.
        settings: The entry.
        study: The results of every analysis.
        scores: The folder of the tables of scores.
        presenters: One of them offers the figure or table that the entry names.

    Raises:
        InputError: If the study lacks what the entry names, or if it does not fit its width.
    """
    stored_scores = read_results(scores, SCORES)
    tables = {table: stored_scores.table(table) for table in stored_scores.manifest.tables}
    selection = Selection(settings, study, publishable_tables(study, tables, presenters))
    try:
        if settings.figure:
            paper_float = _make_figure(name, selection, presenters)
        else:
            paper_float = _make_table(selection, presenters)
    except InputError as error:
        raise InputError(f"report.paper.{name}: {error}") from None
    for unused in sorted(set(settings.labels) - selection.shown_names):
        advice = suggest(unused, sorted(selection.shown_names))
        warn(f"report.paper.{name}.labels: it shows nothing named '{unused}'. {advice}")

    # A PDF takes the SVG's plain numbers for points, but a browser would take them for pixels.
    svg_in_points = re.sub(r'(width|height)="([\d.]+)"', r'\1="\2pt"', paper_float.svg, count=2)
    return {
        ".pdf": vl_convert.svg_to_pdf(paper_float.svg),
        ".svg": svg_in_points.encode(),
        ".tex": _float_latex(name, paper_float, settings).encode(),
    }


def _make_figure(name: str, selection: Selection, presenters: Sequence[Presenter]) -> _Float:
    """Has the analysis that offers the entry's figure draw it."""
    draw = paper_figures(presenters)[str(selection.settings.figure)]
    svg, caption, note = draw(selection)
    return _Float(svg, "figure", "graphicx", [rf"\includegraphics{{{name}}}"], caption, note)


def _make_table(selection: Selection, presenters: Sequence[Presenter]) -> _Float:
    """Has the analysis that offers the entry's table fill it, and lays it out."""
    fill = paper_tables(presenters)[str(selection.settings.table)]
    content = fill(selection)
    layout = lay_out(
        _cells(selection, content),
        selection.label(content.corner),
        selection.settings.width_in_points,
    )
    # The group keeps the table's small type from reaching the caption.
    body = [r"\begingroup", *as_latex(layout), r"\endgroup"]
    return _Float(as_svg(layout), "table", "booktabs", body, content.caption, content.note)


def _cells(selection: Selection, content: TableContent) -> pd.DataFrame:
    """Lists a table's cells as `lay_out` takes them, with the entry's labels on the columns."""
    titles = [selection.label(title) for title in content.columns]
    if len(set(titles)) < len(titles):
        raise InputError("`labels` gives two columns the same name.")
    places = content.rows.filter(["section", "row", "group"]).assign(
        bold=content.rows.get("bold", False)
    )
    columns = []
    for title, texts in zip(titles, content.columns.values(), strict=True):
        columns.append(places.assign(column=title, text=texts))
    return pd.concat(columns, ignore_index=True)


def _float_latex(name: str, paper_float: _Float, settings: PaperSettings) -> str:
    """Writes the whole float, with its caption and label."""
    caption = (settings.caption or paper_float.caption).strip()
    if not caption.endswith((".", "?", "!", ":", "。")):
        caption += "."
    caption = f"{caption} {paper_float.note}".strip()
    environment = paper_float.environment
    if settings.width_in_points > _WIDEST_COLUMN:
        environment += "*"
    label_prefix = "fig" if settings.figure else "tab"
    lines = [
        rf"% Needs \usepackage{{{paper_float.package}}}.",
        rf"\begin{{{environment}}}[tp]",
        r"\centering",
        *paper_float.body,
        rf"\caption{{{escape_latex(caption)}}}",
        rf"\label{{{label_prefix}:{name}}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
