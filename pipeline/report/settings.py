"""Params under `report`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from pipeline.report.scoring_settings import ScoringSettings
from pipeline.schema import as_list


class ReportSettings(ScoringSettings):
    title: str = "Layerscope report"
    examples: bool = True
    paper: dict[str, object] = {}
    """`PaperSettings` reads each entry."""
    figures: Annotated[tuple[Literal["svg", "pdf", "png"], ...], BeforeValidator(as_list)] = (
        "svg",
        "pdf",
    )
