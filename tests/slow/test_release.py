"""A program of the first release keeps working, and today's stages read what it stored."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.store.migrations import current_place
from pipeline.version import __version__
from tests.releases import released_study
from tests.study import ROOT

pytestmark = pytest.mark.slow

VERSION = "0.1.0"
# By table, the columns that CHANGELOG.md lets change: when scored again, and when run again.
INTERVALS = ["ci_low", "ci_high"]
RESCORED = {
    "best_layers": ["margin_low", "margin_high"],
    "comparisons": ["p", "q", "significant"],
    "layer_sensitivity": ["layers_better", "layers_worse"],
}
RERUN = {"models": ["weights_sha256"], "reading_times": ["value"]}
# Probes are now fitted to dev too, so a rerun moves all that these tables hold.
REFITTED = ("probes", "best_layers", "comparisons", "layer_sensitivity", "clustering", "mlp_")


@pytest.fixture(scope="session")
def released(shared_folder, models):
    return released_study(VERSION, shared_folder, models)


@pytest.fixture
def old(released, tmp_path):
    """A copy of the released study, on a machine that now has today's Layerscope."""
    return released.copy(tmp_path / "study").using(PYTHONPATH=str(ROOT))


def rebuild_report(study):
    return "".join(study.stage(name) for name in ("score", "report"))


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
    """What must not change. After a rerun, that leaves out PWCCA."""
    columns = [*INTERVALS, *RESCORED.get(name, []), *(RERUN.get(name, []) if rerun else [])]
    if rerun and name == "similarity":
        table = table[table["measure"] != "pwcca"]
    if name == "warnings":
        # The release wrote "at layers 3" of a single one.
        messages = table["message"].str.replace("at layers", "at layer")
        table = table.assign(message=messages.mask(table["kind"] == "few test rows", ""))
    if rerun and name == "warnings":
        table = table[~table["kind"].isin(["collapsed", "not converged"])]
    return table.drop(columns=columns, errors="ignore")


def assert_refitted_alike(new, old):
    """Of probes.csv. Each score is still there, and near the release's."""
    keys = [column for column in old if old[column].dtype.kind != "f"]
    both = old.merge(new, on=keys).query("metric == 'accuracy' and condition == 'task'")
    assert len(both) == len(old.query("metric == 'accuracy' and condition == 'task'"))
    assert (both["value_x"] - both["value_y"]).abs().mean() < 0.05


def assert_keeps_report(study, released, rerun):
    tables = sorted((released.folder / "reports/tables").glob("*.csv"))
    assert len(tables) >= 15
    for path in tables:
        name = path.stem
        new, old = study.table(name), pd.read_csv(path)
        assert list(new.columns[: old.shape[1]]) == list(old.columns), name
        assert len(new) >= len(old) or name == "warnings"
        if rerun and name == "probes":
            assert_refitted_alike(new, old)
        if rerun and name.startswith(REFITTED):
            continue
        if name.startswith("mlp_"):
            # The release wrote a fraction as a rounded percentage with its spread: 84.60±0.12.
            for column in old.columns[1:]:
                old[column] = old[column].astype(str).str.partition("±")[0].astype(float)
                new[column] = [float(f"{100 * value:.2f}") for value in new[column]]
        if name == "warnings":
            old = old[old["kind"] != "few neurons"]
        assert_keeps(*(without_corrections(table, name, rerun) for table in (new, old)), name)
    assert set(map(current_place, released.contents("reports"))) <= set(study.contents("reports"))
    before, after = (
        pd.json_normalize(json.loads((side.folder / "reports/metrics.json").read_text()))
        for side in (released, study)
    )
    assert set(before) <= set(after)
    kept = [
        key
        for key in before
        if not (
            rerun and re.search("accuracy|mlp_|r2_gain", key) and not key.startswith("finetune")
        )
    ]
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
            # The linear probe is now fitted to dev too, perhaps with another penalty.
            tolerance = 0.1 if name == "probe" else 1e-5
            found, expected = pd.DataFrame(found), pd.DataFrame(expected)
            # New columns come after those of the release.
            found = found.iloc[:, : expected.shape[1]]
            if name.startswith("probe"):
                found, expected = (table.drop(columns=INTERVALS) for table in (found, expected))
            pd.testing.assert_frame_equal(found, expected, atol=tolerance, obj=name)
        else:
            np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=name)


def test_the_released_docs_examples_and_commands_run(released, old, tmp_path):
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
            warned = f"this study runs Layerscope {VERSION}, not {__version__}" in output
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
    old.stage("locate")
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
        shutil.rmtree(old.folder / "data/derived" / output)
        old.stage(*stage.split())
    rebuild_report(old)
    assert_keeps_report(old, released, rerun=True)
