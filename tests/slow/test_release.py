"""The two promises: a released program keeps working, and what a release stored still opens."""

import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from pipeline.corpora.sample.grammar import generate
from pipeline.version import __version__
from tests.study import ALWAYS_RUN, ROOT, USERS_FILES, Study, made_once, offline_hub
from tests.tiny_models import save_model
from tests.unit.test_surprisal import suite_file

pytestmark = pytest.mark.slow

RELEASES = {"0.1.0": "aa7fb86"}
PARAMS = {
    "tasks.build": ["SentLen", "TreeDepth", "BShift"],
    "embed.parquet": True,
    # With nothing to choose, the linear probes are as they were.
    "probe.l2": [0.1],
    "probe.mlp": True,
    "probe.clustering": True,
    "words.models": ["bert"],
    "words.structural_rank": 8,
    "report.figures": ["svg"],
    "finetune": {"tuned": {"base": "bert", "source": "reviews.csv", "epochs": 1, "seeds": 3}},
    "surprisal": {
        "suite": {"model": "gpt2", "source": "toy.json", "suites": "all"},
        "times": {"model": "gpt2", "source": "gaze.csv", "reading_time": "TRT"},
    },
}
# By table, the columns that CHANGELOG.md lets change: when scored again, and when run again.
INTERVALS = ["ci_low", "ci_high"]
RESCORED = {
    "comparisons": ["p", "q", "significant"],
    "layer_sensitivity": ["layers_better", "layers_worse"],
}
RERUN = {
    "probes": INTERVALS,
    "best_layers": [*INTERVALS, "tied_layers", "margin_low", "margin_high"],
    "comparisons": [*INTERVALS, *RESCORED["comparisons"]],
    "layer_sensitivity": ["mean_gain", "sensitivity", *RESCORED["layer_sensitivity"]],
    "clustering": ["with_mlp"],
    "models": ["weights_sha256"],
    "reading_times": ["value", *INTERVALS],
}


