"""What the page claims and shows, for vectors in which the right answer was planted."""

import base64
import html
import json
import re
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix
from sklearn.preprocessing import scale

from pipeline.analyses.probing.compute.projection import two_components
from pipeline.analyses.probing.presentation.comparison_findings import Wording, describe_comparison
from pipeline.analyses.probing.presentation.heatmaps import confusion_panel
from pipeline.analyses.probing.presentation.task_notes import what_it_tests
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.report.estimate import Estimate
from pipeline.report.page import _render_prose, _render_users_text
from pipeline.report.readable import readable_cells
from pipeline.report.stored import SHOWN_TABLES
from pipeline.report.text_width import text_width, wrap_text
from pipeline.tasks.rows import quote_passage
from tests.synthetic_results import ROWS
from tests.unit.test_baselines import reviews

LABELS = {
    "even": ROWS % 2,
    "third": ROWS % 3,
    "noise": np.random.default_rng(1).permutation(ROWS) % 2,
    "fifth": ROWS % 5,
}
# Each class of a task is planted in a neuron of its own, from this one on.
FIRST_NEURON = {"even": 0, "third": 2, "fifth": 5}
TABLES = Path("reports/generated/tables")


def visible_text(page):
    """Strips a page of its scripts, styles and tags."""
    return html.unescape(re.sub(r"<(script|style).*?</\1>|<[^>]*>", "", page, flags=re.S))


def chart_panels(page):
    """Unpacks the Vega-Lite spec of each panel of a page."""
    packed_specs = re.findall(r'octet-stream">(.*?)</script>', page)
    return [json.loads(zlib.decompress(base64.b64decode(spec))) for spec in packed_specs]


def vectors_encoding(*tasks):
    """Makes two layers of noise, and plants these tasks' labels in layer 1."""
    vectors = np.random.default_rng(0).normal(size=(2, len(ROWS), 10))
    for task in tasks:
        vectors[1] += 3 * np.eye(10)[FIRST_NEURON[task] + LABELS[task]]
    return vectors


def test_many_tasks_are_sorted_by_their_verdict_and_tuning_by_its_sign(planted):
    planted.set_tasks(LABELS)
    planted.add_vectors("base", vectors_encoding("even", "third"), controls=False)
    planted.add_vectors("tuned", vectors_encoding("even", "fifth"), controls=False)
    planted.add_tuned("tuned", reviews(False), np.ones((1, 300), bool))
    page = planted.report(draws=200)
    text = visible_text(page)
    assert "It beats every baseline on 2 of 4 tasks: even and third." in text
    assert "It is not shown to be above chance on noise and fifth." in text
    assert "Tuning base raises the score of fifth, +" in text
    assert "Tuning base lowers the score of third, −" in text
    assert "Tuning base is not shown to change the score of even and noise." in text

    # The change from tuning is the last column but one.
    rows = re.findall(r'<tr data-models="tuned"><td>(\w+)</td><td>tuned \(mean\)(.*)', page)
    marks = {task: re.findall(r'<td(?: class="(\w+)")?>', cells)[-2] for task, cells in rows}
    assert marks == {"even": "", "third": "loss", "noise": "", "fifth": "gain"}

    overview = pd.DataFrame(chart_panels(page)[0]["data"]["values"]).set_index(["task", "layer"])
    assert set(overview.index[overview["reach"] > 0.5]) == {("even", 1), ("third", 1)}
    assert overview["chosen"].groupby("task").sum().eq(1).all()

    links = set(re.findall(r'href="(generated/tables/.*?)"', page))
    assert links == {
        path.relative_to("reports").as_posix()
        for path in TABLES.rglob("*.*")
        if path.stem != "similarity"
    }
    assert not re.search(r"`|ci_low|margin_|bag_of|plain probe|w/o", text)
    assert "UUAS" not in text


