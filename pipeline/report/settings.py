"""Params under `report`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pipeline.schema import Settings, as_list, at_most


class ReportSettings(Settings):
    draws: Annotated[int, at_most(100_000)] = Field(default=1000, ge=100)
    """The size of each bootstrap."""
    title: str = "Layerscope report"
    examples: bool = True
    paper: dict[str, object] = {}
    """`PaperSettings` reads each entry."""
    figures: Annotated[tuple[Literal["svg", "pdf", "png"], ...], BeforeValidator(as_list)] = (
        "svg",
        "pdf",
    )
