"""An S3 remote, experiments and a Dask cluster, all on this machine."""

import json
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.integration.test_faults import OUTPUTS, forget_kept_work, shards, with_two_shards

pytestmark = pytest.mark.slow


@pytest.fixture
def s3(study):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    boto3.client("s3", endpoint_url=url, region_name="us-east-1", **keys).create_bucket(
        Bucket="lab"
    )
    study.environment = study.environment | {name.upper(): key for name, key in keys.items()}
    study.environment |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    study.run("dvc", "remote", "add", "-d", "lab", "s3://lab/study")
    study.run("dvc", "remote", "modify", "lab", "endpointurl", url)
    study.commit()
    yield study
    server.stop()


def test_results_and_experiments_travel_through_s3(s3, tmp_path):
    s3.run("dvc", "push", "--run-cache")
    s3.run("git", "clone", "-q", "--bare", ".", str(tmp_path / "origin.git"))
    s3.run("git", "remote", "add", "origin", str(tmp_path / "origin.git"))
    clone = s3.clone(tmp_path / "clone")
    clone.run("git", "remote", "set-url", "origin", str(tmp_path / "origin.git"))
    clone.run("dvc", "pull", "report", "data/derived/results/probes/main/bert")
    assert clone.contents("reports") == s3.contents("reports")
    assert not (clone.folder / "data/derived/embeddings").exists()
    clone.run("dvc", "pull")
    assert clone.stages_run() == set()

    s3.run("dvc", "exp", "run", "--name", "with-mlp", "-S", "probe.mlp=true")
    s3.run("dvc", "exp", "push", "origin", "with-mlp")
    clone.run("dvc", "exp", "pull", "origin", "with-mlp")
    clone.run("dvc", "exp", "apply", "with-mlp")
    assert clone.stages_run() == set()
    assert "mlp" in set(clone.table("probes")["probe"])


def test_temporary_and_queued_experiments_reuse_the_dumps(study):
    ran = study.stages_run(
        "dvc", "exp", "run", "--temp", "--name", "apart", "-S", "probe.tasks=[Tense]"
    )
    assert ran == {"locate", "probe@bert-main", "probe@gpt2-main", "report"}
    study.run(
        "dvc",
        "exp",
        "run",
        "--queue",
        "--name",
        "sweep",
        "-S",
        "probe.folds=2,3",
        "-S",
        "probe.tasks=[WC]",
    )
    try:
        study.run("dvc", "exp", "run", "--run-all")
    finally:
        study.run("dvc", "queue", "stop", "--kill")
    shown = study.run("dvc", "exp", "show", "--only-changed", "--csv").splitlines()
    assert len(shown) == 1 + 2 + 3
    assert all(column in shown[0] for column in ("main.bert.accuracy", "probe.folds"))
    assert sum("accuracy" in column for column in shown[0].split(",")) == 2


def test_a_temporary_experiment_finds_a_model_beside_the_study(study, models, tmp_path):
    shutil.copytree(models / "roberta", tmp_path / "checkpoint")
    changes = ("-S", "models.bert.source=../checkpoint", "-S", "probe.tasks=[WC]")
    assert "embed@bert-main" in study.stages_run("dvc", "exp", "run", "--temp", *changes)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_cluster_that_loses_a_worker_gives_the_local_results(study, tmp_path):
    # With so many shards, most are still to do when the worker is killed.
    study.set({"probe.tasks": "all"})
    with_two_shards(study)
    shutil.rmtree(study.folder / OUTPUTS["probe"])
    study.stage("probe", "bert", "main")
    study.set({"models.gpt2": ...})
    study.stage("similarity", "main")
    similarity = study.contents("data/derived/results/similarity")
    local = {stage: study.contents(folder) for stage, folder in OUTPUTS.items()}
    record = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(*command):
            process = subprocess.Popen(command, cwd=study.folder, env=study.environment)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        loopback = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        start(
            "python",
            "-m",
            "distributed.cli.dask_scheduler",
            "--port",
            "0",
            "--scheduler-file",
            record,
            *loopback,
        )
        wait_for(lambda: record.exists() and record.read_text().rstrip().endswith("}"))
        address = json.loads(record.read_text())["address"]
        workers = [
            start(
                "python",
                "-m",
                "distributed.cli.dask_worker",
                address,
                "--nthreads",
                "1",
                "--no-nanny",
                *loopback,
            )
            for _ in range(2)
        ]
        study.set({"runtime.cluster": address})
        for folder in OUTPUTS.values():
            shutil.rmtree(study.folder / folder)
        forget_kept_work(study)
        study.stage("embed", "bert", "main")
        assert "reused" not in study.stage("similarity", "main")
        probing = start("python", "-m", "pipeline.analyses.probing.stage", "bert", "main")
        wait_for(lambda: shards(study))
        workers[0].kill()
        assert probing.wait(300) == 0
    assert {stage: study.contents(folder) for stage, folder in OUTPUTS.items()} == local
    assert study.contents("data/derived/results/similarity") == similarity
