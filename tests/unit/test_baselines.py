"""Each baseline finds its own cue, and nothing where there is none."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, r2_score
from wordfreq import top_n_list, zipf_frequency

from pipeline.analyses.surprisal.compute.reading_times import reading_time_fit
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.stats.baselines import analysers, term_baseline, term_solvers
from pipeline.stats.baselines.cues import baseline_answers
from pipeline.stats.baselines.sparse_logistic import fit_logistic
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.stored import WordPlace

ROWS = Splits(*np.split(np.arange(1000), [600, 700]))
LABELS = np.random.default_rng(0).integers(2, size=1000)
KINDS = ("majority", "length", "lexical", "surface")


def made_up_words(count, seed=0):
    """Make `count` words for each of 1,000 examples. No word recurs."""
    letters = np.random.default_rng(seed).choice(list("bcdfghklmnprtvz"), (1000, count, 7))
    examples = []
    for row in letters:
        examples.append(["".join(word) for word in row])
    return examples


def baseline_scores(table, labels=LABELS, classes=("a", "b"), language="en"):
    """Score each baseline on the test rows, by accuracy or without classes by R²."""
    answers = dict(baseline_answers(table, KINDS, language, labels, [ROWS], classes))
    gold = labels[ROWS.test]
    if classes:
        return {name: np.mean(outputs.argmax(1) == gold) for name, outputs in answers.items()}
    return {name: r2_score(gold, outputs) for name, outputs in answers.items()}


def text_table(texts):
    """Make the baselines' table for examples that are whole texts."""
    return pd.DataFrame({"text": texts, "length": [len(text.split()) for text in texts]})


def word_table(forms):
    """Make the baselines' table for examples that are words, in sentences of ten."""
    places = []
    for start in range(0, len(forms), 10):
        sentence = forms[start : start + 10]
        places += [
            WordPlace.from_range(sentence, index, index + 1) for index in range(len(sentence))
        ]
    lengths = [len(form) for form in forms]
    return pd.DataFrame(places).assign(form=forms, text=forms, length=lengths)


# Each cue has a function that writes a text from made-up words `w` and a label `y`, and the
# baselines that should find the label in it.
CUES = {
    "nothing": (lambda w, y: " ".join(w), set()),
    "length": (lambda w, y: " ".join(w[: 2 + 2 * y]), {"length"}),
    "word": (lambda w, y: f"{w[0]} {['cat', 'dog'][y]} {w[1]}", {"bag_of_words", "surface"}),
    "ending": (lambda w, y: f"{w[0]} {w[1]}{['ed', 'es'][y]} {w[2]}", {"surface"}),
    "first word": (lambda w, y: [f"he {w[0]} {w[1]}", f"{w[0]} he {w[1]}"][y], {"surface"}),
    "bigram": (lambda w, y: f"{w[0]} {w[1]} {['of it', 'it of'][y]} {w[2]}", {"surface"}),
}


@pytest.mark.parametrize("cue", CUES)
def test_sentence_baselines_know_only_their_own_cue(cue):
    write, solvers = CUES[cue]
    texts = [write(words, label) for words, label in zip(made_up_words(4), LABELS, strict=True)]
    scores = baseline_scores(text_table(texts))
    assert set(scores) == {"majority", "length", "bag_of_words", "surface"}
    if cue == "length":
        # More words have more endings.
        del scores["surface"]
    assert {name for name, score in scores.items() if score > 0.95} == solvers
    assert all(score < 0.62 for name, score in scores.items() if name not in solvers)


@pytest.mark.parametrize("between", [True, False])
def test_relations_get_the_words_between_the_entities(between):
    texts = []
    for (a, b, c, d), label in zip(made_up_words(4), LABELS, strict=True):
        cue = "follows" if label else "causes"
        other = "causes" if label else "follows"
        inside = cue if between else "and"
        texts.append(f"{c} {other} {d} <e1>{a}</e1> {c} {inside} {d} <e2>{b}</e2>")
    accuracy = baseline_scores(text_table(texts))["between_entities"]
    if between:
        assert accuracy == 1
    else:
        assert accuracy < 0.6


