"""Params under `embed`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pipeline.schema import Settings, as_list

Pooling = Literal["auto", "cls", "mean", "max", "last"]


class EmbedSettings(Settings):
    pooling: Annotated[tuple[Pooling, ...], BeforeValidator(as_list), Field(min_length=1)] = (
        "auto",
    )
    dtype: Literal["float16", "float32"] = "float16"
    precision: Literal["float32", "bfloat16"] = "float32"
    parquet: bool = False
