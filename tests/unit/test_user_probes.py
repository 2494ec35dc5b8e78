"""A user's own kind of probe, named as `module:attribute`."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from pipeline import api
from pipeline.analyses.probing.compute.kind import chosen_kinds
from pipeline.analyses.probing.compute.runner import TaskRunner
from pipeline.analyses.probing.registry import KINDS
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.commands.check import check_sources
from pipeline.commands.predict import write_predictions
from pipeline.corpora.formats.registry import FORMATS
from pipeline.errors import InputError
from pipeline.registry import short_name, user_code_files
from pipeline.stats.splitting.folds import make_rounds
from pipeline.store.cache import Cache
from pipeline.vectors.source import Vectors
from tests.in_process import run_study, table_file, write_params
from tests.study import ONE_PENALTY
from tests.unit.test_probes import CPU, fitted, planted_layers

MY_PROBES = """
import torch

from pipeline.analyses.probing.compute.data import Basis, Solution, affine
from pipeline.analyses.probing.compute.kind import Kind

PENALTY = 1


class LeastSquares(Kind):
    regresses = False

    def describe(self):
        return "The least-squares probe is ridge regression on one-hot labels."

    def fit(self, features, targets):
        x = features.train
        y = torch.nn.functional.one_hot(targets.train, targets.classes).float()
        mean = x.mean(1, keepdim=True)
        x -= mean
        ridge = PENALTY * torch.eye(x.shape[2], device=x.device)
        weights = torch.linalg.solve(x.mT @ x + ridge, x.mT @ y)
        return Solution(affine(weights.mT, y.mean(0) - (mean @ weights)[:, 0]))


class Squashed(LeastSquares):
    def outputs(self, weights, x):
        return super().outputs(weights, x.tanh())
