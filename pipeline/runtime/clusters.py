"""Connecting to a Dask cluster: a running one, a worker for each local GPU, or jobs under Slurm.

Dask is an optional extra, so it is imported only when a cluster is asked for.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.slurm import SlurmWorkers
from pipeline.runtime.slurm_options import NO_DASHBOARD

_POLL_SECONDS = 0.2
_FAILED = {"error", "cancelled"}
_ENDED = {"finished", *_FAILED}
# Even without a dashboard, Dask would serve logs and stack traces to anyone on the machine.
_NO_HTTP_PAGES: dict[str, list[str]] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@dataclass
class Cluster:
    """A connection to a scheduler.

    Attributes:
        client: Dask's.
        threads: How many each worker should compute with, where that is known.
        slurm: The jobs that run the workers, if they are ours to keep going.
    """

    client: Any
    threads: int | None = None
    slurm: SlurmWorkers | None = None

    def run(self, task: Callable[..., None], arguments: Sequence[tuple]) -> Iterator[int]:
        """Calls `task` on the workers with each tuple of arguments, and yields as each call ends.

        Yields:
            The index of the call's arguments.
        """
        waiting = {}
        for index, call in enumerate(arguments):
            waiting[index] = self.client.submit(task, *call, pure=False)
        while waiting:
            ended = [index for index, future in waiting.items() if future.status in _ENDED]
            for index in ended:
                _raise_if_failed(waiting.pop(index))
                yield index
            if self.slurm:
                self.slurm.replace_ended_jobs(self._worker_names(), len(ended), len(waiting))
            time.sleep(_POLL_SECONDS)

    def _worker_names(self) -> set[str]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        return {str(worker["name"]) for worker in workers}


def _raise_if_failed(future: Any) -> None:
    """Raises a call's error. A result is never fetched: that blocks if its worker has ended."""
    from distributed import KilledWorker

    if future.status not in _FAILED:
        return
    try:
        future.result()
    except KilledWorker:
        raise InputError(
            "One shard has ended several workers in turn. Have they enough memory? "
            "Finished shards are kept."
        ) from None


@contextmanager
def connect(runtime: RuntimeSettings, folder: Path, model_bytes: int) -> Iterator[Cluster]:
    """Connects to the cluster that `runtime` names. One that starts here admits this run alone.

    Args:
        runtime: Its `cluster` is 'gpus', 'slurm' or the address of a running scheduler.
        folder: One that all workers see, for the certificate and for Slurm's scripts and logs.
        model_bytes: The size of the model that a worker will load.
    """
    try:
        import cryptography  # noqa: F401
        import dask_jobqueue  # noqa: F401
        import distributed
        from dask.system import CPU_COUNT
    except ImportError:
        raise InputError("runtime.cluster needs Layerscope's `cluster` extra.") from None
    with ExitStack() as stack:
        address: Any = runtime.cluster
        threads = None
        slurm = None
        if runtime.cluster == "gpus":
            security = stack.enter_context(_private_access(folder / "tls"))
            spec = _gpu_cluster_spec(security)
            address = stack.enter_context(distributed.SpecCluster(**spec))
            threads = max(1, CPU_COUNT // len(spec["workers"]))
        elif runtime.cluster == "slurm":
            security = stack.enter_context(_private_access(folder / "tls"))
            workers = SlurmWorkers.open(runtime, folder / "slurm", model_bytes, security)
            slurm = stack.enter_context(workers)
            address = slurm.cluster
            threads = slurm.threads
        try:
            client = stack.enter_context(distributed.Client(address))
        except OSError as error:
            raise InputError(f"runtime.cluster: no scheduler answers: {error}") from None
        yield Cluster(client, threads, slurm)


@contextmanager
def _private_access(folder: Path) -> Iterator[Any]:
    """Yields TLS settings with a new certificate, and turns Dask's HTTP pages off meanwhile.

    Whoever connects to a scheduler or a worker can run code as the user. Loopback is no guard
    against that, because all users of a node share it.

    Args:
        folder: For the certificate and its key. It is made for the user alone, and removed after.
    """
    import dask
    from distributed import Security

    folder = folder.resolve()
    certificate = folder / "certificate.pem"
    key = folder / "key.pem"
    generated = Security.temporary()
    contents = {certificate: generated.tls_ca_file, key: generated.tls_worker_key}
    files = {"tls_ca_file": str(certificate)}
    for role in ("client", "scheduler", "worker"):
        files[f"tls_{role}_cert"] = str(certificate)
        files[f"tls_{role}_key"] = str(key)

    # A killed run may have left its own.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    try:
        for path, content in contents.items():
            path.touch(mode=0o600)
            path.write_text(content, encoding="ascii")
        with dask.config.set(_NO_HTTP_PAGES):
            yield Security(require_encryption=True, **files)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _gpu_cluster_spec(security: Any) -> dict[str, Any]:
    """Returns the arguments of a Dask SpecCluster on loopback, with a worker for each GPU.

    Args:
        security: Dask's TLS settings, for the scheduler, the workers and the client.
    """
    import distributed
    import torch

    if not torch.cuda.is_available():
        raise InputError("runtime.cluster is 'gpus', but this machine has no CUDA device.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible:
        gpus = visible.split(",")
    else:
        gpus = [str(index) for index in range(torch.cuda.device_count())]

    loopback = {"host": "127.0.0.1", "protocol": "tls://", "security": security} | NO_DASHBOARD
    workers = {}
    for gpu in gpus:
        options = {"nthreads": 1, "memory_limit": 0, "env": {"CUDA_VISIBLE_DEVICES": gpu}}
        workers[gpu] = {"cls": distributed.Nanny, "options": loopback | options}
    scheduler = {"cls": distributed.Scheduler, "options": loopback}
    return {"security": security, "scheduler": scheduler, "workers": workers}
