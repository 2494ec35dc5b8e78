import pandas as pd
import pytest

from pipeline.report.build import build_report
from pipeline.report.probe_tables import probe_tables
from pipeline.report.settings import ReportSettings
from tests.synthetic_results import probed, study_of


def test_findings_name_the_planted_layer_and_the_better_model(tmp_path):
    study = study_of(
        weak=probed([0, 0.2, 0.2, 0.2], "a"), strong=probed([0, 0.3, 2, 0.3], "b", seed=1)
    )
    build_report(study, ReportSettings(), tmp_path)
    page = (tmp_path / "index.html").read_text()
    assert "Planted peaks at layer 2 with accuracy" in page
    assert "points above the best baseline" in page
    assert "strong (mean) beats weak (mean) on Planted, and trails it on no task" in page
    tests = pd.read_csv(tmp_path / "tables/comparisons.csv").query("scope == 'layer'")
    assert list(tests.loc[tests["significant"], "layer_a"]) == [2]
    mean = pd.read_csv(tmp_path / "tables/comparisons.csv").query("scope == 'mean'")
    assert mean["difference"].item() == pytest.approx(tests["difference"][1:].mean(), abs=1e-6)
    assert (tmp_path / "figures/main_sentence_scores.pdf").read_bytes().startswith(b"%PDF")
    assert "Planted" in (tmp_path / "figures/main_sentence_scores.svg").read_text()


def test_models_are_compared_only_on_examples_that_both_have():
    tables = probe_tables(
        study_of(whole=probed([0.5, 1], "a"), partial=probed([0.5, 1], "b", skip=150)), 200
    )
    assert (tables["comparisons"][["difference", "ci_low", "ci_high"]] == 0).all(axis=None)


def test_results_from_different_versions_of_a_task_are_refused():
    stale = probed([0, 1], "b")
    stale.about["tasks"][0]["examples"]["test"] = 60
    with pytest.raises(ValueError, match="different Planted data"):
        probe_tables(study_of(fresh=probed([0, 1], "a"), stale=stale), 100)


def test_doubtful_results_are_flagged():
    stuck = probed(
        [0, 0],
        "same",
        skip=150,
        protocol="paper",
        training={"rate": 1e-9, "max_epochs": 1, "patience": 9},
    )
    stuck.tables["t_predictions"].loc[:, "predicted"] = "0"
    kinds = set(probe_tables(study_of(a=stuck, b=probed([1, 1], "same")), 100)["warnings"]["kind"])
    assert kinds == {"collapsed", "not converged", "few test rows", "identical weights"}
    assert probe_tables(study_of(a=probed([1, 1], "a")), 100)["warnings"].empty


def test_users_text_stays_text(tmp_path):
    name = "=1+1 </script><b>50% & a_b"
    build_report(
        study_of(a=probed([0, 1], "a", task=name)), ReportSettings(title=name, figures=[]), tmp_path
    )
    assert "<b>50%" not in (tmp_path / "index.html").read_text()
    assert set(pd.read_csv(tmp_path / "tables/probes.csv")["task"]) == {f"'{name}"}
    assert r"\textless{}b\textgreater{}50\% \& a\_b" in (tmp_path / "tables/tasks.tex").read_text()