def test_a_gain_at_one_layer_alone_is_told_from_one_on_average():
    tests = pd.DataFrame(
        [
            ("broad", "layer", 1, 0.01, False),
            ("broad", "mean", None, 0.01, True),
            ("narrow", "layer", 1, -0.2, True),
            ("narrow", "mean", None, -0.01, False),
            ("none", "layer", 1, 0.3, False),
            ("none", "mean", None, 0.3, False),
        ],
        columns=["task", "scope", "layer_a", "difference", "significant"],
    ).astype({"layer_a": "Int64"})
    keys = "comparison corpus unit model_a site_a pooling_a model_b site_b pooling_b".split()
    tests = tests.assign(**dict.fromkeys(keys, ""), metric="accuracy", ci_low=None, ci_high=None)
    assert describe_comparison(tests, Wording("It", "helps on", "hurts on", "change")) == (
        "On average over layers: It helps on broad, +1.0 points of accuracy. It hurts on narrow at "
        "layer 1, though not on average. It is not shown to change none: +30.0 points."
    )


def test_the_ring_is_on_the_layer_that_dev_chose_and_not_on_the_top(planted):
    vectors = np.random.default_rng(0).normal(size=(2, len(ROWS), 4))
    is_dev = (ROWS >= 300) & (ROWS < 500)
    # Layer 1 is the better one on dev, and layer 0 on all the other rows.
    vectors[0, :, 0] += np.where(is_dev, 1, 4) * (ROWS % 2)
    vectors[1, :, 0] += np.where(is_dev, 4, 2) * (ROWS % 2)
    page = planted.add_vectors("a", vectors).report(draws=100)
    *_, curves, rings = chart_panels(page)[1]["layer"]
    (ring,) = rings["data"]["values"]
    top = max(curves["data"]["values"], key=lambda row: row["value"])
    assert ring["layer"] == 1
    assert top["layer"] == 0


@pytest.mark.parametrize("folds", [0, 3])
def test_errors_and_confusions_are_those_of_the_chosen_layer(planted, folds):
    planted.set_task("Three", labels=ROWS % 3)
    noise = np.random.default_rng(0).normal(size=(3, len(ROWS), 3))
    # The layers are equally good, so that the folds choose different ones.
    planted.add_vectors("a", noise + 1.5 * np.eye(3)[ROWS % 3], folds=folds).report(draws=100)
    errors = pd.read_csv(TABLES / "errors.csv")
    confusion = pd.read_csv(TABLES / "confusion.csv")
    best = pd.read_csv(TABLES / "best_layers.csv")
    results = Path("data/derived/results/probes/main/a")
    predictions = pd.read_parquet(results / "task_00_predictions.parquet")
    examples = pd.read_parquet(results / "task_00_examples.parquet")

    if folds:
        layers = [int(layer) for layer in best["fold_layers"][0].split(",")]
        assert len(set(layers)) > 1
    else:
        layers = [best["layer"].item()]
    chosen = examples.assign(layer=np.array(layers)[examples["fold"]])
    answers = predictions.query("condition == 'task'").merge(chosen)
    gold = answers["gold"].astype(int)
    predicted = answers["predicted"].astype(int)

    counts = confusion.pivot_table("examples", "gold", "predicted", fill_value=0)
    np.testing.assert_array_equal(counts, confusion_matrix(gold, predicted))
    assert 1 - len(errors) / len(answers) == pytest.approx(best["value"][0])
    worst = answers[gold != predicted].nlargest(5, "bits")
    assert list(errors["text"][:5]) == list(worst["text"].astype(int))
    assert list(errors["gold_probability"][:5]) == pytest.approx(list(2 ** -worst["bits"]))


def test_a_regressions_errors_are_its_largest_and_texts_can_be_left_out(planted):
    values = ROWS % 2 + ROWS / 1e4
    values[123] += 9
    planted.set_task("Values", labels=values, kind="regression").add("a", [0, 3])
    assert "<td>0123</td>" in planted.report(draws=100)
    assert pd.read_csv(TABLES / "errors.csv")["text"][0] == 123
    assert "<td>0123</td>" not in planted.report(draws=100, examples=False)
    assert "text" not in pd.read_csv(TABLES / "errors.csv")


def test_components_equal_scikit_learns():
    correlated = np.random.default_rng(0).normal(size=(60, 4)) @ np.triu(np.ones((4, 9)))
    vectors = correlated * 9 ** np.arange(9)
    pca = PCA(2).fit(scale(vectors))
    constant_neuron = np.ones((60, 1))
    points, shares = two_components(np.hstack([vectors, constant_neuron]))
    np.testing.assert_allclose(abs(points), abs(pca.transform(scale(vectors))), atol=1e-4)
    np.testing.assert_allclose(shares, pca.explained_variance_ratio_, atol=1e-5)


