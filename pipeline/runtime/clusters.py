"""A Dask cluster: a running one, a worker for each local GPU, or jobs under Slurm."""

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
from pipeline.runtime.slurm import NO_DASHBOARD, SlurmWorkers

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
    """Connects to the cluster that `runtime` names. One that starts here admits this run alone.

    Args:
        runtime: Its `cluster` is 'gpus', 'slurm' or the address of a running scheduler.
        scratch: The stage's scratch folder, which all workers see.
        held: The bytes of the model that a worker will load.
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
        threads, slurm = None, None
        if runtime.cluster == "gpus":
            security = stack.enter_context(_private_access(scratch / "tls"))
            spec = gpu_cluster_spec(security)
            address = stack.enter_context(distributed.SpecCluster(**spec))
            threads = max(1, CPU_COUNT // len(spec["workers"]))
        elif runtime.cluster == "slurm":
            security = stack.enter_context(_private_access(scratch / "tls"))
            workers = SlurmWorkers.open(runtime, scratch / "slurm", held, security)
            slurm = stack.enter_context(workers)
            address, threads = slurm.cluster, slurm.threads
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


def gpu_cluster_spec(security: Any) -> dict[str, Any]:
    """The arguments of a Dask SpecCluster on loopback, with one worker for each visible GPU.

    Args:
        security: Dask's TLS settings, for the scheduler, the workers and the client.
    """
    import distributed
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else [str(n) for n in range(torch.cuda.device_count())]
    if not torch.cuda.is_available():
        raise InputError("runtime.cluster is 'gpus', but this machine has no CUDA device.")
    local = {"host": "127.0.0.1", "protocol": "tls://", "security": security} | NO_DASHBOARD
    worker = local | {"nthreads": 1, "memory_limit": 0}
    return {
        "security": security,
        "scheduler": {"cls": distributed.Scheduler, "options": local},
        "workers": {
            gpu: {
                "cls": distributed.Nanny,
                "options": worker | {"env": {"CUDA_VISIBLE_DEVICES": gpu}},
            }
            for gpu in gpus
        },
    }
