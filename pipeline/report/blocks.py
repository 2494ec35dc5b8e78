"""The parts that a page is made of.

A part lists the models that it is about. The page hides it when a reader hides any of them. Its
`kind` tells the template how to render it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.report.charts import Spec
from pipeline.report.table import Models, Table
from pipeline.report.transcript import Transcript


class Finding(NamedTuple):
    """One statement under "Findings". Those with the same heading are listed together."""

    heading: str
    text: str
    models: Models
    folded: bool = False
    """Whether the list starts closed. The first finding under a heading decides."""


@dataclass
class Note:
    """A paragraph that stands among a section's figures and tables."""

    text: str
    models: Models = ()
    term: str = ""
    """What the text explains. It stands in bold before the text."""
    files: dict[str, str] = field(default_factory=dict)
    """The paths that it links to, by the title of each link."""
    kind = "note"


@dataclass
class Figure:
    """A chart of one or more panels, with its caption."""

    name: str
    """Its files are named after this. If it is empty, no file is written."""
    caption: str
    spec: Spec
    """The Vega-Lite spec, from which both the page's panels and the files are drawn."""
    models: Models = ()
    kind = "figure"

    def __post_init__(self) -> None:
        self.name = self.name.replace(" ", "_")


@dataclass
class Fold:
    """Blocks that a reader opens together."""

    title: str
    blocks: Sequence[Note | Figure | Table | Transcript]
    folded: bool = True
    kind = "fold"


Block = Note | Figure | Table | Transcript | Fold


@dataclass
class Section:
    """A titled part of the page: some paragraphs of text, and then its blocks."""

    title: str
    text: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    columns: bool = False
    """Whether the blocks flow in columns, as suits many short notes."""

    def leaves(self) -> Iterator[Block]:
        """Goes through the notes, figures and tables, including those inside folds."""
        for block in self.blocks:
            if isinstance(block, Fold):
                yield from block.blocks
            else:
                yield block
