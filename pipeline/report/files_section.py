"""The section "Files": a link to every whole table, and to what was made for the paper."""

from collections.abc import Collection, Iterable

from pipeline.report.blocks import Note, Section
from pipeline.report.table import Table

_INTRODUCTION = (
    "These are the whole tables, whichever models are hidden. The CSV files hold each score to "
    "eight significant digits, and as a fraction where this page has a percentage. The LaTeX files "
    "round as the page does. These links and those of the figures need the folder of files "
    "that was written with this page. The links beside a table work without it."
)


def files_section(tables: Iterable[Table], paper: Collection[str]) -> Section:
    """Offers each entry under `report.paper`, and each of these tables that has a row."""
    section = Section("Files", [_INTRODUCTION], columns=True)
    for name in paper:
        stem = f"generated/paper/{name}"
        files = {"PDF": f"{stem}.pdf", "SVG": f"{stem}.svg", "LaTeX": f"{stem}.tex"}
        section.blocks.append(Note("For the paper.", term=name, files=files))
    for table in sorted(tables, key=lambda table: table.name):
        if table.cells.empty:
            continue
        stem = f"generated/tables/{table.name}"
        files = {"CSV": f"{stem}.csv", "LaTeX": f"{stem}.tex"}
        section.blocks.append(Note(table.caption, table.models, term=table.name, files=files))
    return section
