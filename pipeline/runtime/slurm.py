"""Dask workers as jobs under Slurm.

dask-jobqueue writes the workers' script. They are submitted and replaced here, because it would
hide a refusal by `sbatch`, and would wait for ever on a job that has ended.
"""

import re
import shlex
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

from pipeline.errors import InputError
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.slurm_options import slurm_options

# Slurm's controller serves the whole site, so it is asked seldom.
QUEUE_SECONDS = 30.0
# Long enough for Dask to restart a worker within its job.
ABSENT_SECONDS = 15.0
_LOG_LINES = 12


@dataclass
class _Job:
    """A submitted job.

    Attributes:
        id: Slurm's.
        last_seen: When its worker was last connected, or None if it has not been yet.
    """

    id: str
    log: Path
    last_seen: float | None = None


class SlurmWorkers:
    """Keeps a number of Slurm jobs going, each of which runs a Dask worker.

    Attributes:
        cluster: dask-jobqueue's, which runs the scheduler.
        wanted: How many jobs to keep going.
        threads: How many each worker should compute with.
        folder: For the jobs' scripts and logs.
    """

    def __init__(self, cluster: Any, wanted: int, threads: int, folder: Path) -> None:
        self.cluster = cluster
        self.wanted = wanted
        self.threads = threads
        self.folder = folder
        self._jobs: dict[str, _Job] = {}
        self._job_numbers = count()
        self._queue_asked_at = time.monotonic()
        self._ended_since_last_shard = 0
        self._arrivals = _watch_arrivals(cluster.scheduler)

    @classmethod
    @contextmanager
    def open(
        cls, runtime: RuntimeSettings, folder: Path, model_bytes: int, security: Any
    ) -> Iterator[Self]:
        """Starts a scheduler, and cancels its workers' jobs at the end.

        Args:
            runtime: Gives the number of workers and the user's options for Slurm.
            folder: For the jobs' scripts and logs. It is made anew, for the user alone.
            model_bytes: The size of the model that a worker will load.
            security: Dask's TLS settings, whose files the workers' nodes must see.
        """
        from dask_jobqueue import SLURMCluster

        if not shutil.which("sbatch"):
            raise InputError("runtime.cluster is 'slurm', but this machine has no `sbatch`.")
        try:
            options = slurm_options(runtime, model_bytes)
            options |= {"security": security, "job_cls": _private_job_class()}
            cluster = SLURMCluster(**options)
        except (TypeError, ValueError) as error:
            raise InputError(f"runtime.slurm: {error}") from None
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        threads = max(1, options["job_cpu"] // options["processes"])
        with cluster:
            workers = cls(cluster, runtime.workers, threads, folder)
            try:
                yield workers
            finally:
                for name in list(workers._jobs):
                    workers._cancel(name)

    def replace_ended_jobs(self, connected: Collection[str], finished: int, left: int) -> None:
        """Drops the jobs that have ended, and submits as many as are lacking.

        Args:
            connected: The names of the workers that the scheduler has now.
            finished: How many shards were done since the last call.
            left: How many are still to do. No more jobs than that are needed.
        """
        now = time.monotonic()
        queued_ids = self._queued_ids()
        if finished:
            self._ended_since_last_shard = 0
        # A worker may have come and gone since the last call.
        seen_workers = set(connected)
        while self._arrivals:
            seen_workers.add(self._arrivals.popleft())

        for name, job in list(self._jobs.items()):
            # A job with several processes numbers its workers.
            if any(re.fullmatch(rf"{name}(-\d+)?", worker) for worker in seen_workers):
                job.last_seen = now
                continue
            has_left_queue = queued_ids is not None and job.id not in queued_ids
            is_long_absent = job.last_seen is not None and now - job.last_seen > ABSENT_SECONDS
            if has_left_queue or is_long_absent:
                self._drop_ended_job(name)
        while len(self._jobs) < min(self.wanted, left):
            self._submit()

    def _submit(self) -> None:
        """Submits one job. If Slurm refuses it, the stage goes on with those that it has."""
        name = f"worker{next(self._job_numbers)}"
        script = self.folder / f"{name}.sh"
        log = self.folder / f"{name}.log"
        shebang, _, rest = self.cluster.job_script().replace("dummy-name", name).partition("\n")
        script.touch(mode=0o600)
        # Slurm takes the last of a directive, so a log that the user names still holds.
        script.write_text(f"{shebang}\n#SBATCH -o {shlex.quote(str(log))}\n{rest}", "utf-8")

        answer = _run("sbatch", str(script))
        # It says "Submitted batch job 123", or the bare number with `--parsable`.
        ids = re.findall(r"(?m)(?:job |^)(\d+)", answer.stdout)
        if ids and not answer.returncode:
            self._jobs[name] = _Job(ids[-1], log)
            return
        cause = (answer.stderr or answer.stdout).strip()
        if not self._jobs:
            raise InputError(f"Slurm refused a worker: {cause}\nSee `runtime.slurm`, and {script}.")
        print(f"Going on with {len(self._jobs)} workers: {cause}", file=sys.stderr)
        self.wanted = len(self._jobs)

    def _drop_ended_job(self, name: str) -> None:
        """Forgets a job, and fails the stage if too many have ended without finishing a shard."""
        job = self._jobs[name]
        self._cancel(name)
        self._ended_since_last_shard += 1
        # All may reach their walltime together, and that alone is no fault.
        if self._ended_since_last_shard > 2 * self.wanted:
            lines = job.log.read_text("utf-8", "replace").splitlines() if job.log.exists() else []
            raise InputError(
                f"{self._ended_since_last_shard} Slurm workers in turn ended without finishing a "
                "shard. Check `walltime` and `memory` under `runtime.slurm`, and that the nodes "
                "can reach this machine. Finished shards are kept. "
                f"Job {job.id} wrote, in {job.log}:\n" + "\n".join(lines[-_LOG_LINES:])
            )
        print(f"Slurm job {job.id} has ended, and is replaced.", file=sys.stderr)

    def _queued_ids(self) -> set[str] | None:
        """Returns the user's jobs that wait or run, or None if it is too soon or nobody answers."""
        if time.monotonic() - self._queue_asked_at < QUEUE_SECONDS or not shutil.which("squeue"):
            return None
        answer = _run("squeue", "--me", "--noheader", "--format=%A")
        self._queue_asked_at = time.monotonic()
        return None if answer.returncode else set(answer.stdout.split())

    def _cancel(self, name: str) -> None:
        _run("scancel", self._jobs.pop(name).id)


def _private_job_class() -> type:
    """Returns a kind of Slurm job whose worker finds its certificate through the environment.

    dask-jobqueue would name the key file on the command line, which all users of a node can read.
    It also leaves that path unquoted, and so fails on a folder with a space in its name.
    """
    from dask_jobqueue.slurm import SLURMJob

    class PrivateJob(SLURMJob):
        def __init__(self, *arguments: Any, security: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            settings = {
                "COMM__REQUIRE_ENCRYPTION": "True",
                "COMM__TLS__CA_FILE": security.tls_ca_file,
                "COMM__TLS__WORKER__CERT": security.tls_worker_cert,
                "COMM__TLS__WORKER__KEY": security.tls_worker_key,
                "WORKER__HTTP__ROUTES": "[]",
            }
            prologue: list[str] = list(self._job_script_prologue or ())
            for name, value in settings.items():
                prologue.append(f"export DASK_DISTRIBUTED__{name}={shlex.quote(value)}")
            self._job_script_prologue: list[str] = prologue

    return PrivateJob


def _watch_arrivals(scheduler: Any) -> deque[str]:
    """Returns a queue to which the scheduler's thread adds each worker's name as it connects."""
    from distributed import SchedulerPlugin

    names: deque[str] = deque()

    class Arrivals(SchedulerPlugin):
        def add_worker(self, scheduler: Any, worker: str) -> None:
            names.append(str(scheduler.workers[worker].name))

    scheduler.add_plugin(Arrivals())
    return names


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace")
