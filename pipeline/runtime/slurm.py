"""Workers under Slurm. dask-jobqueue writes their script; they are submitted and replaced here,
since it would hide a refusal and wait for ever on a job that has ended.
"""

import math
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

from pipeline.errors import InputError, warn
from pipeline.runtime.settings import RuntimeSettings

# Slurm's controller serves the whole site, so it is asked seldom.
QUEUE_SECONDS = 30.0
# Long enough for Dask to restart a worker within its job.
ABSENT_SECONDS = 15.0
_SPARE_GB, _LEAST_GB = 8, 16
_LOG_LINES = 12
# Dask always starts an HTTP server, and checks no certificate there. So it gets no pages to serve,
# and a port that other machines cannot reach.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_NO_WORKER_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_DASHBOARD_KEYS = ("dashboard", "dashboard_address", "jupyter")
_TLS_VALUES = {"security": (True,), "protocol": ("tls", "tls://")}


def slurm_options(runtime: RuntimeSettings, held: int = 0) -> dict[str, Any]:
    """For dask-jobqueue. Each process takes one shard at a time, with all of its cores."""
    memory = max(_LEAST_GB, _SPARE_GB + math.ceil(1.3 * held / 1e9))
    options: dict[str, Any] = {"cores": 1, "processes": 1, "memory": f"{memory}GB"}
    options |= {"python": sys.executable} | runtime.slurm
    # Dask would pause a worker whose model fills most of its memory, and never resume it.
    unlimited = ["--memory-limit", "0", *options.get("worker_extra_args", ())]
    # Jobs end at their walltime through no fault of a shard, and are counted here.
    scheduler = {"allowed_failures": 1000} | options.get("scheduler_options", {})
    _require_tls(options, "")
    _require_tls(scheduler, "scheduler_options.")
    for key in _DASHBOARD_KEYS:
        if scheduler.pop(key, None):
            warn(
                f"runtime.slurm.scheduler_options.{key} is ignored, because other users of the "
                "cluster could open those pages."
            )
    # The scheduler then inherits the cluster's.
    for key in _TLS_VALUES:
        scheduler.pop(key, None)
    return options | {
        "cores": options["processes"],
        "job_cpu": options.get("job_cpu", options["cores"]),
        "protocol": "tls://",
        # Of two equal flags, a worker takes the last.
        "worker_extra_args": [*unlimited, *_NO_WORKER_DASHBOARD],
        "scheduler_options": scheduler | NO_DASHBOARD,
    }


def _require_tls(options: Mapping[str, Any], prefix: str) -> None:
    """Refuses a `security` or `protocol` that asks for anything but TLS.

    Args:
        options: For the cluster or for its scheduler.
        prefix: Where they stand under `runtime.slurm`, for the message.
    """
    for key, allowed in _TLS_VALUES.items():
        if key in options and options[key] not in allowed:
            raise InputError(
                f"Remove `{prefix}{key}`. Workers always connect over TLS, with a certificate made "
                "for the run. Without it, anyone on the cluster could run code as you."
            )


