"""The commands `init`, `upgrade` and `plan` on real studies, and the check of params."""

import json

import pytest

from pipeline.stages.preflight import check_params
from pipeline.store.fingerprint import file_digest
from pipeline.store.params import read_params
from pipeline.studies.project import study_names, study_params
from pipeline.studies.record import RECORD
from tests.study import ROOT, Study


@pytest.fixture(scope="module")
def just_made(tmp_path_factory):
    return Study.create(tmp_path_factory.mktemp("just_made") / "study", name="treebank")


@pytest.fixture
def fresh(just_made, tmp_path):
    """A study that has just been made, and has never run."""
    return just_made.copy(tmp_path / "study")


def test_init_makes_a_committed_study_and_never_overwrites(fresh):
    assert fresh.run("git", "rev-list", "--count", "HEAD").strip() == "1"
    assert fresh.run("git", "status", "--porcelain") == ""
    assert "probe_words@bert-main" in fresh.run("dvc", "stage", "list", "--name-only")
    params = read_params(fresh.folder / "params.yaml")
    assert params["corpora"]["main"]["source"].endswith("ewt.yaml")
    assert "not an empty folder" in fresh.run("layerscope", "init", ".", fails=True)
    message = fresh.run("layerscope", "init", "x", "--study", "compas", fails=True)
    assert "Did you mean 'compass'" in message


@pytest.mark.parametrize("name", study_names())
def test_every_study_is_valid(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    # The round trip turns the YAML library's own types into plain ones.
    params = json.loads(json.dumps(study_params(name)))
    assert check_params(params) is None


@pytest.mark.parametrize(
    ("section", "values", "message"),
    [
        ("models", {"My-Model": {"source": "x"}}, "models.My-Model: a name"),
        ("models", {"size": {"source": "x"}}, "models.size: a name"),
        ("finetune", None, "finetune: must hold"),
        ("porbe", {}, "Did you mean 'probe'"),
        (
            "probe",
            {"training": {"widht": 3}},
            "probe.training.widht: unknown key. Did you mean 'width'",
        ),
        ("embed", {"pooling": "avg"}, "embed.pooling: .*'avg'"),
        ("words", {"models": ["brt"], "kinds": []}, "words.models: no model 'brt'"),
    ],
)
def test_bad_params_are_named(section, values, message, monkeypatch):
    monkeypatch.chdir(ROOT)
    params = read_params(ROOT / "pipeline/studies/sample.yaml")
    with pytest.raises(ValueError, match=message):
        check_params(params | {section: values})


def test_upgrade_keeps_params_and_asks_before_replacing_edits(fresh):
    record = json.loads((fresh.folder / RECORD).read_text())
    for name in ("pipeline/errors.py", "pipeline/api.py", "pipeline/gone.py"):
        (fresh.folder / name).write_text("# an older release\n")
        record["files"][name] = file_digest(fresh.folder / name)
    (fresh.folder / RECORD).write_text(json.dumps(record | {"layerscope": "0.0.1"}))
    (fresh.folder / "pipeline/api.py").write_text("# my edit\n")
    fresh.set({"probe.folds": 4})
    before = fresh.contents("pipeline")
    assert "runs Layerscope 0.0.1" in fresh.run("layerscope", "check", "data/sources/sample.yaml")
    assert "You edited pipeline/api.py," in fresh.run("layerscope", "upgrade", fails=True)
    assert fresh.contents("pipeline") == before

    fresh.run("layerscope", "upgrade", "--force")
    assert (fresh.folder / "pipeline/api.py.orig").read_text() == "# my edit\n"
    current_code = (ROOT / "pipeline/errors.py").read_text()
    assert (fresh.folder / "pipeline/errors.py").read_text() == current_code
    assert not (fresh.folder / "pipeline/gone.py").exists()
    assert read_params(fresh.folder / "params.yaml")["probe"]["folds"] == 4

    (fresh.folder / RECORD).write_text(json.dumps(record | {"layerscope": "99.0"}))
    assert "newer" in fresh.run("layerscope", "upgrade", fails=True)


def test_git_never_merges_two_locks_line_by_line(fresh):
    """Line by line, the lock would say that the new labels gave the old labels' scores."""
    lock = "labels: {}\n" + "\n" * 9 + "scores: {}\n"
    fresh.write({".gitattributes": "* text=auto eol=lf\n*.bin binary\n"})
    fresh.run("layerscope", "upgrade")
    assert fresh.read([".gitattributes"])[".gitattributes"].endswith("*.bin binary\n")

    def commit_lock(labels, scores):
        fresh.write({"dvc.lock": lock.format(labels, scores)})
        fresh.commit()

    commit_lock(labels="a", scores="a")
    fresh.run("git", "switch", "-qc", "one")
    commit_lock(labels="b", scores="a")
    fresh.run("git", "switch", "-qc", "two", "HEAD~")
    commit_lock(labels="a", scores="b")
    assert "conflict in dvc.lock" in fresh.run("git", "merge", "one", fails=True)
    assert fresh.read(["dvc.lock"]) == {"dvc.lock": lock.format("a", "b")}


def test_upgrade_never_hands_a_folder_of_the_users_to_dvc(fresh):
    record = json.loads((fresh.folder / RECORD).read_text())
    del record["files"]["data/derived/README.md"]
    fresh.write({RECORD: json.dumps(record), "data/derived/models/mine.bin": "The only copy"})
    before = fresh.contents("data")
    assert "data/derived holds files of yours" in fresh.run("layerscope", "upgrade", fails=True)
    assert fresh.contents("data") == before


def test_plan_counts_what_the_run_then_does(finished):
    manifest = finished.folder / "data/derived/tokens/main/bert/manifest.json"
    counts = json.loads(manifest.read_text())["counts"]
    plan_lines = finished.run("layerscope", "plan").splitlines()
    line = next(line for line in plan_lines if line.lstrip().startswith("bert"))
    assert f"{counts['sentences']:,}" in line
    assert f"{counts['tokens']:,}" in line
