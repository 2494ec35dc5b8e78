"""The one param of scoring, which stands under `report`."""

from pydantic import Field

from pipeline.schema import Settings


class ScoringSettings(Settings):
    draws: int = Field(default=1000, ge=100)
