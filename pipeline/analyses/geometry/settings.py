"""Params under `geometry.<corpus>`."""

from typing import Annotated

from pydantic import Field

from pipeline.schema import SEED_RANGE, Names, Settings, at_most

# Fewer vectors leave each part of the jackknife almost empty.
MIN_ROWS = 50


class GeometrySettings(Settings):
    models: Names = ("all",)
    max_rows: Annotated[int, at_most(10_000)] = Field(default=5000, ge=MIN_ROWS)
    """The distances between all rows are held in memory, which is 800 MB at the limit."""
    words: bool = True
    """Whether the vectors of words are measured too, for the models under `words.models`."""
    seed: Annotated[int, SEED_RANGE] = 0
