"""The parts of a page. Each names its models, and the page's filter hides it with any of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.report.charts import MODEL_FIELDS, Spec
from pipeline.report.readable import readable

Models = tuple[str, ...]


class Finding(NamedTuple):
    heading: str
    text: str
    models: Models
    folded: bool = False


@dataclass
class Note:
    text: str
    models: Models = ()
    term: str = ""
    """What the text explains."""
    files: dict[str, str] = field(default_factory=dict)
    """Links, by their title."""
    kind = "note"


@dataclass
class Figure:
    name: str
    """Of its files. Without one, it is on the page alone."""
    caption: str
    spec: Spec
    """Vega-Lite. The one spec gives the page's panels, the SVG and the PDF."""
    models: Models = ()
    kind = "figure"

    def __post_init__(self) -> None:
        self.name = self.name.replace(" ", "_")


class Row(NamedTuple):
    models: Models
    cells: list[tuple[str, int]]
    """Each text, with its sign."""


@dataclass
class Table:
    name: str
    caption: str
    cells: pd.DataFrame
    """As in its CSV. Columns may have several levels."""
    texts: pd.DataFrame | None = None
    """What a reader is shown, if not `readable` of the cells."""
    signs: pd.DataFrame | None = None
    """For some columns of the texts: 1 for a gain that is shown, and −1 for a loss."""
    models: Models = ()
    folded: bool = False
    kind = "table"

    @cached_property
    def shown(self) -> pd.DataFrame:
        return readable(self.cells) if self.texts is None else self.texts

    def header(self) -> list[list[tuple[str, int]]]:
        """For each level, its titles and how many columns each spans."""
        columns = [c if isinstance(c, tuple) else (c,) for c in self.shown.columns]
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

    def rows(self) -> Iterator[Row]:
        signs = np.zeros(self.shown.shape, int)
        if self.signs is not None:
            signs = self.signs.reindex(columns=self.shown.columns, fill_value=0).to_numpy()
        named = self.cells[[name for name in self.cells if name in MODEL_FIELDS]].to_numpy()
        for models, texts, own in zip(named, self.shown.to_numpy(), signs.tolist(), strict=True):
            known = tuple(model for model in models if isinstance(model, str))
            yield Row(known, list(zip(texts, own, strict=True)))


@dataclass
class Fold:
    """Blocks that a reader opens together."""

    title: str
    blocks: list[Note | Figure | Table]
    folded: bool = True
    kind = "fold"


Block = Note | Figure | Table | Fold


@dataclass
class Section:
    title: str
    text: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    columns: bool = False

    def leaves(self) -> Iterator[Block]:
        for block in self.blocks:
            yield from block.blocks if isinstance(block, Fold) else [block]
