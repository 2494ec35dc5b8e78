"""The report's findings, warnings and methods, for vectors with a planted answer."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from pipeline.analyses.probing.compute.clustering import Views
from pipeline.analyses.surprisal.presentation.surprisal_section import surprisal_findings
from pipeline.analyses.surprisal.scoring.surprisal_tables import surprisal_tables
from pipeline.store.study_results import StudyResults
from tests.synthetic_results import ROWS, PlantedStudy

TABLES = Path("reports/generated/tables")
SCORES_SVG = Path("reports/generated/figures/main_sentence_scores.svg")


def test_findings_name_the_planted_layer_and_the_better_model(planted):
    planted.add("faint", [0, 0.2, 0.2, 0.2]).add("strong", [0, 0.3, 2, 0.3], seed=1)
    page = planted.report(figures=["svg", "pdf"])
    assert "Planted is read at layer 2 with accuracy" in page
    assert "That is above the best baseline" in page
    assert "strong (mean) beats faint (mean) on Planted, by " in page

    comparisons = pd.read_csv(TABLES / "comparisons.csv")
    tests = comparisons.query("scope == 'layer'")
    assert list(tests.loc[tests["significant"], "layer_a"]) == [2]
    mean = comparisons.query("scope == 'mean'")
    assert mean["difference"].item() == pytest.approx(tests["difference"][1:].mean(), abs=1e-6)

    assert SCORES_SVG.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    assert "Planted" in SCORES_SVG.read_text()


def test_models_are_compared_only_on_examples_that_both_have(planted):
    tests = planted.add("whole", [0.5, 1]).add("partial", [0.5, 1], skip=150).table("comparisons")
    assert (tests["difference"] == 0).all()
    assert (tests["ci_low"] < 0).all()
    assert tests["ci_high"].between(1e-3, 0.03).all()


def test_results_from_different_versions_of_a_task_are_refused(planted):
    planted.add("stale", [0, 1]).set_task("Planted", sizes=(60, 440, 500))
    with pytest.raises(ValueError, match="different Planted data"):
        planted.add("fresh", [0, 1]).table("probes")


def test_doubtful_results_are_flagged(planted):
    assert planted.add("sound", [1, 1], "same").table("warnings").empty
    # An untrained probe gives one answer for all vectors that lie far from the origin.
    far = np.random.default_rng(0).normal(1000, size=(2, len(ROWS), 4))
    training = {"rate": 1e-9, "max_epochs": 1, "patience": 9}
    planted.add_vectors("stuck", far, "same", skip=150, protocol="paper", training=training)
    kinds = set(planted.table("warnings")["kind"])
    assert kinds == {"collapsed", "not converged", "few test rows", "identical weights"}


def test_a_warnings_kind_does_not_come_from_its_words(planted):
    planted.set_task("Planted", labels=["shared", *(ROWS[1:] % 2)])
    (warning,) = planted.add("a", [1, 1]).table("warnings").itertuples()
    assert warning.kind == "labels"
    assert "'shared'" in warning.message


@pytest.mark.parametrize(
    ("classes", "spellings"),
    [
        (["0", "1", "1.0"], ["1, 1.0."]),
        (["Pos", "neg", "pos."], ["Pos, pos.."]),
        (["1", "10", "1.01"], []),
    ],
)
def test_two_spellings_of_one_class_are_warned_of(planted, classes, spellings):
    planted.set_task("Planted", labels=np.array(classes)[ROWS % 3]).add("a", [1, 1])
    messages = planted.table("warnings").query("kind == 'labels'")["message"]
    assert [message.partition(": ")[2] for message in messages] == spellings


@pytest.mark.parametrize("layers", [2, 3])
def test_a_short_layer_axis_names_each_layer_once(planted, layers):
    planted.add("a", [1] * layers).report(figures=["svg"])
    svg = SCORES_SVG.read_text()
    axis = svg.partition("X-axis titled 'layer'")[2].partition("role-axis-title")[0]
    assert re.findall(r">(\d+)</text>", axis) == [str(layer) for layer in range(layers)]


def test_users_text_stays_text(planted):
    name = "=1+1 </script><b>50% & a_b"
    assert "<b>50%" not in PlantedStudy(name).add("a", [0, 1]).report(title=name)
    assert set(pd.read_csv(TABLES / "probes.csv")["task"]) == {f"'{name}"}
    assert r"\textless{}b\textgreater{}50\% \& a\_b" in (TABLES / "tasks.tex").read_text()


def test_a_task_whose_name_has_a_control_character_is_drawn(planted):
    PlantedStudy("rating\x0b").add("a", [0, 1]).report(figures=["svg", "pdf"])
    svg = SCORES_SVG.read_text()
    assert r">rating\x0b</text>" in svg


def test_a_task_at_chance_has_no_peak(planted):
    page = planted.add("blank", [0, 0, 0]).report()
    assert "Planted is not shown to be above chance" in page
    assert "is read at" not in page


def test_equal_layers_are_not_shown_to_be_worse_and_never_tied(planted):
    page = planted.add("flat", [0, 9, 9, 9]).report()
    assert re.search(r"Layers not shown to be worse: [12], [23]\.", page)
    assert not re.search(r"\btie[ds]?\b", page.partition("<script>")[0])


def test_models_are_not_compared_across_poolings(planted):
    page = planted.add("faint", [0, 0.2], pooling="cls").add("strong", [0, 2]).report()
    assert "strong (mean) and faint (cls) are not compared" in page
    assert "(mean) beats " not in page


def test_the_adjusted_nmi_of_noise_is_zero_where_the_plain_one_is_high():
    random = np.random.default_rng(0)
    labels = np.arange(240) % 60
    noise = random.normal(size=(240, 8))
    clustered = 0.01 * noise + random.normal(size=(60, 8))[labels]
    nmi = Views(noise, clustered, noise).nmi(labels, [0])
    assert nmi.without_mlp > 0.55
    assert abs(nmi.adjusted_without_mlp) < 0.03
    assert nmi.adjusted_with_mlp > 0.95


def methods_text(page):
    """Cuts the section "What was run" out of a page."""
    body = page.partition("<script>")[0]
    return body.rpartition("What was run")[2].partition("</section>")[0]


def test_the_methods_tell_only_of_what_ran(planted):
    planted.measures = ["cka"]
    planted.add("a", [0, 1], code_length=True, kinds="mass_mean")
    text = methods_text(planted.report())
    expected = ("optimum", "permuted labels", "Voita", "Pimentel", "mass-mean", "CKA", "Benjamini")
    for phrase in expected:
        assert phrase in text
    for phrase in ("Hewitt", "Adam", "SVCCA", "folds"):
        assert phrase not in text

    other = PlantedStudy().set_task("Values", labels=ROWS % 2 + ROWS / 1e4, kind="regression")
    options = {"protocol": "default", "training": {"head_width": 2, "max_epochs": 1}}
    other.add("a", [0, 1], code_length=True, kinds="mass_mean", controls=False, **options)
    text = methods_text(other.report())
    assert "Adam" in text
    for phrase in ("optimum", "permuted", "Voita", "Pimentel", "mass-mean", "CKA", "grid"):
        assert phrase not in text


def test_compression_stands_beside_that_of_the_prior(planted):
    planted.set_task("Rare", labels=ROWS % 10 == 0).add("blank", [0, 0], code_length=True)
    rows = planted.table("probes").query("metric == 'compression' and layer == 0")
    values = rows.set_index("condition")["value"]
    assert values["majority"] == pytest.approx(1 / entropy([0.1, 0.9], base=2))
    assert 1.5 < values["task"] < values["majority"]


@pytest.mark.parametrize(
    ("measure", "name"), [("surprisal", "Perplexity"), ("pseudo-surprisal", "Pseudo-perplexity")]
)
def test_a_masked_model_has_a_pseudo_perplexity(measure, name):
    tables = surprisal_tables(StudyResults(), 100)
    tables["perplexity"].loc[0] = ["run", "model", measure, True, False, "data", 9, 4.0]
    (finding,) = surprisal_findings(tables)
    assert finding.text.startswith(f"{name} is 4.0")


def test_results_of_an_earlier_release_are_not_scored(planted):
    planted.add("model", [1.0])
    manifest = Path("data/derived/results/probes/main/model/manifest.json")
    fields = json.loads(manifest.read_text())
    # Version 2 had one number of folds for all tasks.
    fields["settings"]["folds"] = 0
    manifest.write_text(json.dumps(fields | {"version": 2}))
    with pytest.raises(ValueError, match="main/model is from an earlier release"):
        planted.report()
