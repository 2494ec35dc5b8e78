"""What each release stored opens whole after `layerscope upgrade`, and costs no work again."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from pipeline import api
from pipeline.analyses.study import with_empty_groups
from pipeline.store.migrations import current_place
from pipeline.store.params import read_params
from pipeline.studies.record import managed_files
from tests.releases import RELEASES, released_study
from tests.study import ALWAYS_RUN, ROOT, USERS_FILES
from tests.unit.test_user_probes import LEAST_SQUARES, MY_PROBES

pytestmark = pytest.mark.slow

# Ends the upgrade as `kill -9` would, at the given change to a file.
KILLED_UPGRADE = """
import os, sys
from pipeline.studies.upgrade import upgrade_study
left = int(sys.argv[1])
def count(event, arguments):
    global left
    if event == sys.argv[2]:
        left -= 1
        if left < 0:
            os._exit(9)
sys.addaudithook(count)
upgrade_study(force=False)
"""
# No upgrade makes so many changes.
NEVER = 100_000


@pytest.fixture(scope="session", params=RELEASES)
def released(request, shared_folder, models):
    return released_study(request.param, shared_folder, models)


@pytest.fixture
def old(released, tmp_path):
    """A copy of the released study, on a machine that now has today's Layerscope."""
    return released.copy(tmp_path / "study").using(PYTHONPATH=str(ROOT))


def everything_in(folder):
    """Gives all that `open_study` reads, as plain values."""
    study = api.open_study(folder)
    values = {name: study.table(name).to_csv() for name in study.tables if name != "mine"}
    for entry in study.tasks.query("corpus == 'main'").to_dict("records"):
        if entry["task"] in ("tree_distance", "word_depth"):
            continue
        key = tuple(entry.values())
        values[*key, "examples"] = study.examples(**entry).to_csv()
        values[*key, "vectors"] = np.asarray(study.vectors(**entry)).tobytes()
        values[*key, "predictions"] = len(study.predictions(**entry))
    if study.params["concepts"]:
        tense = {"task": "Tense", "model": "gpt2"}
        vectors = study.vectors(**tense, corpus="main")
        values["probe"] = np.asarray(study.probe(**tense, corpus="main").predict(vectors)).tolist()
        values["eraser"] = study.eraser("tense", 1)(np.asarray(vectors)[1]).tobytes()
        values["transfer"] = len(study.predictions(**tense, corpus="again", trained_on="main"))
    return values


def stored_outputs(study):
    """Gives the bytes of each file in the places where the releases kept outputs, by its path."""
    folders = ["data/corpora", "data/texts", "data/labels", "data/tokens", "data/embeddings"]
    folders += ["data/models", "data/results", "reports/tables", "reports/figures", "reports/paper"]
    files = {}
    for folder in folders:
        files |= study.contents(folder)
    return files


def tuned_predictions(results):
    """Reads what the tuned model answered, from a study's folder of results."""
    table = pd.read_parquet(results / "finetune/tuned/target_00_predictions.parquet")
    return table.query("condition == 'task'")[["seed", "example", "gold", "predicted"]]


def test_a_killed_upgrade_ends_with_every_output_moved_and_every_users_file_in_place(old, released):
    outputs = stored_outputs(released)
    opened = everything_in(released.folder)
    assert len(opened) > 20
    edited = "reports/tables/probes.tex"
    (old.folder / edited).unlink()
    mine = old.write(USERS_FILES | {edited: "Touched up"})
    params = old.read(["params.yaml"])["params.yaml"]
    old.write({"params.yaml": params.replace("\nprobe:\n", "\n# My comment\nprobe:\n")})

    for count, event in (
        (40, "os.link"),
        (100, "os.rename"),
        (0, "os.rmdir"),
        (NEVER, "os.rename"),
    ):
        script = ("python", "-P", "-c", KILLED_UPGRADE, str(count), event)
        old.run(*script, fails=count != NEVER)
        assert everything_in(old.folder) == opened, (count, event)
    assert "0 files changed" in old.run("layerscope", "upgrade")

    assert old.read(mine) == mine
    assert set(stored_outputs(old)) == {name for name in mine if not re.match("data/(p|s)", name)}
    for name, body in outputs.items():
        if name.startswith("data/results/projection/"):
            assert not (old.folder / current_place(name)).exists()
        elif name not in (edited, "reports/paper/.gitignore"):
            assert (old.folder / current_place(name)).read_bytes() == body
    code = {name for name in old.contents("pipeline") if "__pycache__" not in name}
    assert code == {name for name in managed_files() if name.startswith("pipeline/")}
    assert not (old.folder / "pipeline/probes").exists()
    assert not any(path.is_symlink() for path in old.folder.glob("data/**/*"))
    assert not list(old.folder.glob("*/.dvcignore")) and not list(old.folder.glob("data/.[a-z]*"))
    assert "\n# My comment\nprobe:\n" in old.read(["params.yaml"])["params.yaml"]
    assert "splits:" not in old.read(["params.yaml"])["params.yaml"]
    assert "\nversion: 2\n" in old.read(["params.yaml"])["params.yaml"]
    assert read_params(old.folder / "params.yaml") == with_empty_groups(
        read_params(released.folder / "params.yaml")
    )


