"""The params under `runtime`. No stage lists them, so changing one reruns nothing."""

from typing import Annotated, Literal

from pydantic import ByteSize, Field, JsonValue, PositiveInt

from pipeline.schema import Settings, at_most


class RuntimeSettings(Settings):
    """Where and with how much the work runs.

    Attributes:
        device: `auto` takes CUDA, then MPS, then the CPU.
        batch_tokens: The most tokens in a forward pass. None chooses by the device.
        threads: For torch. None leaves its default.
        max_memory: The room for a model's weights. What does not fit is offloaded.
        fast_paths: Whether to use the shortcuts that are first checked against plain passes.
        max_kept: The cache's limit. With 0 nothing is reused, but a killed stage still resumes.
        cluster: Where jobs run. An address is that of a running Dask scheduler.
        workers: How many Slurm jobs to keep going.
        slurm: Arguments for dask-jobqueue's SLURMCluster.
    """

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
        """Returns the params that can move a result's last bits."""
        return self.model_dump(include={"device", "batch_tokens", "threads", "fast_paths"})
