"""The structural probes, and the scores of trees against SciPy."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.stats import spearmanr

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.probing.compute.tree_scores import (
    chain,
    score_sentence,
    spanning_tree,
    tree_depths,
    tree_distances,
)
from pipeline.analyses.probing.compute.trees import probe_trees
from pipeline.analyses.probing.scoring.best_layers import _best_layer
from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.corpora.sample.grammar import generate
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.curves import score_task
from pipeline.stats.splitting.folds import make_rounds
from pipeline.vectors.source import Vectors

ONE_SEED = ProbeSettings(seeds=(0,))


def test_distances_and_spanning_trees_equal_scipys():
    random = np.random.default_rng(0)
    for sentence in generate(30, 0):
        heads = np.array(sentence.heads)
        links = np.eye(len(heads) + 1)[heads][:, 1:]
        expected = shortest_path(links, directed=False)
        np.testing.assert_array_equal(tree_distances(heads), expected)
        np.testing.assert_array_equal(tree_depths(heads), expected[sentence.heads.index(0)])
        noisy = np.triu(random.random(expected.shape), 1)
        edges = {
            tuple(sorted(edge))
            for edge in zip(*minimum_spanning_tree(noisy).nonzero(), strict=True)
        }
        assert set(spanning_tree(noisy + noisy.T, np.arange(len(heads)))) == edges


def test_scores_of_a_worked_example():
    # The old dog barked .
    heads = np.array([3, 3, 4, 0, 4])
    punctuation = np.arange(5) == 4
    gold = tree_distances(heads)
    scores = score_sentence(chain(5, True), gold, punctuation)
    assert (scores.found, scores.total) == (2, 3)
    rows = [spearmanr(a, b).statistic for a, b in zip(chain(5, True), gold, strict=True)]
    assert scores.spearman == pytest.approx(np.mean(rows))
    assert score_sentence(np.array([3, 3, 2, 1, 0]), tree_depths(heads), punctuation).found == 1


@pytest.mark.parametrize(("kind", "metric"), [("distance", "uuas"), ("depth", "root_accuracy")])
def test_a_planted_tree_is_recovered_and_noise_is_not(kind, metric, tmp_path):
    random = np.random.default_rng(0)
    rows = []
    vectors = []
    for number, sentence in enumerate(s for s in generate(900, 0) if len(s.words) <= 12):
        axes = np.eye(12)[random.permutation(12)]
        for word, head in enumerate(sentence.heads):
            split = ["train", "train", "train", "dev", "test"][number % 5]
            rows.append(
                (number, split, str(head), sentence.words[word], sentence.is_punctuation(word))
            )
            # One axis a link makes squared distance the distance in the tree.
            point = np.zeros(12)
            ancestor = word
            while sentence.heads[ancestor]:
                point += axes[ancestor]
                ancestor = sentence.heads[ancestor] - 1
            vectors.append(point)
    table = pd.DataFrame(rows, columns=["sentence", "split", "label", "form", "punctuation"])
    layers = np.stack([random.normal(size=np.shape(vectors)), vectors]).astype(np.float32)
    source = Vectors.from_array(layers)
    rounds = make_rounds(table["split"].to_numpy(), table["sentence"], table["sentence"], 0)
    outcome = probe_trees(source, table, kind, rounds, 12, ONE_SEED, torch.device("cpu"))
    curves = score_task(kind, outcome.predictions, Bootstrap(table["sentence"].to_numpy()))
    noise, signal = curves["structural", "task", metric].draws[0]
    assert noise < 0.45
    assert signal > 0.9 > curves["structural", "chain", metric].draws[0, 0]
    assert curves["structural", "task", f"{kind}_spearman"].draws[0, 1] > 0.8

    outcome.probes["structural"].save(tmp_path / "tree.safetensors")
    saved = Probe.load(tmp_path / "tree.safetensors")
    assert saved.layers == [1]
    answers = outcome.predictions.predictions.query("layer == 1 and condition == 'task'")
    for answer in answers.head(20).itertuples():
        words = table[table["sentence"] == answer.example]
        heads = words["label"].to_numpy().astype(int)
        gold = tree_distances(heads) if kind == "distance" else tree_depths(heads)
        predicted = saved.predict(layers[1, words.index])[0]
        score = score_sentence(predicted, gold, words["punctuation"].to_numpy())
        assert (score.found, score.total) == (answer.found, answer.total)
        np.testing.assert_allclose(score.spearman, answer.spearman, atol=0.02)


def test_a_random_word_is_the_floor_where_the_root_is_never_first():
    rows = []
    for number in range(600):
        split = ["train", "dev", "test"][number % 3]
        rows += [(number, split, str(head), "w", False) for head in (4, 4, 4, 0)]
    table = pd.DataFrame(rows, columns=["sentence", "split", "label", "form", "punctuation"])
    noise = Vectors.from_array(np.random.default_rng(0).normal(size=(1, len(rows), 4)))
    rounds = make_rounds(table["split"].to_numpy(), table["sentence"], table["sentence"], 0)
    tables = probe_trees(
        noise, table, "depth", rounds, 4, ONE_SEED, torch.device("cpu")
    ).predictions
    task = SimpleNamespace(kind="depth", metric=None, constant_layers=[])
    probed = Probed(None, task, None, tables, Bootstrap.of([tables.examples]))
    best = _best_layer(probed, None, "structural", "root_accuracy")
    assert (best.baseline_value, best.margin_low > 0, best.chance_p < 0.05) == (0, True, False)
