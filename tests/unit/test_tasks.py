from collections import Counter, defaultdict
from pathlib import Path

import nltk
import numpy as np
import pytest

from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.tasks.main_clause import _from_constituents, _from_dependencies
from pipeline.tasks.names import SENTEVAL_TASKS
from pipeline.tasks.profile import measure
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.treebank import Entry
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks

SOURCES = Path(__file__).parents[2] / "data/sources"


@pytest.fixture(scope="module", params=["sample", "ud_en_ewt", "gum_const", "ud_fr_gsd"])
def built(request):
    if request.param != "sample":
        request.getfixturevalue("mirror")
    sentences = list(read_source(SOURCES / f"{request.param}.yaml", ReadOptions())[0])
    found = sentence_tasks(sentences, CorpusInfo("built"), TaskSettings())
    assert set(found.skipped) == (
        set() if request.param in ("sample", "ud_en_ewt") else {"CoordInv"}
    )
    tasks = {task.name: task.examples for task in found.tasks if task.name in SENTEVAL_TASKS}
    return tasks, {" ".join(sentence.tokens()): sentence for sentence in reversed(sentences)}


def test_classes_are_balanced_in_each_split_and_no_sentence_repeats(built):
    for name, examples in built[0].items():
        assert 100 <= len(examples) <= 1200, name
        assert len({example.text.casefold() for example in examples}) == len(examples)
        for split in ("train", "dev", "test"):
            counts = Counter(example.label for example in examples if example.split == split)
            assert set(counts) == {example.label for example in examples}
            assert len(set(counts.values())) == 1, name


def test_target_words_stay_in_one_split(built):
    for name in ("Tense", "SubjNum", "ObjNum"):
        splits = defaultdict(set)
        for example in built[0][name]:
            assert example.group in example.text.casefold()
            splits[example.group].add(example.split)
        assert all(len(found) == 1 for found in splits.values())


def test_surface_labels_follow_from_the_text(built):
    bins = [(5, 8), (9, 12), (13, 16), (17, 20), (21, 25), (26, 28)]
    for text, label, *_ in built[0]["SentLen"]:
        # A few French tokens hold a space.
        assert bins[int(label)][0] <= len(built[1][text].tokens()) <= bins[int(label)][1]
    targets = {example.label for example in built[0]["WC"]}
    for text, label, *_ in built[0]["WC"]:
        assert [word for word in text.lower().split() if word in targets] == [label]


def test_depth_is_right_and_says_nothing_of_length(built):
    examples = built[0]["TreeDepth"]
    sentences, depths = [built[1][e.text] for e in examples], [int(e.label) for e in examples]
    assert abs(np.corrcoef(depths, [len(s.tokens()) for s in sentences])[0, 1]) < 1e-9
    if sentences[0].tree:
        assert (
            np.mean(
                [
                    nltk.Tree.fromstring(s.tree).height() - 2 == d
                    for s, d in zip(sentences, depths, strict=True)
                ]
            )
            > 0.99
        )


def test_altered_sentences_differ_only_as_their_task_says(built):
    tasks, corpus = built
    by_words = defaultdict(list)
    for text in corpus:
        by_words[tuple(sorted(text.lower().split()))].append(text)
    for name in {"BShift", "SOMO", "CoordInv"} & set(tasks):
        texts = {example.text for example in tasks[name]}
        for text, label, *_ in tasks[name]:
            assert (text in corpus) == (label == "O")
            assert text == " ".join(text.split())
            if label == "I":
                originals = by_words[tuple(sorted(text.lower().split()))]
                assert any(text[0].isupper() == original[0].isupper() for original in originals)
                assert len(originals) > 1 or originals[0] not in texts
                if name == "BShift":
                    assert any(text.split()[0] == original.split()[0] for original in originals)


