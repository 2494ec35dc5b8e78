"""Params under `models.<name>` and `tokenize`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from pipeline.schema import Settings

# The architecture of a `source` that holds vectors computed elsewhere.
GIVEN = "given vectors"


class ModelSettings(Settings):
    source: str = Field(min_length=1)
    rows: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False
    random_weights: bool = False
    seed: int = 0
    series: str | None = None
    step: int | None = None

    @model_validator(mode="after")
    def _series_has_a_step(self) -> Self:
        if (self.series is None) != (self.step is None):
            raise ValueError("`series` and `step` go together")
        return self

    @model_validator(mode="after")
    def _vectors_have_rows(self) -> Self:
        if self.source.lower().endswith(".npy") != bool(self.rows):
            raise ValueError("a .npy `source` goes with `rows`, the file of texts that it is of")
        if self.rows and (self.revision or self.random_weights):
            raise ValueError("`revision` and `random_weights` are for models, not vectors")
        return self


class TokenizeSettings(Settings):
    bos: bool = True
    too_long: Literal["refuse", "drop", "window"] = "refuse"
