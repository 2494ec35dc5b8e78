"""Spans come from BIO tags and arcs from trees, and span F1 counts whole spans."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.commands.predict import write_predictions
from pipeline.corpora.bio import bio_spans
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.span_f1 import span_f1
from pipeline.tasks.settings import WordSettings
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks
from tests.in_process import page, run_study
from tests.study import ONE_PENALTY

pytestmark = pytest.mark.usefixtures("here")

TAGS = ["B-LOC", "B-PER", "I-LOC", "I-PER", "O"]
LETTER_OF_TAG = dict(zip(TAGS, "LPlpo", strict=True))


def spans_by_pattern(sentences):
    """Find spans with a regular expression, as an oracle.

    A span is a tag of some type, and the I tags of that type that follow it.
    """
    spans = set()
    for number, tags in enumerate(sentences):
        letters = "".join(LETTER_OF_TAG[tag] for tag in tags)
        for match in re.finditer("[Ll]l*|[Pp]p*", letters):
            span_type = match.group()[0].lower()
            spans.add((number, match.start(), match.end(), span_type))
    return spans


def f1_by_pattern(gold, predicted):
    """Compute span F1 from two arrays of tags, each as (sentences, words)."""
    gold_spans = spans_by_pattern(gold)
    predicted_spans = spans_by_pattern(predicted)
    return 2 * len(gold_spans & predicted_spans) / (len(gold_spans) + len(predicted_spans))


def test_span_f1_counts_whole_spans_and_none_across_sentences():
    random = np.random.default_rng(0)
    gold = random.integers(5, size=600)
    is_guessed = random.random((3, 600)) < 0.2
    predicted = np.where(is_guessed, random.integers(5, size=(3, 600)), gold)
    examples = pd.DataFrame({"row": range(600), "sentence": np.arange(600) // 6})
    examples = examples.assign(example=examples["row"], group=examples["sentence"], fold=0)
    estimates = span_f1(Bootstrap.of([examples], 50), gold, predicted, TAGS, examples)[0]

    gold_tags = np.array(TAGS)[gold].reshape(-1, 6)
    predicted_tags = np.array(TAGS)[predicted].reshape(3, -1, 6)
    expected = [f1_by_pattern(gold_tags, run) for run in predicted_tags]
    np.testing.assert_allclose(estimates, expected)


@pytest.mark.parametrize("prefixes", ["B I B O B", "I I B O I", "B E S O S", "B L U O U"])
def test_other_schemes_mark_the_same_spans(prefixes):
    suffixes = ["-PER", "-PER", "-PER", "", "-LOC"]
    tags = [prefix + suffix for prefix, suffix in zip(prefixes.split(), suffixes, strict=True)]
    assert bio_spans(tags) == [(0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC")]


def write_tagged_file():
    """Write `ner.conll`, and return the index of each word's tag.

    Whether `w3 w4` is a person or a place is random, so no word gives it away.
    """
    random = np.random.default_rng(0)
    blocks = []
    gold = []
    for number in range(200):
        span_type = random.choice(["PER", "LOC"])
        words = [f"n{number}", "w3", "w4", "end"]
        tags = ["O", f"B-{span_type}", f"I-{span_type}", "O"]
        blocks.append("".join(f"{word} {tag}\n" for word, tag in zip(words, tags, strict=True)))
        gold += [TAGS.index(tag) for tag in tags]
    Path("ner.conll").write_text("\n".join(blocks))
    return np.array(gold)


def run_word_study(model, changes=None):
    """Run the word tasks of `ner.conll` with one model, and some changes to the params."""
    params = {
        "models": {"tiny": model},
        "corpora": {"main": {"source": "ner.conll"}},
        "words.models": ["tiny"],
        "words.structural": False,
        "tasks.build": "none",
    }
    return run_study(ONE_PENALTY | params | (changes or {}))


@pytest.mark.parametrize("strength", [0, 8])
def test_spans_beat_word_identity_where_the_vectors_hold_them_and_only_there(strength):
    gold = write_tagged_file()
    vectors = np.random.default_rng(1).normal(size=(800, 5)) + strength * np.eye(5)[gold]
    np.save("words.npy", vectors)
    study = run_word_study({"source": "words.npy", "rows": "ner.conll"})
    assert set(study.tasks["task"]) == {"tags", "tags.spans"}
    assert set(study.examples("tags.spans")["text"]) == {"w3 w4"}
    for claim in (r"has span F1 [^<]*", r"tags\.spans[^<]*"):
        is_claimed = bool(re.search(claim + "That is above the best baseline", page()))
        assert is_claimed == (strength > 0)

    answers = study.predictions("tags").query("condition == 'task'")
    gold_tags = answers["gold"].to_numpy().reshape(-1, 4)
    predicted_tags = answers["predicted"].to_numpy().reshape(-1, 4)
    expected = f1_by_pattern(gold_tags, predicted_tags)
    assert study.table("span_scores")["value"].item() == pytest.approx(expected)


def test_a_word_probe_tags_running_text_and_a_span_probe_asks_for_its_spans(models, here):
    write_tagged_file()
    study = run_word_study({"source": str(models / "bert")}, {"embed.dtype": "float32"})
    new_text = here / "new.txt"
    new_text.write_text('n7 w3 w4 end\n"Stop," (he) said.\n')
    word_probe = {"task": "tags", "layer": None}
    write_predictions("tiny", new_text, here / "out.csv", {}, "cpu", word_probe)
    answers = pd.read_csv("out.csv")
    assert " ".join(answers["word"]) == 'n7 w3 w4 end " Stop , " ( he ) said .'

    # The first new sentence is in the corpus too, so its stored vectors must give the same answers.
    first_word = study.examples("tags").query("text == 'n7'").index[0]
    stored_vectors = study.vectors("tags")[:, first_word : first_word + 4]
    expected = study.probe("tags").predict_proba(stored_vectors)[0]
    np.testing.assert_allclose(answers.filter(like="p_")[:4], expected, atol=1e-3)

    span_probe = {"task": "tags.spans", "layer": None}
    with pytest.raises(ValueError, match="takes 1 of --target-column"):
        write_predictions("tiny", new_text, None, {}, "cpu", span_probe)


def build_word_task(sentences, name):
    """Return the task set that holds only the named task."""
    settings = WordSettings(tasks=[name], structural=False)
    return word_tasks(choose_sentences(sentences, settings), settings, CorpusInfo("test"))


def test_an_arc_points_at_the_head_and_then_its_dependent():
    task_set = build_word_task(generate(100, 0), "arc_label")
    examples = list(task_set.tasks[0].examples)
    assert len(examples) == sum(len(sentence.words) - 1 for sentence in task_set.sentences.values())
    for example in examples:
        sentence = task_set.sentences[example.text]
        (head, _), (dependent, _) = example.ranges
        assert sentence.heads[dependent] == head + 1
        assert sentence.columns["deprel"][dependent].startswith(example.label)


def test_a_repeated_sentence_stays_if_another_of_its_words_is_labelled():
    sentences = []
    for number in range(180):
        words = ["The", f"dog{number}", "ran"]
        for labels in ([None, "noun", None], [None, None, "verb"], [None, None, "verb"]):
            sentences.append(Sentence.from_words(words, columns={"role": labels}))
    (task,) = build_word_task(sentences, "role").tasks
    assert len(task.examples) == 360
    assert len({(example.text, example.split) for example in task.examples}) == 180
    assert "180 sentences repeat another and its labels, and count once." in task.notes
