"""Real Dask workers on loopback, started by stand-ins for Slurm's commands."""

import asyncio
import os
import ssl
import stat
import subprocess
import sys
import time
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from distributed import Security
from distributed.core import rpc

from pipeline.runtime import clusters, slurm
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.slurm_options import slurm_options
from pipeline.store.cache import Cache
from tests.study import ROOT

# What fails here is a stage that waits for ever.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
LOOPBACK = {
    "scheduler_options": {"host": "127.0.0.1"},
    "worker_extra_args": ["--host", "127.0.0.1"],
}
# A job's id is that of its process group.
COMMANDS = {
    "sbatch": """
import re, shlex, subprocess, sys
script = open(sys.argv[1]).read()
if "-p nowhere" in script:
    sys.exit("sbatch: error: invalid partition specified: nowhere")
log = open(shlex.split(re.search(r"#SBATCH -o (.*)", script)[1])[0], "w")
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


def shards_of(jobs, folder, runtime):
    """Runs the jobs, and returns the folders that they wrote."""
    named = {str(number): job for number, job in enumerate(jobs)}
    entries = run_jobs(named, Cache(folder), runtime, "test")
    return [entry.read_shard() for entry in entries.values()]


@pytest.fixture
def run(here, monkeypatch):
    """Gives a function that runs jobs on one worker, under the stand-ins for Slurm."""
    for name, code in COMMANDS.items():
        (here / name).write_text(f"#!{sys.executable}{code}")
        (here / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{here}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr(slurm, "QUEUE_SECONDS", 1)
    monkeypatch.setattr(slurm, "ABSENT_SECONDS", 1)

    def run(jobs, **options):
        runtime = RuntimeSettings(cluster="slurm", workers=1, slurm=LOOPBACK | options)
        return shards_of(jobs, here, runtime)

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
    with clusters.connect(runtime, here, 0) as cluster:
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
    asked = [slurm_options(RuntimeSettings(), size)["memory"] for size in sizes]
    assert asked == ["16GB", "29GB", "190GB"]


def multiply(seed, shard):
    matrix = torch.randn(8, 8, generator=torch.Generator().manual_seed(seed))
    (shard / "product").write_bytes((matrix @ matrix).numpy().tobytes())


def test_workers_give_the_local_results(run, here):
    jobs = [partial(multiply, seed) for seed in range(3)]
    remote = run(jobs, security=True, protocol="tls://")
    local = shards_of(jobs, here / "local", RuntimeSettings())
    for remote_shard, local_shard in zip(remote, local, strict=True):
        assert (remote_shard / "product").read_bytes() == (local_shard / "product").read_bytes()


def answers(address, **connection):
    """Whether the Dask server at `address` says who it is."""

    async def ask():
        async with rpc(address, timeout=1, connection_args=connection) as server:
            await server.identity()

    try:
        asyncio.run(ask())
    except OSError:
        return False
    return True


def assert_admits_only(security, address):
    assert address.startswith("tls://127.0.0.1:")
    assert answers(address, **security.get_connection_args("client"))
    assert not answers(address.replace("tls://", "tcp://"))

    # These clients accept any server, so that a refusal is the server's.
    stranger = Security.temporary().get_connection_args("client")["ssl_context"]
    anonymous = ssl.create_default_context()
    for context in (stranger, anonymous):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        assert not answers(address, ssl_context=context)


def assert_serves_no_pages(host, port):
    assert host == "127.0.0.1"
    for page in ("/health", "/metrics", "/status", "/info/main/logs.html", "/json/identity.json"):
        connection = HTTPConnection(host, port, timeout=10)
        connection.request("GET", page)
        assert connection.getresponse().status == 404
        connection.close()


def describe_worker(dask_worker):
    """Its HTTP server's address, and its command line with that of its nanny."""
    process = psutil.Process()
    command = " ".join([*process.cmdline(), *process.parent().cmdline()])
    return (dask_worker.http_server.address, dask_worker.http_server.port), command


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("kind", ["slurm", "gpus"])
def test_a_cluster_is_closed_to_other_users(here, monkeypatch, kind):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    scratch = here / "my scratch"
    keys = scratch / "tls"
    keys.mkdir(parents=True)
    (keys / "key.pem").write_text("Left by a killed run.")
    # Options that pass straight to Dask must not open it either.
    lax_flags = ["--host", "127.0.0.1", "--protocol", "tcp", "--dashboard"]
    lax = {"scheduler_options": {"host": "tcp://127.0.0.1"}, "worker_extra_args": lax_flags}
    runtime = RuntimeSettings(cluster=kind, workers=1, slurm=lax)
    with clusters.connect(runtime, scratch, 0) as cluster:
        assert len(list(cluster.run(abs, [(1,)]))) == 1
        client = cluster.client
        scheduler = client.cluster.scheduler
        (worker,) = scheduler.workers.values()
        for address in (scheduler.address, worker.address, worker.nanny):
            assert_admits_only(client.security, address)

        ((worker_http, command),) = client.run(describe_worker).values()
        assert_serves_no_pages(*worker_http)
        assert_serves_no_pages(scheduler.http_server.address, scheduler.http_server.port)

        assert ".pem" not in command
        assert set(here.rglob("*.pem")) == {keys / "key.pem", keys / "certificate.pem"}
        for path in (keys, *keys.iterdir(), *scratch.glob("slurm/*.sh")):
            assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    assert not keys.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"security": False}, "Remove `security`"),
        ({"security": None}, "Remove `security`"),
        ({"protocol": "tcp://"}, "Remove `protocol`"),
        ({"scheduler_options": {"host": "127.0.0.1", "security": None}}, "options.security`"),
        ({"scheduler_options": {"host": "127.0.0.1", "protocol": "tcp"}}, "options.protocol`"),
    ],
)
def test_no_option_turns_tls_off(run, here, options, cause):
    with pytest.raises(ValueError, match=f"runtime.slurm: .*{cause}"):
        run([partial(work, 0)], **options)
    assert not (here / "tls").exists()


def test_a_dashboard_that_is_asked_for_stays_off_with_a_warning(capsys):
    asked = {"scheduler_options": {"dashboard_address": ":8787"}}
    options = slurm_options(RuntimeSettings(slurm=asked))
    assert options["scheduler_options"]["dashboard_address"] == "127.0.0.1:0"
    assert "dashboard_address is ignored" in capsys.readouterr().err
