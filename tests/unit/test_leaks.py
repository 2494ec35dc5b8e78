"""Nothing that is tested on was seen before, and the report says so where it was."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from pipeline import api
from pipeline.analyses.finetuning.compute.examples import training_data
from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.tasks.coordination import coordination_inversion
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.treebank import Treebank
from pipeline.tasks.word_sample import choose_sentences
from tests.synthetic_results import ROWS
from tests.unit.test_probes import planted_layers


def corpus(rows, documents=None):
    """Make sentences with a label `y` and a word column, dealt in turn to some documents."""
    sentences = []
    for number in range(rows):
        sentence = Sentence.from_text(
            f"text {number}",
            labels={"y": str(number // 11 % 2)},
            columns={"tag": ["a", "b"]},
            document=f"doc {number % documents}" if documents else None,
        )
        sentences.append(sentence)
    return sentences


def task_of(sentences, **settings):
    """Make the task of the label `y`."""
    info = CorpusInfo("labelled", labels=["y"])
    return sentence_tasks(sentences, info, TaskSettings(**settings)).tasks[0]


def splits_of(sentences, **settings):
    """Return the split of each text in the task of the label `y`."""
    return {example.text: example.split for example in task_of(sentences, **settings).examples}


@pytest.mark.parametrize("documents", [3, 4, 6, 9, 30])
def test_documents_stay_apart_however_few(documents):
    sentences = corpus(360, documents)
    split_of_text = splits_of(sentences)
    splits_by_document = defaultdict(set)
    for sentence in sentences:
        splits_by_document[sentence.document].add(split_of_text[sentence.text])
    assert {len(splits) for splits in splits_by_document.values()} == {1}
    assert set(split_of_text.values()) == {"train", "dev", "test"}
    assert not task_of(sentences).warnings


def test_documents_that_cannot_be_kept_apart_are_warned_of():
    with_given_splits = []
    for number, sentence in enumerate(corpus(360, 12)):
        split = "test" if number % 5 == 0 else "train"
        with_given_splits.append(replace(sentence, split=split))

    for sentences, count in ((corpus(360, 2), 2), (with_given_splits, 12)):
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
    before = splits_of(corpus(400, documents))
    after = splits_of(corpus(450, documents)[::-1])
    # Of 60 documents only one falls to dev by its name. So dev is dealt from train, and may move.
    if documents != 60:
        assert before.items() <= after.items()
    for text, split in before.items():
        assert (split == "test") == (after[text] == "test")
    assert 50 < Counter(before.values())["test"] < 110


def test_splits_that_could_move_say_so():
    with_few_documents = task_of(corpus(360, 3))
    assert any("may move between the splits" in note for note in with_few_documents.split_notes)
    without_documents = task_of(corpus(360))
    assert not any("may move" in note for note in without_documents.split_notes)


def test_own_labels_are_capped_only_when_asked():
    sentences = corpus(1500)
    whole = splits_of(sentences)
    capped = splits_of(sentences, max_examples=300)
    assert len(whole) == 1500
    assert len(capped) == 300
    assert capped.items() <= whole.items()
    assert TaskSettings().cap == 1200


@pytest.mark.parametrize("documents", [None, 5, 80])
def test_tuning_and_probing_hold_out_the_same_rows_under_different_caps(models, documents):
    sentences = corpus(600, documents)
    if documents == 80:
        # Repeating one text links some documents into a group.
        sentences += [replace(sentences[0], document=other.document) for other in sentences[1:16:5]]

    checkpoint = Checkpoint.find(str(models / "bert"))
    settings = FinetuneSettings(base="b", source="s", max_examples=400, targets="y")
    data = training_data(
        sentences, copy_backend_tokenizer(checkpoint.tokenizer), Frame([], [], 64), settings
    )
    tuning_texts = [sentence.text for sentence in data.sentences]
    tuning_splits = dict(zip(tuning_texts, data.splits, strict=True))

    splits_by_task = [splits_of(sentences, max_examples=240)]
    if documents != 5:
        word_sample = choose_sentences(sentences, WordSettings(max_words=500))
        splits_by_task.append({sentence.text: sentence.split for sentence in word_sample.sentences})
    for probing_splits in splits_by_task:
        shared_texts = tuning_splits.keys() & probing_splits.keys()
        assert len(shared_texts) > 100
        for text in shared_texts:
            assert (tuning_splits[text] == "test") == (probing_splits[text] == "test")


@pytest.mark.parametrize(("first_trained", "overlap"), [(300, None), (270, 30)])
def test_test_rows_that_a_model_or_its_base_was_tuned_on_are_counted(
    planted, first_trained, overlap
):
    # The probes are tested on the first 300 rows.
    splits = np.repeat(["test", "train", "dev"], [first_trained, 900 - first_trained, 100])
    sentences = [
        Sentence.from_text(f"{n:04}", labels={"y": str(n % 2)}, split=splits[n]) for n in ROWS
    ]
    other_sentences = [replace(sentence, text=f"x{sentence.text}") for sentence in sentences]
    all_right = np.ones((1, first_trained), bool)
    planted.add_tuned("first", sentences, all_right).add("base", [0, 1])
    planted.add_tuned("second", other_sentences, all_right, "first").add("second", [0, 1])

    cautions = planted.table("warnings").query("kind == 'tuned on test rows'")
    reported = [(row.model, row.message.partition(" was")[0]) for row in cautions.itertuples()]
    if overlap:
        assert reported == [("second", f"{overlap} of 300 test rows are from sentences that first")]
    else:
        assert reported == []


@pytest.mark.parametrize(
    ("size", "warned", "wider"), [(1, False, False), (20, False, True), (60, True, False)]
)
def test_test_documents_are_resampled_or_too_few_is_said(planted, size, warned, wider):
    # The rows come in runs of 20, which share a vector and a label.
    runs = ROWS // 20
    layers = np.random.default_rng(0).normal(size=(2, 50, 4))[:, runs]
    planted.set_task("Runs", labels=runs % 2, groups=ROWS // size).add_vectors("a", layers)
    assert ("few test documents" in planted.doubts()) == warned
    (best,) = planted.table("best_layers").itertuples()
    assert (best.ci_high - best.ci_low > 0.3) == wider


def test_the_api_keeps_groups_together():
    # Each of 100 examples comes ten times.
    features, labels, _ = planted_layers(100, strengths=(0.4,))
    originals = np.arange(1000) // 10
    split = np.repeat(["train", "test"], [700, 300])
    probe = partial(api.probe, features[:, originals], labels[originals], split)

    ungrouped = probe()
    grouped = probe(groups=originals)
    ungrouped_width = (ungrouped["ci_high"] - ungrouped["ci_low"]).item()
    grouped_width = (grouped["ci_high"] - grouped["ci_low"]).item()
    assert grouped_width > 2.5 * ungrouped_width

    with pytest.warns(UserWarning, match="shared between splits"):
        probe(groups=np.arange(1000) % 50)
    with pytest.warns(UserWarning, match="only 3 documents"):
        probe(groups=originals // 10)
    with pytest.raises(ValueError, match="999 groups"):
        probe(groups=originals[1:])
    with pytest.raises(ValueError, match="Group 0 is empty"):
        probe(groups=[None] * 1000)


def test_pronouns_do_not_give_away_the_samples_inverted_clauses():
    examples = coordination_inversion(Treebank(generate(4000, 0), TaskSettings())).examples
    assert len(examples) > 300

    pronouns = {"he", "she", "it", "they", "we"}
    conjunctions = {"and", "but", "yet"}
    first_has_pronoun = []
    second_has_pronoun = []
    for example in examples:
        words = example.text.lower().split()
        conjunction = next(index for index, word in enumerate(words) if word in conjunctions)
        first_has_pronoun.append(words[0] in pronouns)
        second_has_pronoun.append(words[conjunction + 1] in pronouns)

    is_inverted = [example.label == "I" for example in examples]
    for cue in (first_has_pronoun, second_has_pronoun):
        assert np.mean(np.equal(cue, is_inverted)) == pytest.approx(0.5, abs=0.03)


def test_an_id_is_no_task():
    sentences = [
        replace(sentence, labels={"y": f"id {number}"})
        for number, sentence in enumerate(corpus(300))
    ]
    with pytest.raises(ValueError, match="300 different values"):
        task_of(sentences)