def _private_job_class() -> type:
    """A Slurm job whose worker finds its certificate through the environment.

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


@dataclass
class _Job:
    id: str
    log: Path
    seen: float | None = None
    """When its worker was last connected."""


class SlurmWorkers:
    def __init__(self, cluster: Any, wanted: int, threads: int, folder: Path) -> None:
        self.cluster, self.wanted, self.threads, self.folder = cluster, wanted, threads, folder
        self._jobs: dict[str, _Job] = {}
        self._numbers, self._asked = count(), time.monotonic()
        self._fruitless = 0
        self._arrivals = _arrivals(cluster.scheduler)

    @classmethod
    @contextmanager
    def open(
        cls, runtime: RuntimeSettings, folder: Path, held: int, security: Any
    ) -> Iterator[Self]:
        """Starts a scheduler, and cancels its workers' jobs at the end.

        Args:
            runtime: Gives the number of workers and the user's options for Slurm.
            folder: For the jobs' scripts and logs. It is made anew, for the user alone.
            held: The bytes of the model that a worker will load.
            security: Dask's TLS settings, whose files the workers' nodes must see.
        """
        from dask_jobqueue import SLURMCluster

        if not shutil.which("sbatch"):
            raise InputError("runtime.cluster is 'slurm', but this machine has no `sbatch`.")
        try:
            options = slurm_options(runtime, held)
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
                workers._cancel(*workers._jobs)

    def tend(self, connected: Collection[str], finished: int, left: int) -> None:
        """Replaces ended jobs. `finished` is the shards done since the last call."""
        now, queued = time.monotonic(), self._queued()
        if finished:
            self._fruitless = 0
        # A worker may have come and gone since the last call.
        present = set(connected)
        while self._arrivals:
            present.add(self._arrivals.popleft())
        for name, job in list(self._jobs.items()):
            if any(re.fullmatch(rf"{name}(-\d+)?", worker) for worker in present):
                job.seen = now
            elif (queued is not None and job.id not in queued) or (
                job.seen is not None and now - job.seen > ABSENT_SECONDS
            ):
                self._ended(name)
        while len(self._jobs) < min(self.wanted, left):
            self._submit()

    def _submit(self) -> None:
        name = f"worker{next(self._numbers)}"
        script, log = self.folder / f"{name}.sh", self.folder / f"{name}.log"
        shebang, _, rest = self.cluster.job_script().replace("dummy-name", name).partition("\n")
        script.touch(mode=0o600)
        # Slurm takes the last of a directive, so a log that the user names still holds.
        script.write_text(f"{shebang}\n#SBATCH -o {shlex.quote(str(log))}\n{rest}", "utf-8")
        answer = _run("sbatch", str(script))
        if answer.returncode or not (ids := re.findall(r"(?m)(?:job |^)(\d+)", answer.stdout)):
            cause = (answer.stderr or answer.stdout).strip()
            if self._jobs:
                print(f"Going on with {len(self._jobs)} workers: {cause}", file=sys.stderr)
                self.wanted = len(self._jobs)
                return
            raise InputError(f"Slurm refused a worker: {cause}\nSee `runtime.slurm`, and {script}.")
        self._jobs[name] = _Job(ids[-1], log)

    def _ended(self, name: str) -> None:
        job = self._jobs[name]
        self._cancel(name)
        self._fruitless += 1
        # All may reach their walltime together, and that alone is no fault.
        if self._fruitless > 2 * self.wanted:
            lines = job.log.read_text("utf-8", "replace").splitlines() if job.log.exists() else []
            raise InputError(
                f"{self._fruitless} Slurm workers in turn ended without finishing a shard. Check "
                "`walltime` and `memory` under `runtime.slurm`, and that the nodes can reach this "
                f"machine. Finished shards are kept. Job {job.id} wrote, in {job.log}:\n"
                + "\n".join(lines[-_LOG_LINES:])
            )
        print(f"Slurm job {job.id} has ended, and is replaced.", file=sys.stderr)

    def _queued(self) -> set[str] | None:
        """The user's jobs that wait or run. None if it is too soon to ask, or nothing answers."""
        if time.monotonic() - self._asked < QUEUE_SECONDS or not shutil.which("squeue"):
            return None
        answer, self._asked = _run("squeue", "--me", "--noheader", "--format=%A"), time.monotonic()
        return None if answer.returncode else set(answer.stdout.split())

    def _cancel(self, *names: str) -> None:
        for name in names:
            _run("scancel", self._jobs.pop(name).id)


def _arrivals(scheduler: Any) -> deque[str]:
    """Gains each worker's name as it connects, from the scheduler's thread."""
    from distributed import SchedulerPlugin

    names: deque[str] = deque()

    class Arrivals(SchedulerPlugin):
        def add_worker(self, scheduler: Any, worker: str) -> None:
            names.append(str(scheduler.workers[worker].name))

    scheduler.add_plugin(Arrivals())
    return names


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace")
