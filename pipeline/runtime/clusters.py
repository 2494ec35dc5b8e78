"""A Dask cluster: a running one, a worker for each local GPU, or jobs under Slurm."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.slurm import SlurmWorkers

_POLL_SECONDS = 0.2
_FAILED = {"error", "cancelled"}
_ENDED = {"finished", *_FAILED}


@dataclass
class Cluster:
    client: Any
    threads: int | None = None
    """That each worker should compute with, where that is known."""
    slurm: SlurmWorkers | None = None

    def run(self, task: Callable[..., None], arguments: Sequence[tuple]) -> Iterator[None]:
        """Yields as each call ends."""
        from distributed import KilledWorker

        waiting = {self.client.submit(task, *own, pure=False) for own in arguments}
        while waiting:
            ended = {future for future in waiting if future.status in _ENDED}
            waiting -= ended
            for future in ended:
                try:
                    # Only to raise: fetching a result would block if its worker has since ended.
                    if future.status in _FAILED:
                        future.result()
                except KilledWorker:
                    raise InputError(
                        "One shard has ended several workers in turn. Have they enough memory? "
                        "Finished shards are kept."
                    ) from None
                yield
            if self.slurm:
                workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
                self.slurm.tend({str(own["name"]) for own in workers}, len(ended), len(waiting))
            time.sleep(_POLL_SECONDS)


@contextmanager
def connected(runtime: RuntimeSettings, scratch: Path, held: int) -> Iterator[Cluster]:
    try:
        import dask_jobqueue  # noqa: F401
        import distributed
        from dask.system import CPU_COUNT
    except ImportError:
        raise InputError("runtime.cluster needs Layerscope's `cluster` extra.") from None
    with ExitStack() as stack:
        address: Any = runtime.cluster
        threads, slurm = None, None
        if runtime.cluster == "gpus":
            spec = gpu_cluster_spec()
            address = stack.enter_context(distributed.SpecCluster(**spec))
            threads = max(1, CPU_COUNT // len(spec["workers"]))
        elif runtime.cluster == "slurm":
            slurm = stack.enter_context(SlurmWorkers.open(runtime, scratch / "slurm", held))
            address, threads = slurm.cluster, slurm.threads
        try:
            client = stack.enter_context(distributed.Client(address))
        except OSError as error:
            raise InputError(f"runtime.cluster: no scheduler answers: {error}") from None
        yield Cluster(client, threads, slurm)


def gpu_cluster_spec() -> dict[str, Any]:
    import distributed
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(n) for n in range(torch.cuda.device_count())]
    if not torch.cuda.is_available():
        raise InputError("runtime.cluster is 'gpus', but this machine has no CUDA device.")
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": None}
    worker = {"host": "127.0.0.1", "nthreads": 1, "memory_limit": 0}
    return {
        "scheduler": {"cls": distributed.Scheduler, "options": local},
        "workers": {
            gpu: {
                "cls": distributed.Nanny,
                "options": worker | {"env": {"CUDA_VISIBLE_DEVICES": gpu}},
            }
            for gpu in gpus
        },
    }
