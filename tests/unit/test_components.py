"""Probes of heads and sparse probes, on a circuit set by hand and on labels that are noise."""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline import api
from pipeline.analyses.components.compute.ranking import rank_neurons
from pipeline.errors import InputError
from pipeline.vectors.source import Vectors
from tests import circuit_model
from tests.circuit_model import HEAD, NEGATIVE_HEAD, NEURON
from tests.in_process import page, run_stage, run_study, table_file, write_params
from tests.unit.test_patching_studies import findings


def planted_params():
    pairs = circuit_model.pairs(300)
    random = np.random.default_rng(1)
    labels = {
        "number": pairs["number"],
        "coin": random.choice(["heads", "tails"], len(pairs)),
        "size": (pairs["number"] == "plural") + random.normal(0, 0.3, len(pairs)),
    }
    source = table_file("corpus.csv", text=pairs["clean"], **labels)
    return {
        "models": {"tiny": {"source": circuit_model.save("tiny")}},
        "corpora": {"main": {"source": source, "label_columns": list(labels)}},
        "embed.sites": ["heads", "neurons"],
        "embed.pooling": "last",
        "probe.controls": False,
        "probe.baselines": ["length"],
        "probe.l2": 0.01,
        "components": {"main": {"k": [1, 4], "top": 2}},
    }


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("components")
    with contextlib.chdir(folder):
        paper = {name: {"figure": name, "tasks": "number"} for name in ("heads", "neurons")}
        run_study(planted_params() | {"report.paper": paper})
    return folder


@pytest.fixture
def study(planted, monkeypatch):
    monkeypatch.chdir(planted)
    return api.open_study()


def finding(title, task):
    return findings(f"{title} of tiny (last) on main").split(f"{task}: ")[1].split("</li>")[0]


def test_the_planted_heads_are_the_best_and_noise_has_none(study):
    best = study.table("best_heads").query("task == 'number'")
    assert set(zip(best["layer"], best["head"], strict=True)) == {HEAD, NEGATIVE_HEAD}
    assert "accuracy 100.0%" in finding("Single heads", "number")
    assert "That is above the best baseline" in finding("Single heads", "number")
    assert finding("Single heads", "coin").startswith("no single head is shown to be above chance")


def test_each_heads_score_is_near_that_of_scikit_learn(study):
    corpus = pd.read_csv("corpus.csv")
    states = api.embed("tiny", corpus["text"], "last", site="heads")
    probe = make_pipeline(StandardScaler(), LogisticRegression())
    heads = study.table("heads").query("task == 'number'")
    assert len(heads) == 12 and np.ptp(heads["value"]) > 0.15
    for head in heads.itertuples():
        features = states[head.layer - 1, :, 8 * head.head : 8 * head.head + 8]
        expected = cross_val_score(probe, features, corpus["number"]).mean()
        assert head.value == pytest.approx(expected, abs=0.04)


def test_the_planted_neuron_comes_first_and_noise_has_none(study):
    first = study.table("neurons").query("rank == 1").set_index("task")
    for task in ("number", "size"):
        assert tuple(first.loc[task, ["layer", "neuron"]]) == NEURON
    text = finding("Few neurons", "number")
    assert "layer 3 neuron 5, which is higher for 'plural'. It comes first in 100%" in text
    assert finding("Few neurons", "coin").startswith("no probe of up to 4 of 48 neurons is shown")
    assert "layer" not in finding("Few neurons", "coin")
    assert text.count("the best baseline") == 2
    assert "neurons of tiny for number" in page() and "neurons of tiny for coin" not in page()


def test_the_texts_are_those_on_which_a_neuron_fires_most(study):
    texts = pd.read_csv("corpus.csv")["text"]
    activations = api.embed("tiny", texts, "last", site="neurons")[NEURON[0] - 1, :, NEURON[1]]
    shown = study.table("neuron_texts").query("task == 'number' and rank == 1")
    assert list(shown["text"]) == list(texts[np.argsort(-activations)[:5]])
    assert ">nan<" not in page()


def test_both_go_into_a_paper(study):
    for name in ("heads", "neurons"):
        (pdf,) = Path().rglob(f"{name}.pdf")
        assert pdf.read_bytes().startswith(b"%PDF")


def test_neurons_are_ranked_on_the_training_rows_by_the_difference_of_means():
    states = np.random.default_rng(0).normal(size=(3, 90, 7)).astype(np.float32)
    labels = np.arange(90) % 2
    # This neuron gives the label away, but only on rows that are not for training.
    states[0, 60:, 0] += 50 * labels[60:]
    train = np.arange(60)
    (ranking,) = rank_neurons(Vectors.from_array(states), train, labels[:60], np.ones((1, 60)), 5)
    differences = (states[:, 1:60:2].mean(1) - states[:, 0:60:2].mean(1)).ravel()
    assert list(ranking.neurons) == list(np.argsort(-np.abs(differences))[:5])
    np.testing.assert_allclose(ranking.differences, differences[ranking.neurons], atol=1e-6)


def test_with_several_classes_each_gives_a_neuron_in_turn():
    labels = np.arange(90) % 3
    states = np.random.default_rng(0).normal(0, 0.01, (1, 90, 6)).astype(np.float32)
    states[0, :, :4] += (labels[:, None] == [0, 0, 1, 2]) * np.array([9, 8, 6, 5])
    (ranking,) = rank_neurons(
        Vectors.from_array(states), np.arange(90), labels, np.ones((1, 90)), 4
    )
    assert list(ranking.neurons) == [0, 2, 3, 1]


def test_the_sites_must_be_stored(here):
    write_params(planted_params() | {"embed.sites": "residual"})
    with pytest.raises(InputError, match=r"add `heads` or `neurons` to `embed.sites`"):
        run_stage("locate")
