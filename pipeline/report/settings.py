"""The params under `report`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pipeline.schema import Settings, as_list, at_most


class ReportSettings(Settings):
    """How the study is scored and shown."""

    draws: Annotated[int, at_most(100_000)] = Field(default=1000, ge=100)
    """The size of each bootstrap."""
    title: str = "Layerscope report"
    examples: bool = True
    """Whether the page shows example texts from the corpus."""
    paper: dict[str, object] = {}
    """Figures and tables for a paper, by name. `PaperSettings` checks each entry."""
    figures: Annotated[tuple[Literal["svg", "pdf", "png"], ...], BeforeValidator(as_list)] = (
        "svg",
        "pdf",
    )
    """The formats in which each figure is written beside the page."""
