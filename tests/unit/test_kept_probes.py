"""`fit_probe`, `load_probe` and `open_study`."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from pipeline import api
from pipeline.commands.predict import write_predictions
from tests import tiny_models
from tests.in_process import run_study, table_file
from tests.study import PROBES_ALONE, ROOT

pytestmark = pytest.mark.usefixtures("here")
SPLIT = np.repeat(["train", "dev", "test"], [300, 100, 200])
LABELS = np.array([2, 10, 7])[np.arange(600) % 3]
FEATURES = np.random.default_rng(0).normal(size=(3, 600, 6)) * np.arange(1, 7) + 5
FEATURES[1, :, :3] += 4 * np.eye(3)[np.arange(600) % 3]
TEXTS = [f"The {noun} slept {n} times" for n in range(60) for noun in ("baker", "dog")]


@pytest.mark.parametrize("kind", ["linear", "mlp", "mass_mean"])
def test_a_fitted_probe_is_the_one_that_probe_scores(kind):
    options = {"seeds": 1, "training": {"width": 8, "max_epochs": 3}}
    api.fit_probe(FEATURES, LABELS, SPLIT, kind, **options).save("probe.safetensors")
    probe = api.load_probe("probe.safetensors")
    assert (probe.classes, probe.layers, probe.chosen_layer) == ([2, 7, 10], [0, 1, 2], 1)
    predicted = probe.predict(FEATURES[:, 400:])
    most_likely = np.array(probe.classes)[probe.predict_proba(FEATURES[:, 400:]).argmax(-1)]
    np.testing.assert_array_equal(predicted, most_likely)
    accuracy = (predicted == LABELS[400:]).mean(1)
    if kind == "mass_mean":
        assert accuracy[1] > 0.6 > accuracy[0]
        return
    scores = api.probe(FEATURES, LABELS, SPLIT, mlp=True, **options)
    scores = scores[(scores["probe"] == kind) & (scores["metric"] == "accuracy")]
    np.testing.assert_allclose(accuracy, scores["value"], atol=0.02 * (kind == "mlp") + 1e-9)


def test_weights_are_in_the_features_units_and_point_where_scikit_learn_s_do():
    probe = api.fit_probe(FEATURES, LABELS, SPLIT)
    logits = FEATURES @ probe.weights.transpose(0, 2, 1) + probe.bias[:, None]
    odds = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    np.testing.assert_allclose(odds, probe.predict_proba(FEATURES), atol=1e-4)
    theirs = LogisticRegression(max_iter=1000).fit(FEATURES[1, :300], LABELS[:300])
    assert list(theirs.classes_) == probe.classes
    assert np.corrcoef(theirs.coef_.ravel(), probe.weights[1].ravel())[0, 1] > 0.98


def test_test_rows_play_no_part_and_need_not_be_there():
    whole = api.fit_probe(FEATURES, LABELS, SPLIT)
    without = api.fit_probe(FEATURES[:, :400], LABELS[:400], SPLIT[:400])
    np.testing.assert_array_equal(whole.weights, without.weights)
    values = FEATURES[1, :, 3] * 100 + 0.5
    regression = api.fit_probe(FEATURES[1], values)
    np.testing.assert_allclose(regression.predict(FEATURES[1])[0], values, atol=2)
    flags = api.fit_probe(FEATURES[1], LABELS == 2)
    assert flags.predict(FEATURES[1]).dtype == bool


def test_made_splits_keep_copies_of_a_text_together():
    random = np.random.default_rng(0)
    features = random.normal(size=(100, 200))
    labels = random.integers(2, size=100)
    scores = api.probe(np.tile(features, (6, 1)), np.tile(labels, 6))
    assert scores.query("metric == 'accuracy'")["value"].item() < 0.8


def test_a_probe_refuses_vectors_of_another_kind(models, here):
    vectors = api.embed(models / "bert", TEXTS, "mean")
    api.fit_probe(vectors[1:], [0, 1] * 60).save("probe.safetensors")
    probe = api.load_probe("probe.safetensors")
    assert probe.layers == [1, 2]
    np.testing.assert_array_equal(probe.predict(vectors), probe.predict(np.asarray(vectors)[1:]))
    retrained = tiny_models.save_model("bert", here / "other", seed=1)
    for other, message in (
        (api.embed(models / "bert", TEXTS, "cls"), "`pooling` is cls, not mean"),
        (api.embed(retrained, TEXTS, "mean"), "the model is"),
        (api.embed(models / "bert", TEXTS, "mean", second=TEXTS), "`paired` is True"),
        (api.embed_words(models / "bert", [["A", "dog"]]), "`unit` is word"),
        (vectors[:2], r"takes layers \[1, 2\], and these are \[0, 1\]"),
        (np.zeros((2, 4, 15)), r"shape \(2, examples, 16\)"),
    ):
        with pytest.raises(ValueError, match=message):
            probe.predict(other)
    (here / "cut.safetensors").write_bytes((here / "probe.safetensors").read_bytes()[:-9])
    for path in ("cut.safetensors", models / "bert/model.safetensors"):
        with pytest.raises(ValueError, match="is not a probe"):
            api.load_probe(path)


def test_a_layer_is_never_taken_for_another(models):
    vectors = api.embed(models / "bert", TEXTS, "mean")
    labels = [0, 1] * 60
    assert api.fit_probe(vectors[2].astype(float)[:100].copy(), labels[:100]).layers == [2]
    for moved in (
        np.take(vectors, 2, 0),
        vectors[2:].reshape(120, -1),
        np.expand_dims(vectors[2], 0),
    ):
        probe = api.fit_probe(moved, labels)
        assert probe.origin is None
        with pytest.raises(ValueError, match=r"shape \(1, examples, 16\)"):
            probe.predict(vectors)
    assert api.fit_probe(np.roll(vectors, 1, 0), labels).origin is None
    with pytest.raises(ValueError, match="hold 3 layers and have lost an axis"):
        probe.predict(vectors[:, 0])


def test_tensors_and_a_column_of_labels_are_taken_and_likely_slips_are_named():
    stack = tuple(torch.tensor(FEATURES, requires_grad=True))
    probe = api.fit_probe(stack, LABELS[:, None], SPLIT)
    assert probe.classes == [2, 7, 10]
    np.testing.assert_array_equal(probe.at(1).predict(stack)[0], probe.predict(FEATURES)[1])
    assert api.fit_probe(FEATURES, np.eye(11)[LABELS]).classes == [2, 7, 10]
    with pytest.raises(ValueError, match="one value in the column '0'"):
        api.fit_probe(FEATURES, np.eye(11)[LABELS], regression=True)
    with pytest.warns(UserWarning, match="30 whole numbers are taken as classes"):
        api.fit_probe(FEATURES[0], np.arange(600) % 30)


def test_under_folds_the_examples_have_the_kept_probe_s_splits():
    np.save("mine.npy", FEATURES)
    source = table_file("data.csv", text=[f"Text {n}" for n in range(600)], label=LABELS)
    models = {"mine": {"source": "mine.npy", "rows": source}}
    study = run_study({"models": models, "corpora": {"main": {"source": source}}, "probe.folds": 3})
    probe = study.probe()
    tested = study.examples().query("split == 'test'").index
    stored = study.predictions().query("condition == 'task' and layer == 1")[: len(tested)]
    assert (len(tested), list(stored["example"])) == (pytest.approx(200, abs=2), list(tested))
    assert list(probe.predict(study.vectors())[0, tested]) == list(stored["predicted"])


def test_a_study_s_probe_repeats_its_test_predictions_in_a_new_process(models, here, capsys):
    table_file("data.csv", text=TEXTS, label=np.random.default_rng(0).choice(["=a", "b"], 120))
    sources = {name: {"source": str(models / name)} for name in ("bert", "gpt2")}
    study = run_study(
        PROBES_ALONE | {"models": sources, "corpora": {"main": {"source": "data.csv"}}}
    )
    with pytest.raises(ValueError, match="Say which model: bert, gpt2"):
        study.probe()
    with pytest.raises(ValueError, match="Did you mean 'label'"):
        study.vectors("lable", model="bert")
    with pytest.raises(ValueError, match=r"'cls' does not go with .* choices are: mean"):
        study.probe(model="gpt2", pooling="cls")
    probe = study.probe(model="gpt2")
    best = study.table("best_layers").set_index("model")
    assert probe.layers == [probe.chosen_layer] == [best.loc["gpt2", "layer"]]
    probe.save("kept.safetensors")
    script = (
        "import layerscope as ls; vectors = ls.open_study().vectors(model='gpt2'); "
        "print(*ls.load_probe('kept.safetensors').predict(vectors)[0])"
    )
    again = np.array(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    stored = study.predictions(model="gpt2").query("condition == 'task'")
    # Folds tested every row, and the probe that is kept is the first fold's.
    unseen = study.examples(model="gpt2").query("split == 'test'").index
    stored = stored[(stored["layer"] == probe.chosen_layer) & stored["example"].isin(unseen)]
    assert len(stored) >= 20
    assert list(again[stored["example"]]) == list(stored["predicted"])
    assert list(study.examples(model="gpt2")["text"][stored["example"]]) == list(stored["text"])
    assert list(probe.predict(api.embed(models / "gpt2", stored["text"]))[0]) == list(
        stored["predicted"]
    )

    which = {"layer": None}
    write_predictions("kept.safetensors", here / "data.csv", here / "out.csv", {}, "cpu", which)
    new = pd.read_csv("out.csv").set_index("text").loc[stored["text"], "label"]
    assert list(new) == [label.replace("=", "'=") for label in stored["predicted"]]
    assert "will hold CSV" not in capsys.readouterr().err
    for name in ("out.xlsx", "out.ndjson", "out.ods"):
        write_predictions("kept.safetensors", here / "data.csv", here / name, {}, "cpu", which)
        assert f"{name} will hold CSV" in capsys.readouterr().err
    with pytest.raises(ValueError, match="would replace the input"):
        write_predictions(
            "kept.safetensors", here / "data.csv", here / "kept.safetensors", {}, "cpu", which
        )
    write_predictions("kept.safetensors", here / "data.csv", here / "out.csv", {}, "cpu", which)
    (here / "out.csv").write_text((here / "out.csv").read_text() + "A row of mine,,\n")
    (here / "new.txt").write_text("A dog.")
    for name, cause in (
        ("data.csv", "which corpora.main.source names"),
        ("params.yaml", "not an unedited output"),
        ("out.csv", "not an unedited output"),
        ("reports/generated/tables/probes.csv", "which a run clears"),
    ):
        before = (here / name).read_bytes()
        with pytest.raises(ValueError, match=cause):
            write_predictions("kept.safetensors", here / "new.txt", here / name, {}, "cpu", which)
        with pytest.raises(ValueError, match="exists and is not a probe"):
            probe.save(here / name)
        assert (here / name).read_bytes() == before
    with pytest.raises(ValueError, match="Did you mean 'gpt2'"):
        write_predictions("gpt", here / "data.csv", None, {}, "cpu", which)
    with pytest.raises(ValueError, match="and not 9"):
        write_predictions("gpt2", here / "data.csv", None, {}, "cpu", {"layer": 9})


@pytest.mark.filterwarnings("ignore")
def test_the_examples_of_the_api_s_page_run_on_a_file_without_splits(models, here, monkeypatch):
    source = here / table_file("reviews.csv", text=TEXTS, label=["baker", "dog"] * 60)
    (here / "my_study").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("my_study")
        model = {"source": str(models / "bert")}
        run_study(
            {
                "models": {"bert": model},
                "corpora": {"main": {"source": str(source)}},
                "probe.keep": "all",
                **PROBES_ALONE,
            }
        )
    page = (ROOT / "docs/api.md").read_text()
    names = {}
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    exec(code.replace("google-bert/bert-base-uncased", str(models / "bert")), names)
    assert set(names["scores"]["probe"]) == {"linear", "mlp"}
    assert names["probe"].classes == ["baker", "dog"]
    tested = (names["examples"]["split"] == "test").sum()
    accuracy = names["study"].table("best_layers")["value"].item()
    assert 1 - len(names["mistakes"]) / tested == pytest.approx(accuracy)
