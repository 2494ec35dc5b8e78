"""The parts of a page. Each names its models, and the page's filter hides it with any of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.report.charts import Spec
from pipeline.report.table import Models, Table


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