def unpack(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the released commit {commit}, which this copy's history lacks")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")


def write_inputs(folder):
    sentences = [s for s in generate(600, 0) if len(s.text) < 55]
    reviews = [
        (s.text, "long" if len(s.text) > 40 else "short", ("train", "dev", "train", "test")[n % 4])
        for n, s in enumerate(sentences)
    ]
    gaze = [(n, word, len(word) + 0.5) for n, s in enumerate(sentences[:60]) for word in s.words]
    for name, rows, columns in (
        ("reviews", reviews, ["text", "label", "split"]),
        ("gaze", gaze, ["sentence_id", "word", "TRT"]),
    ):
        pd.DataFrame(rows, columns=columns).to_csv(folder / f"{name}.csv", index=False)
    suite_file(folder, "(3;%a%) < (3;%b-x%)")


@pytest.fixture(scope="session", params=RELEASES)
def version(request):
    return request.param


@pytest.fixture(scope="session")
def released(version, shared_folder, models):
    """A study with every stage, made and run by the released code."""

    def make(home):
        unpack(RELEASES[version], home / "code")
        # The released docs' examples name this model, and its layers up to 8.
        save_model("bert", home / "models/bert", layers=8)
        hub = offline_hub(home / "models", home / "hub")
        (home / "hub/models--tiny--bert").rename(
            home / "hub/models--google-bert--bert-base-uncased"
        )
        study = Study.create(home / "study", hub | {"PYTHONPATH": str(home / "code")})
        shutil.copytree(models / "gpt2", study.folder / "checkpoints/gpt2")
        write_inputs(study.folder)
        study.shrink(bert="google-bert/bert-base-uncased", gpt2="checkpoints/gpt2").set(PARAMS)
        assert study.run("layerscope", "--version").strip() == version
        study.run("dvc", "repro")
        study.commit()
        return study

    return made_once(shared_folder / f"release-{version}", make)


@pytest.fixture
def old(released, tmp_path):
    """A copy of the released study, on a machine that now has today's Layerscope."""
    return released.copy(tmp_path / "study").using(PYTHONPATH=str(ROOT))


def rebuild_report(study):
    return "".join(study.stage(name) for name in ("options", "score", "report"))


def assert_keeps(new, old, name):
    """`new` has each row of `old`."""
    keys = [column for column in old if old[column].dtype.kind != "f"]
    old, new = (
        table.astype(dict.fromkeys(keys, str))
        .assign(repeat=lambda rows: rows.groupby(keys, dropna=False).cumcount())
        .set_index([*keys, "repeat"])
        for table in (old, new)
    )
    assert old.index.isin(new.index).all(), name
    np.testing.assert_allclose(new.reindex(old.index)[old.columns], old, atol=1e-5, err_msg=name)


def without_corrections(table, name, rerun):
    """What must not change. After a rerun, that leaves out the MLP probes and PWCCA."""
    columns = (RERUN if rerun else RESCORED).get(name, [])
    if rerun and name.startswith("mlp_"):
        columns = [column for column in table if column.endswith(" w")]
    for column in {"probe", "probe_a"} & set(table) if rerun else ():
        table = table[table[column] != "mlp"]
    if rerun and name == "similarity":
        table = table[table["measure"] != "pwcca"]
    if name == "warnings":
        # The release wrote "at layers 3" of a single one.
        table = table.assign(message=table["message"].str.replace("at layers", "at layer"))
    if rerun and name == "warnings":
        table = table[~table["message"].str.startswith("The mlp probe")]
    return table.drop(columns=columns)


def assert_keeps_report(study, released, rerun):
    tables = sorted((released.folder / "reports/tables").glob("*.csv"))
    assert len(tables) >= 15
    for name in (path.stem for path in tables):
        new, old = study.table(name), released.table(name)
        assert list(new.columns[: old.shape[1]]) == list(old.columns), name
        assert len(new) >= len(old) or name == "warnings"
        assert_keeps(*(without_corrections(table, name, rerun) for table in (new, old)), name)
    assert set(released.contents("reports")) <= set(study.contents("reports"))
    before, after = (
        pd.json_normalize(json.loads((side.folder / "reports/metrics.json").read_text()))
        for side in (released, study)
    )
    assert set(before) <= set(after)
    kept = [key for key in before if not (rerun and re.search("mlp_|r2_gain", key))]
    pd.testing.assert_frame_equal(after[kept], before[kept])


def test_the_released_api_gives_the_same_answers(released, old):
    program = str(Path(__file__).with_name("released_calls.py"))
    before, after = (
        json.loads(re.search(r'\{"code".*', side.run("python", program))[0])
        for side in (released, old)
    )
    assert Path(before["code"]).is_relative_to(released.folder.parent / "code")
    assert Path(after["code"]).is_relative_to(ROOT / "pipeline")
    assert set(before["signatures"]) <= set(before["results"])
    for name, parameters in before["signatures"].items():
        positional = [entry for entry in parameters if entry[1] != "KEYWORD_ONLY"]
        now = after["signatures"][name]
        assert [entry[:2] for entry in now[: len(positional)]] == [e[:2] for e in positional]
        # An argument that was required may gain a default.
        assert all(entry in now for entry in parameters if "_empty" not in entry[2])
        assert all(entry[:2] in [own[:2] for own in now] for entry in parameters)
    gaze = before["results"]["read_corpus: options"]
    gaze["TRT"] = [list(map(float, cell)) for cell in gaze["TRT"]]
    for name, expected in before["results"].items():
        found = after["results"][name]
        if isinstance(expected, dict):
            # Dev may now choose another penalty.
            tolerance = 0.1 if name == "probe" else 1e-5
            pd.testing.assert_frame_equal(
                pd.DataFrame(found), pd.DataFrame(expected), atol=tolerance, obj=name
            )
        else:
            np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=name)


def test_the_released_docs_examples_and_commands_run(version, released, old, tmp_path):
    docs = released.folder.parent / "code/docs"
    pages = "".join(page.read_text() for page in sorted(docs.glob("*.md")))
    examples = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    assert len(examples) == 2
    # -P keeps the study's own copy of the released code off the path.
    old.run("python", "-P", "-c", "\n".join(examples))

    shown = {
        "check": [[], ["reviews.csv", "gaze.csv"]],
        "plan": [[]],
        "predict": [["tuned", "reviews.csv"]],
        "init": [[tmp_path / "new"]],
        "upgrade": [[], [old.folder, "--force"]],
    }
    assert set(re.findall(r"`layerscope (\w+)", (docs / "api.md").read_text())) == set(shown)
    shown["init"] += [
        [tmp_path / study.stem, "--study", study.stem]
        for study in (docs.parent / "pipeline/studies").glob("*.yaml")
    ]
    for command, calls in shown.items():
        for arguments in calls:
            output = old.run("layerscope", command, *arguments)
            warned = f"this study runs Layerscope {version}, not {__version__}" in output
            assert warned == (command not in ("init", "upgrade")), output
    assert "Warning: this study runs" not in old.run("layerscope", "check", "reviews.csv")


