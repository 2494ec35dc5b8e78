"""A few hundred rows under the defaults: cross-validated choices, and testing by folds."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import StandardScaler

from pipeline import api
from pipeline.analyses.probing.compute.choosing import choice_shares
from pipeline.analyses.probing.stored import PROBE_RESULTS, probes_folder
from pipeline.stats.splitting.folds import inner_folds, make_rounds, suited_folds
from tests.in_process import run_stage, table_file, write_params
from tests.synthetic_results import ROWS
from tests.unit.test_probes import fitted, planted_layers


def rising_layers(random, labels, strengths, width=8):
    """Layers share half of their noise, as a model's do. Feature 0 holds the label."""
    shape = (len(labels), width)
    layers = (random.normal(size=(len(strengths), *shape)) + random.normal(size=shape)) / 2**0.5
    layers[:, :, 0] += np.multiply.outer(strengths, labels)
    return layers


def made_splits(rows):
    """Deal the rows out 70/10/20."""
    return np.array(["train"] * 7 + ["dev"] + ["test"] * 2)[np.arange(rows) % 10]


@pytest.mark.parametrize("classes", [None, 2, 4])
def test_the_loss_that_chooses_is_scikit_learns_cross_validated_one(classes):
    features, labels, split = planted_layers(rows=300, classes=classes or 2, strengths=[0.4])
    if not classes:
        labels = labels + np.random.default_rng(1).normal(size=300)
    (rows,) = make_rounds(split, split, labels, 0)
    pool = np.concatenate([rows.train, rows.dev])
    groups = np.random.default_rng(2).integers(60, size=300)
    folds = PredefinedSplit(inner_folds(rows, groups, labels if classes else None))
    x = StandardScaler().fit_transform(features[0, pool].astype(float))
    if classes:
        model = LogisticRegression(C=(2 if classes == 2 else 1) / (0.1 * len(pool)))
        held_out = cross_val_predict(model, x, labels[pool], cv=folds, method="predict_proba")
        expected = log_loss(labels[pool], held_out)
    else:
        held_out = cross_val_predict(Ridge(0.1 * len(pool)), x, labels[pool], cv=folds)
        expected = np.mean((held_out - labels[pool]) ** 2) / labels[rows.train].var()
    tested = fitted(features, labels, split, classes, groups=groups, l2=0.1).tested[
        "linear", "task"
    ]
    assert -tested.dev_scores.item() == pytest.approx(expected, rel=0.015 if classes else 1e-4)


def test_an_ample_dev_split_is_not_trained_on():
    features, labels, _ = planted_layers(rows=900, strengths=[0.3])
    split = np.repeat(["train", "dev", "test"], [100, 500, 300])
    tested = fitted(features, labels, split, 3, l2=0.05, kinds="mass_mean").tested
    x = StandardScaler().fit(features[0, :100]).transform(features[0])
    linear = LogisticRegression(C=1 / (0.05 * 100)).fit(x[:100], labels[:100]).predict(x[600:])
    assert np.mean(tested["linear", "task"].predicted == linear) > 0.98
    nearest = NearestCentroid().fit(features[0, :100], labels[:100]).predict(features[0, 600:])
    assert (tested["mass_mean", "task"].predicted == nearest).all()


def test_test_rows_take_no_part_in_any_choice():
    features, labels, split = planted_layers(rows=200)
    spoiled = np.where(split == "test", (labels + 1) % 3, labels)
    first = fitted(features, labels, split, 3).tested["linear", "task"]
    second = fitted(features, spoiled, split, 3).tested["linear", "task"]
    np.testing.assert_array_equal(first.dev_scores, second.dev_scores)
    np.testing.assert_array_equal(first.predicted, second.predicted)


def test_inner_folds_keep_groups_whole():
    groups = np.arange(300) // 10
    split = made_splits(30).repeat(10)
    (rows,) = make_rounds(split, groups, groups % 2, 0)
    folds = pd.Series(inner_folds(rows, groups, groups % 2))
    assert folds.nunique() == 5
    assert (folds.groupby(groups[np.concatenate([rows.train, rows.dev])]).nunique() == 1).all()


def test_the_peak_of_a_rising_curve_is_found_in_300_rows():
    chosen = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        labels = random.permutation(300) % 2
        layers = rising_layers(random, labels, [0, 1.2, 1.6, 2.2, 1.6])
        chosen.append(api.fit_probe(layers, labels, made_splits(300)).chosen_layer)
    assert chosen.count(3) >= 10


def test_a_faint_number_in_wide_vectors_is_read_as_well_as_by_ridge_cv():
    ours = []
    theirs = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        x = random.normal(size=(500, 200)) * np.geomspace(3, 0.3, 200)
        y = x[:, :100].sum(1) + 25 * random.normal(size=500)
        split = np.repeat(["train", "dev", "test"], [175, 25, 300])
        tested = fitted(x[None], y, split, None).tested["linear", "task"]
        x = StandardScaler().fit(x[:200]).transform(x)
        peer = RidgeCV(np.logspace(-2, 6, 33)).fit(x[:200], y[:200])
        ours.append(r2_score(y[200:], tested.predicted[0, 0]))
        theirs.append(peer.score(x[200:], y[200:]))
    assert np.mean(ours) > max(0, np.mean(theirs) - 0.005)


