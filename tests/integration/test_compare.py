"""`layerscope compare` on real DVC experiments, and the lines with which a run ends."""

import shutil

import pandas as pd
import pytest

from pipeline.store.dvc_cache import cached_file, path_md5

PROBES = "data/derived/results/probes/main/bert"


@pytest.mark.slow
def test_an_experiment_is_compared_without_touching_the_workspace(study):
    assert "results are identical on SentLen and Tense" in study.run("layerscope", "compare")
    output = study.run("dvc", "exp", "run", "--temp", "-n", "max", "-S", "+models.bert.pooling=max")
    assert "\nThe sample corpus is generated." in output
    assert "Loading weights" not in output

    before = study.contents("data/derived/results") | study.contents("reports")
    shown = study.run("layerscope", "compare", "HEAD", "max", "-o", "../changes.csv")
    assert "models.bert.pooling: (not set) -> max" in shown
    assert "bert (mean) -> bert (max) on main" in shown
    assert not study.run("git", "status", "--porcelain")
    assert study.contents("data/derived/results") | study.contents("reports") == before

    changes = pd.read_csv(study.folder.parent / "changes.csv")
    assert set(changes.query("model_after == 'gpt2'")["verdict"]) == {"identical"}
    changed = changes.query("pooling_before == 'mean' and pooling_after == 'max'")
    reported = study.table("best_layers").query("model == 'bert' and pooling == 'mean'")
    reported = reported.query("probe == 'linear'")
    assert changed["value_before"].tolist() == pytest.approx(reported["value"].tolist())

    assert "Did you mean 'max'?" in study.run("layerscope", "compare", "HEAD", "maxx", fails=True)
    assert "no dvc.lock" in study.run("layerscope", "compare", "HEAD~1", fails=True)
    study.set({"probe.l2": [1.0]})
    assert "`probe` has changed" in study.run("layerscope", "compare", fails=True)
    cache = study.folder / ".dvc/cache"
    shutil.rmtree(cached_file(cache, path_md5(study.folder / PROBES)).parent)
    assert "HEAD are not in DVC's cache" in study.run("layerscope", "compare", "--all", fails=True)


@pytest.mark.slow
def test_findings_repeats_the_last_lines_of_a_run(study):
    findings = study.run("layerscope", "findings")
    assert findings.endswith("\nThe report is reports/index.html\n")
    assert study.stage("report").strip().endswith(findings.strip())
