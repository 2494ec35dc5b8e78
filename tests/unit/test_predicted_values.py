"""What a study says of a regression: errors in the label's units, and its predicted values."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from pipeline import api
from pipeline.analyses.probing.presentation.prediction_panels import Plane
from pipeline.analyses.probing.presentation.prediction_section import prediction_sections
from pipeline.report.export import draw_svg
from pipeline.store.results import read_results
from pipeline.store.scores import SCORES, SCORES_FOLDER
from pipeline.store.switches import PRIVATE_STUDY
from tests.in_process import page, run_stage, run_study, table_file
from tests.study import ROOT
from tests.synthetic_results import ROWS, planted_results

COLUMNS = ["latitude", "longitude"]
METRICS = {
    "mean_absolute_error": mean_absolute_error,
    "rmse": root_mean_squared_error,
    "r2": r2_score,
}


def world(rows, corpora=("main",), **options):
    """Layer 1 holds a place's two coordinates, and layer 0 is noise."""
    random = np.random.default_rng(0)
    texts, stacks, entries = [], [], {}
    for name in corpora:
        truth = random.normal(size=(rows, 2))
        stacks.append(random.normal(size=(2, rows, 4)))
        stacks[-1][1, :, :2] += 3 * truth
        texts += (names := [f"{name} place {number}" for number in range(rows)])
        columns = dict(zip(COLUMNS, (truth * [0.02, 900] + [40, 0]).round(5).T, strict=True))
        source = table_file(f"{name}.csv", text=names, **columns, **options)
        entries[name] = {"source": source, "joint_labels": {"location": list(COLUMNS)}}
    np.save("vectors.npy", np.concatenate(stacks, 1))
    model = {"source": "vectors.npy", "rows": table_file("rows.csv", text=texts)}
    return {"models": {"planted": model}, "corpora": entries, "probe.baselines": ["majority"]}


def svg_texts(svg):
    return " ".join(re.findall(r">([^<>]+)<", svg))


@pytest.mark.slow
def test_a_joint_label_goes_through_folds_to_the_report_and_to_another_corpus(here):
    params = world(150, ["main", "other"])
    # Columns are matched by name, so their order in the other corpus does not count.
    params["corpora"]["other"] |= {"test_only": True, "joint_labels": {"location": COLUMNS[::-1]}}
    paper = {name: {"figure": name} for name in ("predictions", "prediction_map", "components")}
    paper["predictions"]["labels"] = {"latitude": "°N"}
    study = run_study(
        params | {"transfer": {"other": {"trained_on": "main"}}, "report.paper": paper}
    )

    (best,) = study.table("best_layers").itertuples()
    assert (best.task, best.fold_layers, best.baseline) == ("location", "1, 1, 1, 1, 1", "mean")
    answers = study.predictions()
    chosen = answers.query("condition == 'task' and layer == 1")
    guessed = answers.query("condition == 'mean'")
    errors = study.table("label_errors")
    assert len(errors) == 6
    for row in errors.itertuples():
        names = [f"gold_{row.column}", f"predicted_{row.column}"]
        assert row.value == pytest.approx(METRICS[row.metric](*chosen[names].T.to_numpy()))
        assert row.mean_guess == pytest.approx(METRICS[row.metric](*guessed[names].T.to_numpy()))
        assert row.ci_low < row.value < row.ci_high
    assert best.value == pytest.approx(errors.query("metric == 'r2'")["value"].mean())

    source = pd.read_csv("main.csv").set_index("text")
    examples = study.examples()
    assert examples["label"].tolist() == source.loc[examples["text"]].to_numpy().tolist()
    points = pd.read_csv("reports/generated/tables/predictions.csv").query("column == 'longitude'")
    np.testing.assert_allclose(points["gold"], chosen["gold_longitude"])
    np.testing.assert_allclose(points["predicted"], chosen["predicted_longitude"], rtol=1e-5)
    # The kept probe is the first fold's, and `layerscope.probe` fits the same one.
    is_test = examples["split"] == "test"
    kept = study.probe().at(1).predict(study.vectors())[0, is_test]
    first_fold = chosen.set_index("example").loc[examples.index[is_test]]
    np.testing.assert_allclose(kept, first_fold.filter(like="predicted_"), rtol=1e-4)
    gold = first_fold.filter(like="gold_")
    by_hand = api.probe(study.vectors(), examples["label"], examples["split"])
    assert by_hand.attrs["best"]["value"] == pytest.approx(r2_score(gold, kept), abs=1e-3)

    other = pd.read_csv("other.csv")[COLUMNS]
    transferred = study.probe().at(1).predict(np.load("vectors.npy")[1, 150:])[0]
    r2 = study.table("transfer").query("metric == 'r2' and tested_on == 'other'")["value"].item()
    assert r2 == pytest.approx(r2_score(other, transferred), abs=1e-5)

    small, large = errors.query("metric == 'mean_absolute_error'").itertuples()
    assert f"on location at layer 1 is {small.value:.5f} ({small.ci_low:.5f} to" in page()
    assert f"gives {small.mean_guess:.4f} in latitude and {large.mean_guess:.0f} in long" in page()
    assert "All 150 test examples are drawn." in page() and "1 of 150" in page()
    figures = {path.stem: path.read_text() for path in Path("reports").rglob("paper/**/*.svg")}
    assert "true °N" in figures["predictions"] and "predicted longitude" in figures["predictions"]
    assert re.search(
        r"X-axis titled 'longitude'.*Y-axis titled 'latitude'", figures["prediction_map"]
    )
    assert re.search(r"PC 1 \(\d+% of the variance\)", svg_texts(figures["components"]))

    params["corpora"]["other"]["joint_labels"] = {"location": ["y", "x"]}
    table_file(
        "other.csv", text=pd.read_csv("other.csv")["text"], y=other["latitude"], x=range(150)
    )
    with pytest.raises(api.InputError, match="columns are matched by name"):
        run_study(params | {"transfer": {"other": {"trained_on": "main"}}})


