"""The controls of transfer and erasure: each claim appears where it is planted, and only there."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline.analyses.transfer.compute.random_directions import alignment
from pipeline.analyses.transfer.scoring.tables import MatrixCell
from pipeline.analyses.transfer.scoring.verdicts import require_beating_random_directions
from pipeline.analyses.usage.compute.behaviours import read_behaviour
from pipeline.analyses.usage.compute.control_labels import LabelStructure
from pipeline.analyses.usage.compute.leace import label_covariances, whiten
from pipeline.analyses.usage.presentation.findings import describe_steering
from pipeline.analyses.usage.settings import InterventionSettings
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.excess import excess_over_controls
from pipeline.stats.inference.significance import beyond_controls
from pipeline.stats.stored import text_digest
from tests.in_process import page, run_study, table_file


@pytest.mark.parametrize("classes", [None, 2, 4])
def test_an_arbitrary_direction_does_not_transfer_and_the_label_s_own_does(classes):
    random = np.random.default_rng(0)
    gold = np.arange(120) % classes if classes else random.normal(size=120)
    targets = np.eye(classes)[gold] if classes else gold[:, None]
    axes = random.normal(size=(targets.shape[1], 24))
    features = (targets @ axes + random.normal(size=(120, 24))).astype("f4")
    assert alignment(features, features @ axes.T, gold).p < 0.01
    reversed_probe = alignment(features, -features @ axes.T, gold)
    assert reversed_probe.p < 0.01
    assert reversed_probe.correlation < -reversed_probe.random_bound

    beyond_chance, stands_out = [], []
    for _ in range(60):
        outputs = features @ random.normal(size=axes.T.shape)
        result = alignment(features, outputs, gold)
        stands_out.append(result.p < 0.05)
        oracle = pearsonr(outputs - outputs.mean(1, keepdims=True) * bool(classes), targets)
        assert result.correlation == pytest.approx(oracle.statistic.mean())
        beyond_chance.append(oracle.pvalue[0] < 0.05)
    assert np.mean(beyond_chance) > 0.5
    assert np.mean(stands_out) <= 0.12


def test_a_constant_probe_does_not_stand_out():
    result = alignment(np.ones((40, 3), "f4"), np.full((40, 2), 0.1), np.arange(40) % 2)
    assert (result.correlation, result.p) == (0, 1)


def test_a_transfer_verdict_needs_a_corrected_test_to_its_own_side():
    table = pd.DataFrame(dict.fromkeys(MatrixCell._fields, "home"), range(20))
    table = table.assign(probe="linear", layer=1, chosen=True, verdict="above chance")
    table = table.assign(tested_on=[f"corpus {n}" for n in range(20)], correlation=0.5, p=0.5)
    table.loc[:3, "p"] = [0.001, 0.001, 0.001, 0.03]
    table.loc[1:2, "verdict"] = "below chance"
    table.loc[1, "correlation"] = -0.5
    verdicts = require_beating_random_directions(table)["verdict"].tolist()
    assert verdicts == ["above chance", "below chance", *["not shown to transfer"] * 18]
    assert require_beating_random_directions(table[3:4])["verdict"].item() == "above chance"


def words(random, count=1500):
    """A few frequent types and many rare ones, in documents of 50 words."""
    frequencies = 1 / np.arange(5, 305)
    types = random.choice(300, count, p=frequencies / frequencies.sum())
    return pd.DataFrame({"form": [f"w{n}" for n in types], "group": np.arange(count) // 50})


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize(
    ("column", "unit"), [("form", "word type"), ("group", "document or group")]
)
def test_control_labels_are_shared_as_the_real_ones_are(column, unit, regression):
    random = np.random.default_rng(0)
    table = words(random)
    units = pd.factorize(table[column])[0]
    labels = random.integers(3, size=len(table))
    assert LabelStructure.of(table.assign(label=labels), regression) is None

    structure = LabelStructure.of(table.assign(label=labels[units]), regression)
    assert (structure.unit, structure.correlation) == (unit, pytest.approx(1))
    drawn = pd.Series(structure.draw(labels[units], random))
    assert (drawn.groupby(units).nunique() == 1).all()
    assert (drawn != labels[units]).any()

    noisy = np.where(random.random(len(table)) < 0.7, labels[units], labels)
    structure = LabelStructure.of(table.assign(label=noisy), regression)
    again = LabelStructure.of(table.assign(label=structure.draw(noisy, random)), regression)
    assert [structure.correlation, again.correlation] == pytest.approx([0.49, 0.49], abs=0.15)


def test_a_coin_flip_for_each_word_type_harms_no_more_than_its_controls():
    """The model needs to tell the types apart, and above all the axis that marks nouns."""
    random = np.random.default_rng(0)
    table = words(random)
    types = pd.factorize(table["form"])[0]
    embeddings = random.normal(size=(types.max() + 1, 40))
    features = embeddings[types] + random.normal(size=(len(types), 40))
    needs = np.linalg.svd(embeddings[types[:300]], full_matrices=False)[2][:10]
    is_noun = random.random(len(embeddings)) < 0.5
    features[:, 0] += 4 * is_noun[types]
    needs = np.vstack([needs, 2 * np.eye(40)[0]])
    items = np.arange(200)
    bootstrap = Bootstrap(items, 50)

    def read(rows):
        return features[rows, None]

    def harms(labels, matched):
        whitened = whiten(read, labels, False, True)
        structure = LabelStructure.of(table.assign(label=labels), False)
        crosses = label_covariances(read, [structure.draw(labels, random) for _ in range(5)], False)
        controls = [whitened.control(random, cross if matched else None) for cross in crosses]
        moved = [
            eraser(features[items]) - features[items] for eraser in [whitened.eraser(), *controls]
        ]
        draws = bootstrap.mean(np.square(np.stack(moved) @ needs.T).sum(-1), items)
        test = excess_over_controls(draws[:, 0], draws[:, 1:], bootstrap)
        return test.p < 0.05 and test.difference > 0

    coins = random.integers(2, size=(60, len(embeddings)))[:, types]
    assert sum(harms(coin, matched=False) for coin in coins) >= 15
    assert sum(harms(coin, matched=True) for coin in coins) <= 6
    assert harms(is_noun[types], matched=True)


def test_a_control_is_the_eraser_of_its_label_at_the_real_rank():
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(300, 2, 12)) + 5, random.integers(3, size=(2, 300))
    real, other = (whiten(features.__getitem__, own, False, True) for own in labels)
    crosses = label_covariances(features.__getitem__, [labels[1], labels[1] > 0], False)
    control = real.control(random, crosses[0])
    np.testing.assert_allclose(control(features), other.eraser()(features), atol=1e-8)
    assert real.control(random, crosses[1]).rank == real.eraser().rank == 4


def test_a_fresh_probe_shows_what_erasure_left(here):
    """With few rows for the width, the eraser misses part of the label. Layer 0 never held it."""
    random, labels = np.random.default_rng(0), np.arange(600) % 4
    vectors = random.normal(size=(2, 600, 48))
    vectors[1] += 3 * random.normal(size=(4, 48))[labels]
    vectors[1] *= np.geomspace(1, 1e-3, 48)
    splits = ["train"] * 140 + ["dev"] * 20 + ["test"] * 440
    np.save("vectors.npy", vectors)
    texts = [f"row {n}" for n in range(600)]
    table_file("rows.csv", text=texts, label=[f"c{n}" for n in labels], split=splits)
    study = run_study(
        {
            "models": {"given": {"source": "vectors.npy", "rows": "rows.csv"}},
            "corpora": {"main": {"source": "rows.csv"}},
            "probe.baselines": [],
            "probe.controls": False,
            "concepts": {
                "own": {"model": "given", "corpus": "main", "task": "label", "mlp": False}
            },
        }
    )
    fresh = study.table("erasure").query("condition == 'fresh'").set_index("layer")
    assert fresh["readable"].to_dict() == {0: False, 1: True}
    assert "Erasure is incomplete at layer 1. " in page()
    assert f"accuracy reaches {100 * fresh['value'][1]:.1f}%" in page()

    examples = study.examples("label")
    is_test = (examples["split"] == "test").to_numpy()
    erased = study.eraser("own", 1)(np.asarray(study.vectors("label"))[1, is_test])
    oracle = make_pipeline(StandardScaler(), LogisticRegression())
    expected = cross_val_score(oracle, erased, examples["label"][is_test]).mean()
    assert fresh["value"][1] == pytest.approx(expected, abs=0.08)


def test_the_asked_number_of_sentences_is_measured_and_all_are_usable(here):
    texts = [f"the dog number {n}" for n in range(40)]
    rows = [*texts, *texts, *(f"Word{n} !" for n in range(40)), "狗在房子里睡觉"]
    source = table_file("text.csv", text=rows)
    seen = {text_digest(text) for text in texts[:5]}
    scorer = SimpleNamespace(
        reader=SimpleNamespace(encode=lambda texts: [(text, None) for text in texts]),
        # No token of a text that ends in 7 is predicted.
        by_token=lambda some: [np.array([[np.nan if s.text[-1] == "7" else 1]]) for s in some],
    )
    usable = {text for text in [*texts[5:], rows[-1]] if text[-1] != "7"}
    for asked, expected in ((30, 30), (500, len(usable))):
        options = InterventionSettings(concept="any", source=source, max_sentences=asked)
        behaviour = read_behaviour(Path(source), options, seen)
        items, _ = behaviour.measure(scorer)
        assert items["text"].nunique() == len(items) == behaviour.corpus.sentences == expected
        assert set(items["text"]) <= usable


@pytest.mark.parametrize(
    ("toward", "strength", "change", "said"),
    [
        ("good", 4, 0.35, "Steering toward good makes the model do better"),
        ("good", -4, -0.5, "Steering away from good makes the model do worse"),
        (None, -4, 0.35, "Steering toward lower rating makes the model do better"),
    ],
)
def test_each_way_of_steering_is_told_as_it_was(toward, strength, change, said):
    shared = {"task": "rating", "behaviour": "pairs", "intervention": "run", "action": "steer"}
    effects = pd.DataFrame({"layer": [4, 8], "significant": [False, True], **shared})
    effects = effects.assign(toward=toward, strength=strength, metric="accuracy", random=0.0)
    effects = effects.assign(change=change, change_low=change - 0.1, change_high=change + 0.1)
    (sentence,) = describe_steering(effects)
    assert sentence.startswith(said)
    assert "at layer 8 (of layers 4, 8 tested)" in sentence
    assert f"strength 4: {100 * change:+.1f} points".replace("-", "−") in sentence


def test_an_effect_that_changed_no_answer_is_not_certain():
    bootstrap = Bootstrap(np.arange(40), 20)
    test = beyond_controls(np.ones(21), np.ones((21, 5)), bootstrap, is_share=True)
    assert (test.ci_low, test.ci_high, test.p) == pytest.approx((-0.1, 0.1, 1), abs=0.015)
    assert np.isnan(beyond_controls(np.ones(21), np.ones((21, 5)), bootstrap).ci_low)
