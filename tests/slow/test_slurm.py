"""Real Dask workers on loopback, started by stand-ins for Slurm's commands."""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from pipeline.runtime import clusters, slurm
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.settings import RuntimeSettings
from tests.study import ROOT

# What fails here is a stage that waits for ever.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
LOOPBACK = {
    "scheduler_options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
    "worker_extra_args": "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0".split(),
}
# A job's id is that of its process group.
COMMANDS = {
    "sbatch": """
import re, subprocess, sys
script = open(sys.argv[1]).read()
if "-p nowhere" in script:
    sys.exit("sbatch: error: invalid partition specified: nowhere")
log = open(re.search(r"#SBATCH -o (.*)", script)[1], "w")
job = subprocess.Popen(["bash", sys.argv[1]], stdout=log, stderr=log, start_new_session=True)
print(job.pid, file=open("submitted", "a"))
print("Submitted batch job", job.pid)
""",
    "squeue": """
import psutil
for job in map(int, open("submitted")):
    if psutil.pid_exists(job) and psutil.Process(job).status() != "zombie":
        print(job)
""",
    "scancel": """
import os, sys
assert sys.argv[1] in open("submitted").read().split()
print(sys.argv[1], file=open("cancelled", "a"))
os.killpg(int(sys.argv[1]), 9)
""",
}


@pytest.fixture
def run(here, monkeypatch):
    for name, code in COMMANDS.items():
        (here / name).write_text(f"#!{sys.executable}{code}")
        (here / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{here}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(slurm, "QUEUE_SECONDS", 1)
    monkeypatch.setattr(slurm, "ABSENT_SECONDS", 1)

    def run(jobs, **options):
        runtime = RuntimeSettings(cluster="slurm", workers=1, slurm=LOOPBACK | options)
        named = {f"{at:06}": job for at, job in enumerate(jobs)}
        return list(run_jobs(named, here, runtime, "test").values())

    return run


def work(number, shard):
    """The second shard meets its job's walltime, the first time that it is tried."""
    if number == 1 and not Path("ended").exists():
        Path("ended").touch()
        assert str(os.getpgrp()) in Path("submitted").read_text().split()
        os.killpg(os.getpgrp(), 9)
        time.sleep(60)
    (shard / "threads").write_text(str(torch.get_num_threads()))


@pytest.mark.parametrize("has_squeue", [True, False])
def test_an_ended_worker_is_replaced_and_uses_its_cores(run, here, has_squeue):
    if not has_squeue:
        (here / "squeue").unlink()
    shards = run([partial(work, number) for number in range(3)], cores=2)
    assert [(shard / "threads").read_text() for shard in shards] == ["2"] * 3
    submitted = Path("submitted").read_text()
    assert len(submitted.split()) == 2
    assert Path("cancelled").read_text() == submitted
    assert "--cpus-per-task=2" in (here / "slurm/worker1.sh").read_text()


def test_a_worker_that_came_and_went_between_two_polls_is_replaced(run, here, monkeypatch):
    (here / "squeue").unlink()

    def pause(seconds):
        time.sleep(seconds)
        while not (here / "ended").exists():
            time.sleep(seconds)
        time.sleep(1)

    monkeypatch.setattr(clusters, "time", SimpleNamespace(sleep=pause))
    (shard,) = run([partial(work, 1)])
    assert (shard / "threads").read_text() == "1"
    assert len(Path("submitted").read_text().split()) == 2


@pytest.mark.usefixtures("run")
def test_a_finished_shard_is_not_awaited_from_a_worker_that_has_ended(here):
    runtime = RuntimeSettings(cluster="slurm", workers=1, slurm=LOOPBACK)
    with clusters.connected(runtime, here, 0) as cluster:
        calls = cluster.run(abs, [(1,), (2,), (3,)])
        next(calls)
        subprocess.run(["scancel", Path("submitted").read_text().strip()], check=True)
        assert len(list(calls)) == 2


def test_a_refusal_ends_the_stage_with_slurms_words(run):
    with pytest.raises(ValueError, match=r"Slurm refused a worker: .*invalid partition"):
        run([partial(work, 0)], queue="nowhere")


def test_workers_that_never_start_end_the_stage_with_their_log(run):
    with pytest.raises(ValueError, match=r"(?s)3 Slurm workers in turn.*/no/python: No such file"):
        run([partial(work, 0)], python="/no/python")


def test_a_workers_memory_follows_the_model():
    sizes = (0, 16_000_000_000, 140_000_000_000)
    asked = [slurm.slurm_options(RuntimeSettings(), held)["memory"] for held in sizes]
    assert asked == ["16GB", "29GB", "190GB"]
