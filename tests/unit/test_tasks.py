"""The built tasks are balanced and rightly labelled, and a user's labels are split and vetted."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import nltk
import numpy as np
import pytest

from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.tasks.main_clause import _find_target
from pipeline.tasks.names import SENTEVAL_TASKS
from pipeline.tasks.profile import measure
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.treebank import Entry
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks

SOURCES = Path(__file__).parents[2] / "data/sources"
# Two of the treebanks have too few coordinated clauses.
SKIPPED_BY_CORPUS = {
    "sample": set(),
    "ud_en_ewt": set(),
    "gum_const": {"CoordInv"},
    "ud_fr_gsd": {"CoordInv"},
}


class BuiltTasks(NamedTuple):
    """The SentEval tasks of a corpus."""

    examples: dict
    """By the name of the task."""
    sentences: dict
    """All those of the corpus, by their text as the tasks space it."""


@pytest.fixture(scope="module", params=list(SKIPPED_BY_CORPUS))
def built(request):
    """Build the tasks of the sample, or of a real treebank, with the default settings."""
    if request.param != "sample":
        request.getfixturevalue("mirror")
    stream, _ = read_source(SOURCES / f"{request.param}.yaml", ReadOptions())
    sentences = list(stream)
    task_set = sentence_tasks(sentences, CorpusInfo("built"), TaskSettings())
    assert set(task_set.skipped) == SKIPPED_BY_CORPUS[request.param]

    examples = {task.name: task.examples for task in task_set.tasks if task.name in SENTEVAL_TASKS}
    sentence_by_text = {}
    for sentence in sentences:
        sentence_by_text.setdefault(" ".join(sentence.tokens()), sentence)
    return BuiltTasks(examples, sentence_by_text)


def test_classes_are_balanced_in_each_split_and_no_sentence_repeats(built):
    for name, examples in built.examples.items():
        assert 100 <= len(examples) <= 1200, name
        assert len({example.text.casefold() for example in examples}) == len(examples)
        for split in ("train", "dev", "test"):
            class_sizes = Counter(example.label for example in examples if example.split == split)
            assert set(class_sizes) == {example.label for example in examples}
            assert len(set(class_sizes.values())) == 1, name


def test_target_words_stay_in_one_split(built):
    for name in ("Tense", "SubjNum", "ObjNum"):
        splits_by_word = defaultdict(set)
        for example in built.examples[name]:
            assert example.group in example.text.casefold()
            splits_by_word[example.group].add(example.split)
        assert all(len(splits) == 1 for splits in splits_by_word.values())


def test_surface_labels_follow_from_the_text(built):
    bins = [(5, 8), (9, 12), (13, 16), (17, 20), (21, 25), (26, 28)]
    for example in built.examples["SentLen"]:
        shortest, longest = bins[int(example.label)]
        # Splitting the text would not do, because a few French tokens hold a space.
        assert shortest <= len(built.sentences[example.text].tokens()) <= longest

    targets = {example.label for example in built.examples["WC"]}
    for example in built.examples["WC"]:
        words = example.text.lower().split()
        assert [word for word in words if word in targets] == [example.label]


def test_depth_is_right_and_says_nothing_of_length(built):
    examples = built.examples["TreeDepth"]
    sentences = [built.sentences[example.text] for example in examples]
    depths = [int(example.label) for example in examples]
    lengths = [len(sentence.tokens()) for sentence in sentences]
    assert abs(np.corrcoef(depths, lengths)[0, 1]) < 1e-9
    if sentences[0].tree:
        nltk_depths = [nltk.Tree.fromstring(sentence.tree).height() - 2 for sentence in sentences]
        assert np.mean(np.equal(depths, nltk_depths)) > 0.99


def bag_of_words(text):
    """Return what stays the same when the words of a text are reordered."""
    return tuple(sorted(text.lower().split()))


def test_altered_sentences_differ_only_as_their_task_says(built):
    texts_by_words = defaultdict(list)
    for text in built.sentences:
        texts_by_words[bag_of_words(text)].append(text)

    for name in {"BShift", "SOMO", "CoordInv"} & set(built.examples):
        task_texts = {example.text for example in built.examples[name]}
        for example in built.examples[name]:
            text = example.text
            assert (text in built.sentences) == (example.label == "O")
            assert text == " ".join(text.split())
            if example.label != "I":
                continue
            originals = texts_by_words[bag_of_words(text)]
            assert any(text[0].isupper() == original[0].isupper() for original in originals)
            assert len(originals) > 1 or originals[0] not in task_texts
            if name == "BShift":
                assert any(text.split()[0] == original.split()[0] for original in originals)


def test_the_sample_is_seeded_varied_and_grammatical():
    sentences = list(generate(2000, 0))
    assert sentences[:50] == list(generate(50, 0))
    assert sentences[:50] != list(generate(50, 1))
    assert len({sentence.text for sentence in sentences}) > 1980

    all_relations = set()
    for sentence in sentences:
        assert nltk.Tree.fromstring(sentence.tree).leaves() == sentence.words
        assert sentence.heads.count(0) == 1
        tags = sentence.columns["xpos"]
        relations = sentence.columns["deprel"]
        all_relations.update(relations)
        for tag, head, relation in zip(tags, sentence.heads, relations, strict=True):
            if relation == "nsubj" and tag == "NNS":
                assert tags[head - 1] != "VBZ", sentence.text
    assert {"acl:relcl", "advcl", "ccomp", "xcomp", "conj", "nsubj:pass"} <= all_relations


@pytest.mark.parametrize("role", ["verb", "nsubj", "obj"])
def test_constituents_and_dependencies_name_the_same_targets(role):
    compared = 0
    for sentence in generate(600, 0):
        from_constituents = _find_target(Entry(replace(sentence, heads=None)), role)
        from_dependencies = _find_target(Entry(replace(sentence, tree=None)), role)
        if from_constituents and from_dependencies:
            assert from_constituents == from_dependencies
            compared += 1
    assert compared > 150


def test_the_profile_of_a_worked_example():
    columns = {
        "upos": "PRON VERB PRON AUX ADJ PUNCT".split(),
        "deprel": "nsubj root nsubj cop ccomp punct".split(),
    }
    sentence = Sentence.from_words(
        "She said it was late .".split(), heads=[2, 0, 5, 5, 2, 2], columns=columns
    )
    assert measure(Entry(sentence)) == {
        "length": 6,
        "parse_depth": 2,
        "mean_link": 7 / 4,
        "longest_link": 3,
        "verbal_heads": 2,
        "subordination": 1,
        "lexical_density": 2 / 5,
    }


def test_word_tasks_keep_to_the_cap_and_name_what_is_missing():
    settings = WordSettings(max_words=2000, tasks=["upos", "feats.Number", "feats.Numbr"])
    sample = choose_sentences(generate(500, 0), settings)
    task_set = word_tasks(sample, settings, CorpusInfo("sample"))
    examples = {task.name: task.examples for task in task_set.tasks}
    sentence_by_text = {sentence.text: sentence for sentence in sample.sentences}

    assert 1900 < len(examples["upos"]) <= 2000
    split_of_group = {}
    for example in examples["upos"]:
        position, _ = example.ranges[0]
        assert sentence_by_text[example.text].columns["upos"][position] == example.label
        assert split_of_group.setdefault(example.group, example.split) == example.split
    assert {example.label for example in examples["feats.Number"]} == {"Sing", "Plur"}
    assert "feats.Number" in task_set.skipped["feats.Numbr"]


def tasks_from_rows(rows, **settings):
    """Make the tasks of a corpus whose rows are a text, a label and a split."""
    sentences = [
        Sentence.from_text(text, labels={"label": label}, split=split)
        for text, label, split in rows
    ]
    info = CorpusInfo("labelled", labels=["label"])
    return sentence_tasks(sentences, info, TaskSettings(**settings))


def test_made_splits_are_stratified_and_keep_duplicates_together():
    rows = [(f"text {n % 200}", "rare" if n % 10 == 0 else "common", None) for n in range(300)]
    examples = tasks_from_rows(rows).tasks[0].examples
    assert len({(example.text, example.split) for example in examples}) == 200
    rare_counts = Counter(example.split for example in examples if example.label == "rare")
    assert rare_counts == pytest.approx({"train": 21, "dev": 3, "test": 6}, abs=2)


@pytest.mark.parametrize("build", [[], ["BShift"]])
def test_a_choice_of_tasks_that_leaves_out_every_label_is_named(build):
    rows = [(f"s {n}", str(n % 2), None) for n in range(40)]
    with pytest.raises(ValueError, match=r"`tasks\.build` names none of them: label"):
        tasks_from_rows(rows, build=build)


def test_relabelling_selects_the_same_sentences():
    two_classes = [(f"s {n}", str(n % 2), None) for n in range(300)]
    three_classes = [(f"s {n}", str(n % 3), None) for n in range(300)]
    before = tasks_from_rows(two_classes, max_examples=50)
    after = tasks_from_rows(three_classes, max_examples=50)
    assert set(before.uses()) == set(after.uses())


def test_doubtful_labels_get_a_message_naming_them():
    rows = [(f"s {n}", "ab"[n % 2], "train") for n in range(40)]
    rows.append(("s 1", "zebra", "test"))
    problems = " ".join(tasks_from_rows(rows).problems())
    assert "'zebra'" in problems
    assert "1 sentences are shared" in problems
    with pytest.raises(ValueError, match="one label, 'same'"):
        tasks_from_rows([(f"s {n}", "same", None) for n in range(40)])
