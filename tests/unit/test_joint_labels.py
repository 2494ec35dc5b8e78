"""A label of several numeric columns is one task: read, fitted and scored as scikit-learn would."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler

from pipeline import api
from pipeline.analyses.finetuning.settings import FinetuneOptions
from pipeline.analyses.probing.compute.data import Features, Solution, Targets, affine
from pipeline.analyses.probing.compute.kind import Kind
from pipeline.analyses.probing.compute.solvers.paths import RidgePath
from pipeline.analyses.transfer.compute.random_directions import alignment
from pipeline.stats.baselines.cues import baseline_answers
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.splitting.vetting import Unsupported, vet

LOCATION = {"location": ["lat", "lon"]}
PLACES = "name,lat,lon,country,is_test\nOslo,59.91,10.75,NO,False\nLima,-12.05,-77,PE,True\n"


def planted(rows=400):
    """Layer 0 is noise, layer 1 holds only the large column, and layer 2 holds both less well."""
    random = np.random.default_rng(0)
    truth = random.normal(size=(rows, 2))
    features = random.normal(size=(3, rows, 6))
    features[1, :, 0] += 9 * truth[:, 1]
    features[2, :, :2] += 2 * truth
    labels = pd.DataFrame(truth * [1e-3, 1e6] + [5, -2e6], columns=["small", "large"])
    split = np.resize(["train", "train", "dev", "test"], rows)
    return features, labels, split


def test_a_table_gives_one_label_of_several_numbers(read):
    corpus = read("places.csv", PLACES, text_column="name", joint_labels=LOCATION)
    assert corpus["label"].tolist() == [[59.91, 10.75], [-12.05, -77.0]]
    assert corpus["split"].tolist() == ["train", "test"]
    assert "labels: lat, lon (together, as location)" in corpus.attrs["notes"][0]

    both = read(
        "places.csv", PLACES, text_column="name", joint_labels=LOCATION, label_columns="lat"
    )
    assert both["lat"].tolist() == [59.91, -12.05] and both["location"][1] == [-12.05, -77.0]
    apart = read("places.csv", PLACES, text_column="name", label_columns=["lat", "lon"])
    assert apart["lon"].tolist() == [10.75, -77.0] and "location" not in apart


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("de.csv", "text;Lat;Lon\nOslo;59,91;10,75\n", {}),
        ("rows.jsonl", '{"text": "Oslo", "lat": 59.91, "lon": 10.75}\n', {}),
        (
            "bare.csv",
            "Oslo,10.75,59.91\n",
            {"header": False, "text_column": 0, "joint_labels": {"location": [2, 1]}},
        ),
        (
            "nested.jsonl",
            '{"text": "Oslo", "at": {"lat": 59.91, "lon": 10.75}}\n',
            {"joint_labels": {"location": ["at.lat", "at.lon"]}},
        ),
    ],
)
def test_other_forms_of_a_table_give_the_same_label(read, name, content, options):
    corpus = read(name, content, **{"joint_labels": LOCATION} | options)
    assert corpus["label"].tolist() == [[59.91, 10.75]]


@pytest.mark.parametrize("gap", ["", "NA"])
def test_a_row_that_lacks_a_column_is_refused_or_left_out_whole(read, gap):
    content = f"text,lat,lon\nOslo,59.91,10.75\nAtlantis,31.5,{gap}\n"
    with pytest.raises(api.InputError, match=r"3.*'lon'.*empty_labels: skip"):
        read("places.csv", content, joint_labels=LOCATION)
    corpus = read("places.csv", content, joint_labels=LOCATION, empty_labels="skip")
    assert corpus["label"].tolist() == [[59.91, 10.75], None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"joint_labels": {"at": ["lat", "country"]}}, "'NO' under 'country' is not a number"),
        ({"joint_labels": {"at": ["lat", "long"]}}, "`joint_labels.at` names no column 'long'"),
        ({"joint_labels": {"at": "lat"}}, "two or more different columns"),
        ({"joint_labels": {"at": ["lat", "LAT"]}}, "names one column twice"),
        ({"classification": "lat"}, "takes numbers, but `classification` lists 'lat'"),
        ({"covariate_columns": "lat"}, "under both `joint_labels` and `covariate_columns`"),
        ({"label_columns": "location"}, "the name of another label"),
        ({"text_column": None, "word_column": "name"}, "needs a row for each text"),
        ({"text_column": None, "format": "text"}, "is not a table"),
    ],
)
def test_a_joint_label_that_cannot_be_read_is_refused_with_its_cause(read, options, message):
    with pytest.raises(api.InputError, match=message):
        read("places.csv", PLACES, **{"text_column": "name", "joint_labels": LOCATION} | options)


def test_fine_tuning_refuses_a_joint_label():
    with pytest.raises(api.InputError, match="List the columns under `label_columns`"):
        FinetuneOptions.parse({"base": "bert", "joint_labels": LOCATION})


def test_each_column_is_vetted_alone():
    values = np.random.default_rng(0).normal(size=(200, 2))
    splits = np.resize(["train", "dev", "test"], 200)

    def cautions():
        rows = [(f"text {n}", f"{x}, {y}", splits[n]) for n, (x, y) in enumerate(values)]
        return vet(rows, classification=False, columns=["x", "y"])

    assert not cautions()
    values[7, 1] = 999
    (stray,) = cautions()
    assert stray.message.startswith("y: Stray labels") and "'text 7'" in stray.message
    values[:, 0] = 1
    with pytest.raises(Unsupported, match="one value in the column 'x'"):
        cautions()


@pytest.mark.parametrize("rows", [400, 2400], ids=["cross-validated", "ample dev"])
def test_the_probe_is_scikit_learns_ridge_with_one_penalty(rows, here):
    features, labels, split = planted(rows)
    api.fit_probe(features, labels, split).save("probe.safetensors")
    probe = api.load_probe("probe.safetensors")
    predicted = probe.predict(features)
    assert probe.columns == ["small", "large"] and predicted.shape == (3, rows, 2)
    by_weights = features @ probe.weights.swapaxes(1, 2) + probe.bias[:, None]
    scale = labels.std().to_numpy()
    np.testing.assert_allclose(by_weights / scale, predicted / scale, rtol=0, atol=1e-4)

    fitted = split == "train" if rows == 2400 else split != "test"
    x = StandardScaler().fit(features[2, fitted]).transform(features[2])
    gaps = []
    for penalty in probe.header.settings.penalties(None):
        ridge = Ridge(alpha=penalty * fitted.sum()).fit(x[fitted], labels[fitted])
        gaps.append(np.abs((ridge.predict(x) - predicted[2]) / scale).max())
    assert min(gaps) < 1e-4


def test_no_column_drowns_another_and_r2_is_their_mean():
    features, labels, split = planted()
    scores = api.probe(features, labels, split, controls=True).set_index(["condition", "metric"])
    scores = scores.sort_index(kind="stable")
    r2 = scores.loc["task", "r2"]
    # In raw units the large column would be all that counts, and layer 1 would be chosen.
    assert r2["chosen"].tolist() == [False, False, True]
    assert scores.loc["control", "r2"]["value"].max() < 0.05
    assert "rmse" not in scores.index.get_level_values("metric")

    gold = labels[split == "test"].to_numpy()
    by_layer = api.fit_probe(features, labels, split).predict(features[:, split == "test"])
    expected = [r2_score(gold, layer, multioutput="uniform_average") for layer in by_layer]
    np.testing.assert_allclose(r2["value"], expected, atol=1e-5)
    rho = np.mean([spearmanr(gold[:, n], by_layer[2, :, n]).statistic for n in (0, 1)])
    assert scores.loc["task", "spearman"]["value"].iloc[2] == pytest.approx(rho, abs=1e-5)

    pairs = list(labels.itertuples(index=False, name=None))
    for same in (labels.to_numpy() * [1e3, 1e-6], labels.to_numpy().tolist(), pairs):
        again = api.probe(features, same, split).query("metric == 'r2'")
        np.testing.assert_allclose(again["value"], expected, atol=1e-5)


def test_cross_validation_in_closed_form_equals_refitting():
    random = np.random.default_rng(0)
    noise = random.normal(size=(30, 3))
    # The path takes features on their principal axes, and then a constant one.
    axes = np.linalg.svd(noise - noise.mean(0), full_matrices=False).U * [9, 5, 2]
    x = torch.tensor(np.column_stack([axes, np.ones(30)])[None], dtype=torch.float32)
    y = torch.tensor(random.normal(size=(30, 2)), dtype=torch.float32)
    folds = np.arange(30) % 4
    features = Features(x[:, :20], x[:, 20:], x.square().mean(1))
    targets = Targets(y[:20], y[20:], None, "r2", torch.tensor(folds), is_joint=True)
    path = RidgePath(features, targets)
    outputs = path.held_out_outputs(0.1, torch.ones(1, dtype=bool))[0]
    for fold in range(4):
        ridge = Ridge(alpha=0.1 * 30).fit(axes[folds != fold], y[folds != fold])
        expected = ridge.predict(axes[folds == fold])
        np.testing.assert_allclose(outputs[folds == fold], expected, atol=1e-5)


@pytest.mark.parametrize("protocol", ["default", "paper"])
def test_the_mlp_learns_a_column_that_is_not_linear(protocol):
    x = np.random.default_rng(0).normal(size=(600, 3))
    labels = np.column_stack([1000 * x[:, 0], np.abs(x[:, 1])])
    split = np.resize(["train", "train", "dev", "test"], 600)
    training = {"rate": 0.02, "max_epochs": 15, "width": 16, "dropout": 0, "l2": [1e-4]}
    training["patience"] = 30
    options = {"mlp": True, "seeds": 1, "protocol": protocol, "training": training}
    r2 = api.probe(x, labels, split, **options).query("metric == 'r2'").set_index("probe")["value"]
    assert r2["linear"] == pytest.approx(0.5, abs=0.06) and r2["mlp"] > 0.9


def test_a_baseline_of_a_joint_label_is_that_of_each_column():
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(["north", "east", "of", "it"], n % 5 + 1)) for n in range(60)]
    table = pd.DataFrame({"text": texts, "length": [len(text.split()) for text in texts]})
    labels = np.column_stack([table["text"].str.count("north"), 1e4 * table["length"]])
    rounds = [Splits(*np.split(np.arange(60), [35, 45]))]

    def answers(values):
        kinds = ["majority", "length", "lexical"]
        return dict(baseline_answers(table, kinds, None, values, rounds, None, "r2"))

    joint = answers(labels)
    np.testing.assert_allclose(joint["mean"], [labels[:45].mean(0)] * 15)
    assert r2_score(labels[45:, 1], joint["length"][:, 1]) > 0.99
    for name, outputs in answers(labels[:, 0]).items():
        np.testing.assert_array_equal(joint[name][:, 0], outputs)


def test_random_directions_are_beaten_only_by_a_probe_that_follows_the_columns():
    features = np.random.default_rng(0).normal(size=(300, 40)).astype(np.float32)
    gold = features[:, :2] * [1, 1000]
    assert alignment(features, features[:, :2], gold).p < 0.001
    assert alignment(features, features[:, 2:4], gold).p > 0.05


class Zero(Kind):
    def describe(self):
        return "It answers the mean."

    def fit(self, features, targets):
        layers, _, width = features.train.shape
        shape = (layers, targets.outputs)
        return Solution(affine(torch.zeros(*shape, width), torch.zeros(shape)))


class JointZero(Zero):
    takes_joint_labels = True


def test_labels_and_kinds_that_do_not_fit_are_refused():
    features, labels, split = planted()
    with pytest.raises(api.InputError, match="does not set `takes_joint_labels`"):
        api.probe(features, labels, split, kinds=f"{__name__}:Zero")
    probe = api.fit_probe(features, labels, split, f"{__name__}:JointZero")
    np.testing.assert_allclose(probe.predict(features)[0, 0], labels[split == "train"].mean())
    with pytest.raises(api.InputError, match="mass_mean probe needs classes"):
        api.probe(features, labels, split, kinds="mass_mean")
    with pytest.raises(api.InputError, match="Label 3 has nan in column large"):
        api.probe(features, labels.assign(large=labels["large"].mask(labels.index == 3)), split)
    with pytest.raises(api.InputError, match="Label 0 has 'a' in column large"):
        api.probe(features, labels.assign(large="a"), split)
    with pytest.raises(api.InputError, match="or be one-hot"):
        api.probe(features, labels > labels.median(), split)
