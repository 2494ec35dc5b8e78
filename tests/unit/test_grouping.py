"""Near-duplicates, and rows that share a key, stay in one split and one fold."""

from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from pipeline import api
from pipeline.corpora import shared_keys
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.report import methods
from pipeline.stats.splitting.folds import make_rounds
from pipeline.stats.splitting.grouping import group_rows
from pipeline.stats.splitting.partition import partition
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.treebank import Treebank
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks

pytestmark = pytest.mark.usefixtures("here")


def random_texts(count, words=6, vocabulary=3000):
    """Make the same meaningless texts on every call."""
    numbers = np.random.default_rng(0).integers(vocabulary, size=(count, words))
    texts = []
    for row in numbers:
        texts.append(" ".join(f"w{number}" for number in row))
    return texts


def with_each_ending(texts, endings):
    """Repeat each text once for each ending, which makes near-duplicates."""
    variants = []
    for text in texts:
        variants += [text + ending for ending in endings]
    return variants


def task_of(table, max_examples="auto", **options):
    """Read a table from a CSV file, and return its first task and what the reader learned."""
    pd.DataFrame(table).to_csv("rows.csv", index=False)
    stream, info = read_source(Path("rows.csv"), ReadOptions.parse(options))
    settings = TaskSettings(max_examples=max_examples)
    task = sentence_tasks(list(stream), info, settings).tasks[0]
    return task, info


def accuracy_by_folds(task):
    """Score an independent bag-of-words classifier on the task's five folds."""
    table = pd.DataFrame(task.examples)
    features = CountVectorizer().fit_transform(table["text"])
    labels = table["label"].to_numpy()
    right = 0
    for rows in make_rounds(table["split"].to_numpy(), table["group"].to_numpy(), labels, 5):
        model = LogisticRegression().fit(features[rows.train], labels[rows.train])
        right += np.sum(model.predict(features[rows.test]) == labels[rows.test])
    return right / len(table)


def count_divided(examples, key):
    """Count the keys whose texts lie in more than one split or group."""
    places = defaultdict(set)
    for example in examples:
        places[key(example.text)].add((example.split, example.group))
    return sum(len(key_places) > 1 for key_places in places.values())


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("It's fine.", "it’s  FINE !", True),
        ('"Do not go"', "« Do not go »", True),
        ("do n't", "don´t", True),
        ("café ﬁve", "cafe\u0301 ｆｉｖｅ", True),
        ("İyi", "iyi", True),
        ("यह काम है।", "यह काम है", True),
        ("你好，世界。", "你好世界", True),
        ("␞user: Hi.\n␞assistant: Yes.", "␞user: hi\n␞assistant: yes!", True),
        (":-)", ": - )", True),
        (":-)", ":-(", False),
        ("यह काम है", "यह कम है", False),
        ("ไม่", "ไม้", False),
        ("sí", "si", False),
        ("room 12", "room 13", False),
    ],
)
def test_what_counts_as_a_near_duplicate(first, second, alike):
    groups = group_rows([first, second, "x", "y", "z"], [None] * 5).groups
    assert (groups[0] == groups[1]) == alike


def test_texts_whose_content_is_symbols_are_not_one_group():
    texts = ["Balanced? " + f"{n:08b}".replace("0", "(").replace("1", ")") for n in range(200)]
    assert len(set(group_rows(texts, [None] * 200).groups)) == 200


def test_random_labels_in_three_punctuations_score_chance():
    labels = np.random.default_rng(1).integers(2, size=200)
    texts = with_each_ending(random_texts(200), (".", "!", " ?"))
    task, _ = task_of({"text": texts, "label": labels.repeat(3)})
    assert not count_divided(task.examples, lambda text: text.rstrip(".!? "))
    assert accuracy_by_folds(task) == pytest.approx(0.5, abs=0.1)
    assert task.notes[0].startswith("600 texts differ")
    assert not task.warnings


