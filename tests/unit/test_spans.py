"""Spans from BIO tags and arcs from trees, and span F1."""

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

pytestmark = pytest.mark.usefixtures("here")
TAGS = ["B-LOC", "B-PER", "I-LOC", "I-PER", "O"]


def spans_by_pattern(sentences):
    """A span is a tag of some type, and the I tags of that type that follow it."""
    letters = dict(zip(TAGS, "LPlpo", strict=True))
    return {
        (n, *match.span(), match[0][0].lower())
        for n, tags in enumerate(sentences)
        for match in re.finditer("[Ll]l*|[Pp]p*", "".join(letters[tag] for tag in tags))
    }


def f1_by_pattern(gold, predicted):
    gold, predicted = spans_by_pattern(gold), spans_by_pattern(predicted)
    return 2 * len(gold & predicted) / (len(gold) + len(predicted))


def test_span_f1_counts_whole_spans_and_none_across_sentences():
    random = np.random.default_rng(0)
    gold = random.integers(5, size=600)
    predicted = np.where(random.random((3, 600)) < 0.2, random.integers(5, size=(3, 600)), gold)
    examples = pd.DataFrame({"row": range(600), "sentence": np.arange(600) // 6})
    examples = examples.assign(example=examples["row"], group=examples["sentence"], fold=0)
    found = span_f1(Bootstrap.of([examples], 50), gold, predicted, TAGS, examples)[0]
    tags = np.array(TAGS)
    expected = [f1_by_pattern(tags[gold].reshape(-1, 6), tags[p].reshape(-1, 6)) for p in predicted]
    np.testing.assert_allclose(found, expected)


def test_other_schemes_mark_the_same_spans():
    spans = [(0, 2, "PER"), (2, 3, "PER"), (4, 5, "LOC")]
    for tags in ("B I B O B", "I I B O I", "B E S O S", "B L U O U"):
        types = ["-PER"] * 3 + ["", "-LOC"]
        assert bio_spans([a + b for a, b in zip(tags.split(), types, strict=True)]) == spans


def tagged_file():
    """Whether `w3 w4` is a person or a place is chance, so no word gives it away."""
    random, sentences = np.random.default_rng(0), []
    for n in range(200):
        kind = random.choice(["PER", "LOC"])
        sentences.append([(f"n{n}", "O"), ("w3", f"B-{kind}"), ("w4", f"I-{kind}"), ("end", "O")])
    lines = ("".join(f"{word} {tag}\n" for word, tag in words) for words in sentences)
    Path("ner.conll").write_text("\n".join(lines))
    return np.array([[TAGS.index(tag) for _, tag in words] for words in sentences]).ravel()


def study_of(model, **changes):
    params = {"models": {"tiny": model}, "corpora": {"main": {"source": "ner.conll"}}}
    words = {"words.models": ["tiny"], "words.structural": False, "tasks.build": "none"}
    return run_study(params | words | changes)


@pytest.mark.parametrize("strength", [0, 8])
def test_spans_beat_word_identity_where_the_vectors_hold_them_and_only_there(strength):
    gold = tagged_file()
    vectors = np.random.default_rng(1).normal(size=(800, 5)) + strength * np.eye(5)[gold]
    np.save("words.npy", vectors)
    study = study_of({"source": "words.npy", "rows": "ner.conll"})
    assert set(study.tasks["task"]) == {"tags", "tags.spans"}
    assert set(study.examples("tags.spans")["text"]) == {"w3 w4"}
    for claim in (r"has span F1 [^<]*", r"tags\.spans[^<]*"):
        assert bool(re.search(claim + "That is above the best baseline", page())) == bool(strength)

    answers = study.predictions("tags").query("condition == 'task'")
    sides = (answers[name].to_numpy().reshape(-1, 4) for name in ("gold", "predicted"))
    assert study.table("span_scores")["value"].item() == pytest.approx(f1_by_pattern(*sides))


def test_a_word_probe_tags_running_text_and_a_span_probe_asks_for_its_spans(models, here):
    tagged_file()
    study = study_of({"source": str(models / "bert")}, **{"embed.dtype": "float32"})
    (here / "new.txt").write_text('n7 w3 w4 end\n"Stop," (he) said.\n')
    which = {"task": "tags", "layer": None}
    write_predictions("tiny", here / "new.txt", here / "out.csv", {}, "cpu", which)
    new = pd.read_csv("out.csv")
    assert " ".join(new["word"]) == 'n7 w3 w4 end " Stop , " ( he ) said .'
    first = study.examples("tags").query("text == 'n7'").index[0]
    expected = study.probe("tags").predict_proba(study.vectors("tags")[:, first : first + 4])[0]
    np.testing.assert_allclose(new.filter(like="p_")[:4], expected, atol=1e-3)
    with pytest.raises(ValueError, match="takes 1 of --target-column"):
        write_predictions("tiny", here / "new.txt", None, {}, "cpu", which | {"task": "tags.spans"})


def tasks_of(sentences, name):
    settings = WordSettings(tasks=[name], structural=False)
    return word_tasks(choose_sentences(sentences, settings), settings, CorpusInfo("test"))


def test_an_arc_points_at_the_head_and_then_its_dependent():
    found = tasks_of(generate(100, 0), "arc_label")
    examples = list(found.tasks[0].examples)
    assert len(examples) == sum(len(s.words) - 1 for s in found.sentences.values())
    for example in examples:
        sentence, ((head, _), (dependent, _)) = found.sentences[example.text], example.ranges
        assert sentence.heads[dependent] == head + 1
        assert sentence.columns["deprel"][dependent].startswith(example.label)


def test_a_repeated_sentence_stays_if_another_of_its_words_is_labelled():
    sentences = [
        Sentence.from_words(["The", f"dog{n}", "ran"], columns={"mine": labels})
        for n in range(180)
        for labels in ([None, "noun", None], [None, None, "verb"], [None, None, "verb"])
    ]
    (task,) = tasks_of(sentences, "mine").tasks
    assert len(task.examples) == 360
    assert len({(example.text, example.split) for example in task.examples}) == 180
    assert "180 sentences repeat another and its labels, and count once." in task.notes
