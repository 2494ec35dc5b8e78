"""Nothing that is tested on was seen before, and the report says so where it was."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

from pipeline import api
from pipeline.analyses.finetuning.compute.examples import training_data
from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.loading import Checkpoint, backend_of
from pipeline.models.tokenizing import Frame
from pipeline.tasks.coordination import coordination_inversion
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.treebank import Treebank
from pipeline.tasks.word_sample import choose_sentences
from tests.synthetic_results import ROWS
from tests.unit.test_probes import planted_layers


def corpus(rows, documents=None):
    return [
        Sentence.from_text(
            f"text {n}",
            labels={"y": str(n // 11 % 2)},
            columns={"tag": ["a", "b"]},
            document=documents and f"doc {n % documents}",
        )
        for n in range(rows)
    ]


def task_of(sentences, **settings):
    info = CorpusInfo("own", labels=["y"])
    return sentence_tasks(sentences, info, TaskSettings(**settings)).tasks[0]


def splits_of(sentences, **settings):
    return {example.text: example.split for example in task_of(sentences, **settings).examples}


@pytest.mark.parametrize("documents", [3, 4, 6, 9, 30])
def test_documents_stay_apart_however_few(documents):
    sentences = corpus(360, documents)
    made, places = splits_of(sentences), defaultdict(set)
    for sentence in sentences:
        places[sentence.document].add(made[sentence.text])
    assert {len(found) for found in places.values()} == {1}
    assert set(made.values()) == {"train", "dev", "test"}
    assert not task_of(sentences).warnings


def test_documents_that_cannot_be_kept_apart_are_warned_of():
    given = [replace(s, split=("train", "test")[n % 5 == 0]) for n, s in enumerate(corpus(360, 12))]
    for sentences, count in ((corpus(360, 2), 2), (given, 12)):
        (caution,) = task_of(sentences).warnings
        assert caution.message.startswith(f"{count} of {count} documents are shared")
    assert not task_of(corpus(360, 1)).warnings


def test_any_column_can_be_the_group(read):
    table = read("a.csv", "text,label,city\nOne.,a,Oslo\nTwo.,b,Rome\n", document_column="city")
    assert list(table["document"]) == ["Oslo", "Rome"]
    words = "sentence_id,word,tag,reader\n1,One,a,x\n1,two,b,y\n"
    with pytest.warns(UserWarning, match="'reader' varies within a sentence"):
        read("b.csv", words, document_column="reader")


@pytest.mark.parametrize("documents", [None, 60, 100])
def test_a_row_keeps_its_split_as_the_file_grows(documents):
    before, after = (splits_of(corpus(n, documents)[::step]) for n, step in ((400, 1), (450, -1)))
    # Of these 60 documents only one falls to dev by its name, so dev is dealt from train.
    assert before.items() <= after.items() or documents == 60
    assert all((split == "test") == (after[text] == "test") for text, split in before.items())
    assert 50 < Counter(before.values())["test"] < 110


def test_splits_that_could_move_say_so():
    assert any(
        "may move between the splits" in note for note in task_of(corpus(360, 3)).split_notes
    )
    assert not any("may move" in note for note in task_of(corpus(360)).split_notes)


def test_own_labels_are_capped_only_when_asked():
    sentences = corpus(1500)
    whole = splits_of(sentences)
    capped = splits_of(sentences, max_examples=300)
    assert (len(whole), len(capped)) == (1500, 300)
    assert capped.items() <= whole.items()
    assert TaskSettings().cap == 1200


@pytest.mark.parametrize("documents", [None, 5, 80])
def test_tuning_and_probing_hold_out_the_same_rows_under_different_caps(models, documents):
    sentences, checkpoint = corpus(600, documents), Checkpoint.find(str(models / "bert"))
    # One text links some documents into a group.
    sentences += [
        replace(sentences[0], document=s.document) for s in sentences[1:16:5] if documents == 80
    ]
    settings = FinetuneSettings(base="b", source="s", max_examples=400, targets="y")
    data = training_data(sentences, backend_of(checkpoint.tokenizer), Frame([], [], 64), settings)
    tuned = dict(zip((s.text for s in data.sentences), data.splits, strict=True))
    probed = [splits_of(sentences, max_examples=240)]
    if documents != 5:
        words = choose_sentences(sentences, WordSettings(max_words=500)).sentences
        probed.append({sentence.text: sentence.split for sentence in words})
    for splits in probed:
        shared = tuned.keys() & splits.keys()
        assert len(shared) > 100
        assert all((tuned[text] == "test") == (splits[text] == "test") for text in shared)


@pytest.mark.parametrize(("first_trained", "overlap"), [(300, None), (270, 30)])
def test_test_rows_that_a_model_or_its_base_was_tuned_on_are_counted(
    planted, first_trained, overlap
):
    splits = np.repeat(["test", "train", "dev"], [first_trained, 900 - first_trained, 100])
    sentences = [
        Sentence.from_text(f"{n:04}", labels={"y": str(n % 2)}, split=splits[n]) for n in ROWS
    ]
    right = np.ones((1, first_trained), bool)
    planted.add_tuned("first", sentences, right).add("base", [0, 1])
    planted.add_tuned("second", [replace(s, text=f"x{s.text}") for s in sentences], right, "first")
    doubts = planted.add("second", [0, 1]).table("warnings").query("kind == 'tuned on test rows'")
    expected = (
        [("second", f"{overlap} of 300 test rows are from sentences that first")] if overlap else []
    )
    assert [
        (row.model, row.message.partition(" was")[0]) for row in doubts.itertuples()
    ] == expected


@pytest.mark.parametrize(
    ("size", "warned", "wider"), [(1, False, False), (20, False, True), (60, True, False)]
)
def test_test_documents_are_resampled_or_too_few_is_said(planted, size, warned, wider):
    """Rows come in runs of 20 alike."""
    layers = np.random.default_rng(0).normal(size=(2, 50, 4))[:, ROWS // 20]
    planted.set_task("Runs", labels=ROWS // 20 % 2, groups=ROWS // size).add_vectors("a", layers)
    assert ("few test documents" in planted.doubts()) == warned
    (best,) = planted.table("best_layers").itertuples()
    assert (best.ci_high - best.ci_low > 0.3) == wider


def test_the_api_keeps_groups_together():
    features, labels, _ = planted_layers(100, strengths=(0.4,))
    copies, split = np.arange(1000) // 10, np.repeat(["train", "test"], [700, 300])
    arguments = features[:, copies], labels[copies], split
    alone, grouped = api.probe(*arguments), api.probe(*arguments, groups=copies)
    widths = [(scores["ci_high"] - scores["ci_low"]).item() for scores in (alone, grouped)]
    assert widths[1] > 2.5 * widths[0]
    with pytest.warns(UserWarning, match="shared between splits"):
        api.probe(*arguments, groups=np.arange(1000) % 50)
    with pytest.warns(UserWarning, match="only 3 documents"):
        api.probe(*arguments, groups=copies // 10)
    for groups, cause in ((copies[1:], "999 groups"), ([None] * 1000, "Group 0 is empty")):
        with pytest.raises(ValueError, match=cause):
            api.probe(*arguments, groups=groups)


def test_pronouns_do_not_give_away_the_samples_inverted_clauses():
    examples = coordination_inversion(Treebank(generate(4000, 0), TaskSettings())).examples
    pronouns, inverted = {"he", "she", "it", "they", "we"}, [e.label == "I" for e in examples]
    words = [example.text.lower().split() for example in examples]
    first = [own[0] in pronouns for own in words]
    second = [
        next(own[at + 1] for at, w in enumerate(own) if w in ("and", "but", "yet")) in pronouns
        for own in words
    ]
    assert len(examples) > 300
    for cue in (first, second):
        assert np.mean(np.equal(cue, inverted)) == pytest.approx(0.5, abs=0.03)


def test_an_id_is_no_task():
    sentences = [replace(s, labels={"y": f"id {n}"}) for n, s in enumerate(corpus(300))]
    with pytest.raises(ValueError, match="300 different values"):
        task_of(sentences)
