"""Params under `report`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pipeline.schema import Settings, as_list


class ReportSettings(Settings):
    title: str = "Layerscope report"
    draws: int = Field(default=1000, ge=100)
    figures: Annotated[tuple[Literal["svg", "pdf", "png"], ...], BeforeValidator(as_list)] = (
        "svg",
        "pdf",
    )
