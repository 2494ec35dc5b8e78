from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.synthetic_results import ROWS, PlantedStudy


def test_findings_name_the_planted_layer_and_the_better_model(planted):
    planted.add("faint", [0, 0.2, 0.2, 0.2]).add("strong", [0, 0.3, 2, 0.3], seed=1)
    page = planted.report(figures=["svg", "pdf"])
    assert "Planted peaks at layer 2 with accuracy" in page
    assert "points above the best baseline" in page
    assert "strong (mean) beats faint (mean) on Planted, and trails it on no task" in page
    tests = pd.read_csv("reports/tables/comparisons.csv").query("scope == 'layer'")
    assert list(tests.loc[tests["significant"], "layer_a"]) == [2]
    mean = pd.read_csv("reports/tables/comparisons.csv").query("scope == 'mean'")
    assert mean["difference"].item() == pytest.approx(tests["difference"][1:].mean(), abs=1e-6)
    assert Path("reports/figures/main_sentence_scores.pdf").read_bytes().startswith(b"%PDF")
    assert "Planted" in Path("reports/figures/main_sentence_scores.svg").read_text()


def test_models_are_compared_only_on_examples_that_both_have(planted):
    tests = planted.add("whole", [0.5, 1]).add("partial", [0.5, 1], skip=150).table("comparisons")
    assert (tests[["difference", "ci_low", "ci_high"]] == 0).all(axis=None)


def test_results_from_different_versions_of_a_task_are_refused(planted):
    planted.add("stale", [0, 1]).set_task("Planted", sizes=(60, 440, 500))
    with pytest.raises(ValueError, match="different Planted data"):
        planted.add("fresh", [0, 1]).table("probes")


def test_doubtful_results_are_flagged(planted):
    assert planted.add("sound", [1, 1], "same").table("warnings").empty
    # Far from the origin and untrained, a probe gives one answer.
    far = np.random.default_rng(0).normal(1000, size=(2, len(ROWS), 4))
    training = {"rate": 1e-9, "max_epochs": 1, "patience": 9}
    planted.add_vectors("stuck", far, "same", skip=150, protocol="paper", training=training)
    kinds = set(planted.table("warnings")["kind"])
    assert kinds == {"collapsed", "not converged", "few test rows", "identical weights"}


def test_a_warnings_kind_does_not_come_from_its_words(planted):
    planted.set_task("Planted", labels=["shared", *(ROWS[1:] % 2)])
    (warning,) = planted.add("a", [1, 1]).table("warnings").itertuples()
    assert (warning.kind, "'shared'" in warning.message) == ("labels", True)


def test_users_text_stays_text(planted):
    name = "=1+1 </script><b>50% & a_b"
    assert "<b>50%" not in PlantedStudy(name).add("a", [0, 1]).report(title=name)
    assert set(pd.read_csv("reports/tables/probes.csv")["task"]) == {f"'{name}"}
    assert r"\textless{}b\textgreater{}50\% \& a\_b" in Path("reports/tables/tasks.tex").read_text()
