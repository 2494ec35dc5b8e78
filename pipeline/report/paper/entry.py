"""One entry of `report.paper`, as a PDF, an SVG and a LaTeX float."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import vl_convert

from pipeline.errors import InputError, suggest, warn
from pipeline.report.latex import escaped
from pipeline.report.paper.booktabs import as_latex, as_svg, lay_out
from pipeline.report.paper.choice import Choice
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.paper.tables import Content
from pipeline.report.presenter import Presenter, paper_figures, paper_tables, publishable_tables
from pipeline.store.results import read_results
from pipeline.store.scores import SCORES
from pipeline.store.study_results import StudyResults

# Wider than a column of any two-column style.
_SPANS_COLUMNS = 260


def paper_entry(
    name: str,
    settings: PaperSettings,
    study: StudyResults,
    scores: Path,
    presenters: Sequence[Presenter],
) -> dict[str, bytes]:
    """By suffix."""
    scored = read_results(scores, SCORES)
    score_tables = {table: scored.table(table) for table in scored.manifest.tables}
    choice = Choice(settings, study, publishable_tables(study, score_tables, presenters))
    try:
        if settings.figure:
            svg, caption, note = paper_figures(presenters)[settings.figure](choice)
            kind, needs, body = "figure", "graphicx", [rf"\includegraphics{{{name}}}"]
        else:
            content = paper_tables(presenters)[str(settings.table)](choice)
            layout = lay_out(_cells(choice, content), choice.label(content.corner), settings.points)
            svg, caption, note = as_svg(layout), content.caption, content.note
            kind, needs, body = "table", "booktabs", as_latex(layout)
    except InputError as error:
        raise InputError(f"report.paper.{name}: {error}") from None
    for unused in sorted(set(settings.labels) - choice.labelled):
        advice = suggest(unused, sorted(choice.labelled))
        warn(f"report.paper.{name}.labels: it shows nothing named '{unused}'. {advice}")
    caption = re.sub(r"(?<![.?!:。])\Z", ".", (settings.caption or caption).strip())
    environment = kind + ("*" if settings.points > _SPANS_COLUMNS else "")
    lines = [
        rf"% Needs \usepackage{{{needs}}}.",
        rf"\begin{{{environment}}}[tp]",
        r"\centering",
        # The table's small type must not reach the caption.
        *(body if settings.figure else [r"\begingroup", *body, r"\endgroup"]),
        rf"\caption{{{escaped(f'{caption} {note}'.strip())}}}",
        rf"\label{{{kind[:3]}:{name}}}",
        rf"\end{{{environment}}}",
    ]
    # A PDF takes the SVG's plain numbers for points, and a browser would take them for pixels.
    sized = re.sub(r'(width|height)="([\d.]+)"', r'\1="\2pt"', svg, count=2)
    tex = "\n".join(lines) + "\n"
    return {".pdf": vl_convert.svg_to_pdf(svg), ".svg": sized.encode(), ".tex": tex.encode()}


def _cells(choice: Choice, content: Content) -> pd.DataFrame:
    if len(set(map(choice.label, content.columns))) < len(content.columns):
        raise InputError("`labels` gives two columns the same name.")
    places = content.rows[["row", "group"]].assign(bold=content.rows.get("bold", False))
    return pd.concat(
        [
            places.assign(column=choice.label(title), text=texts)
            for title, texts in content.columns.items()
        ],
        ignore_index=True,
    )