def test_a_words_ending_is_known_though_the_word_is_new():
    forms = [
        f"{word}{['ed', 'ly'][y]}" for (word,), y in zip(made_up_words(1), LABELS, strict=True)
    ]
    scores = baseline_scores(word_table(forms))
    assert scores["surface"] == 1
    assert scores["word_identity"] < 0.6
    assert baseline_scores(word_table(forms), LABELS[::-1])["surface"] < 0.6


@pytest.mark.parametrize("cue", ["frequency", "position", "nothing"])
def test_gaze_gets_length_frequency_and_position(cue):
    random = np.random.default_rng(0)
    six_letter_words = [word for word in top_n_list("de", 20_000) if len(word) == 6]
    forms = random.choice(six_letter_words, 1000).tolist()
    times = random.normal(size=1000) / 20
    if cue == "frequency":
        times -= [zipf_frequency(form, "de") for form in forms]
    elif cue == "position":
        times += np.arange(1000) % 10 == 9
    scores = baseline_scores(word_table(forms), times, None, "de")
    assert scores["length"] < 0.02
    if cue == "nothing":
        assert scores["length_frequency"] < 0.02
    else:
        assert scores["length_frequency"] > 0.9


def test_a_language_without_frequencies_is_refused_unless_none_is_named():
    table = word_table([word for (word,) in made_up_words(1)])
    assert "length_frequency" in baseline_scores(table, LABELS / 2, None, None)
    with pytest.raises(ValueError, match="no word frequencies for 'xx'"):
        baseline_scores(table, LABELS / 2, None, "xx")