def test_a_released_checkpoint_predicts_the_same(released, old, tmp_path):
    options = ("reviews.csv", "--text-column", "text", "--device", "cpu", "-o")
    released.run("layerscope", "predict", "tuned", *options, tmp_path / "before.csv")
    old.run("layerscope", "predict", "data/models/tuned", *options, tmp_path / "after.csv")
    assert len(pd.read_csv(tmp_path / "before.csv")) > 100
    assert (tmp_path / "after.csv").read_text() == (tmp_path / "before.csv").read_text()


def test_todays_stages_read_what_the_release_stored(released, old):
    old.run("layerscope", "upgrade")
    rebuild_report(old)
    assert_keeps_report(old, released, rerun=False)
    # Each stage comes before those that would rewrite its inputs.
    for stage, output in {
        "similarity main": "results/similarity/main",
        "probe bert main word": "results/probes/main/bert.words",
        "probe tuned main": "results/probes/main/tuned",
        "embed gpt2 main": "embeddings/main/gpt2",
        "tokenize bert main word": "tokens/main/bert.words",
        "tasks main": "labels/main",
        "surprisal times": "results/surprisal/times",
    }.items():
        shutil.rmtree(old.folder / "data" / output)
        old.stage(*stage.split())
    rebuild_report(old)
    assert_keeps_report(old, released, rerun=True)


def test_a_releases_leftovers_are_told_from_the_users_files(old):
    mine = old.write(USERS_FILES)
    shutil.copytree(old.folder / "data/results/surprisal/times", old.folder / "data/results/kept")
    script = "mkdir data/results/stats && echo {} > data/results/stats/manifest.json"
    old.run("dvc", "stage", "add", "--run", "-n", "stats", "-o", "data/results/stats", script)
    mine |= old.read(["data/results/stats/manifest.json"])
    old.run("layerscope", "upgrade", "--force")
    old.set({"surprisal.times": ..., "report.draws": 101})
    assert "Removed from data/results/surprisal/times" in rebuild_report(old)
    assert not (old.folder / "data/results/surprisal/times").exists()
    assert not (old.folder / "reports/tables/reading_times.csv").exists()
    assert not list(old.folder.glob("reports/*/*.orig"))
    assert old.read(mine) == mine
    assert len(old.contents("data/results/kept")) == 3


def assert_same_weights(after, before):
    for file in ("model.safetensors", "heads.safetensors"):
        new, old = load_file(after / file), load_file(before / file)
        assert new.keys() == old.keys()
        # Softmax ignores the keys' bias, so its gradient is all rounding, which Adam scales up.
        for name in (name for name in old if not name.endswith("key.bias")):
            np.testing.assert_allclose(new[name], old[name], rtol=0, atol=1e-6, err_msg=name)


def test_an_upgraded_study_keeps_every_table(released, old):
    params, data = old.read(["params.yaml"]), old.contents("data/embeddings")
    old.run("layerscope", "upgrade")
    assert (old.read(["params.yaml"]), old.contents("data/embeddings")) == (params, data)
    old.run("dvc", "repro", "finetune@tuned")
    tuned, as_released = (side.folder / "data/models/tuned" for side in (old, released))
    assert_same_weights(tuned, as_released)
    # The weights' last bit tips float16 vectors, and probes magnify that by an amount that depends
    # on the processor. So the later stages get the very weights that the release gave them.
    shutil.rmtree(tuned)
    shutil.copytree(as_released, tuned)
    old.run("dvc", "commit", "--force", "finetune@tuned")
    assert {"embed_tuned@tuned-main", "probe_tuned@tuned-main", "report"} <= old.stages_run()
    assert old.stages_run() == ALWAYS_RUN
    assert_keeps_report(old, released, rerun=True)
    assert not list(old.folder.rglob("*.orig"))
    for listing in ("reports/.dvcignore", "data/.dvcignore"):
        assert (old.folder / listing).read_text() == (ROOT / listing).read_text()
    for name in released.contents("data/embeddings") | released.contents("data/results"):
        before, after = released.folder / name, old.folder / name
        if name.endswith(".npy"):
            np.testing.assert_allclose(np.load(after), np.load(before), rtol=2e-3, atol=1e-4)
        elif name.endswith(".parquet"):
            before, after = pd.read_parquet(before), pd.read_parquet(after)
            after = after[before.columns]
            if "probe" in before:
                # Tuned models have more baselines now.
                after = after[after["condition"].isin(before["condition"])]
                before, after = (
                    t[t["probe"] != "mlp"].reset_index(drop=True) for t in (before, after)
                )
            if name.endswith("similarity.parquet"):
                before, after = (
                    without_corrections(t, "similarity", rerun=True) for t in (before, after)
                )
            if not name.endswith("fit.parquet"):
                pd.testing.assert_frame_equal(
                    after, before, atol=1e-5, obj=name, check_categorical=False
                )
