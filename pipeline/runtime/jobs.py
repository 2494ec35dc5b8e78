"""Running a stage's jobs, here or on a Dask cluster. Each job leaves one shard."""

import sys
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from pipeline.errors import InputError
from pipeline.runtime.clusters import connected
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.fingerprint import code_digests, digest
from pipeline.store.shards import is_finished, write_shard

# A worker with several threads still has one model and one device.
_ONE_AT_A_TIME = threading.Lock()
# A job writes its files into the folder that it is given.
Job = Callable[[Path], None]


def run_jobs(
    jobs: Mapping[str, Job], folder: Path, runtime: RuntimeSettings, title: str, held: int = 0
) -> dict[str, Path]:
    """Each job's shard, by name, running only those that an earlier run did not finish.

    `held` is the bytes of the model that a worker will load.
    """
    if not (paths := {name: folder / name for name in jobs}):
        return paths
    waiting = [(jobs[name], path) for name, path in paths.items() if not is_finished(path)]
    if finished := len(jobs) - len(waiting):
        print(f"{title}: resuming with {finished} of {len(jobs)} shards done.", file=sys.stderr)
    with progress(title, len(jobs), "shard", finished) as bar:
        if runtime.cluster == "none" or not waiting:
            for job, path in waiting:
                write_shard(path, job)
                bar.update()
            return paths
        with connected(runtime, folder, held) as cluster:
            task = partial(_run_on_worker, code=_computing_code(), threads=cluster.threads)
            for _ in cluster.run(task, waiting):
                bar.update()
    return paths


def _computing_code() -> str:
    """One digest of all the code that a job can reach."""
    aside = {"presentation", "report", "scoring", "studies"}
    return digest(
        [entry for entry in code_digests().items() if aside.isdisjoint(entry[0].split("/"))]
    )


# A worker keeps running what it imported, whatever the files say since.
_IMPORTED_CODE = _computing_code()


def _run_on_worker(job: Job, path: Path, code: str, threads: int | None) -> None:
    if not _IMPORTED_CODE == _computing_code() == code:
        raise InputError(
            "A worker runs other code than this study. Start it in the study's folder, and again "
            "after any change to the code."
        )
    if not path.parent.is_dir():
        raise InputError(f"A worker cannot see {path.parent}. Workers need a shared filesystem.")
    if threads:
        import torch

        # Dask gives each worker one.
        torch.set_num_threads(threads)
    with _ONE_AT_A_TIME:
        if not is_finished(path):
            write_shard(path, job)
