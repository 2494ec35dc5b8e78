"""Users' files in a study, through real DVC."""

import shutil
import subprocess

import pytest

from pipeline.corpora.stored import read_corpus
from pipeline.models.stored import read_chat
from tests.study import ALWAYS_RUN, USERS_FILES
from tests.tiny_models import save_model


def test_a_source_inside_an_output_stops_the_run_with_nothing_deleted(study, models):
    shutil.copytree(models / "llama", study.folder / "data/models/mybert")
    study.write({"data/corpora/main/mine.txt": "A sentence of my own."})
    study.set({"models.mybert": {"source": "data/models/mybert"}})
    study.set({"corpora.other": {"source": "data/corpora/main/mine.txt"}})

    def stored():
        # DVC clears the copies of params that the refusing stage would write.
        return {
            path: body for path, body in study.contents("data").items() if ".options" not in path
        }

    before = stored()
    for targets in ([], ["prepare@other"], ["model@mybert"]):
        output = study.run("dvc", "repro", *targets, fails=True)
        assert "models.mybert.source: 'data/models/mybert' lies in" in output
        assert "corpora.other.source" in output
        assert stored() == before


@pytest.mark.slow
def test_a_removed_model_takes_its_own_files_and_no_others(study):
    mine = study.write(USERS_FILES | {"data/embeddings/main/gpt2/notes.txt": "Mine"})
    study.set({"models.gpt2": ...})
    output = study.run("dvc", "repro")
    assert study.read(mine) == mine
    for folder in ("data/pins", "data/embeddings/main/gpt2", "data/results/probes/main/gpt2"):
        assert f"Removed from {folder}" in output
    assert list(study.contents("data/embeddings/main/gpt2")) == list(mine)[-1:]
    assert not (study.folder / "reports/tables/comparisons.csv").exists()
    # Not taken into DVC's cache, which would make it read-only.
    assert (study.folder / "reports/figures/mine.png").stat().st_nlink == 1


@pytest.mark.slow
def test_switching_experiments_keeps_users_files_and_no_table_of_the_other(study):
    plain = study.contents("reports")
    study.run("dvc", "exp", "run", "--name", "plain", "-S", "report.title=Plain")
    study.run("dvc", "exp", "run", "--name", "with-mlp", "-S", "probe.mlp=true")
    mine = study.write(USERS_FILES)
    study.run("dvc", "exp", "apply", "plain")
    assert set(study.contents("reports")) - set(mine) == set(plain)
    study.run("git", "checkout", "HEAD", ".")
    study.run("dvc", "checkout")
    assert study.read(mine) == mine


@pytest.mark.parametrize("command", ["cp -rL", "mv"])
@pytest.mark.slow
def test_a_copied_or_moved_study_watches_its_own_files(study, models, command):
    shutil.copytree(models / "bert", study.folder / "ckpt/a")
    study.set({"models.bert.source": "ckpt/a"})
    study.run("dvc", "repro", "locate")
    pin = study.read(["data/pins/bert.json"])
    copy = type(study)(study.folder.with_name("copy"), study.environment)
    subprocess.run([*command.split(), study.folder, copy.folder], check=True)
    save_model("bert", copy.folder / "ckpt/a", seed=1)
    assert "locate" in copy.stages_run("dvc", "repro", "locate")
    assert copy.read(pin) != pin


@pytest.mark.slow
def test_a_file_added_to_a_models_folder_is_noticed(study, models):
    folder = shutil.copytree(models / "gpt2", study.folder / "ckpt/a")
    study.set({"models.gpt2.source": "ckpt/a"})
    repro = ("dvc", "repro", "model@gpt2")
    study.run(*repro)
    lock = study.read(["dvc.lock"])
    (folder / "optimizer.pt").write_text("A trainer's leftover")
    assert study.stages_run(*repro) == ALWAYS_RUN
    assert study.read(lock) == lock

    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}?")
    assert "model@gpt2" in study.stages_run(*repro)
    assert read_chat(study.folder / "data/models/gpt2").template.endswith("?")
    folder.rename(folder.with_name("moved"))
    assert "is the copy that DVC holds" in study.run(*repro)


@pytest.mark.slow
def test_a_key_that_the_run_cache_ignores_still_reruns_its_stage(study):
    study.write({"data/results/ratings.csv": "text,x1,x2,y1\nA dog.,1,2,7\n"})
    for pattern, mean in (("x*", "1.5"), ("y*", "7.0")):
        corpus = {"source": "data/results/ratings.csv", "mean_of": {"size": pattern}}
        study.set({"corpora.main": corpus})
        study.run("dvc", "repro", "prepare@main")
        (sentence,) = read_corpus(study.folder / "data/corpora/main")
        assert sentence.labels == {"size": mean}
