"""The tutorial and the short how-tos, followed to the letter on few rows."""

import html
import shutil

import pandas as pd
import pytest

from tests.manual import DOCS, QUICK, add_keys, blocks
from tests.study import Study

pytestmark = pytest.mark.slow


@pytest.fixture
def home(tmp_path):
    return Study.at(tmp_path).forking()


def page_of(study):
    return html.unescape((study.folder / "reports/index.html").read_text())


def paper_files(study):
    return {path.stem for path in (study.folder / "reports/generated/paper").glob("*.pdf")}


def test_the_tutorial_leads_from_a_file_to_a_figure(home):
    shutil.copy(DOCS / "events.csv", home.folder)
    study = Study(home.folder / "my_study", home.environment)
    check, make, draw, compare, predict = blocks("tutorial.md", "sh")

    assert "Task plausible: 2 classes" in home.run("bash", "-euc", check)
    assert "plausible is read at" in home.run("bash", "-euc", make)
    best = study.table("best_layers").iloc[0]
    assert best["value"] > 0.9
    assert best["margin"] > 0.35

    add_keys(study, *blocks("tutorial.md", "yaml"))
    assert study.stages_run("bash", "-euc", draw) <= {"locate", "report", "paper@curves"}
    assert "Plausibility" in (study.folder / "reports/generated/paper/curves.svg").read_text()
    assert "embed.pooling" in study.run("bash", "-euc", compare)
    study.run("bash", "-euc", predict)
    assert list(pd.read_csv(study.folder / "scores.csv")["plausible"]) == ["yes", "no"]


def test_two_models_are_compared(home):
    events = pd.read_csv(DOCS / "events.csv")[:120].rename(columns={"plausible": "label"})
    events.to_csv(home.folder / "labelled.csv", index=False)
    study = Study(home.folder / "versus", home.environment)
    make, run = blocks("how-to/compare-models.md", "sh")

    home.run("sh", "-ec", make)
    add_keys(study, blocks("how-to/compare-models.md", "yaml")[0])
    study.set(QUICK | {"embed.layers": [0, 3, -1]})
    study.run("sh", "-ec", run)

    assert paper_files(study) == {"layers", "differences"}
    assert set(study.table("comparisons")["comparison"]) == {"models"}
    assert "noise floor" in page_of(study)


def test_a_target_word_is_probed(home):
    rows = []
    for sentence in pd.read_csv(DOCS / "events.csv")["sentence"]:
        words = sentence.removesuffix(".").split()
        roles = ("patient", "agent") if "by" in words else ("agent", "patient")
        rows += [(sentence, words[1], roles[0]), (sentence, words[-1], roles[1])]
    table = pd.DataFrame(rows[:400], columns=["sentence", "noun", "role"])
    table.to_csv(home.folder / "roles.csv", index=False)
    study = Study(home.folder / "roles", home.environment)

    home.run("sh", "-ec", blocks("how-to/labels.md", "sh")[0])

    scores = study.table("probes").query("metric == 'accuracy'")
    best = scores.groupby("condition")["value"].max()
    assert best["word_identity"] < 0.6 < 0.9 < best["task"]


def test_places_are_put_on_a_map(home, mirror):
    places = pd.read_csv(mirror / "world_models/world_place.csv").sample(500, random_state=0)
    places[["name", "latitude", "longitude"]].to_csv(home.folder / "places.csv", index=False)
    study = Study(home.folder / "places", home.environment)
    make, run = blocks("how-to/numbers.md", "sh")

    home.run("sh", "-ec", make)
    add_keys(study, *blocks("how-to/numbers.md", "yaml"))
    study.set(QUICK)
    study.run("sh", "-ec", run)

    assert paper_files(study) == {"fit", "map"}
    assert list(study.table("best_layers")["task"]) == ["location"]
    errors = study.table("label_errors").query("metric == 'rmse'").set_index("column")
    assert errors["value"]["longitude"] < errors["mean_guess"]["longitude"]