def test_equal_vectors_are_projected_on_the_origin():
    points, _ = two_components(np.ones((5, 3)))
    assert not points.any()


def test_projected_labels_part_only_where_they_were_planted(planted):
    planted.add("a", [0, 4], skip=100).table("probes")
    points = pd.read_parquet("data/derived/results/probes/main/a/points.parquet")
    assert len(points) == 2 * 300
    assert list(points["label"].astype(int)) == list((points["example"] + 100) % 2)
    correlations = {}
    for layer, rows in points.groupby("layer"):
        correlations[layer] = abs(rows["first"].corr(rows["label"].astype(int)))
    assert correlations[0] < 0.2
    assert correlations[1] > 0.9


def test_the_mlps_table_gives_the_size_of_its_sample(planted):
    planted.add("a", [0.2, 0.4], mlp=True, seeds=1, controls=False).report(draws=100)
    table = pd.read_csv(SHOWN_TABLES / "mlp_main_sentence_a_mean_other.csv")
    assert list(table["Sample size"]) == [300, 300]


def test_a_matrix_orders_its_classes_and_says_when_it_leaves_some_out():
    names = [str(n) for n in range(5, 30)]
    counts = pd.DataFrame({"gold": names, "predicted": names[::-1], "examples": range(25, 0, -1)})
    panel = confusion_panel("a", counts)
    assert panel["encoding"]["y"]["scale"]["domain"] == names[:19]
    assert "only 19 of its 25 labels" in panel["title"]


def test_a_users_label_does_not_take_a_built_tasks_description():
    task = SimpleNamespace(name="WC", kind="regression", ranges=0, columns=[])
    assert "Word content" in what_it_tests(task, "sentence", CorpusInfo("a treebank"))
    assert "under 'WC'" in what_it_tests(task, "sentence", CorpusInfo("a table", labels=["WC"]))


def test_params_are_code_and_targets_are_marked_and_all_else_stays_text():
    assert _render_prose("Set `a.b` <i>") == "Set <code>a.b</code> &lt;i&gt;"
    assert _render_users_text("`a` ⟦<b>⟧") == "`a` <mark>&lt;b&gt;</mark>"


def test_a_passage_marks_its_words_and_is_cut_far_from_them():
    sentence = Sentence.from_text("The cat saw the cat .")
    assert quote_passage(sentence, ((4, 5),)) == "The cat saw the ⟦cat⟧ ."
    assert quote_passage(sentence, ((2, 3), (0, 2))) == "⟦The cat⟧₂ ⟦saw⟧₁ the cat ."
    long = quote_passage(Sentence.from_text("word " * 999), ((500, 501),))
    assert long.startswith("…")
    assert long.endswith("…")
    assert len(long) == 208


def test_a_bound_that_rounds_to_zero_keeps_its_side_of_zero():
    loss = Estimate(-0.017, "r2", -0.034, -6.6e-05, is_difference=True)
    assert str(loss) == "−0.017 (−0.034 to −0.000)"
    assert str(loss.reversed()) == "+0.017 (+0.000 to +0.034)"


def test_one_score_is_written_one_way():
    table = pd.DataFrame(
        {"metric": ["accuracy", "auroc"], "value": 0.84583, "ci_low": 0.8, "ci_high": 0.9}
    ).assign(baseline="bag_of_words", margin=-0.01, margin_low=-0.02, margin_high=0.0)
    assert readable_cells(table).iloc[:, 1:].map(str).to_numpy().tolist() == [
        ["84.6% (80.0 to 90.0)", "bag of words", "−1.0 points (−2.0 to +0.0)"],
        ["0.846 (0.800 to 0.900)", "bag of words", "−0.010 (−0.020 to +0.000)"],
    ]


@pytest.mark.parametrize("text", ["a few short words", "regular_plural_subject_verb", "W" * 40])
def test_wrapping_loses_nothing(text):
    lines = wrap_text(text, 8, 50)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert max(text_width(line, 8) for line in lines) <= 50
