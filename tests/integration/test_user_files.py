"""Users' files in a study, through real DVC."""

import shutil
import subprocess

import pytest

from pipeline.corpora.stored import read_corpus
from pipeline.models.stored import read_chat
from tests.study import ALWAYS_RUN, USERS_FILES
from tests.tiny_models import save_model


def test_a_source_inside_an_output_stops_the_run_with_nothing_deleted(study, models):
    shutil.copytree(models / "llama", study.folder / "data/derived/models/mybert")
    study.set({"models.mybert": {"source": "data/derived/models/mybert"}})
    before = study.contents("data")
    output = study.run("dvc", "repro", "model@mybert", fails=True)
    assert "models.mybert.source: 'data/derived/models/mybert' lies in" in output
    assert study.contents("data") == before


def test_no_name_in_params_reaches_a_shell(study):
    notes = study.write({"notes": "The only copy"})
    entry = {"concept": "tense", "source": "notes", "mean_of": {"rating $(touch x)": "r*"}}
    concept = {"model": "gpt2", "corpus": "main", "task": "Tense"}
    study.set({"concepts": {"tense": concept, "a;touch y": concept}})
    study.set({"interventions": {"steer>notes": entry}})
    output = study.run("dvc", "repro", "--single-item", "--ignore-errors", "locate", "erase")
    assert "interventions.steer>notes: a name starts with a-z" in output
    assert "Error in erase@a;touch y" in output
    assert study.read(notes) == notes
    assert not list(study.folder.glob("[xy]"))


@pytest.mark.slow
def test_no_documented_command_changes_a_file_at_a_former_output(study, models, tmp_path):
    shutil.copytree(models / "llama", study.folder / "data/models/mine")
    hidden = ["data/.options/mine.json", "data/.scores/mine.csv", "data/.scratch/mine.txt"]
    namesakes = ["data/pins/bert.json", "reports/paper/curves.pdf", "reports/tables/probes.csv"]
    mine = study.write(USERS_FILES | dict.fromkeys([*hidden, *namesakes], "Mine too\r\n"))
    checkpoint = study.contents("data/models/mine")

    def run(line, fails=False):
        study.run(*line.split(), fails=fails)
        assert study.read(mine) == mine, line
        assert study.contents("data/models/mine") == checkpoint, line

    study.set({"probe.tasks": ["Tense"], "similarity.measures": [], "models.gpt2": ...})
    run(f"dvc remote add --default lab {tmp_path / 'remote'}")
    run("dvc exp run --name first -S +models.mine.source=data/models/mine")
    run("dvc exp run -S +report.paper.curves.figure=scores -S ~models.mine")
    run("dvc exp run -S +probe.nonsense=1", fails=True)
    study.set({"probe.nonsense": ...})
    run("dvc exp run --temp --name titled -S report.title=Titled")
    run("dvc exp apply titled")
    run("dvc exp show --only-changed --no-pager")
    for command in ("check", "clear", "upgrade"):
        run(f"layerscope {command}")
    run("git add -A")
    run("git commit -qm Results")

    # The way that the docs give to keep an experiment.
    assert "data/models/mine" in study.run("dvc", "params", "diff", "HEAD", "first")
    study.set({"models.mine": {"source": "data/models/mine"}})
    assert not {"embed@mine-main", "probe@mine-main"} & study.stages_run()
    assert "mine" in set(study.table("probes")["model"])
    run("git commit -qam Kept")

    # Nothing was pushed, so these find nothing to fetch.
    shutil.rmtree(study.folder / ".dvc/cache")
    shutil.rmtree(study.folder / "reports/generated/tables")
    run("dvc pull", fails=True)
    run("dvc pull --force report", fails=True)
    run("dvc checkout --force", fails=True)
    run("dvc gc --workspace --force")


@pytest.mark.slow
def test_params_edited_during_an_experiment_are_not_committed_with_it(study):
    """The edit is to a key of a stage that is over, and falls between two stages."""
    edit = "sed -i s/float16/float32/ params.yaml && echo edited > data/derived/results/edited"
    pipeline = (study.folder / "dvc.yaml").read_text()
    stage = f"  edit:\n    cmd: {edit}\n    deps: [data/derived/embeddings]\n"
    stage += "    outs: [data/derived/results/edited]\n"
    study.write({"dvc.yaml": pipeline.replace("\n  report:\n", f"\n{stage}  report:\n")})
    output = study.run("dvc", "exp", "run", "-S", "report.title=Edited", fails=True)
    assert "`embed` in params.yaml changed while the experiment ran" in output
    assert study.run("dvc", "exp", "list").strip() == ""
    assert "dtype: float32" in study.read(["params.yaml"])["params.yaml"]


@pytest.mark.parametrize("command", ["cp -rL", "mv"])
@pytest.mark.slow
def test_a_copied_or_moved_study_watches_its_own_files(study, models, command):
    shutil.copytree(models / "bert", study.folder / "ckpt/a")
    study.set({"models.bert.source": "ckpt/a"})
    study.run("dvc", "repro", "locate")
    pin = study.read(["data/derived/pins/bert.json"])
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
    assert "always_changed: true" in study.read(["dvc.yaml"])["dvc.yaml"]
    lock = study.read(["dvc.lock"])
    (folder / "optimizer.pt").write_text("A trainer's leftover")
    assert study.stages_run(*repro) == ALWAYS_RUN
    assert study.read(lock) == lock

    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}?")
    assert "model@gpt2" in study.stages_run(*repro)
    assert read_chat(study.folder / "data/derived/models/gpt2").template.endswith("?")
    folder.rename(folder.with_name("moved"))
    assert "is the copy that DVC holds" in study.run(*repro)


@pytest.mark.slow
def test_a_key_that_the_run_cache_ignores_still_reruns_its_stage(study):
    rows = "".join(f"Dog {n}.,{n},{n + 1},{n + 7}\n" for n in range(60))
    study.write({"data/results/ratings.csv": f"text,x1,x2,y1\n{rows}"})
    for pattern, mean in (("x*", "0.5"), ("y*", "7.0")):
        corpus = {"source": "data/results/ratings.csv", "mean_of": {"size": pattern}}
        study.set({"corpora.main": corpus})
        study.run("dvc", "repro", "prepare@main")
        first, *_ = read_corpus(study.folder / "data/derived/corpora/main")
        assert first.labels == {"size": mean}