@pytest.mark.parametrize(
    ("rows", "group_size", "rare_every", "folds"),
    [
        (300, 1, 2, 5),
        (1200, 1, 2, 0),
        (1200, 1, 21, 5),
        (1200, 40, 2, 5),
        (300, 75, 2, 4),
        (300, 150, 2, 0),
        (6000, 200, 2, 0),
    ],
)
def test_folds_replace_a_made_test_split_that_is_too_small(rows, group_size, rare_every, folds):
    groups = np.arange(rows) // group_size
    classes = np.arange(rows) % rare_every == 0
    assert suited_folds(made_splits(rows)[groups], groups, classes) == folds


def test_the_api_tests_every_row_unless_it_is_given_a_split_and_marks_the_chosen_layer():
    features, labels, split = planted_layers(rows=300)
    with warnings.catch_warnings(action="error"):
        made = api.probe(features, labels, controls=True)
        given = api.probe(features, labels, split)
    assert (made.attrs["folds"], given.attrs["folds"]) == (5, 0)
    for scores in (made, given):
        marked = scores[scores["chosen"]]
        assert (set(marked["condition"]), set(marked["layer"])) == ({"task"}, {2})
    (marked,) = given[given["chosen"]].itertuples()
    assert list(given.attrs["best"].values()) == [marked.value, marked.ci_low, marked.ci_high, [2]]
    widths = [(scores["ci_high"] - scores["ci_low"])[0] for scores in (made, given)]
    assert widths[0] < 0.7 * widths[1]


def test_the_choice_is_sure_where_one_layer_is_far_better_and_open_where_none_is():
    noise = np.random.default_rng(0).normal(size=(3, 200))
    even = noise - noise.mean(1, keepdims=True)
    assert choice_shares(even, np.arange(200)).min() > 0.2
    assert list(choice_shares(even + np.array([[1], [0], [1]]), np.arange(200))) == [0, 1, 0]


def findings(page):
    """Return the page's text, without scripts or markup."""
    return re.sub(r"<script.*?</script>|<[^>]+>", " ", page, flags=re.DOTALL)


def test_with_folds_the_report_speaks_of_folds_and_of_every_row(planted):
    planted.set_task("Small", (100, 100, 800), made=True).add("a", [0, 0.3, 2])
    page = findings(planted.report(draws=200))
    assert "Every row was tested once, in 5 folds." in page
    assert "1,000 examples, each tested in one of 5 folds" in page
    for false in ("70/10/20", "grouped", "whole groups", "has only"):
        assert false not in page
    (task,) = pd.read_csv("reports/generated/tables/tasks.csv").itertuples()
    assert (pd.isna(task.train), task.test, task.folds) == (True, 1000, 5)

    # The folds agree, so the finding names their layer, and quotes the value at its ring.
    (best,) = pd.read_csv("reports/generated/tables/best_layers.csv").itertuples()
    scores = pd.read_csv("reports/generated/tables/probes.csv")
    (ring,) = scores.query(
        "condition == 'task' and metric == 'accuracy' and layer == 2"
    ).itertuples()
    assert (best.value, best.ci_low, best.chance) == (ring.value, ring.ci_low, task.chance)
    assert f"Small is read at layer 2 with accuracy {100 * ring.value:.1f}%" in page
    assert "Where several layers are marked" not in page


def test_a_given_test_split_is_kept_however_small(planted):
    planted.set_task("Small", (100, 100, 800)).add("a", [0, 2])
    page = findings(planted.report(draws=200))
    assert "Scores are on the test split." in page
    assert "The test split has only 100 rows" in page
    assert "5 folds" not in page


def test_where_folds_choose_different_layers_no_one_layer_is_given_their_score(planted):
    # Each layer holds the label as well as the others, and errs on other rows.
    layers = rising_layers(np.random.default_rng(0), ROWS % 2, [0, 1, 1, 1, 1, 1], width=4)
    planted.set_task("Flat", (100, 100, 800), made=True)
    page = findings(planted.add_vectors("a", layers, beyond_layer=0).report(draws=200))
    (best,) = planted.table("best_layers").itertuples()
    assert len(set(best.fold_layers.split(", "))) > 1
    assert "Flat is read at the layers that the folds chose (" in page
    assert "Flat: at the layers that the folds chose (" in page
    assert not re.search(r"Flat(:| is read) at layer", page)
    assert "Where several layers are marked" in page
    scores = planted.table("probes").query("condition == 'task' and metric == 'accuracy'")
    (ring,) = scores[scores["layer"] == best.layer].itertuples()
    assert ring.value == best.value_at_layer
    assert ring.ci_low <= best.ci_low < best.ci_high <= ring.ci_high
    (saved,) = Path("data/derived/results/probes").rglob("*_linear.safetensors")
    assert api.load_probe(saved).chosen_layer == best.layer


@pytest.mark.parametrize(("tunes", "folds"), [(False, 5), (True, 0)])
def test_a_study_that_tunes_keeps_the_test_split_which_tuning_held_out(here, models, tunes, folds):
    texts = [f"The {n} dogs {'ran' if n % 2 else 'run'}." for n in range(60)]
    source = table_file("data.csv", text=texts, label=["now", "past"] * 30)
    write_params(
        {
            "models": {"bert": {"source": str(models / "bert")}},
            "corpora": {"main": {"source": source}},
            "finetune": {"tuned": {"base": "bert", "source": source}} if tunes else {},
            "embed.layers": [1],
            "probe.baselines": [],
        }
    )
    for stage in ("locate", "model bert", "prepare main"):
        run_stage(*stage.split())
    for stage in ("tokenize", "embed", "probe"):
        run_stage(stage, "bert", "main")
    (task,) = PROBE_RESULTS.read(probes_folder("bert", "main", "sentence")).tasks
    assert task.folds == folds
