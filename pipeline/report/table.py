"""A table of the report. The page, its CSV and its LaTeX are all rendered from the same cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from math import nan
from typing import Any, NamedTuple, Self

import pandas as pd

from pipeline.report.charts import MODEL_FIELDS
from pipeline.report.csv_columns import Column, Parts, csv_table
from pipeline.report.estimate import Estimate
from pipeline.report.readable import NumberText, readable_cells
from pipeline.report.wording import metric_name, round_score

Models = tuple[str, ...]
Titles = tuple[str, ...]
"""A column's title at each level of the header, from the top."""
# A text of more characters than this is a sentence.
_LONGEST_NAME = 70


@dataclass(frozen=True)
class Cell:
    """An estimate with what a table says beside it. A bare `Estimate` may be a cell too."""

    estimate: Estimate
    verdict: int = 0
    """1 for a gain that a test has shown, −1 for such a loss, and else 0."""
    names_metric: bool = False
    """Whether the metric's name stands before the number."""
    spread: float = nan
    """The standard deviation over seeds, if it is shown."""
    remark: str = ""
    """A few words after the number, such as the name of the baseline that it belongs to."""

    def __str__(self) -> str:
        text = self.estimate.with_metric() if self.names_metric else str(self.estimate)
        if pd.notna(self.spread):
            text += f" ± {round_score(self.spread, self.estimate.metric)}"
        if self.remark:
            text += f", {self.remark}"
        return text


class Heading(NamedTuple):
    """A title in the header, over one column or several."""

    title: str
    span: int


class ShownCell(NamedTuple):
    """A cell as text, with the verdict that sets its style."""

    text: str
    verdict: int


class Row(NamedTuple):
    """A row as text."""

    models: Models
    """The page's filter hides the row with any of these."""
    cells: list[ShownCell]


class Passage(NamedTuple):
    """Some lines of a table's file. A download leaves them out if any of their models is hidden."""

    models: Models
    text: str


@dataclass
class Table:
    """A table as a reader is shown it."""

    name: str
    """Its files are named after this."""
    caption: str
    cells: pd.DataFrame
    """Each is a text, an `Estimate` or a `Cell`. Columns are titles, in one level or several."""
    row_models: Sequence[Models] = ()
    """For each row, the models that it is about. It is empty if the rows are about none."""
    models: Models = ()
    """The page's filter hides the whole table with any of these."""
    folded: bool = False
    documented_csv: pd.DataFrame | None = field(default=None, repr=False)
    """The same scores in a layout that docs/outputs.md fixes, where no table of scores has it."""
    kind = "table"

    @classmethod
    def of_scores(
        cls,
        name: str,
        caption: str,
        scores: pd.DataFrame,
        columns: Sequence[str] | None = None,
        metric: str = "",
        folded: bool = False,
    ) -> Self:
        """Shows rows of a table of scores, with named columns and each interval by its value.

        Args:
            name: Its files are named after this.
            caption: What stands above it.
            scores: The rows. Their metric, size and models are read even if they are not shown.
            columns: Those to show. The default is all.
            metric: That of the scores, if they have no column `metric`.
            folded: Whether the page starts with it closed.
        """
        cells = readable_cells(scores, columns, metric)
        return cls(name, caption, cells, models_by_row(scores), folded=folded)

    def mark(self, title: str, verdicts: Iterable[int]) -> None:
        """Gives each estimate in the column with this title its verdict."""
        pairs = zip(self.cells[title], verdicts, strict=True)
        self.cells[title] = [replace(_as_cell(cell), verdict=verdict) for cell, verdict in pairs]

    def header(self) -> list[list[Heading]]:
        """Gives the headings of each level of the header, from the top."""
        return header_of(self.titles())

    def titles(self) -> list[Titles]:
        """Gives each column's title at each level of the header."""
        return [_levels(column) for column in self.cells.columns]

    def name_columns(self) -> list[int]:
        """Finds the columns that name the rows, which must stay in sight beside any other column.

        From the left, each column without scores is taken if it tells more rows apart than those
        taken before it. A column of sentences leaves no room for another. The first column is taken
        too, unless the names are many already.
        """
        positions = []
        names: list[tuple[str, ...]] = [()] * len(self.cells)
        for position, (_, cells) in enumerate(self.cells.items()):
            name_count = len(set(names))
            if name_count == len(self.cells):
                break
            if any(isinstance(cell, Estimate | Cell) for cell in cells):
                continue
            longer_names = [(*name, str(cell)) for name, cell in zip(names, cells, strict=True)]
            if len(set(longer_names)) > name_count:
                positions.append(position)
                names = longer_names
                if max(len(name[-1]) for name in names) > _LONGEST_NAME:
                    break
        if 0 not in positions and len(positions) <= 2:
            positions.insert(0, 0)
        return positions

    def rows(self) -> Iterator[Row]:
        """Renders the cells as text, for the page and for LaTeX."""
        row_models = self.row_models or [()] * len(self.cells)
        for models, cells in zip(row_models, self.cells.to_numpy(dtype=object), strict=True):
            shown = [ShownCell(str(cell), getattr(cell, "verdict", 0)) for cell in cells]
            yield Row(models, shown)

    def numbers(self) -> pd.DataFrame:
        """Renders the cells for a CSV, where a column of estimates becomes several.

        The numbers are in the unit that the page shows, and are not rounded.
        """
        columns = []
        for column, cells in self.cells.items():
            title = " ".join(filter(None, _levels(column)))
            columns.append(Column(title, [_parts(cell) for cell in cells]))
        return csv_table(columns)


def header_of(columns: Sequence[Titles]) -> list[list[Heading]]:
    """Joins the titles that neighbouring columns share, at each level from the top."""
    header = []
    for depth in range(1, len(columns[0]) + 1):
        runs = groupby(column[:depth] for column in columns)
        header.append([Heading(titles[-1], len(list(run))) for titles, run in runs])
    return header


def models_by_row(scores: pd.DataFrame) -> list[Models]:
    """Reads which models each row of a table of scores is about."""
    columns = [name for name in scores if name in MODEL_FIELDS]
    row_models = []
    for names in scores[columns].to_numpy():
        row_models.append(tuple(name for name in names if isinstance(name, str)))
    return row_models


def _levels(column: Any) -> Titles:
    """Gives a column's title at each level of the header."""
    titles = column if isinstance(column, tuple) else (column,)
    return tuple(str(title) for title in titles)


def _as_cell(cell: Estimate | Cell) -> Cell:
    return Cell(cell) if isinstance(cell, Estimate) else cell


def _verdict_name(cell: Cell) -> str:
    """Puts a cell's verdict in words. A score that has one is the better of the two compared."""
    if not cell.verdict:
        return ""
    if not cell.estimate.is_difference:
        return "significantly better"
    return "gain" if cell.verdict > 0 else "loss"


def _parts(content: str | Estimate | Cell) -> Parts:
    """Takes one cell apart into what a CSV holds of it."""
    if isinstance(content, NumberText):
        return Parts(value=content.number)
    if not isinstance(content, Estimate | Cell):
        return Parts(text=str(content))
    cell = _as_cell(content)
    estimate = cell.estimate
    if pd.isna(estimate.value):
        return Parts(text=cell.remark)
    return Parts(
        value=estimate.scale * estimate.value,
        low=estimate.scale * estimate.low,
        high=estimate.scale * estimate.high,
        spread=estimate.scale * cell.spread,
        unit=estimate.unit,
        verdict=_verdict_name(cell),
        text=cell.remark,
        metric=metric_name(estimate.metric),
        size=estimate.size,
    )
