"""The parts of a page."""

from dataclasses import dataclass, field

import pandas as pd

from pipeline.report.charts import Spec


@dataclass
class Figure:
    name: str
    caption: str
    spec: Spec
    """Vega-Lite. The one spec gives the page's chart, the SVG and the PDF."""
    canvas: bool = False
    model: str | None = None
    """Set where it shows one model, so that the page's filter can hide it."""
    kind = "figure"

    def __post_init__(self) -> None:
        self.name = self.name.replace(" ", "_")


@dataclass
class Table:
    name: str
    caption: str
    cells: pd.DataFrame
    """As shown. Columns may have several levels."""
    bold: pd.DataFrame | None = None
    model: str | None = None
    folded: bool = False
    kind = "table"

    def header(self) -> list[list[tuple[str, int]]]:
        """For each level, its titles and how many columns each spans."""
        columns = [c if isinstance(c, tuple) else (c,) for c in self.cells.columns]
        levels = []
        for depth in range(1, len(columns[0]) + 1):
            starts = [
                at for at, c in enumerate(columns) if not at or c[:depth] != columns[at - 1][:depth]
            ]
            ends = [*starts[1:], len(columns)]
            levels.append(
                [(str(columns[a][depth - 1]), b - a) for a, b in zip(starts, ends, strict=True)]
            )
        return levels

    def rows(self) -> list[list[tuple[str, bool]]]:
        cells = self.cells.astype(object).to_numpy()
        bold = None if self.bold is None else self.bold.to_numpy()
        return [
            [(_shown(cell), bold is not None and bool(bold[r, c])) for c, cell in enumerate(row)]
            for r, row in enumerate(cells)
        ]


@dataclass
class Section:
    title: str
    text: list[str] = field(default_factory=list)
    blocks: list[Figure | Table] = field(default_factory=list)


def _shown(cell: object) -> str:
    if pd.isna(cell):
        return ""
    return f"{cell:z.3f}" if isinstance(cell, float) else str(cell)