def test_near_duplicates_move_no_other_row():
    texts = [f"{text}." for text in random_texts(300)]

    def splits(rows):
        """Split texts that have no documents, given splits or classes."""
        nothing = [None] * len(rows)
        strata = [0] * len(rows)
        return partition(rows, documents=nothing, given=nothing, strata=strata, seed=0).splits

    assert splits([*texts, f"{texts[0]}!"])[1:300] == splits(texts)[1:]
    assert not group_rows(texts, [None] * 300).notes


@pytest.mark.parametrize(("last", "warned"), [("W0 end!", True), ("another", False)])
def test_near_duplicates_across_given_splits_are_warned_of(last, warned):
    texts = ["w0 end", *random_texts(98), last]
    splits = np.repeat(["train", "dev", "test"], [60, 20, 20])
    task, _ = task_of({"text": texts, "label": [0, 1] * 50, "split": splits})
    assert task.made_splits == ()
    if warned:
        (warning,) = task.warnings
        assert "recur in another split" in warning.message
    else:
        assert not task.warnings


def test_a_stock_phrase_does_not_make_one_group_of_all_documents():
    documents = [f"d{n // 20}" for n in range(400)]
    texts = random_texts(400)
    texts[::20] = ["Thanks" + "!" * (n % 3) for n in range(20)]
    assert len(set(group_rows(texts, documents).groups)) == 20


def test_a_linked_group_is_named_after_the_last_document_to_join_it():
    """Seeded splits hash these strings, so any change to them would move rows."""
    texts = ["one", "one", "two", "two", "three", "four", "five", "six", "seven"]
    documents = ["d1", "d2", "d2", "d3", "d4", None, None, None, None]
    grouping = group_rows(texts, documents)
    assert grouping.groups[:6] == ["bd3", "bd3", "bd3", "bd3", "bd4", "afour"]
    assert grouping.names[:6] == ["d1", "d1", "d1", "d1", "d4", "four"]


def test_pairs_keep_their_premise_and_their_mirror_image():
    texts = random_texts(200)
    first = texts[:100]
    second = texts[100:]
    table = {
        "text": first + [f"{text}!" for text in first] + second,
        "other": second + [f"not {text}" for text in second] + first,
        "label": [0, 1] * 150,
    }
    task, _ = task_of(table, second_text_column="other")
    assert len({(example.group, example.split) for example in task.examples}) == 100


def test_built_and_word_tasks_part_no_near_duplicates():
    texts = with_each_ending(random_texts(100), ".!?")
    sentences = [Sentence.from_text(text, columns={"tag": list("ababab")}) for text in texts]
    assert len(Treebank(sentences, TaskSettings())) == 100
    settings = WordSettings(structural=False)
    (task,) = word_tasks(choose_sentences(sentences, settings), settings, CorpusInfo("own")).tasks
    assert not count_divided(task.examples, lambda text: text[:-1])
    assert task.made_splits == ("dev", "test")


@pytest.mark.parametrize(("rare", "rows", "cap"), [(3, 30, 30), (4, 60, 60), (20, 200, 40)])
def test_made_splits_each_get_two_classes(rare, rows, cap):
    labels = ["rare"] * rare + ["common"] * (rows - rare)
    task, _ = task_of({"text": random_texts(rows), "label": labels}, max_examples=cap)
    assert len({(example.split, example.label) for example in task.examples}) == 6


def cities(count=150):
    """Make a true and a false statement about each city. There is nothing to learn from them."""
    countries = np.random.default_rng(0).integers(20, size=2 * count)
    names = [f"Town{n // 2}" for n in range(2 * count)]
    texts = [f"{name} is in Land{n}." for name, n in zip(names, countries, strict=True)]
    table = pd.DataFrame({"text": texts, "label": [0, 1] * count, "city": names})
    return table.assign(country=[f"Land{n}" for n in countries])


