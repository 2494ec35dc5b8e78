"""What an upgrade may reuse, and what it does to params.yaml and dvc.lock."""

import json
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pipeline.analyses.study import with_empty_groups
from pipeline.models.inherited import is_same_model, was_corrected
from pipeline.models.stored import MODELS
from pipeline.store.migrations import had_wrong_states
from pipeline.store.params import parse_params, read_params
from pipeline.studies.lock import Lock
from pipeline.studies.upgrade_params import upgrade_params
from tests import tiny_models
from tests.architectures import save
from tests.in_process import run_stage, write_params
from tests.unit.test_batch_effects import LONGROPE, THRESHOLD

pytestmark = pytest.mark.usefixtures("here")

OLD_PARAMS = """\
# My study
models:
  bert: {source: "google-bert/bert-base-uncased"}  # the small one
corpora: {}
tasks:
  build:
    - Tense

# Probes
probe:
  keep: all
  l2: [10, 1e-4]
words: {models: []}
finetune: {}
surprisal: {}
report:
  title: 'Café: 50%'
"""


def stored_model(name, source):
    """Runs the stage `model`, and moves its output to where later runs leave it alone."""
    Path("a.txt").write_text("A dog.")
    write_params({"models": {name: {"source": str(source)}}, "corpora.main": {"source": "a.txt"}})
    run_stage("locate")
    run_stage("model", name)
    return Path(shutil.move(MODELS / name, f"stored_{name}"))


@pytest.mark.parametrize(
    ("architecture", "sites", "first_release", "wrong"),
    [
        ("falcon_mamba", ["residual"], True, True),
        ("falcon_mamba", ["residual"], False, False),
        ("granitemoeshared", ["residual", "mlp"], False, True),
        ("granitemoeshared", ["residual"], False, False),
        ("bert", ["attention"], True, False),
    ],
)
def test_corrected_families_are_known(architecture, sites, first_release, wrong):
    assert had_wrong_states(architecture, sites, first_release) == wrong


def test_longrope_is_reused_only_below_its_threshold(here):
    model = stored_model("phi", save("phi3", here / "phi", **LONGROPE))
    assert not was_corrected(model, ["residual"], THRESHOLD, first_release=False)
    assert was_corrected(model, ["residual"], THRESHOLD + 1, first_release=False)


def test_a_model_is_known_by_its_weights_and_its_adapter(models, here):
    first = stored_model("first", models / "gpt2")
    assert is_same_model(first, stored_model("again", models / "gpt2"))
    tiny_models.save_model("gpt2", here / "other", seed=1)
    assert not is_same_model(first, stored_model("other", here / "other"))

    # The release read this folder as its base alone.
    adapted = shutil.copytree(first, here / "adapted")
    card = json.loads((adapted / "layerscope.json").read_text())
    card["adapter"] = {"kind": "LoRA", "base_hub_id": None, "base_revision": None}
    (adapted / "layerscope.json").write_text(json.dumps(card))
    assert not is_same_model(first, adapted)


@pytest.mark.parametrize("start, line_end", [("", "\n"), ("\ufeff", "\r\n")])
def test_params_keep_their_values_and_comments(start, line_end):
    Path("params.yaml").write_bytes((start + OLD_PARAMS.replace("\n", line_end)).encode())
    assert upgrade_params()
    lines = Path("params.yaml").read_text(encoding="utf-8").splitlines()
    unchanged = [line for line in OLD_PARAMS.splitlines() if not line.startswith("words")]
    assert [line for line in lines if line in unchanged] == unchanged
    assert lines[lines.index("# Probes") + 1] == "probe:"
    params = read_params()
    assert params == with_empty_groups(parse_params(OLD_PARAMS.encode()))
    assert (params["version"], params["probe"]["keep"]) == (2, "all")
    assert not upgrade_params()


@pytest.mark.parametrize(
    ("section", "upgraded"),
    [
        (
            "tasks:\n  splits: stable  # Why\n  # The seed\n  seed: 1\n",
            "tasks:\n  # Why\n  # The seed\n  seed: 1\n",
        ),
        ("tasks:\n  seed: 1\n  splits: stratified\n\n# Next\n", "tasks:\n  seed: 1\n\n# Next\n"),
        ("tasks:\n  splits: stable\n# Next\n", "# Next\n"),
        ("tasks: {splits: stable, seed: 1}  # Why\n", "# Why\n"),
    ],
)
def test_the_choice_of_splits_is_removed_and_its_comments_stay(section, upgraded):
    before = section + "corpora: {}\n"
    Path("params.yaml").write_text(before)
    assert upgrade_params()
    text = Path("params.yaml").read_text()
    assert upgraded in text and "splits" not in text
    assert read_params() == with_empty_groups(parse_params(before.encode()))


@pytest.mark.parametrize(
    "penalties",
    [
        " [10, 1, 0.1, 0.01, 0.001, 0.0001]  # Why",
        "\n  - 10\n  - 1  # Why\n  - 0.1\n  - 0.01\n  - 0.001\n  - 1e-4",
        "  # Why\n  - 10\n  - 1\n  - 0.1\n  - 0.01\n  - 0.001\n  - 0.0001",
    ],
)
def test_the_former_defaults_become_auto_once(penalties):
    Path("params.yaml").write_text(f"probe:\n  l2:{penalties}\n  # Folds\n  folds: 0\n")
    assert upgrade_params()
    probe = read_params()["probe"]
    text = Path("params.yaml").read_text()
    assert (probe["l2"], probe["folds"]) == ("auto", "auto")
    assert "# Why" in text and "# Folds" in text
    Path("params.yaml").write_text(text.replace("folds: auto", "folds: 0"))
    assert not upgrade_params()
    chosen = parse_params(b"probe: {l2: [10, 1], folds: 3}")["probe"]
    assert (chosen["l2"], chosen["folds"]) == ([10, 1], 3)


def test_params_of_a_newer_release_are_refused():
    with pytest.raises(ValueError, match="has version 3, and this Layerscope reads up to 2"):
        parse_params(b"version: 3")


def locked(module, **hashes):
    """Describes a stage as dvc.lock does, with the hash of each of its outputs."""
    outs = [{"path": path, "md5": md5} for path, md5 in hashes.items()]
    return {"cmd": f"python -m pipeline.stages.{module}", "outs": outs}


def merge_stages(stages):
    """Gives the stages of a dvc.lock once its former stages have been merged."""
    YAML().dump({"schema": "2.0", "stages": stages}, Path("dvc.lock"))
    lock = Lock()
    lock.merge_former_stages()
    lock.save()
    return YAML(typ="safe").load(Path("dvc.lock"))["stages"]


def test_a_former_stage_gives_its_outputs_to_its_successor():
    stages = {
        "prepare@main": locked("prepare", corpus="a"),
        "tasks@main": locked("tasks sentence", labels="b"),
        "word_tasks@main": locked("tasks word", words="c"),
        "project@main": locked("project", points="d"),
        "score": locked("score", scores="e"),
    }
    assert merge_stages(stages) == {
        "prepare@main": locked("prepare", corpus="a", labels="b", words="c"),
        "report": locked("report", scores="e") | {"cmd": "not yet run"},
    }


def test_a_successor_that_has_run_keeps_its_newer_output():
    report = locked("report", scores="new")
    stages = {"score": locked("score", scores="old"), "report": report}
    assert merge_stages(stages) == {"report": report}


def test_a_users_stage_may_have_a_former_stages_name():
    stages = {
        "score": locked("my_score", mine="a"),
        "project": locked("", plan="b") | {"cmd": "Rscript project.R"},
    }
    assert merge_stages(stages) == stages