def test_the_sample_is_seeded_varied_and_grammatical():
    sentences = list(generate(2000, 0))
    assert sentences[:50] == list(generate(50, 0)) != list(generate(50, 1))
    assert len({s.text for s in sentences}) > 1980
    relations = {relation for s in sentences for relation in s.columns["deprel"]}
    assert {"acl:relcl", "advcl", "ccomp", "xcomp", "conj", "nsubj:pass"} <= relations
    for s in sentences:
        assert nltk.Tree.fromstring(s.tree).leaves() == s.words
        assert s.heads.count(0) == 1
        tags = s.columns["xpos"]
        for at, (head, relation) in enumerate(zip(s.heads, s.columns["deprel"], strict=True)):
            if relation == "nsubj" and tags[at] == "NNS":
                assert tags[head - 1] != "VBZ", s.text


def test_constituents_and_dependencies_name_the_same_targets():
    for role in ("verb", "nsubj", "obj"):
        pairs = [
            (
                _from_constituents(Entry(s).tree.children[0], role),
                _from_dependencies(s, s.heads, role),
            )
            for s in generate(600, 0)
        ]
        both = [pair for pair in pairs if all(pair)]
        assert len(both) > 150
        assert all(a == b for a, b in both)


def test_the_profile_of_a_worked_example():
    columns = {
        "upos": "PRON VERB PRON AUX ADJ PUNCT".split(),
        "deprel": "nsubj root nsubj cop ccomp punct".split(),
    }
    sentence = Sentence.from_words(
        "She said it was late .".split(), heads=[2, 0, 5, 5, 2, 2], columns=columns
    )
    assert measure(Entry(sentence)) == {
        "length": 6, "parse_depth": 2, "mean_link": 7 / 4, "longest_link": 3,
        "verbal_heads": 2, "subordination": 1, "lexical_density": 2 / 5,
    }  # fmt: skip


def test_word_tasks_keep_to_the_cap_and_name_what_is_missing():
    settings = WordSettings(max_words=2000, tasks=["upos", "feats.Number", "feats.Numbr"])
    sample = choose_sentences(generate(500, 0), settings)
    found = word_tasks(sample, settings, CorpusInfo("sample"))
    tasks, by_text = (
        {task.name: task.examples for task in found.tasks},
        {s.text: s for s in sample.sentences},
    )
    assert 1900 < len(tasks["upos"]) <= 2000
    assert all(by_text[e.text].columns["upos"][e.ranges[0][0]] == e.label for e in tasks["upos"])
    assert {example.label for example in tasks["feats.Number"]} == {"Sing", "Plur"}
    assert len({(e.group, e.split) for e in tasks["upos"]}) == len({e.group for e in tasks["upos"]})
    assert "feats.Number" in found.skipped["feats.Numbr"]


def labelled(rows, **settings):
    sentences = [
        Sentence.from_text(text, labels={"label": label}, split=split)
        for text, label, split in rows
    ]
    return sentence_tasks(sentences, CorpusInfo("own", labels=["label"]), TaskSettings(**settings))


def test_made_splits_are_stratified_and_keep_duplicates_together():
    rows = [(f"text {n % 200}", "rare" if n % 10 == 0 else "common", None) for n in range(300)]
    examples = labelled(rows).tasks[0].examples
    assert len({(e.text, e.split) for e in examples}) == 200
    rare = Counter(e.split for e in examples if e.label == "rare")
    assert all(
        abs(rare[split] - count) <= 2 for split, count in (("train", 21), ("dev", 3), ("test", 6))
    )


@pytest.mark.parametrize("build", [[], ["BShift"]])
def test_a_choice_of_tasks_that_leaves_out_every_label_is_named(build):
    with pytest.raises(ValueError, match=r"`tasks\.build` names none of them: label"):
        labelled([(f"s {n}", str(n % 2), None) for n in range(40)], build=build)


def test_relabelling_selects_the_same_sentences():
    first, second = (
        labelled([(f"s {n}", str(n % k), None) for n in range(300)], max_examples=50)
        for k in (2, 3)
    )
    assert set(first.uses()) == set(second.uses())


def test_doubtful_labels_get_a_message_naming_them():
    rows = [(f"s {n}", "ab"[n % 2], "train") for n in range(40)] + [("s 1", "zebra", "test")]
    problems = " ".join(labelled(rows).problems())
    assert "'zebra'" in problems
    assert "1 sentences are shared" in problems
    with pytest.raises(ValueError, match="one label, 'same'"):
        labelled([(f"s {n}", "same", None) for n in range(40)])
