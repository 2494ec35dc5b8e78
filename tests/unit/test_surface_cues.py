"""Baselines see case, spacing, punctuation and length, and fit on the rows that probes fit on."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from wordfreq import top_n_list

from pipeline.stats.baselines import term_baseline
from pipeline.stats.baselines.cues import baseline_answers
from pipeline.stats.splitting.folds import inner_folds
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import WordPlace

ROWS = Splits(*np.split(np.arange(400), [210, 240]))
# How the texts of the second class are changed.
CUES = {
    "nothing": lambda text: text,
    "spaced stop": lambda text: text.replace(".", " ."),
    "no stop": lambda text: text.removesuffix("."),
    "lower case": str.lower,
    "doubled space": lambda text: "  ".join(text.rsplit(" ", 1)),
}


def answers(table, kind, labels, rows=ROWS, classes="ab"):
    """Run the baselines of one kind, and return their outputs by name."""
    return dict(baseline_answers(table, [kind], None, labels, [rows], classes))


def random_texts(count, random):
    """Make sentences of common words, each with a capital and a full stop."""
    words = np.array([word for word in top_n_list("en", 600) if word.isalpha()])
    sizes = random.integers(4, 9, count)
    return [" ".join(random.choice(words, size)).capitalize() + "." for size in sizes]


def word_row(text, position):
    """Make the baselines' row for an example that points at one word of a text."""
    words = text.replace(".", " .").split()
    place = WordPlace.from_range(words, position, position + 1)
    return place._asdict() | {"form": words[position]}


@pytest.mark.parametrize("unit", ["sentence", "second text", "target"])
@pytest.mark.parametrize("cue", CUES)
def test_typography_that_gives_a_class_away_is_seen(cue, unit):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=400)
    texts = random_texts(400, random)
    texts = [CUES[cue](text) if label else text for text, label in zip(texts, labels, strict=True)]
    table = pd.DataFrame({"text": texts})
    if unit == "second text":
        table["text"] = pd.Series(random_texts(400, random)) + "\t" + table["text"]
    elif unit == "target":
        table = pd.DataFrame([word_row(text, 2) for text in texts]).assign(context=texts)
    outputs = answers(table, "surface", labels)["surface"]
    accuracy = np.mean(outputs.argmax(1) == labels[ROWS.test])
    if cue == "nothing":
        assert accuracy < 0.6
    else:
        assert accuracy > 0.98


@pytest.mark.parametrize("cue", ["nothing", "no stop", "lower case"])
def test_a_word_is_seen_with_the_typography_of_its_sentence(cue):
    random = np.random.default_rng(0)
    rows = []
    for group, text in enumerate(random_texts(120, random)):
        label = random.integers(2)
        text = CUES[cue](text) if label else text
        positions = range(len(text.split()))
        rows += [word_row(text, n) | {"group": group, "label": label} for n in positions]
    table = pd.DataFrame(rows)
    starts = np.searchsorted(table["group"], [50, 60])
    splits = Splits(*np.split(np.arange(len(table)), starts))
    labels = table["label"].to_numpy()
    outputs = answers(table, "surface", labels, splits)["surface"]
    accuracy = np.mean(outputs.argmax(1) == labels[splits.test])
    if cue == "nothing":
        assert accuracy < 0.65
    else:
        assert accuracy > 0.98


def test_a_probe_of_length_alone_does_not_beat_the_length_baseline():
    gains = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        lengths = np.ceil(random.lognormal(2.7, 0.6, 400))
        logs = np.log(lengths)[:, None]
        labels = (2 * (logs[:, 0] - 2.7) > random.logistic(size=400)).astype(int)
        probe = LogisticRegression().fit(logs[:240], labels[:240]).predict_proba(logs[240:])
        baseline = answers(pd.DataFrame({"length": lengths}), "length", labels)["length"]
        gold = labels[240:]
        accuracy = np.mean(probe.argmax(1) == gold) - np.mean(baseline.argmax(1) == gold)
        auroc = roc_auc_score(gold, probe[:, 1]) - roc_auc_score(gold, baseline[:, 1])
        gains.append([accuracy, auroc])
    assert np.mean(gains, axis=0).max() < 0.007


@pytest.mark.parametrize("classes", ["ab", None])
def test_labels_that_alternate_with_length_are_solved(classes):
    lengths = np.random.default_rng(0).integers(3, 29, 400)
    labels = lengths // 3 % 2
    outputs = answers(pd.DataFrame({"length": lengths}), "length", labels, ROWS, classes)["length"]
    np.testing.assert_allclose(outputs[:, 1] if classes else outputs, labels[ROWS.test], atol=1e-6)


@pytest.mark.parametrize("noise", [0.1, 1, 10])
def test_the_closed_form_is_ridge_regression_chosen_on_grouped_folds(noise):
    random = np.random.default_rng(0)
    words = random.integers(150, size=(400, 6))
    texts = []
    for row in words:
        texts.append(" ".join(f"w{word}" for word in row))
    labels = random.normal(size=150)[words].sum(1) / 2 + noise * random.normal(size=400)
    labels -= labels[:240].mean()
    groups = np.arange(400) // 5
    vectoriser = TfidfVectorizer().fit(texts[:240])
    features = np.column_stack([vectoriser.transform(texts).toarray(), np.ones(400)])
    folds = inner_folds(ROWS, groups, np.zeros(400))

    def predict(penalty, fitted, rows):
        """Fit scikit-learn's ridge regression, whose intercept is the column of ones."""
        model = Ridge(penalty, fit_intercept=False).fit(features[fitted], labels[fitted])
        return model.predict(features[rows])

    def cross_validated_error(penalty):
        """Refit without each fold in turn, which the closed form avoids."""
        error = 0
        for fold in range(5):
            held_out = np.flatnonzero(folds == fold)
            predictions = predict(penalty, np.flatnonzero(folds != fold), held_out)
            error += np.sum((predictions - labels[held_out]) ** 2)
        return error

    best_penalty = min((0.04, 0.2, 1, 5, 25), key=cross_validated_error)
    expected = predict(best_penalty, np.arange(240), ROWS.test)
    table = pd.DataFrame({"text": texts, "group": groups})
    outputs = answers(table, "lexical", labels, ROWS, None)["bag_of_words"]
    np.testing.assert_allclose(outputs, expected, atol=2e-3)


@pytest.mark.parametrize(("dev_rows", "closed_form_rows"), [(60, 2500), (60, 0), (500, 2500)])
def test_dev_is_fitted_on_unless_it_is_ample(monkeypatch, dev_rows, closed_form_rows):
    """Only dev and test have the third class, and its word."""
    monkeypatch.setattr(term_baseline, "_MAX_CLOSED_FORM_ROWS", closed_form_rows)
    labels = np.concatenate([np.arange(100) % 2, np.full(dev_rows + 10, 2)])
    rows = Splits(*np.split(np.arange(len(labels)), [100, 100 + dev_rows]))
    table = pd.DataFrame({"text": [f"word{label}" for label in labels], "length": labels + 1})
    kinds = ["majority", "length", "lexical", "surface"]
    for name, outputs in baseline_answers(table, kinds, None, labels, [rows], "abc"):
        assert (outputs.argmax(1) == 2).all() == (dev_rows < 500), name
