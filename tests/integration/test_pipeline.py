"""Only what changed is recomputed, with real DVC."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.tasks.names import SENTEVAL_TASKS
from tests.study import ALWAYS_RUN, USERS_FILES
from tests.tiny_models import save_model

PROBE_KEYS = "model corpus task unit site pooling protocol probe condition layer metric".split()


def test_the_tables_are_whole_and_follow_from_the_predictions(finished):
    probes = finished.table("probes")
    assert list(probes.columns[:14]) == [*PROBE_KEYS, "value", "ci_low", "ci_high"]
    assert not probes.duplicated(PROBE_KEYS).any()
    assert set(probes["condition"]) == {
        *"task control majority length bag_of_words surface".split()
    }
    scores = probes.query("condition == 'task' and metric == 'accuracy'")
    assert list(scores["task"].unique()) == list(SENTEVAL_TASKS)
    assert len(scores) == 3 * 10 * 3
    assert set(zip(scores["model"], scores["pooling"], strict=True)) == {
        ("bert", "cls"),
        ("bert", "mean"),
        ("gpt2", "mean"),
    }

    predictions = pd.read_parquet(
        finished.folder / "data/derived/results/probes/main/gpt2/task_00_predictions.parquet"
    )
    predictions = predictions.query("condition == 'task'")
    correct = (predictions["gold"].astype(str) == predictions["predicted"].astype(str)).groupby(
        predictions["layer"]
    )
    assert list(scores.query("model == 'gpt2' and task == 'SentLen'")["value"]) == pytest.approx(
        list(correct.mean())
    )
    assert "SOMO" not in set(
        finished.table("warnings").query("kind != 'few test rows'").query("model.isna()")["task"]
    )
    assert "is generated" in (finished.folder / "reports/index.html").read_text()
    assert set(json.loads(finished.run("dvc", "metrics", "show", "--json"))[""]["data"]) == {
        "reports/metrics.json"
    }


def test_the_dump_and_similarity_equal_the_apis(finished, models):
    vectors = {}
    for name in ("bert", "gpt2"):
        folder = finished.folder / "data/derived/embeddings/main" / name
        texts = pd.read_parquet(folder / "index.parquet")["text"]
        assert texts.is_unique
        vectors[name] = np.load(folder / "mean_02.npy")
        np.testing.assert_allclose(
            vectors[name], api.embed(models / name, texts, pooling="mean")[2], rtol=1e-3, atol=1e-4
        )
    rows = pd.read_parquet(finished.folder / "data/derived/labels/main/natural.parquet")["row"]
    cells = finished.table("similarity").query("condition == 'observed'")
    assert len(cells) == 2 * 4 * 6 * 6
    for cell in cells.query("layer_a == 2 and layer_b == 2").itertuples():
        name, _, form = cell.measure.partition("_")
        expected = getattr(api, name)(
            vectors[cell.model_a][rows], vectors[cell.model_b][rows], standardise=bool(form)
        )
        assert cell.value == pytest.approx(expected, abs=1e-6)


def edit_code(study, *names):
    for name in names:
        with (study.folder / "pipeline" / name).open("a") as code:
            code.write("# edited\n")


def test_a_second_run_and_changes_to_the_runtime_or_its_code_run_nothing(study):
    edit_code(study, "runtime/jobs.py", "runtime/progress.py", "store/migrations.py")
    edit_code(study, "stages/preflight.py", "notebook/study.py")
    study.set({"runtime.batch_tokens": 77})
    assert study.stages_run() == set()
    assert "up to date" in study.run("dvc", "status")
    study.run("dvc", "plots", "show")
    assert "SentLen" in (study.folder / "dvc_plots/index.html").read_text()


def test_the_mlp_reruns_only_probes_and_report(study):
    mine = study.write(USERS_FILES)
    ran = study.stages_run(
        "dvc", "exp", "run", "-S", "probe.mlp=true", "-S", "probe.clustering=true"
    )
    assert study.read(mine) == mine
    assert ran == {"locate", "probe@bert-main", "probe@gpt2-main", "report"}
    assert set(study.table("probes")["probe"]) == {"linear", "mlp"}
    assert len(study.table("mlp_main_sentence_bert_cls_semantic").columns) == 1 + 2 * 5
    assert set(study.table("clustering")["reading"]) == {"classes", "task identity"}


def test_editing_report_code_reruns_only_the_report_which_gives_the_same_bytes(study):
    before = study.contents("reports")
    edit_code(study, "report/charts.py")
    # DVC does not see the order of keys, so it may not matter.
    study.set({"models": {name: {"source": f"tiny/{name}"} for name in ("gpt2", "bert")}})
    assert study.stages_run() == {"report"}
    assert study.contents("reports") == before


@pytest.mark.slow
def test_an_entry_for_the_paper_reruns_only_itself_and_spares_the_manuscript(study, tmp_path):
    mine = study.write({"reports/paper/main.tex": "The only copy"})
    entries = {
        "curves": {"figure": "scores", "labels": {"bert": "B"}},
        "best": {"table": "best_layers"},
    }
    study.set({"report.paper": entries})
    always = {"locate", "report"}
    assert study.stages_run("dvc", "exp", "run") == always | {"paper@curves", "paper@best"}
    ran = study.stages_run("dvc", "exp", "run", "-S", "report.paper.curves.labels.bert=BERT")
    assert ran == always | {"paper@curves"}
    assert ">BERT (cls)<" in (study.folder / "reports/generated/paper/curves.svg").read_text()
    # The run cache is blind to a key of this name.
    study.set(
        {"report.paper.curves.labels": {"bert": "BERT", "size": "A"}, "report.paper.best": ...}
    )
    assert study.stages_run() == always | {"paper@curves"}
    assert not list(study.folder.glob("reports/generated/paper/best.*"))
    assert study.read(mine) == mine

    study.run("dvc", "remote", "add", "-d", "shared", str(tmp_path / "remote"))
    study.commit()
    study.run("dvc", "push")
    clone = study.clone(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.contents("reports/generated/paper") == study.contents("reports/generated/paper")


@pytest.mark.slow
def test_a_title_is_not_scored_again_but_the_draws_are(study):
    study.set({"report.title": "Another"})
    edit_code(study, "analyses/probing/presentation/findings.py", "report/charts.py")
    assert "reused 1 of 1 sets of scores" in study.run("dvc", "repro")
    edit_code(study, "analyses/probing/scoring/best_layers.py")
    assert "1 of 1 sets of scores" not in study.run("dvc", "repro")
    study.set({"report.draws": 1000})
    assert "1 of 1 sets of scores" not in study.run("dvc", "repro")
    assert (
        json.loads((study.folder / "data/derived/scores/manifest.json").read_text())["draws"]
        == 1000
    )


@pytest.mark.slow
def test_a_local_model_is_added_watched_and_removed(study, models, tmp_path):
    folder = shutil.copytree(models / "llama", tmp_path / "checkpoint")
    own = {"model@mine", "tokenize@mine-main", "embed@mine-main", "probe@mine-main"}
    shared = ALWAYS_RUN | {"similarity@main", "report"}
    study.set({"models.mine": {"source": str(folder)}})
    assert study.stages_run() == own | shared
    assert study.stages_run() == ALWAYS_RUN

    before = study.table("models").set_index("model")["weights_sha256"]["mine"]
    save_model("llama", folder, seed=1)
    assert study.stages_run() == own | shared
    assert study.table("models").set_index("model")["weights_sha256"]["mine"] != before

    study.set({"models.gpt2": ...})
    assert study.stages_run() == shared
    assert (
        set(study.table("probes")["model"])
        == set(study.table("similarity")["model_a"])
        == {"bert", "mine"}
    )
    assert not (study.folder / "data/derived/embeddings/main/gpt2").exists()

    # A co-author has the results but not the folder.
    study.run("dvc", "remote", "add", "-d", "shared", str(tmp_path / "remote"))
    study.commit()
    study.run("dvc", "push")
    shutil.rmtree(folder)
    clone = study.clone(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.stages_run() == {"locate"}


def test_a_second_clone_recomputes_nothing(study, tmp_path):
    study.run("dvc", "remote", "add", "-d", "shared", str(tmp_path / "remote"))
    study.commit()
    study.run("dvc", "push")
    clone = study.clone(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert clone.stages_run() == set()
    assert clone.contents("reports") == study.contents("reports")
    assert clone.run("git", "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probe.mpl": True}, "probe.mpl: unknown key. Did you mean 'mlp'?"),
        ({"probe.tasks": ["SentLn"]}, "Did you mean 'SentLen'?"),
        (
            {"models.other": {"source": "tiny/nothing"}},
            "models.other.source: The model 'tiny/nothing'",
        ),
        ({"corpora.main.source": "broken.conllu"}, "broken.conllu, line 2: expected 10"),
    ],
)
def test_slips_stop_the_run_before_any_model_is_loaded(study, changes, message):
    (study.folder / "broken.conllu").write_text("# text = a\n1\ta\n")
    study.set(changes | {"tokenize.bos": False})
    output = study.run("dvc", "repro", fails=True)
    assert message in output
    assert "stage 'embed" not in output