def test_a_key_is_found_and_can_be_turned_off():
    task, info = task_of(cities())
    assert info.grouping.startswith("Rows that share a value of 'city' are one group (150 groups)")
    assert "Not used: country. See `label_columns`." in info.notes
    assert not count_divided(task.examples, lambda text: text.split()[0])
    for off in ("none", False):
        loose, info = task_of(cities(), document_column=off)
        assert not info.grouping
    assert accuracy_by_folds(task) == pytest.approx(0.5, abs=0.07)
    assert accuracy_by_folds(loose) < 0.4


def test_a_templates_slot_comes_before_a_coarser_column():
    table = cities().drop(columns="city")
    table["country"] = [f"Land{n}" for n in np.arange(300) % 40]
    table["text"] = [f"The town Town{n // 2} is in Land{n % 40}." for n in range(300)]
    assert "common opening are one group (150 groups)" in task_of(table)[1].grouping


def test_read_corpus_gives_the_key_also_from_beyond_the_first_rows(monkeypatch):
    table = cities().sort_values("label").drop_duplicates("text")
    table.to_csv("cities.csv", index=False)
    monkeypatch.setattr(shared_keys, "_HEAD_SIZE", 5000)
    assert list(api.read_corpus("cities.csv")["document"]) == list(table["city"])