@pytest.mark.parametrize("effect", [0, 1])
def test_surprisal_gets_no_credit_for_position(effect):
    random = np.random.default_rng(0)
    position = np.arange(1000) % 20
    word_surprisal = random.normal(size=1000)
    table = pd.DataFrame({"sentence": np.arange(1000) // 20, "position": position, "word": "the"})
    table["surprisal"] = 20 - position / 2 + word_surprisal
    table["reading_time"] = 300 - position + effect * word_surprisal + random.normal(size=1000)
    fit, _ = reading_time_fit(table.assign(subwords=1), "en")
    gain = 1 - fit["full_error"].var() / fit["baseline_error"].var()
    assert gain == pytest.approx(effect / 2, abs=0.06)


def test_a_bag_of_words_too_large_to_fit_jointly_still_finds_the_word(monkeypatch):
    monkeypatch.setattr(term_baseline, "_MAX_CLOSED_FORM_ROWS", 0)
    monkeypatch.setattr(term_solvers, "_MAX_MULTINOMIAL_WEIGHTS", 0)
    monkeypatch.delattr(term_solvers, "fit_logistic")
    for classes in (2, 20):
        labels = np.arange(1000) % classes
        texts = [f"w{c} {' '.join(row)}" for c, row in zip(labels, made_up_words(3), strict=True)]
        assert baseline_scores(text_table(texts), labels, range(classes))["bag_of_words"] == 1


def reviews(telling):
    """Make labelled texts of two words. If `telling`, the second word gives the label away."""
    splits = np.repeat(Splits._fields, [len(part) for part in ROWS])
    sentences = []
    for (first, second), label, split in zip(made_up_words(2), LABELS, splits, strict=True):
        if telling:
            second = "fun" if label else "bad"
        text = f"{first} {second}"
        sentences.append(Sentence.from_text(text, labels={"y": str(label)}, split=split))
    return sentences


@pytest.mark.parametrize(
    ("telling", "verdict"),
    [(True, "below the best baseline, bag of words: −10.0 points"), (False, "above")],
)
def test_a_tuned_model_is_set_beside_its_strongest_baseline(planted, telling, verdict):
    is_right = np.arange(300)[None] % 10 > 0
    planted.add("base", [0, 1]).add_tuned("tuned", reviews(telling), is_right)
    claim = rf"accuracy 90.0% \(.{{12}}\) on held-out sentences. That is {verdict}"
    assert re.search(claim, planted.report(draws=200))
    (row,) = planted.table("finetune_quoted").itertuples()
    assert row.over_length > 0.3
    if telling:
        assert row.baseline == "bag_of_words"


@pytest.mark.parametrize(
    ("skill", "verdict"), [(0.7, "is not shown to differ from"), (0.9, "beats"), (0.5, "trails")]
)
def test_tuned_models_are_compared_on_the_examples_that_both_have(planted, skill, verdict):
    random = np.random.default_rng(0)
    sentences = reviews(telling=False)
    planted.add("base", [0, 1]).add_tuned("plain", sentences, random.random((3, 300)) < 0.7)
    planted.add_tuned("with_mlp", sentences[:-20][::-1], random.random((3, 280)) < skill)
    assert f"y: with_mlp {verdict} plain in accuracy" in planted.report(draws=200)
    assert set(planted.table("finetune_comparisons")["examples"]) == {280}


def test_the_same_answers_in_another_order_do_not_differ(planted):
    sentences = reviews(telling=False)
    right = np.random.default_rng(0).random((1, 300)) < 0.7
    planted.add("base", [0, 1]).add_tuned("a", sentences, right)
    tests = planted.add_tuned("b", sentences[::-1], right[:, ::-1]).table("finetune_comparisons")
    assert (tests["difference"] == 0).all()
    assert tests["ci_high"].between(0, 0.02).all()


def test_under_macro_f1_the_words_answer_rare_classes():
    random = np.random.default_rng(0)
    labels = random.choice(3, 1000, p=[0.9, 0.05, 0.05])
    hinted = np.where(random.random(1000) < 0.8, labels, random.integers(3, size=1000))
    table = text_table([f"hint{hint}" for hint in hinted])
    scores = {}
    for metric in ("accuracy", "macro_f1"):
        ((_, outputs),) = baseline_answers(table, ["lexical"], None, labels, [ROWS], "abc", metric)
        scores[metric] = f1_score(labels[ROWS.test], outputs.argmax(1), average="macro")
    assert scores["macro_f1"] > scores["accuracy"] + 0.1


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("classes", [[3, 7], [0, 2, 5, 6]])
def test_sparse_logistic_regression_finds_scikit_learns_optimum(classes, balanced):
    random = np.random.default_rng(0)
    # Terms as words have them: a few in most rows, and most in a few.
    has_term = random.random((1500, 400)) < 0.9 / np.arange(1, 401) ** 0.8
    features = sparse.csr_matrix(has_term * random.random((1500, 400)), dtype=np.float32)
    scores = features @ random.normal(size=(400, len(classes))) + np.arange(len(classes)) / 2
    labels = np.array(classes)[(scores + random.gumbel(size=scores.shape)).argmax(1)]
    oracle = LogisticRegression(
        C=3, tol=1e-8, max_iter=5000, class_weight="balanced" if balanced else None
    ).fit(features.astype(float), labels)
    model = fit_logistic(features, labels, 1 / 3, balanced)
    assert list(model.classes_) == classes
    difference = model.predict_proba(features) - oracle.predict_proba(features)
    assert np.abs(difference).mean() < 0.003


def test_terms_are_weighted_as_scikit_learn_weighs_them():
    texts = [sentence.text for sentence in generate(9000, 0)] + ["", "Zzyzx zzyzx"]
    fitted = np.arange(0, 9000, 2)
    analyser = analysers.cased_words_and_bigrams
    oracle = TfidfVectorizer(analyzer=analyser, min_df=2).fit(texts[row] for row in fitted)
    counts = term_baseline._count_terms(term_baseline.Terms(analyser, texts, 2), fitted)
    assert abs(term_baseline._tf_idf(counts, 2, fitted) - oracle.transform(texts)).max() < 1e-6
