"""Params under `similarity`."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from pipeline.analyses.similarity.registry import MEASURES
from pipeline.models.settings import Pooling
from pipeline.schema import SEED_RANGE, Settings, as_list, at_most

Measure = Annotated[str, AfterValidator(MEASURES.known)]


class SimilaritySettings(Settings):
    measures: Annotated[tuple[Measure, ...], BeforeValidator(as_list), at_most(100)] = (
        "rsa",
        "svcca",
        "pwcca",
        "cka",
    )
    standardise: bool = True
    pooling: Pooling = "mean"
    max_rows: Annotated[int, at_most(1_000_000)] = Field(default=5000, ge=4)
    cca_window: NonNegativeInt | None = None
    noise_floor: bool = True
    words: bool = True
    seed: Annotated[int, SEED_RANGE] = 0
