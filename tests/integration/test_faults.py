"""A kill, a full disk, a damaged shard or an edit never gives a wrong result."""

import shutil

import pytest
from filelock import FileLock

OUTPUTS = {"embed": "data/embeddings/main/bert", "probe": "data/results/probes/main/bert"}
# Runs a stage with `write_shard` wrapped, so that the fault strikes just after the first shard.
AFTER_FIRST_SHARD = """
import errno, os, runpy, sys
from pipeline.runtime import jobs
write = jobs.write_shard
def faulty(path, arrays):
    write(path, arrays)
    {fault}
jobs.write_shard = faulty
sys.argv[1:] = ["bert", "main"]
runpy.run_module("pipeline.stages.{stage}", run_name="__main__")
"""


def run_with_fault(study, stage, fault):
    return study.run("python", "-c", AFTER_FIRST_SHARD.format(stage=stage, fault=fault), fails=True)


def with_two_shards(study):
    study.set({"tasks.max_examples": 400})
    for stage in (("tasks", "main"), ("tokenize", "bert", "main")):
        shutil.rmtree(study.folder / "data/tokens/main/bert", ignore_errors=True)
        study.stage(*stage)
    shutil.rmtree(study.folder / OUTPUTS["embed"])
    study.stage("embed", "bert", "main")


@pytest.mark.parametrize("stage", OUTPUTS)
def test_a_killed_stage_resumes_to_the_same_bytes(study, stage):
    if stage == "embed":
        with_two_shards(study)
    unbroken = study.contents(OUTPUTS[stage])
    shutil.rmtree(study.folder / OUTPUTS[stage])
    run_with_fault(study, stage, "os.kill(os.getpid(), 9)")
    assert "resuming with 1 of" in study.stage(stage, "bert", "main")
    assert study.contents(OUTPUTS[stage]) == unbroken


def test_a_full_disk_is_named_and_a_cut_shard_recomputed(study):
    unbroken = study.contents(OUTPUTS["probe"])
    assert "the disk is full" in run_with_fault(
        study, "probe", "raise OSError(errno.ENOSPC, 'full')"
    )
    (shard,) = (study.folder / "data/.scratch").rglob("*.npz")
    shard.write_bytes(shard.read_bytes()[:-40])
    assert "damaged" in study.stage("probe", "bert", "main")
    assert study.contents(OUTPUTS["probe"]) == unbroken


def test_embed_refuses_a_disk_that_is_too_small(study):
    script = AFTER_FIRST_SHARD.format(stage="embed", fault="pass")
    small_disk = (
        "import shutil; usage = shutil.disk_usage('.')._replace(free=10); shutil.disk_usage = "
        "lambda path: usage"
    )
    assert "GB free" in study.run("python", "-c", small_disk + script, fails=True)


def test_two_runs_at_once_are_refused(study):
    (study.folder / "data/.scratch").mkdir(exist_ok=True)
    with FileLock(study.folder / "data/.scratch/embed@bert-main.lock"):
        assert "Another run" in study.stage("embed", "bert", "main", fails=True)


def test_edits_during_a_stage_fail_it(study):
    study.set({"probe.tasks": ["Tense"]})
    edits = (
        "open('pipeline/probes/linear.py', 'a').write('#'); p = open('params.yaml').read(); "
        "open('params.yaml', 'w').write(p.replace('Tense', 'WC'))"
    )
    assert "probe, pipeline/probes/linear.py changed while" in run_with_fault(study, "probe", edits)


def test_a_newer_format_is_refused(study):
    manifest = study.folder / OUTPUTS["probe"] / "manifest.json"
    text = manifest.read_text()
    manifest.unlink()
    manifest.write_text(text.replace('"version": 1', '"version": 99', 1))
    assert "format 99" in study.stage("report", fails=True)
