"""A kill, a full disk, a damaged shard or an edit never gives a wrong result."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from pipeline import api
from pipeline.corpora.sample.grammar import generate
from pipeline.store.cache import trim
from tests.study import stage_module

OUTPUTS = {
    "embed": "data/derived/embeddings/main/bert",
    "probe": "data/derived/results/probes/main/bert",
}
CACHE = "data/derived/scratch/kept"
KILL = "os.kill(os.getpid(), 9)"
FULL_DISK = "raise OSError(errno.ENOSPC, 'full')"
# Runs a stage with one function wrapped, so that the fault strikes just after its first call.
_WITH_FAULT = """
import errno, os, runpy, sys
import {module} as module
real = module.{function}
def faulty(*arguments):
    real(*arguments)
    {fault}
module.{function} = faulty
sys.argv[1:] = {arguments}
runpy.run_module("{stage}", run_name="__main__")
"""


def forget_kept_work(study):
    """Empties the cache, but for the shards that unfinished stages hold."""
    trim(study.folder / CACHE, 0)


def run_with_fault(
    study, stage, fault, after="pipeline.store.entries.write_folder", arguments=("bert", "main")
):
    """Runs a stage that meets the fault after its first call of `after`, and returns its output."""
    module, _, function = after.rpartition(".")
    forget_kept_work(study)
    script = _WITH_FAULT.format(
        module=module,
        function=function,
        fault=fault,
        stage=stage_module(stage),
        arguments=list(arguments),
    )
    return study.run("python", "-c", script, fails=True)


def shards(study):
    """Lists the finished shards that stages hold, and any draft of a dump."""
    return [path for path in study.folder.glob(f"{CACHE}/*.held/*.kept") if path.is_dir()]


def change_activation(folder):
    """Makes it another model, with the same weights."""
    config = json.loads((folder / "config.json").read_text())
    config["hidden_act"] = "relu" if config["hidden_act"] == "gelu" else "gelu"
    (folder / "config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config))


def with_two_shards(study):
    study.set({"tasks.max_examples": 400})
    for stage in (("prepare", "main"), ("tokenize", "bert", "main")):
        shutil.rmtree(study.folder / "data/derived/tokens/main/bert", ignore_errors=True)
        study.stage(*stage)
    shutil.rmtree(study.folder / OUTPUTS["embed"])
    study.stage("embed", "bert", "main")


@pytest.mark.slow
@pytest.mark.parametrize("stage", OUTPUTS)
def test_a_killed_stage_resumes_to_the_same_bytes(study, stage):
    if stage == "embed":
        with_two_shards(study)
    else:
        # Resuming needs no room in the cache.
        study.set({"runtime.max_kept": 0})
    unbroken = study.contents(OUTPUTS[stage])
    shutil.rmtree(study.folder / OUTPUTS[stage])
    run_with_fault(study, stage, KILL)
    # Until the stage has written its last file, no shard may go.
    last = {"embed": "vectors.writing.finish_dump", "probe": "store.results.write_results"}
    output = run_with_fault(study, stage, FULL_DISK, after=f"pipeline.{last[stage]}")
    assert "resuming with 1 of" in output
    assert "Finished shards are kept" in output
    assert re.search(r"resuming with (\d+) of \1 ", study.stage(stage, "bert", "main"))
    assert not shards(study)
    assert study.contents(OUTPUTS[stage]) == unbroken


@pytest.mark.slow
def test_a_full_disk_is_named_and_a_cut_shard_recomputed(study):
    unbroken = study.contents(OUTPUTS["probe"])
    assert "the disk is full" in run_with_fault(study, "probe", FULL_DISK)
    (shard,) = shards(study)
    (table,) = shard.glob("*_predictions.parquet")
    table.write_bytes(table.read_bytes()[:-40])
    assert "damaged" in study.stage("probe", "bert", "main")
    assert study.contents(OUTPUTS["probe"]) == unbroken


@pytest.mark.slow
@pytest.mark.parametrize("stage", OUTPUTS)
def test_shards_of_another_library_are_not_resumed(study, stage):
    run_with_fault(study, stage, KILL)
    study.write({"pyarrow-99.0.dist-info/METADATA": "Name: pyarrow\nVersion: 99.0\n"})
    assert "resuming" not in study.stage(stage, "bert", "main")


@pytest.mark.slow
def test_shards_of_other_inputs_are_not_resumed(study):
    run_with_fault(study, "probe", KILL)
    index = study.folder / OUTPUTS["embed"] / "index.parquet"
    table = pd.read_parquet(index)
    index.unlink()
    table.assign(kept=table.index % 9 > 0).to_parquet(index)
    assert "resuming" not in study.stage("probe", "bert", "main")


@pytest.mark.slow
def test_a_changed_config_ends_every_resume(study, models):
    sentences = [s.text for s in generate(300, 0) if len(s.text) < 55]
    study.write(
        {"ratings.jsonl": "\n".join(json.dumps({"text": t, "y": len(t) / 7}) for t in sentences)}
    )
    shutil.copytree(models / "bert", study.folder / "mine")
    study.set({"models.bert.source": "mine"})
    study.set({"finetune": {"tuned": {"base": "bert", "source": "ratings.jsonl", "epochs": 1}}})
    study.run("dvc", "repro", "tokenize@bert-main")
    run_with_fault(study, "embed", KILL)
    assert "Finished shards are kept" in run_with_fault(
        study, "finetune", FULL_DISK, "pipeline.store.results.write_results", ["tuned"]
    )
    assert any((shard / "weights.safetensors").exists() for shard in shards(study))
    before = study.contents("data/derived/models/tuned")

    change_activation(study.folder / "mine")
    assert "esuming" not in study.run("dvc", "repro", "embed@bert-main", "finetune@tuned")
    weights = "data/derived/models/tuned/model.safetensors"
    assert study.contents("data/derived/models/tuned")[weights] != before[weights]
    dump = study.folder / OUTPUTS["embed"]
    expected = api.embed(study.folder / "mine", pd.read_parquet(dump / "index.parquet")["text"])
    np.testing.assert_allclose(np.load(dump / "cls_02.npy"), expected[2], rtol=1e-3, atol=1e-4)


def run_after(study, preparation, stage, *arguments):
    """Runs a stage that is to fail, in a process that first runs the code `preparation`."""
    module = stage_module(stage)
    script = f"{preparation}; import runpy; runpy.run_module('{module}', run_name='__main__')"
    return study.run("python", "-c", script, *arguments, fails=True)


def test_embed_refuses_a_disk_without_room_for_the_dump(study):
    forget_kept_work(study)
    dump = sum(path.stat().st_size for path in (study.folder / OUTPUTS["embed"]).glob("*.npy"))
    small_disk = (
        f"import shutil; usage = shutil.disk_usage('.')._replace(free={0.75 * dump}); "
        "shutil.disk_usage = lambda path: usage"
    )
    sizes = re.search(
        r"needs (.*)kB, .* has (.*)kB free", run_after(study, small_disk, "embed", "bert", "main")
    )
    assert [float(size) for size in sizes.groups()] == pytest.approx(
        [dump / 1000, dump / 1333], rel=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "stage"),
    [
        (2_000, "model bert"),
        (30_000, "model bert"),
        (2_000, "prepare main"),
        (2_000, "embed gpt2 main"),
        (2_000, "similarity main"),
        (2_000, "report"),
    ],
)
def test_a_full_disk_is_named_whichever_library_meets_it(study, limit, stage):
    """The smaller limit stops the model's tokenizer, and the larger its weights."""
    forget_kept_work(study)
    study.set({"models.bert.random_weights": True})
    study.stage("locate")
    limited = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    assert "the disk is full" in run_after(study, limited, *stage.split())


def test_two_runs_at_once_are_refused(study):
    (study.folder / "data/derived/scratch").mkdir(exist_ok=True)
    with FileLock(study.folder / "data/derived/scratch/embed@bert-main.lock"):
        assert "Another run" in study.stage("embed", "bert", "main", fails=True)


def test_edits_during_a_stage_fail_it(study):
    study.set({"probe.tasks": ["Tense"]})
    code = "pipeline/analyses/probing/compute/linear.py"
    edits = (
        f"open('{code}', 'a').write('#'); p = open('params.yaml').read(); "
        "open('params.yaml', 'w').write(p.replace('Tense', 'WC'))"
    )
    assert f"`probe` in params.yaml, {code} changed while" in run_with_fault(study, "probe", edits)
    assert not study.contents(CACHE)


def test_a_newer_format_is_refused(study):
    manifest = study.folder / OUTPUTS["probe"] / "manifest.json"
    text = manifest.read_text()
    manifest.unlink()
    manifest.write_text(text.replace('"version": 3', '"version": 99', 1))
    assert "format 99" in study.stage("report", fails=True)
