"""Params under `runtime`. No stage lists them, so changing one reruns nothing."""

from typing import Annotated, Literal

from pydantic import ByteSize, Field, JsonValue, PositiveInt

from pipeline.schema import Settings, at_most


class RuntimeSettings(Settings):
    device: str = Field(default="auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    batch_tokens: Annotated[PositiveInt | None, at_most(10_000_000)] = None
    threads: Annotated[PositiveInt | None, at_most(1024)] = None
    max_memory: dict[Literal["gpu", "cpu"], ByteSize] = {}
    fast_paths: bool = True
    max_kept: ByteSize = ByteSize(5_000_000_000)
    cluster: str = Field(default="none", pattern=r"^(none|gpus|slurm|(tcp|tls)://.+)$")
    workers: Annotated[PositiveInt, at_most(1024)] = 2
    slurm: dict[str, JsonValue] = {}

    def rounding(self) -> dict[str, object]:
        """The params that can move a result's last bits."""
        return self.model_dump(include={"device", "batch_tokens", "threads", "fast_paths"})
