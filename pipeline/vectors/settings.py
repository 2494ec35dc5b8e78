"""The params under `embed`."""

from typing import Literal

from pipeline.models.settings import Layers, Poolings, Precision, PromptSettings, Sites


class EmbedSettings(PromptSettings):
    """Which vectors a dump holds, and how they are computed and stored.

    Attributes:
        pooling: The ways in which a text's tokens become one vector, for probes.
        sites: Where in each block the vectors are read.
        layers: None stands for all of them.
        dtype: The type that is stored. An array that would overflow float16 gets float32.
        precision: The type that the model runs in.
        tf32: Whether a float32 model's products on CUDA may run in TF32.
        parquet: Whether the vectors are also written as tables.
    """

    pooling: Poolings = ("auto", "mean")
    sites: Sites = ("residual",)
    layers: Layers = None
    dtype: Literal["float16", "float32"] = "float16"
    precision: Precision = "float32"
    tf32: bool = True
    parquet: bool = False