"""
LEAST_SQUARES = "my_probes:LeastSquares"
SQUASHED = "my_probes:Squashed"
FEATURES, LABELS, _ = planted_layers(rows=900, strengths=(0, 0.6))
# Dev is ample, so that the features are standardised on train alone.
SPLIT = np.repeat(["train", "dev", "test"], [200, 500, 200])


def forget_my_probes():
    """Leave the process as if it had never imported the user's module."""
    for name in list(sys.modules):
        if name.partition(".")[0] == "my_probes":
            del sys.modules[name]


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    """The user's file, in a current folder that is not on Python's path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    file = tmp_path / "my_probes.py"
    file.write_text(MY_PROBES)
    yield file
    forget_my_probes()


def test_it_agrees_with_scikit_learn_and_is_saved_without_its_code(module):
    api.fit_probe(FEATURES, LABELS, SPLIT, LEAST_SQUARES).save("probe.safetensors")
    module.unlink()
    forget_my_probes()
    probe = api.load_probe("probe.safetensors")
    assert (probe.header.kind, probe.chosen_layer, probe.seeds) == ("least_squares", 1, [None])
    scaler = StandardScaler().fit(FEATURES[1, :200])
    x = scaler.transform(FEATURES[1])
    ridge = Ridge(1).fit(x[:200], np.eye(3)[LABELS[:200]])
    np.testing.assert_allclose(probe.outputs(FEATURES)[1, 0], ridge.predict(x), atol=1e-4)
    np.testing.assert_allclose(probe.weights[1], ridge.coef_ / scaler.scale_, atol=1e-4)


def test_params_are_checked_and_files_found_without_an_import(module):
    script = (
        "import sys; from pipeline.analyses.probing.settings import ProbeSettings; "
        "from pipeline.registry import user_code_files; "
        f"ProbeSettings(kinds='{LEAST_SQUARES}'); print(*user_code_files('{LEAST_SQUARES}')); "
        "assert not {'torch', 'my_probes'} & set(sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == str(module)
    assert LEAST_SQUARES in KINDS
    assert LEAST_SQUARES not in FORMATS
    assert user_code_files("mlp") == []


def test_a_package_counts_as_a_whole(module):
    module.unlink()
    Path("my_probes/__pycache__").mkdir(parents=True)
    for name in ("__init__.py", "table.json", "__pycache__/ridge.pyc", ".ridge.py.swp"):
        Path("my_probes", name).touch()
    Path("my_probes/ridge.py").write_text(MY_PROBES)
    name = "my_probes.ridge:LeastSquares"
    assert [file.name for file in user_code_files(name)] == [
        "__init__.py",
        "ridge.py",
        "table.json",
    ]
    assert "my_probes" not in sys.modules
    assert KINDS[name].__name__ == "LeastSquares"


def test_an_edit_of_the_module_refits_its_probes_and_no_others(module, tmp_path):
    def run():
        forget_my_probes()
        cache = Cache(tmp_path / "cache")
        settings = ProbeSettings(kinds=LEAST_SQUARES)
        runner = TaskRunner(
            Vectors.from_array(FEATURES), {"task": LABELS}, list("abc"), settings, CPU, cache=cache
        )
        result = runner.run(make_rounds(SPLIT, SPLIT, LABELS, 0))
        return result.tested["least_squares", "task"].bits, cache.summary()

    before, summary = run()
    assert summary == "0 of 4 probes"
    assert run()[1] == "4 of 4 probes"
    module.write_text(MY_PROBES.replace("PENALTY = 1", "PENALTY = 9"))
    after, summary = run()
    assert summary == "2 of 4 probes"
    assert not np.allclose(before, after)


def test_a_fit_that_works_in_place_spoils_no_other(module):
    spoiler = "class Eraser(LeastSquares):\n    def fit(self, features, targets):\n"
    spoiler += "        features.train.zero_()\n        return super().fit(features, targets)\n"
    module.write_text(MY_PROBES + spoiler)
    alone = fitted(FEATURES, LABELS, SPLIT, 3, kinds=LEAST_SQUARES).tested
    together = fitted(FEATURES, LABELS, SPLIT, 3, kinds=[LEAST_SQUARES, "my_probes:Eraser"]).tested
    assert [name for name, _ in together] == ["linear", "eraser", "least_squares"]
    key = ("least_squares", "task")
    np.testing.assert_array_equal(together[key].bits, alone[key].bits)


def test_a_file_never_decides_what_is_imported(module):
    probe = api.fit_probe(FEATURES, LABELS, SPLIT, SQUASHED)
    expected = probe.outputs(FEATURES)
    assert not probe.is_linear
    probe.save("probe.safetensors")
    probe.with_header(kind=SQUASHED, user_kind=None).save("odd.safetensors")
    forget_my_probes()

    with pytest.raises(InputError, match="is not a probe"):
        api.load_probe("odd.safetensors")
    loaded = api.load_probe("probe.safetensors")
    with pytest.raises(InputError, match="run `import my_probes` first"):
        loaded.predict(FEATURES)
    assert "my_probes" not in sys.modules

    Path("params.yaml").write_text(json.dumps({"probe": {"kinds": [SQUASHED]}}))
    torch.testing.assert_close(loaded.outputs(FEATURES), expected, atol=0, rtol=0)
    forget_my_probes()
    module.write_text(MY_PROBES.replace("tanh", "sin"))
    with pytest.warns(UserWarning, match="my_probes has changed"):
        loaded.predict(FEATURES)


def test_names_are_short_and_never_clash():
    assert short_name("a.b:RBFKernel2Probe") == "rbf_kernel2_probe"
    info = chosen_kinds(ProbeSettings(kinds=LEAST_SQUARES))[1].info()
    assert info.name == info.kind == "least_squares"
    assert (info.title, info.compared_with) == ("least squares probe", "linear")
    for kinds, cause in (
        (["a:MassMean"], "would be called 'mass_mean'"),
        (["a:Depth"], "would be called 'depth'"),
        (["a:Ridge", "b:Ridge"], "would both be called 'ridge'"),
        (["probes/a.py:Ridge"], "as module:attribute"),
    ):
        with pytest.raises(InputError, match=cause):
            ProbeSettings.parse({"kinds": kinds})


FIT = "class Odd(LeastSquares):\n    def fit(self, features, targets):\n        return "


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [
        ("my_probs:Odd", "", "there is no module 'my_probs'"),
        ("my_probes:LeastSquare", "", "Did you mean 'LeastSquares'"),
        (LEAST_SQUARES, "1 / 0", r"at line \d+ of my_probes.py. ZeroDivisionError"),
        (LEAST_SQUARES, "def (", "SyntaxError"),
        ("my_probes:PENALTY", "", "subclass of layerscope.Kind, and is an object of type int"),
        ("my_probes:Odd", "class Odd(Kind): pass", "must define `describe` and `fit`"),
        ("my_probes:Odd", "class Odd(Squashed): basis = Basis.PRINCIPAL", "for linear probes"),
        ("my_probes:Odd", "class Odd(Squashed): compared_with = 'mpl'", "Did you mean 'mlp'"),
        ("my_probes:Odd", FIT + "Solution({'feature_mean': torch.ones(1, 1)})", "saved probes use"),
        ("my_probes:Odd", FIT + "{}", "must return a Solution"),
        ("my_probes:Odd", FIT + "Solution({'w': torch.ones(3)})", r"begin with \(layers, seeds\)"),
        ("my_probes:Odd", FIT + "Solution({'w': torch.ones(1, 1)})", "must define `outputs`"),
        (
            "my_probes:Odd",
            FIT + "Solution(affine(torch.ones(1, 1, 12), torch.ones(1, 1)))",
            r"not \(1, 1, 3, 12\)",
        ),
        (
            "my_probes:Odd",
            FIT + "Solution(affine(torch.ones(1, 3, 12).numpy(), torch.ones(1, 3).double() / 0))",
            "NaN or infinity",
        ),
    ],
)
def test_slips_are_named(module, name, code, cause):
    module.write_text(MY_PROBES + code)
    with pytest.raises(InputError, match=cause):
        api.fit_probe(FEATURES[0], LABELS, SPLIT, name)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"probe.kinds": ["my_probes:Missing"]}, "my_probes has no 'Missing'"),
        ({"words.kinds": ["my_probs:Any"]}, "there is no module 'my_probs'"),
        ({"similarity.measures": ["my_probes:torch"]}, "must be an instance of layerscope.Measure"),
    ],
)
def test_check_finds_slips_before_anything_is_embedded(changes, cause):
    corpus = {"source": table_file("data.csv", text=["A cat", "A dog"], label=["a", "b"])}
    write_params({"corpora": {"main": corpus}} | changes)
    with pytest.raises(InputError, match=cause):
        check_sources([], {})


def test_it_reaches_the_report_and_the_saved_probes(module, planted):
    Path("my_probes.py").write_text(MY_PROBES)
    page = planted.add("a", [0, 1], kinds=LEAST_SQUARES).report(draws=100)
    assert "The least squares probe" in page
    assert "ridge regression on one-hot labels" in page
    assert set(planted.table("probes")["probe"]) == {"linear", "least_squares"}
    assert set(planted.table("comparisons")["comparison"]) == {"least_squares"}
    assert list(Path("data/derived").rglob("task_00_least_squares.safetensors"))
    assert not [path for path in Path().rglob("*") if ":" in path.name]


@pytest.mark.parametrize("kind", [LEAST_SQUARES, SQUASHED])
def test_a_study_transfers_it_and_predicts_with_it(here, models, kind):
    Path("my_probes.py").write_text(MY_PROBES)
    texts = [f"The {noun} slept {n} times" for n in range(60) for noun in ("baker", "dog")]
    source = table_file("data.csv", text=texts, label=["a", "b"] * 60)
    other = table_file("other.csv", text=[f"{text} more" for text in texts], label=["a", "b"] * 60)
    study = run_study(
        {
            "models": {"bert": {"source": str(models / "bert")}},
            "corpora": {"main": {"source": source}, "other": {"source": other, "test_only": True}},
            "transfer": {"other": {"trained_on": "main"}},
            "probe.kinds": [kind],
            **ONE_PENALTY,
        }
    )
    name = short_name(kind)
    assert name in set(study.table("transfer")["probe"])
    forget_my_probes()
    probe = study.probe(kind=name, corpus="main")
    expected = probe.predict(study.vectors(corpus="main"))[0]
    probe.save("probe.safetensors")
    forget_my_probes()
    write_predictions(
        "probe.safetensors", here / source, here / "out.csv", {}, "cpu", {"layer": None}
    )
    answers = pd.read_csv("out.csv").set_index("text")["label"]
    assert list(answers[study.examples(corpus="main")["text"]]) == list(expected)