ROW = np.arange(300)
LABELS = np.random.default_rng(2).integers(2, size=300)


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"Author": ROW % 30}, "'Author'"),
        ({"ItemID": ROW // 2}, "'ItemID'"),
        ({"review_id": ROW // 2, "user": ROW // 10}, "'user'"),
        ({"text": [f"The town of T{n // 2} has {n % 7}" for n in ROW]}, "common opening"),
        ({"text": [f"x{n // 2} over y" if n % 2 else f"y over x{n // 2}" for n in ROW]}, "order"),
        (
            {"text": [f"q{n // 3} v{n}" for n in ROW], "fuente": [f"f{n // 3}" for n in ROW]},
            "fuente",
        ),
        ({"doc_id": ROW, "author": ROW % 30}, "'author'"),
        ({"doc_id": ROW // 3, "author": ROW // 15}, "'author'"),
        ({"doc_id": ROW, "text": [f"The town of T{n // 2} has {n % 7}" for n in ROW]}, "opening"),
        ({"doc_id": ROW // 10, "speaker": ROW % 30}, None),
        ({"doc_id": ROW // 10, "author": ROW // 10}, None),
        ({"doc_id": ROW // 10, "item_id": ROW // 2}, None),
        ({"author": ROW % 4}, None),
        ({"author": np.minimum(ROW, 100)}, None),
        ({"item_id": ROW}, None),
        ({"id": ROW % 100}, None),
        ({"topic_id": ROW % 30}, None),
        ({"year": ROW % 40}, None),
        ({"region": [f"r{n % 60}" for n in ROW]}, None),
        ({"label": ROW % 15, "name_id": ROW % 15}, None),
        ({"text": np.repeat(random_texts(100), 3), "worker_id": ROW % 20}, None),
        ({"review_id": ROW % 150, "split": np.repeat(["train", "test"], 150)}, None),
    ],
)
def test_which_columns_are_keys(columns, key):
    _, info = task_of({"text": random_texts(300), "label": LABELS} | columns)
    if key:
        assert key in info.grouping
    else:
        assert not info.grouping


def test_a_column_of_documents_does_not_let_authors_cross_the_splits():
    authors = ROW // 10
    texts = [
        f"{text} sign{author}" for text, author in zip(random_texts(300), authors, strict=True)
    ]
    table = {"text": texts, "label": LABELS[authors], "doc_id": ROW // 2, "author": authors}
    task, _ = task_of(table)
    assert count_divided(task.examples, lambda text: text.split()[-1]) == 0
    assert accuracy_by_folds(task) < 0.7

    by_document, _ = task_of(table, document_column="doc_id")
    assert accuracy_by_folds(by_document) > 0.9


def test_a_key_never_divides_a_document_beyond_the_rows_that_chose_it(monkeypatch):
    monkeypatch.setattr(shared_keys, "_HEAD_SIZE", 40_000)
    monkeypatch.setattr(shared_keys, "_SURVEY_SIZE", 40_000)
    authors = np.where(ROW < 290, ROW // 10, ROW)
    table = {"text": random_texts(300), "label": LABELS, "doc_id": ROW // 5, "author": authors}
    pd.DataFrame(table).to_csv("a.csv", index=False)
    groups = api.read_corpus("a.csv")["document"]
    assert groups[:290].nunique() == 29
    assert groups.groupby(ROW // 5).nunique().eq(1).all()


def test_a_shared_prompt_does_not_divide_the_documents_of_pairs():
    texts = random_texts(600)
    prompts = [f"What is number {number % 50}?" for number in ROW]
    table = {"prompt": prompts, "chosen": texts[:300], "rejected": texts[300:], "doc_id": ROW // 10}
    pd.DataFrame(table).to_csv("a.csv", index=False)
    assert api.read_corpus("a.csv")["document"].nunique() == 30


def test_a_key_that_would_hide_a_class_is_warned_of_instead():
    labels = np.where(ROW % 20 == 0, 2, LABELS)
    pd.DataFrame({"text": random_texts(300), "label": labels, "author": ROW % 20}).to_csv("a.csv")
    with pytest.warns(UserWarning, match="'author' are not grouped"):
        assert "document" not in api.read_corpus("a.csv")


def test_the_answers_to_one_question_are_a_group():
    talks = [
        [{"role": "user", "content": f"Why {n // 2}?"}, {"role": "assistant", "content": f"{n}"}]
        for n in range(60)
    ]
    pd.DataFrame({"messages": talks, "label": [0, 1] * 30}).to_json("a.json", orient="records")
    assert set(Counter(api.read_corpus("a.json")["document"]).values()) == {2}


def test_new_labels_or_another_key_select_the_same_texts():
    def selected_texts(table, **options):
        """Return the texts that a cap of 100 examples keeps."""
        task, _ = task_of(table, max_examples=100, **options)
        return {example.text for example in task.examples}

    expected = selected_texts(cities())
    assert selected_texts(cities().assign(label=LABELS)) == expected
    assert selected_texts(cities(), document_column="none") == expected


@pytest.mark.parametrize("private", [False, True])
def test_the_methods_name_the_key_even_in_a_private_study(private):
    _, info = task_of(cities())
    (line,) = methods._data_paragraphs(SimpleNamespace(private=private, sources=[("main", info)]))
    assert "share a value of 'city'" in line
    assert "Town" not in line


@pytest.mark.parametrize(
    ("content", "options", "notes"),
    [
        (
            "sentence_good,sentence_bad,Label\nA b c.,A c b.,x\n",
            {},
            [
                "Each row is a minimal pair: sentence_good is good, and sentence_bad is bad.",
                "Columns read as labels: Label.",
            ],
        ),
        (
            "A b c.,1\nD e f.,0\n",
            {"header": False, "label_columns": 1},
            ["Columns, counted from 0, read as text: 0; labels: 1."],
        ),
        ("Text,Gold Label\nA b.,1\n", {}, ["Columns read as text: Text; labels: Gold Label."]),
        (
            "text,rater1,rater2\nA b.,1,2\n",
            {},
            ["Columns read as text: text; labels: the mean of rater1, rater2 (as mean_rating)."],
        ),
    ],
)
def test_notes_name_only_the_files_columns(read, content, options, notes):
    assert read("a.csv", content, **options).attrs["notes"] == notes


def test_pairs_stay_together_when_keys_are_off(read):
    content = "sentence_good,sentence_bad,document\nA b.,B a.,d\nC d.,D c.,d\n"
    documents = read("a.csv", content, document_column="none")["document"]
    assert list(documents) == ["A b.", "A b.", "C d.", "C d."]
