"""Token probes find a planted token that the mean misses, and claim nothing where it does not."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

import layerscope
from pipeline import api
from pipeline.errors import InputError

KINDS = ["token_mean", "token_max", "attention"]


def planted_tokens(texts, length, signal, spread=False, width=16):
    """Returns noise and labels. One token of each positive text is shifted, or all of them are."""
    random = np.random.default_rng(0)
    vectors = random.standard_normal((texts, length, width), np.float32)
    labels = np.arange(texts) % 2
    places = slice(None) if spread else random.integers(length, size=texts // 2)
    vectors[np.flatnonzero(labels), places, 0] += signal
    table = pd.DataFrame({"sentence": np.repeat(np.arange(texts), length)})
    return layerscope.TokenVectors(vectors.reshape(1, -1, width), table), labels


def split_of(labels):
    return np.where(np.arange(len(labels)) < 0.6 * len(labels), "train", "test")


def test_one_token_in_200_is_found_by_attention_and_the_max_but_not_by_the_mean():
    tokens, labels = planted_tokens(500, 200, signal=7)
    scores = api.probe(tokens, labels, split_of(labels), kinds=KINDS).set_index("probe")["value"]
    assert scores[["attention", "token_max"]].min() > 0.9
    assert scores[["linear", "token_mean"]].max() < 0.65


def test_on_a_spread_signal_neither_beats_the_mean():
    tokens, labels = planted_tokens(500, 200, signal=0.12, spread=True)
    split = split_of(labels)

    def is_right(kind):
        answers = api.fit_probe(tokens, labels, split, kind).predict(tokens)[0]
        return (answers == labels)[split == "test"]

    linear = is_right("linear")
    assert linear.mean() > 0.7
    for kind in ("attention", "token_max"):
        right = is_right(kind)
        # McNemar's exact test.
        assert binom.sf((right > linear).sum() - 1, (right != linear).sum(), 0.5) > 0.05


def test_token_mean_is_scikit_learns_regression_on_single_tokens(monkeypatch):
    monkeypatch.setattr("pipeline.analyses.probing.compute.tokens.logistic._TOLERANCE", 1e-8)
    tokens, labels = planted_tokens(120, 10, signal=1, spread=True)
    tokens.vectors[..., 1] += tokens.vectors[..., 0]
    probe = api.fit_probe(tokens, labels, ["train"] * 120, "token_mean")
    rows = tokens.vectors[0]
    rows = (rows - rows.mean(0)) / rows.std(0)
    correlations = []
    for penalty in 10.0 ** np.arange(1, -5, -1):
        # Two classes have two rows of weights here and one there, which halves the penalty.
        model = LogisticRegression(C=2 / (penalty * len(rows)), tol=1e-8)
        logits = model.fit(rows, labels.repeat(10)).decision_function(rows)
        correlations.append(np.corrcoef(logits, probe.token_scores(tokens)[0])[0, 1])
    assert max(correlations) > 0.9999


@pytest.mark.parametrize(
    ("kind", "window"), [("token_mean", 1), ("token_max", 1), ("token_max", 3)]
)
def test_a_texts_score_follows_from_its_tokens_scores(kind, window):
    tokens, labels = planted_tokens(80, 10, signal=5)
    probe = api.fit_probe(tokens, labels, kind=kind, window=window)
    by_text = pd.DataFrame(probe.token_scores(tokens).reshape(80, 10).T)
    expected = by_text.mean() if kind == "token_mean" else by_text.rolling(window).mean().max()
    np.testing.assert_allclose(probe.scores(tokens)[0], expected, atol=1e-3)


def test_a_saved_attention_probe_scores_alike_and_flags_by_its_threshold(tmp_path):
    tokens, labels = planted_tokens(300, 10, signal=4)
    fitted = api.fit_probe(tokens, labels, kind="attention", fpr=0.05)
    fitted.save(tmp_path / "probe.safetensors")
    probe = api.load_probe(tmp_path / "probe.safetensors")
    scores = probe.scores(tokens)
    np.testing.assert_allclose(scores, fitted.scores(tokens), atol=1e-5)
    np.testing.assert_array_equal(probe.flag(tokens)[0], scores[0] > probe.threshold[0])
    expected = softmax(np.stack([np.zeros(300), scores[0]], 1), 1)
    np.testing.assert_allclose(probe.predict_proba(tokens)[0], expected, atol=1e-5)
    with pytest.raises(InputError, match="embed_tokens"):
        probe.predict(np.zeros((5, 16)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_token_probe_refuses_pooled_vectors(kind):
    with pytest.raises(InputError, match=r"are pooled\. .*embed_tokens"):
        api.fit_probe(np.eye(40), np.arange(40) % 2, kind=kind)
