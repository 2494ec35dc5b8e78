"""Which tasks and classes of two corpora match, in the stage and in `layerscope check` alike."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from pipeline import cli
from pipeline.analyses.transfer.compute.matching import respelled_classes
from pipeline.errors import InputError
from tests.in_process import run_stage, run_study, write_params
from tests.study import ONE_PENALTY
from tests.unit.test_transfer import ROWS, params_of

pytestmark = pytest.mark.usefixtures("here")
TRUTH = np.arange(ROWS) % 2
NAMED = np.array(["False", "True"])[TRUTH]


def two_corpora(other, entry=None, **other_options):
    """`home` has the tasks Is True and Region, and `other` has these columns of labels."""
    params = ONE_PENALTY | params_of({"other": lambda y: 3 * y})
    home = {"Is True": NAMED, "Region": np.resize(["east", "north", "west"], ROWS)}
    for name, columns in (("home", home), ("other", other)):
        pd.read_csv(f"{name}.csv")[["text"]].assign(**columns).to_csv(f"{name}.csv", index=False)
        params["corpora"][name]["label_columns"] = list(columns)
    params["corpora"]["other"] |= other_options
    params["transfer"]["other"] |= entry or {}
    return params


def check(params):
    write_params(params)
    return CliRunner().invoke(cli.app, ["check"], catch_exceptions=False).output


@pytest.mark.parametrize(
    ("known", "tested", "expected"),
    [
        (["False", "True"], ["FALSE", "TRUE", "N/A"], ["False", "True", "N/A"]),
        (["A", "a", "no"], ["A", "NO"], ["A", "no"]),
        (["Ab", "aB"], ["AB"], ["AB"]),
        (["a", "b"], ["A", "a", "B"], ["A", "a", "b"]),
    ],
)
def test_case_is_ignored_only_where_it_tells_no_classes_apart(known, tested, expected):
    assert list(respelled_classes(known, tested).values()) == expected


def test_a_renamed_task_with_classes_in_capitals_is_tested_beside_its_own_probe():
    entry = {"probe_for": {"Truth": "Is True"}}
    params = two_corpora({"Truth": np.char.upper(NAMED)}, entry, test_only=False)
    assert check(params).endswith("params.yaml is valid.\n")
    study = run_study(params)
    cells = study.table("transfer").query("metric == 'accuracy' and trained_on != tested_on")
    assert cells[["task", "tested_task"]].to_numpy().tolist() == [["Is True", "Truth"]]
    answers = study.predictions(corpus="other", trained_on="home")
    labels = study.examples(corpus="other").set_index("text")["label"][answers["text"]]
    is_right = answers["predicted"].astype(str).str.upper().to_numpy() == labels.to_numpy()
    assert cells["value"].item() == pytest.approx(is_right.mean())
    assert cells["value"].item() > 0.85
    assert cells["gap_low"].item() < 0 < cells["gap_high"].item()
    assert "Is True / Truth: accuracy" in Path("reports/index.html").read_text()

    write_params(params | {"transfer": {"other": {"trained_on": "home"}}})
    with pytest.raises(InputError, match=r'`probe_for: \{"Truth": "Is True"\}`'):
        run_stage("transfer", "other")


THREE = np.resize(["False", "True", "Unsure"], ROWS)


@pytest.mark.parametrize(
    ("other", "entry", "message"),
    [
        ({"Truth": NAMED}, {}, r'transfer.other: .*`probe_for: \{"Truth": "Is True"\}`'),
        ({"Is True": np.array(["f", "t"])[TRUTH]}, {}, "lacks 'f', 't'.* Rename them"),
        ({"Is True": THREE}, {}, "lacks 'Unsure'.*`other_classes: wrong`"),
        ({"Is True": np.linspace(0, 1, ROWS)}, {}, "classification there and regression here"),
        ({"Is True": NAMED}, {"tasks": ["Is True", "Region"]}, "no probe for 'Region'"),
        ({"Is True": NAMED}, {"probe_for": {"Is Tru": "Region"}}, "Did you mean 'Is True'"),
        ({"Is True": NAMED}, {"probe_for": {"Is True": "Regoin"}}, "Did you mean 'Region'"),
        ({"a": NAMED, "b": NAMED}, {"probe_for": dict.fromkeys("ab", "Is True")}, "named twice"),
    ],
)
def test_check_refuses_what_the_stage_would(other, entry, message):
    with pytest.raises(InputError, match=message):
        check(two_corpora(other, entry))


def test_check_passes_what_the_stage_would():
    lenient = two_corpora({"Is True": THREE}, {"other_classes": "wrong"})
    assert check(lenient).endswith("is valid.\n")
    # With one probed task, the names need not agree.
    one_task = two_corpora({"Truth": NAMED}) | {"probe.tasks": ["Is True"]}
    assert check(one_task).endswith("is valid.\n")


def test_check_refuses_ordinary_text_that_would_set_no_threshold():
    params = two_corpora({}, {"tasks": ["Region"]})
    params["corpora"]["other"] = {"source": "other.csv", "ordinary": True}
    with pytest.raises(InputError, match="probes of two classes"):
        check(params)
    params["transfer"]["other"]["tasks"] = ["Is True"]
    assert check(params).endswith("is valid.\n")
