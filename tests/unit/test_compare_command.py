"""`layerscope compare` finds a planted change, claims none on noise, and pairs only what it can."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline.analyses.probing.scoring.versions import compare_versions
from pipeline.analyses.probing.stored import PROBE_RESULTS, probes_folder
from pipeline.commands.compare import version_lines
from pipeline.commands.revisions import Version
from pipeline.errors import layer_ranges
from pipeline.store.params import Place
from pipeline.store.results import read_results
from tests.in_process import run_stage, write_params
from tests.synthetic_results import PLACE, ROWS

DRAWS = 200
QUICK = {"baselines": [], "controls": False, "l2": [0.1]}


@pytest.fixture
def version(planted, tmp_path):
    """A function that probes planted vectors, and keeps the results as a version of the study."""

    def make(strengths, model="bert", **options):
        planted.add(model, strengths, **QUICK | options)
        folder = tmp_path / f"version_{len(planted.models)}"
        shutil.copytree(probes_folder(model, *PLACE), folder)
        return {Place(model, *PLACE): read_results(folder, PROBE_RESULTS)}

    return make


def changes(before, after):
    return compare_versions(before, after, DRAWS).table


def printed(before, after, old_params=None, new_params=None):
    versions = (
        Version("HEAD", old_params or {}, before, {}),
        Version("new", new_params or {}, after, {}),
    )
    return " ".join(
        " ".join(version_lines(*versions, compare_versions(before, after, DRAWS))).split()
    )


def test_a_score_of_folds_is_given_all_the_layers_that_they_chose(planted, version):
    before = version([0.8] * 4, "first", folds=4)
    after = version([0.8] * 4, "second", folds=4, seed=1)
    best = planted.table("best_layers", DRAWS).query("model == 'first'").iloc[0]
    layers = sorted({int(layer) for layer in best["fold_layers"].split(", ")})
    assert len(layers) > 1
    assert f"{best['value']:.1%} at {layer_ranges(layers)} " in printed(before, after)


def test_the_test_is_that_of_the_report_for_two_models(planted, version):
    before = version([0, 0.5, 0.55], "first")
    after = version([0, 1, 1.05], "second", seed=1)
    report = planted.table("comparisons", DRAWS).query("scope == 'best'").iloc[0]
    row = changes(before, after).iloc[0]
    assert (row.model_before, row.model_after, row.verdict) == ("first", "second", "better")
    assert (row.layer_before, row.layer_after) == (f"{report.layer_b:.0f}", f"{report.layer_a:.0f}")
    columns = ["difference", "ci_low", "ci_high", "p", "q", "examples"]
    assert row[columns].tolist() == pytest.approx(report[columns].tolist())
    assert changes(after, before).iloc[0].verdict == "worse"


def test_equal_versions_are_not_said_to_differ(version):
    first = version([0, 0.7, 0.7])
    others = [version([0, 0.7, 0.7], seed=seed) for seed in (1, 2, 3)]
    assert [changes(first, other).iloc[0].verdict for other in others] == ["unclear"] * 3
    assert "The results are identical on Planted." in printed(first, version([0, 0.7, 0.7]))


def test_p_values_are_corrected_over_the_tasks(planted, version):
    random = np.random.default_rng(0)
    noise = {f"Noise{number}": random.integers(2, size=len(ROWS)) for number in range(3)}
    planted.set_tasks({"Planted": ROWS % 2, **noise})
    table = changes(version([0, 0.3]), version([0, 1], seed=1)).set_index("task")
    assert table["verdict"].to_dict() == {"Planted": "better"} | dict.fromkeys(noise, "unclear")
    assert table["q"]["Planted"] == pytest.approx(4 * table["p"]["Planted"], rel=1e-6, abs=0)


def test_a_new_pooling_and_a_new_probe_are_compared_with_what_was_there(version):
    before = version([0, 0.3], pooling="cls")
    after = version([0, 1], pooling="mean", kinds=["mass_mean"])
    params = [{"embed": {"pooling": ["cls"]}}, {"embed": {"pooling": "mean", "system": "a\x1b b"}}]
    text = printed(before, after, *params)
    assert r'embed.pooling: [cls] -> mean embed.system: (not set) -> "a\u001b b"' in text
    assert "bert (cls) -> bert (mean) on main" in text
    assert "bert (cls) -> bert (mean, mass-mean probe) on main" in text
    assert text.count("better") == 2


def test_rows_that_one_model_dropped_are_left_out_on_both_sides(planted, version):
    before = version([0, 1], "first")
    after = version([0, 1], "second", skip=100, seed=1)
    report = planted.table("comparisons", DRAWS).query("scope == 'best'").iloc[0]
    row = changes(before, after).iloc[0]
    assert (row.examples, row.difference) == (200, pytest.approx(report.difference))
    assert "there were 300 test rows and are now 200" in printed(before, after)


def test_examples_are_matched_by_their_texts_and_not_by_their_numbers(version):
    before = version([0, 1])
    after = version([0, 1])
    (results,) = after.values()
    prefix = results.manifest.tasks[0].file
    order = np.random.default_rng(0).permutation(300)
    examples = results.table(f"{prefix}_examples").iloc[order]
    examples.assign(row=range(300), sentence=range(300)).to_parquet(
        results.folder / f"{prefix}_examples.parquet", index=False
    )
    predictions = results.table(f"{prefix}_predictions").iloc[[*order, *(300 + order)]]
    predictions.to_parquet(results.folder / f"{prefix}_predictions.parquet", index=False)
    assert changes(before, after).iloc[0].verdict == "identical"


def test_other_labels_or_other_rows_are_not_paired(planted, version):
    before = version([0, 1])
    planted.set_task("Planted", labels=np.where(ROWS < 7, 1 - ROWS % 2, ROWS % 2))
    relabelled = version([0, 1])
    assert "No pairing is possible on Planted: the labels differ on 7 of 300 test rows." in printed(
        before, relabelled
    )
    assert changes(before, relabelled)[["difference", "p"]].isna().all(axis=None)
    planted.set_task("Planted", sizes=(400, 200, 400))
    moved = version([0, 1], skip=100)
    assert "the test rows differ (300 before, 300 after, 200 in both)" in printed(before, moved)
    planted.set_task("Renamed")
    text = printed(before, version([0, 1]))
    assert "Probed only before, and not compared: Planted of main." in text
    assert "Probed only after, and not compared: Renamed of main." in text


@pytest.mark.slow
def test_words_and_trees_are_paired_when_the_metric_and_the_subwords_change(here, models):
    Path("sample.yaml").write_text("generator: {sentences: 300}\n")
    study = {
        "models": {"bert": {"source": str(models / "bert")}},
        "corpora": {"main": {"source": "sample.yaml"}},
        "tasks.build": "none",
        "embed.layers": [1],
        "words.models": ["bert"],
        "words.tasks": ["upos"],
        "words.structural_rank": 4,
        "words.max_words": 1200,
        "probe.folds": 0,
        "probe.seeds": 1,
    } | {f"probe.{key}": value for key, value in QUICK.items()}
    versions = []
    for subword, metric in (("first", "macro_f1"), ("last", "accuracy")):
        write_params(study | {"words.subword": subword, "probe.metric": metric})
        run_stage("locate")
        run_stage("model", "bert")
        run_stage("prepare", "main")
        for stage in ("tokenize", "embed", "probe"):
            run_stage(stage, "bert", "main", "word")
        folder = shutil.copytree(probes_folder("bert", "main", "word"), here / subword)
        versions.append({Place("bert", "main", "word"): read_results(folder, PROBE_RESULTS)})
    table = changes(*versions)
    metrics = {"upos": "macro_f1", "tree_distance": "uuas", "word_depth": "root_accuracy"}
    assert dict(zip(table["task"], table["metric"], strict=True)) == metrics
    assert table["p"].notna().all()
    assert "bert (first) -> bert (last) on the words of main" in printed(*versions)
