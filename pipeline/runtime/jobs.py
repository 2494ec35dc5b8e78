"""Running a stage's jobs, here or on a Dask cluster. Each job leaves one shard."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.fingerprint import code_digests, digest
from pipeline.store.shards import is_finished, write_shard

# A worker with several threads still has one model and one device.
_ONE_AT_A_TIME = threading.Lock()
# A job writes its files into the folder that it is given.
Job = Callable[[Path], None]


def run_jobs(jobs: Sequence[Job], folder: Path, runtime: RuntimeSettings, title: str) -> list[Path]:
    """The shard of each job, running only those that an earlier run did not finish."""
    paths = [folder / f"{index:06}" for index in range(len(jobs))]
    waiting = [(job, path) for job, path in zip(jobs, paths, strict=True) if not is_finished(path)]
    if finished := len(jobs) - len(waiting):
        print(f"{title}: resuming with {finished} of {len(jobs)} shards done.", file=sys.stderr)
    with progress(title, len(jobs), "shard", finished) as bar:
        if runtime.cluster == "none" or not waiting:
            for job, path in waiting:
                write_shard(path, job)
                bar.update()
            return paths
        with _client(runtime) as client:
            from distributed import as_completed

            code = _computing_code()
            futures = [client.submit(_run_on_worker, *entry, code, pure=False) for entry in waiting]
            for future in as_completed(futures):
                future.result()
                bar.update()
    return paths


def _computing_code() -> str:
    """One digest of all the code that a job can reach."""
    aside = ("pipeline/report/", "pipeline/scoring/", "pipeline/studies/")
    return digest([entry for entry in code_digests().items() if not entry[0].startswith(aside)])


def _run_on_worker(job: Job, path: Path, code: str) -> None:
    if _computing_code() != code:
        raise InputError(
            "A worker runs other code than this study. Start it in the study's folder."
        )
    if not path.parent.is_dir():
        raise InputError(f"A worker cannot see {path.parent}. Workers need a shared filesystem.")
    with _ONE_AT_A_TIME:
        if not is_finished(path):
            write_shard(path, job)


@contextmanager
def _client(runtime: RuntimeSettings) -> Iterator[Any]:
    try:
        import dask_jobqueue
        import distributed
    except ImportError:
        raise InputError("runtime.cluster needs Layerscope's `cluster` extra.") from None
    with ExitStack() as stack:
        address: Any = runtime.cluster
        if runtime.cluster == "gpus":
            address = stack.enter_context(distributed.SpecCluster(**gpu_cluster_spec()))
        elif runtime.cluster == "slurm":
            address = stack.enter_context(dask_jobqueue.SLURMCluster(**slurm_options(runtime)))
            address.scale(jobs=runtime.workers)
        try:
            client = stack.enter_context(distributed.Client(address))
        except OSError as error:
            raise InputError(f"runtime.cluster: no scheduler answers: {error}") from None
        yield client


def slurm_options(runtime: RuntimeSettings) -> dict[str, Any]:
    return {"cores": 1, "processes": 1, "memory": "16GB", "python": sys.executable} | runtime.slurm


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
