"""A user's own measure, named in params as `module:attribute`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from pipeline import api
from pipeline.analyses.similarity.compute import dumps
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import similarity_folder
from pipeline.errors import InputError
from tests.in_process import page, run_stage, run_study, table_file
from tests.study import PROBES_ALONE
from tests.unit.test_similarity import related_layers

# This is the recipe "Your own measure" of docs/how-to/extending.md.
MY_MEASURES = """
from layerscope import Measure, Undefined


def rv(pair):
    value = float(pair.cross.square().sum() / (pair.x.scatter.norm() * pair.y.scatter.norm()))
    return value, value


RV = Measure(rv, "RV", "RV is the cosine between the centred Gram matrices of two layers.")
"""
RV = "my_measures:RV"


def numpy_rv(x, y):
    """Computes RV from the (rows, rows) Gram matrices, which the recipe never forms."""
    x = x - x.mean(0)
    y = y - y.mean(0)
    x_gram = x @ x.T
    y_gram = y @ y.T
    return (x_gram * y_gram).sum() / (np.linalg.norm(x_gram) * np.linalg.norm(y_gram))


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    """Writes the user's file into a current folder that is not on Python's path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    file = tmp_path / "my_measures.py"
    file.write_text(MY_MEASURES)
    yield file
    sys.modules.pop("my_measures", None)


def replace_last_line(module, line):
    """Edits the last line of `rv`, and leaves the process as if it had never imported it."""
    module.write_text(MY_MEASURES.replace("return value, value", line))
    sys.modules.pop("my_measures", None)


def stored_table():
    return pd.read_parquet(similarity_folder("a") / "similarity.parquet")


def test_it_equals_numpy_with_its_floor_and_its_standardised_form():
    x, y = related_layers()
    shuffled = y[np.random.default_rng(0).permutation(len(y))]
    (row,) = api.similarity(x, y, measures=RV).itertuples()
    assert row.measure == "rv"
    assert row.value == pytest.approx(numpy_rv(x, y), abs=1e-12)
    assert row.noise_floor == pytest.approx(numpy_rv(x, shuffled), abs=1e-12)
    assert row.standardised == pytest.approx(numpy_rv(zscore(x), zscore(y)), abs=1e-12)
    expected = numpy_rv(zscore(x), zscore(shuffled))
    assert row.standardised_noise_floor == pytest.approx(expected, abs=1e-12)


def test_a_study_shows_it_and_computes_it_again_after_an_edit(models, module):
    texts = [f"the {'big ' * (index % 7)}cat saw {index} dogs" for index in range(120)]
    changes = {
        "models": {"bert": {"source": str(models / "bert")}},
        "corpora": {"a": {"source": table_file("a.csv", text=texts, label=["a", "b"] * 60)}},
        "embed.layers": [1, 2],
        "probe.tasks": ["label"],
        "probe.folds": 0,
        **PROBES_ALONE,
        "similarity.measures": ["cka", RV],
    }
    table = run_study(changes).table("similarity")
    assert set(table["measure"]) == {"cka", "cka_standardised", "rv", "rv_standardised"}
    assert "Standardised RV (noise floor" in page()
    assert "RV is the cosine between" in page()
    before = stored_table()
    assert run_stage("similarity", "a").cache.summary() == "20 of 20 similarities"

    replace_last_line(module, "return value / 2, value / 2")
    with pytest.raises(InputError, match="has changed since `locate` ran"):
        run_stage("similarity", "a")
    run_stage("locate")
    assert RV in Path("data/derived/pins/code.similarity.json").read_text()
    assert run_stage("similarity", "a").cache.summary() == "10 of 20 similarities"
    factors = np.where(before["measure"].str.startswith("rv"), 0.5, 1)
    np.testing.assert_array_equal(stored_table()["value"], factors * before["value"])


def test_a_worker_that_imported_another_version_refuses_its_job(tmp_path):
    with pytest.raises(InputError, match=f"another version of {RV}"):
        dumps._write_result(None, None, {RV: "the digest of an edit"}, tmp_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return value", "my_measures:RV must return two numbers"),
        ("return pair.cross, pair.cross", "must return two numbers"),
        ("return value, float('nan')", "rv is undefined .* not finite"),
        ("raise Undefined('it needs more rows')", "rv is undefined .*: it needs more rows"),
    ],
)
def test_a_measure_without_two_values_says_why(module, line, message):
    replace_last_line(module, line)
    with pytest.raises(InputError, match=message):
        api.similarity(*related_layers(), measures=RV)


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ("my_measures:rv", "must be an instance of layerscope.Measure"),
        ("my_measures:Other", "has no 'Other'"),
        ("my_measures:CKA", "Layerscope uses that name"),
        ("my_measures:RvStandardised", "marks the standardised form"),
        ([RV, "other:RV"], "would both be called 'rv'"),
    ],
)
def test_a_name_that_is_no_measure_or_would_clash_is_refused(measures, message):
    with pytest.raises(InputError, match=message):
        api.similarity(*related_layers(), measures=measures)


def test_the_stage_loads_and_checks_its_params_without_torch_or_the_users_module():
    assert SimilaritySettings(measures=RV).measures == (RV,)
    script = (
        "import sys; from pipeline.analyses.similarity import stage; "
        f"stage.SimilaritySettings(measures='{RV}'); "
        "assert not {'torch', 'my_measures'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