def test_the_next_run_embeds_and_trains_nothing_and_old_commits_open(old, released, tmp_path):
    opened = everything_in(released.folder)
    commit = old.run("git", "rev-parse", "HEAD").strip()
    old.run("dvc", "exp", "save", "--name", "before")
    mine = old.write(USERS_FILES)
    old.run("layerscope", "upgrade")
    old.commit()
    # The lock names the new places and stages, so DVC can still restore what the release stored.
    for folder in ("embeddings", "labels", "texts", "scores"):
        shutil.rmtree(old.folder / "data/derived" / folder)
    old.run("dvc", "checkout")
    assert everything_in(old.folder) == opened
    old.run("dvc", "remote", "add", "--default", "lab", tmp_path / "remote")
    old.commit()
    old.run("dvc", "push")
    clone = old.clone(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert everything_in(clone.folder) == opened

    is_latest = released.folder.parent.name.endswith(max(RELEASES))
    output = old.forking().run("dvc", "exp", "run")
    counts = re.findall(r"embed@\S+: reused (\S+) of (\S+) ", output)
    dumps = list(released.folder.glob("data/embeddings/*/*"))
    # 0.1.0 split words in another way, so its word tasks now draw other sentences.
    if not is_latest:
        counts = re.findall(r"embed@\S+-sentence: reused (\S+) of (\S+) ", output)
        dumps = [dump for dump in dumps if dump.suffix != ".words"]
    assert len(counts) == len(dumps) and all(reused == total for reused, total in counts)
    assert "finetune@tuned: reused the training" in output
    assert old.stages_run() == ALWAYS_RUN
    assert old.read(mine) == mine
    for name, body in released.contents("data/embeddings").items():
        if name.endswith(".npy") and (is_latest or ".words" not in name):
            assert (old.folder / current_place(name)).read_bytes() == body
    for name in ("model.safetensors", "heads.safetensors"):
        np.testing.assert_equal(
            load_file(old.folder / "data/derived/models/tuned" / name),
            load_file(released.folder / "data/models/tuned" / name),
        )
    before = tuned_predictions(released.folder / "data/results")
    after = tuned_predictions(old.folder / "data/derived/results")
    pd.testing.assert_frame_equal(after, before, check_categorical=False)

    # As docs/how-to/upgrading.md has it.
    old.run("dvc", "exp", "branch", "before")
    for name, revision in (("commit", commit), ("experiment", "before-branch")):
        old.run("git", "worktree", "add", "--detach", tmp_path / name, revision)
        past = type(old)(tmp_path / name, old.environment)
        past.run("dvc", "cache", "dir", "--local", old.folder / ".dvc/cache")
        past.run("dvc", "checkout")
        assert everything_in(past.folder) == opened


@pytest.mark.parametrize("released", ["0.2.0"], indirect=True)
def test_a_private_study_can_restore_its_scores_and_pushes_no_former_report(old, tmp_path):
    scores = old.contents("data/.scores")
    assert scores
    unshared = {*scores.values(), *old.contents("reports/tables").values()}
    unshared.add((old.folder / "reports/index.html").read_bytes())
    (old.folder / "data/private").mkdir()
    (old.folder / "reviews.csv").rename(old.folder / "data/private/reviews.csv")
    old.set({"interventions.words.source": "data/private/reviews.csv"})
    assert "now sends only the report" in old.run("layerscope", "upgrade")
    old.run("dvc", "remote", "add", "--default", "lab", tmp_path / "remote")
    old.commit()

    old.run("dvc", "push")
    pushed = [path for path in (tmp_path / "remote").rglob("*") if path.is_file()]
    assert pushed
    assert not unshared & {path.read_bytes() for path in pushed}
    for command in ("checkout", "pull"):
        shutil.rmtree(old.folder / "data/derived/scores")
        old.run("dvc", command)
        restored = old.contents("data/derived/scores")
        assert restored == {current_place(name): body for name, body in scores.items()}


@pytest.mark.parametrize("released", ["0.2.0"], indirect=True)
@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_users_own_probe_is_untouched(old, flags):
    mine = old.write({"my_probes.py": MY_PROBES})
    old.set({"probe.kinds": [LEAST_SQUARES]})
    if flags:
        old.write({"pipeline/errors.py": "# My edit\n"})
    old.run("layerscope", "upgrade", *flags)
    assert old.read(mine) == mine
    assert [path.name for path in old.folder.glob("my_probes*")] == ["my_probes.py"]
    assert read_params(old.folder / "params.yaml")["probe"]["kinds"] == [LEAST_SQUARES]
    assert (old.folder / "pipeline/errors.py.orig").exists() == bool(flags)


@pytest.mark.parametrize("released", ["0.1.0"], indirect=True)
def test_what_has_changed_since_the_release_is_computed_afresh(old):
    old.run("layerscope", "upgrade")
    config = old.folder / "checkpoints/gpt2/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"layer_norm_epsilon": 0.1}))
    reviews = pd.read_csv(old.folder / "reviews.csv")
    assert reviews.loc[0, "split"] == "train"
    reviews.loc[0, "label"] = {"long": "short", "short": "long"}[reviews.loc[0, "label"]]
    reviews.to_csv(old.folder / "reviews.csv", index=False)
    old.set({"tasks.max_examples": 160})
    stages = ("embed@gpt2-main", "embed@bert-main", "finetune@tuned")
    output = old.forking().run("dvc", "repro", *stages)
    assert "reused the training" not in output
    assert "embed@gpt2-main-sentence: reused" not in output
    reused, total = re.search(r"embed@bert-main-sentence: reused (\d+) of (\d+)", output).groups()
    assert 0 < int(reused) < int(total)
    dump = old.folder / "data/derived/embeddings/main/bert"
    texts = pd.read_parquet(dump / "index.parquet")["text"]
    expected = api.embed(old.environment["HF_HUB_CACHE"] + "/../models/bert", texts, pooling="mean")
    np.testing.assert_allclose(np.load(dump / "mean_02.npy"), expected[2], rtol=1e-3, atol=1e-4)
    assert "dumps and tuned models" in old.run("layerscope", "clear")
    assert not old.contents("data/derived/inherited")
