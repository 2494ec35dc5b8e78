"""What the page says of its charts and files must agree with what they hold."""

import re
from pathlib import Path

import pandas as pd
import pytest

from pipeline.analyses.probing.presentation.heatmaps import confusion_panel
from pipeline.report import export

NAMES = [str(number) for number in range(25)]


@pytest.mark.parametrize(
    ("sizes", "shown", "criterion"),
    [
        (range(1, 26), NAMES[6:], "the commonest"),
        ([4] * 25, NAMES[:19], "the first by name"),
        ([4] * 24 + [9], [*NAMES[:18], "24"], "by frequency and then by name"),
    ],
)
def test_a_matrix_says_how_it_chose_its_labels(sizes, shown, criterion):
    counts = pd.DataFrame({"gold": NAMES, "predicted": NAMES, "examples": sizes})
    panel = confusion_panel("a", counts)
    assert panel["encoding"]["y"]["scale"]["domain"] == shown
    assert panel["title"] == f"a: only 19 of its 25 labels, {criterion}"


def test_a_matrix_with_every_label_does_not_say_that_it_lacks_some():
    counts = pd.DataFrame({"gold": "0", "predicted": NAMES, "examples": 1})
    assert confusion_panel("a", counts)["title"] == "a"


def test_every_table_with_rows_is_offered_and_holds_unrounded_fractions(planted, monkeypatch):
    monkeypatch.setattr(export, "vega_bundle", lambda: "")
    page = planted.add("a", [0.2, 0.4], mlp=True, seeds=1).report()
    paths = Path("reports/generated/tables").glob("*.csv")
    tables = {path.stem: pd.read_csv(path) for path in paths}
    offered = set(re.findall(r"generated/tables/(\w+)\.csv", page))
    assert offered == {name for name, table in tables.items() if len(table)}
    assert tables["similarity"].empty

    scores = tables["probes"].query("condition == 'task' and metric == 'accuracy'")
    curves = pd.read_csv("reports/curves.csv")
    assert list(curves["value"]) == list(scores["value"])
    side_by_side = tables["mlp_main_sentence_a_mean_other"]
    assert list(side_by_side.iloc[:, 1]) == list(scores.query("probe == 'linear'")["value"])