def test_a_private_study_shows_the_errors_and_no_examples_label(here):
    params = world(120)
    params["corpora"]["main"]["label_columns"] = ["longitude"]
    study = run_study(params | {"probe.folds": 0})
    assert set(study.table("tasks")["task"]) == {"location", "longitude"}
    values = [str(abs(value)) for value in pd.read_csv("main.csv")["longitude"]]

    def quoted():
        files = [path for path in Path("reports").rglob("*") if path.is_file()]
        text = "".join(path.read_text() for path in files if path.suffix != ".html") + page()
        return any(value in text for value in values)

    assert quoted() and "principal components" in page()
    Path("dvc.yaml").write_bytes(PRIVATE_STUDY.apply_to((ROOT / "dvc.yaml").read_bytes(), True))
    run_stage("report")
    assert not quoted()
    assert "principal components" not in page() and "dashed line" not in page()
    assert "mean absolute error on longitude" in page() and "Always the training mean" in page()


def regression(planted, labels):
    """Layer 1 holds the label."""
    vectors = np.random.default_rng(0).normal(size=(2, len(ROWS), 4))
    vectors[1, :, 0] += 3 * labels / labels.std()
    planted.set_task("age", labels=labels, kind="regression")
    return planted.add_vectors("bert", vectors, baselines=[])


def test_one_column_has_its_errors_without_baselines_and_a_fixed_sample(planted, monkeypatch):
    labels = np.random.default_rng(1).normal(50, 10, len(ROWS))
    regression(planted, labels).add_vectors("other", np.ones((2, len(ROWS), 4)), baselines=[])
    for module in ("scoring.predicted_values", "presentation.prediction_panels"):
        monkeypatch.setattr(f"pipeline.analyses.probing.{module}.MAX_PREDICTIONS", 40)
    html = planted.report(draws=200)
    scores = read_results(SCORES_FOLDER, SCORES)
    tables = {name: scores.table(name) for name in ("label_errors", "predictions", "probes")}

    errors = tables["label_errors"].query("model == 'bert'").set_index("metric")
    guess = np.full(300, labels[300:].mean())
    assert errors["mean_guess"]["rmse"] == pytest.approx(METRICS["rmse"](labels[:300], guess))
    curve = tables["probes"].query("model == 'bert' and metric == 'rmse' and condition == 'task'")
    for column in ("value", "ci_low", "ci_high"):
        assert errors[column]["rmse"] == pytest.approx(curve[column].iloc[1])
    own, other = (rows for _, rows in tables["predictions"].groupby("model"))
    assert len(own) == 40 and own["example"].tolist() == other["example"].tolist()
    np.testing.assert_allclose(own["gold"], labels[own["example"]])
    assert "A fixed random sample of 40 of the 300 test examples is drawn." in html

    (section,) = prediction_sections(planted_results(planted.models, {}), tables)
    _, figure = section.leaves()
    panel = figure.spec["concat"][0]
    np.testing.assert_allclose(panel["data"]["values"][0]["y"], own["predicted"], atol=0.01)
    assert panel["encoding"]["x"]["scale"] == panel["encoding"]["y"]["scale"]
    assert re.search(r"50 60 .*true age.* 50 60 .*predicted age", svg_texts(draw_svg(panel)))
    with pytest.raises(api.InputError, match="needs a task of two columns"):
        planted.paper(figure="prediction_map")


def test_results_that_do_not_record_the_training_mean_are_reported_without_it(planted):
    regression(planted, np.random.default_rng(1).normal(size=len(ROWS)))
    for path in Path("data").rglob("results/probes/**/*.json"):
        manifest = json.loads(path.read_text())
        del manifest["corpus"]["joint_labels"]
        for task in manifest["tasks"]:
            del task["training_means"], task["columns"]
        path.unlink()
        path.write_text(json.dumps(manifest))
    html = planted.report(draws=200)
    assert "mean absolute error on age" in html and "training mean" not in html


def test_classes_get_no_such_section_and_their_errors_are_counted(planted):
    html = planted.add("bert", [0, 1], pooling="last").report(draws=200)
    assert "Predicted values" not in html and "mean absolute error" not in html
    wrong = round(
        300 * (1 - pd.read_csv("reports/generated/tables/best_layers.csv")["value"].item())
    )
    caption, _, rows = html.partition("The worst errors of")[2].partition("<tbody")
    assert "on the residual stream, among 300 test examples" in caption
    assert re.search(rf">last<.*?>1 of {wrong}<.*?>5 of {wrong}<", rows, re.S)
    with pytest.raises(api.InputError, match="needs a task with numeric labels"):
        planted.paper(figure="predictions")


@pytest.mark.parametrize(
    ("columns", "plane"),
    [
        (["Latitude", "Longitude"], ("Longitude", "Latitude", True)),
        (["city_lng", "city_lat"], ("city_lng", "city_lat", True)),
        (["latency", "longevity"], ("latency", "longevity", False)),
        (["valence", "arousal", "dominance"], None),
    ],
)
def test_longitude_runs_along_x(columns, plane):
    assert Plane.of(pd.DataFrame({"column": columns})) == plane
