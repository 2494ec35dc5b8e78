"""Params under `embed`."""

from typing import Literal

from pipeline.models.settings import Layers, Poolings, Precision, PromptSettings, Sites


class EmbedSettings(PromptSettings):
    pooling: Poolings = ("auto", "mean")
    sites: Sites = ("residual",)
    layers: Layers = None
    dtype: Literal["float16", "float32"] = "float16"
    precision: Precision = "float32"
    parquet: bool = False
