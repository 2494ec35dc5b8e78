"""Params under `similarity`."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from pipeline.models.settings import Pooling
from pipeline.schema import Settings, as_list
from pipeline.similarity.registry import MEASURES

Measure = Annotated[str, AfterValidator(MEASURES.known)]


class SimilaritySettings(Settings):
    measures: Annotated[tuple[Measure, ...], BeforeValidator(as_list)] = (
        "rsa",
        "svcca",
        "pwcca",
        "cka",
    )
    standardise: bool = False
    pooling: Pooling = "mean"
    max_rows: int = Field(default=5000, ge=4)
    cca_window: NonNegativeInt | None = None
    noise_floor: bool = True
    words: bool = True
    seed: int = 0
