"""Running a stage's jobs, here or on a Dask cluster.

Each job leaves one shard in the cache that the stage holds. A job whose shard is already there is
skipped, which is all that resuming takes.
"""

import sys
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.runtime.clusters import connect
from pipeline.runtime.progress import counted, progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache
from pipeline.store.fingerprint import code_digests, digest

# A job writes its files into the folder that it is given.
Job = Callable[[Path], None]

# A worker with several threads still has one model and one device.
_ONE_AT_A_TIME = threading.Lock()
_PACKAGES_THAT_NO_JOB_RUNS = {"presentation", "report", "scoring", "studies"}


class _PendingJob(NamedTuple):
    """A job, with the entry that it is to write."""

    name: str
    job: Job
    shard: Cache


class WorkSizes(NamedTuple):
    """What a progress bar counts, where jobs differ in size or are too few to show progress."""

    unit: str
    """In the singular, such as "token"."""
    by_job: Mapping[str, int]
    reused: int = 0
    """How many more need no job, because a cache has them."""


def run_jobs(
    jobs: Mapping[str, Job],
    hold: Cache,
    runtime: RuntimeSettings,
    title: str,
    model_bytes: int = 0,
    collect: Callable[[str], None] = lambda name: None,
    sizes: WorkSizes | None = None,
) -> dict[str, Cache]:
    """Runs the jobs that an earlier run did not finish.

    Args:
        jobs: Each under a name that, with the key of `hold`, decides its result.
        hold: A cache from which nothing is evicted, as `Stage.hold` gives.
        runtime: Says where the jobs run.
        title: For the progress bar.
        model_bytes: The size of the model that a worker will load.
        collect: Is given the name of each job that a cluster finishes, while the others go on.
        sizes: What the bar counts. By default it counts the jobs.

    Returns:
        Each job's entry, by name. Its `read_shard` gives the folder that the job wrote.
    """
    shards = {name: hold.under(name) for name in jobs}
    if not shards:
        return shards
    pending = []
    for name, shard in shards.items():
        if not shard.has_shard(name):
            pending.append(_PendingJob(name, jobs[name], shard))
    finished = len(jobs) - len(pending)
    if finished:
        print(f"{title}: resuming with {finished} of {len(jobs)} shards done.", file=sys.stderr)

    sizes = sizes or WorkSizes("job", dict.fromkeys(jobs, 1))
    total = sizes.reused + sum(sizes.by_job.values())
    left = sum(sizes.by_job[entry.name] for entry in pending)
    with progress(title, total, sizes.unit, done=total - left) as bar:
        if runtime.cluster == "none" or not pending:
            for name, job, shard in pending:
                with counted(bar, sizes.by_job[name]):
                    shard.write_shard(job)
        else:
            with connect(runtime, hold.path.parent, model_bytes) as cluster:
                task = partial(_run_on_worker, code=_job_code_digest(), threads=cluster.threads)
                for index in cluster.run(task, pending):
                    collect(pending[index].name)
                    bar.update(sizes.by_job[pending[index].name])
    return shards


def _job_code_digest() -> str:
    """Returns one digest of all the code that a job can reach."""
    reachable = []
    for path, file_digest in code_digests().items():
        if _PACKAGES_THAT_NO_JOB_RUNS.isdisjoint(path.split("/")):
            reachable.append((path, file_digest))
    return digest(reachable)


# A worker keeps running what it imported, whatever the files say since.
_IMPORTED_CODE_DIGEST = _job_code_digest()


def _run_on_worker(name: str, job: Job, shard: Cache, code: str, threads: int | None) -> None:
    """Runs one job, unless another worker has finished it meanwhile.

    Args:
        name: The job's, for messages.
        job: What to run.
        shard: The entry to write.
        code: The stage's `_job_code_digest`, which this worker's must equal.
        threads: How many threads torch should use, where that is known.
    """
    if code != _IMPORTED_CODE_DIGEST or code != _job_code_digest():
        raise InputError(
            "A worker runs other code than this study. Start it in the study's folder, and again "
            "after any change to the code."
        )
    folder = shard.path.parent
    if not folder.is_dir():
        raise InputError(f"A worker cannot see {folder}. Workers need a shared filesystem.")
    if threads:
        import torch

        # Dask would leave each worker with one thread.
        torch.set_num_threads(threads)
    with _ONE_AT_A_TIME:
        if not shard.has_shard(name):
            shard.write_shard(job)
