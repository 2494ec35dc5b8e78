"""The one param of scoring, which stands under `report`."""

from typing import Annotated

from pydantic import Field

from pipeline.schema import Settings, at_most


class ScoringSettings(Settings):
    draws: Annotated[int, at_most(100_000)] = Field(default=1000, ge=100)
