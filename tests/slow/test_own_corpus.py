"""A study of the user's own file: shared through the remote, or kept out of it."""

import subprocess

import pandas as pd
import pytest

from pipeline import api
from pipeline.corpora.sample.grammar import generate
from tests.study import Study, readable_forms

pytestmark = pytest.mark.slow

MARK = "zqxmark"
QUICK = {"report.figures": ["svg"], "report.draws": 100, "probe.l2": [0.1]}


@pytest.fixture
def make(tmp_path, tiny_hub):
    def make(*flags):
        texts = list(dict.fromkeys(s.text for s in generate(900, 0) if len(s.text) < 40))[:120]
        rows = {"text": [f"{MARK} {text}" for text in texts]}
        rows["label"] = ["long" if len(text) > 30 else "short" for text in texts]
        pd.DataFrame(rows).to_csv(tmp_path / "own.csv", index=False)
        flags = ("--data", "own.csv", "--model", "tiny/bert", *flags)
        study = Study.create(tmp_path / "study", tiny_hub, flags=flags)
        study.set(QUICK)
        study.run("dvc", "remote", "add", "--default", "lab", tmp_path / "remote")
        return study.forking()

    return make


def marked_in_remote(remote):
    files = [path.read_bytes() for path in remote.rglob("*") if path.is_file()]
    assert files
    return sum(any(MARK.encode() in form for form in readable_forms(file)) for file in files)


def is_marked_in_git(study):
    """In any object, those of experiments and stashes included."""
    command = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return MARK.encode() in subprocess.check_output(command, cwd=study.folder)


def rows_used(study):
    return int(study.table("tasks")[["train", "dev", "test"]].sum().sum())


def test_an_ordinary_study_shares_its_corpus_and_never_loses_an_edit(make, tmp_path):
    study, source = make(), "data/shared/own.csv"

    def add_row(side, text):
        with (side.folder / source).open("a") as corpus:
            corpus.write(f"{text},short\n")
        return side.read([source])

    study.run("dvc", "exp", "run", "--name", "first")
    study.commit()
    study.run("dvc", "push")
    assert study.stages_run() == set()
    assert marked_in_remote(tmp_path / "remote") > 3
    status = (study.folder / source).stat()
    assert (status.st_nlink, bool(status.st_mode & 0o200)) == (1, True)

    clone = study.clone(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.stages_run() == {"locate"}
    assert clone.read([source]) == study.read([source])
    assert clone.run("git", "status", "--porcelain") == ""

    edited = add_row(study, "A new row.")
    study.run("dvc", "exp", "run", "--temp", "--name", "apart")
    for command in ("exp apply first", "checkout --force", "pull --force", "exp apply apart"):
        study.run("dvc", *command.split())
        assert study.read([source]) == edited, command
    assert rows_used(study) == 121
    study.commit()
    study.run("dvc", "push")

    # A co-author who edits nothing follows the author, and one who edits is not overruled.
    clone.run("git", "pull", "-q")
    clone.run("dvc", "pull")
    assert clone.stages_run() == {"locate"}
    assert clone.read([source]) == edited
    theirs = add_row(clone, "A row of the co-author.")
    clone.run("dvc", "repro", "locate")
    clone.commit()
    clone.run("dvc", "push", "locate")
    study.run("git", "pull", "-q", clone.folder)
    study.run("dvc", "pull")
    assert "came from a co-author" in study.run("dvc", "repro", fails=True)
    assert (study.read([source]), clone.read([source])) == (edited, theirs)
    assert not is_marked_in_git(study)


def test_a_private_study_shares_its_scores_and_figures_and_no_text(make, tmp_path):
    study = make("--private")
    source = "data/private/own.csv"
    study.set({"finetune": {"tuned": {"base": "bert", "source": source, "epochs": 1}}})
    study.set({"surprisal": {"read": {"model": "bert", "source": source, "max_sentences": 5}}})
    study.set({"report.paper": {"answers": {"figure": "confusion"}}})
    study.run("dvc", "exp", "run")
    study.commit()
    study.run("dvc", "exp", "run", "--temp", "--name", "apart", "-S", "report.title=Apart")
    assert study.stages_run() == set()
    study.run("git", "init", "-q", "--bare", tmp_path / "origin.git")
    study.run("dvc", "push", "--run-cache", "--all-commits")
    study.run("dvc", "exp", "push", tmp_path / "origin.git", "apart")
    assert not marked_in_remote(tmp_path / "remote")
    assert not is_marked_in_git(study)
    # No tokens, vectors or weights either: beside the run cache, only the reports' own files.
    pushed = [path for path in (tmp_path / "remote/files").rglob("*") if path.is_file()]
    others = {path.read_bytes() for path in pushed if path.suffix != ".dir"}
    others -= set(study.contents("reports").values())
    assert [b"<title>Apart</title>" in content for content in others] == [True]

    clone = study.clone(tmp_path / "clone")
    clone.run("dvc", "pull", "--allow-missing")
    assert clone.contents("reports") == study.contents("reports")
    assert len(api.open_study(clone.folder).table("best_layers")) == 2
    assert "Private data is never pushed" in clone.run("dvc", "repro", fails=True)
    assert clone.contents("reports") == study.contents("reports")
    assert api.open_study(study.folder).table("errors")["text"].str.contains(MARK).all()


def test_naming_a_private_source_makes_an_ordinary_study_private(make, tmp_path):
    study = make()
    (study.folder / "data/private").mkdir()
    (study.folder / "data/shared/own.csv").rename(study.folder / "data/private/own.csv")
    change = "corpora.main.source=data/private/own.csv"
    output = study.run("dvc", "exp", "run", "prepare", "-S", change)
    assert "`dvc push` now sends only the report" in output
    study.commit()
    study.run("layerscope", "upgrade")
    assert study.run("git", "status", "--porcelain") == ""
    study.run("dvc", "push", "--run-cache", "--all-commits")
    assert not marked_in_remote(tmp_path / "remote")
    assert not is_marked_in_git(study)
