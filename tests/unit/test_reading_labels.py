"""Labels and sentence ids as benchmarks ship them, and the doubts that reading raises."""

import json
import math
from itertools import product

import pandas as pd
import pytest

from pipeline.api import InputError, read_corpus

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = [f"the {animal} sleeps ." for animal in "cat dog owl hen fox elk".split()]


def labelled_lines(form, labels):
    """Returns a line for each of `TEXTS`. `form` places the label as {0} and the text as {1}."""
    pairs = zip(labels, TEXTS, strict=True)
    return "".join(form.format(label, text) + "\n" for label, text in pairs)


@pytest.mark.parametrize("form", ["__label__{} {}", "__label__{} , {}", "{1} __label__{0}"])
def test_fasttext_labels(read, form):
    frame = read("a.train", labelled_lines(form, "abcdef"))
    assert list(frame["text"]) == TEXTS
    assert list(frame["label"]) == list("abcdef")


def test_fasttext_needs_one_label_a_line(read):
    with pytest.raises(InputError, match="line 2: the line has 2 labels"):
        read("a.txt", "__label__a one\n__label__a __label__b two\n")


@pytest.mark.parametrize("classes", [("0", "1"), ("-1", "+1"), ("neg", "pos"), ("NUM:a", "LOC:b")])
@pytest.mark.parametrize("form", ["{} {}", "{}\t{}"])
def test_a_bare_label_before_each_text(read, form, classes):
    content = labelled_lines(form, sorted(classes * 3))
    with pytest.warns(UserWarning, match="first word of each line is read as its label"):
        frame = read("a.txt", content)
    assert list(frame["text"]) == TEXTS
    assert list(frame["label"]) == sorted(classes * 3)
    assert list(read("a.txt", content, format="text")["text"]) == content.splitlines()


@pytest.mark.parametrize("firsts", [["The", "A"] * 3, ["so", "and"] * 3, "123456"])
def test_first_words_that_are_no_labels_stay_in_the_text(read, firsts):
    content = labelled_lines("{} {}", firsts)
    assert list(read("a.txt", content)["text"]) == content.splitlines()
    assert list(read("a.txt", content, format="label_first")["label"]) == list(firsts)


@pytest.mark.parametrize(
    ("form", "message"), [("0.{n} It rains", "`format: label_first`"), ("It rains {odd}", "a tab")]
)
def test_plain_text_that_may_have_columns_draws_a_warning(read, form, message):
    with pytest.warns(UserWarning, match=message):
        read("a.txt", "\n".join(form.format(n=n, odd=n % 2) for n in range(12)))


def test_sentiment_trees_give_a_label_and_no_syntax(read):
    frame = read("a.txt", "(4 (2 Fine) (3 (2 8\xa01\\/2) (2 -LRB-)))\n(0 Awful)\n")
    assert list(frame) == ["text", "words", "label"]
    assert list(frame["words"]) == [["Fine", "8\xa01\\/2", "("], ["Awful"]]
    assert list(frame["label"]) == ["4", "0"]


def test_a_no_break_space_may_also_part_a_tag_from_its_word(read):
    frame = read("a.mrg", "(S\xa0(CD\xa010\xa0000)\xa0(NNS cats))")
    assert frame["words"][0] == ["10\xa0000", "cats"]
    assert frame["xpos"][0] == ["CD", "NNS"]


@pytest.mark.parametrize("order", ["", "word_id"])
@pytest.mark.parametrize(
    ("column", "places", "options"),
    [
        ("doc_id", "xy", {}),
        ("split", ["train", "test"], {}),
        ("story", "xy", {"document_column": "story"}),
    ],
)
def test_sentence_ids_may_restart(read, column, places, options, order):
    rows = []
    expected = []
    for place, sentence_id in product(places, (1, 2)):
        words = [f"{place}{sentence_id}{word_id}" for word_id in (1, 2)]
        expected.append(" ".join(words))
        for word_id, word in enumerate(words, start=1):
            rows.append((place, sentence_id, word_id, word))
    table = pd.DataFrame(rows, columns=[column, "sentence_id", order or "id", "word"])
    frame = read("a.csv", table.to_csv(index=False), **options)
    assert list(frame["text"]) == expected


def test_ids_that_restart_in_no_known_column_name_the_option(read):
    content = "story,sentence,word\na,1,It\na,2,So\nb,1,We\n"
    with pytest.warns(UserWarning, match="rows that lie apart .* `document_column`"):
        assert list(read("a.csv", content)["text"]) == ["It We", "So"]
    with pytest.raises(InputError, match=r"line 3: line 2 has the same .* `document_column`"):
        read("a.csv", "story,sentence_id,word_id,word\na,1,1,It\nb,1,1,We\n")


def test_a_gap_among_numbers_is_a_missing_label_if_those_may_be_skipped(read):
    content = "text,score,region\na,NA,NA\nb,1.5,EU\n"
    with pytest.raises(InputError, match="Mend that cell, set `empty_labels: skip`"):
        read("a.csv", content)
    frame = read("a.csv", content, empty_labels="skip", label_columns=["score", "region"])
    assert list(frame["score"].fillna(0)) == [0, 1.5]
    assert list(frame["region"]) == ["NA", "EU"]
    frame = read("a.csv", "text,rater1,rater2\na,NA,2\nb,1,2\n", empty_labels="skip")
    assert list(frame["label"]) == [2, 1.5]


def test_numbers_by_word_are_floats_and_classes_by_word_are_not(read):
    content = "sentence_id,word,TRT,skipped\n1,It,NA,1\n1,rains,2.5,0\n"
    (row,) = read("a.csv", content, empty_labels="skip").itertuples()
    assert math.isnan(row.TRT[0])
    assert row.TRT[1] == 2.5
    assert row.skipped == ["1", "0"]
    with pytest.warns(UserWarning, match="'TRT' holds numbers, but also 'NA'"):
        assert read("a.csv", content)["TRT"][0] == ["NA", "2.5"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_test_file_with_hidden_labels_is_left_out(tmp_path, suffix):
    for split, labels in (("train", [0, 1] * 3), ("test", [-1] * 6)):
        table = pd.DataFrame({"text": TEXTS, "label": labels})
        path = tmp_path / f"{split}.{suffix}"
        if suffix == "jsonl":
            table.to_json(path, orient="records", lines=True)
        elif suffix == "csv":
            table.to_csv(path)
        else:
            table.to_parquet(path)
    with pytest.warns(UserWarning, match="test split hides its 'label': all 6 rows"):
        frame = read_corpus(tmp_path)
    assert set(frame["split"]) == {"train"}
    assert set(frame["label"]) == {"0", "1"}


@pytest.mark.parametrize(
    "rows", ["a,-1,test\nb,-1,train\nc,1,train", "a,-1,test\nb,0,train\nc,1,test"]
)
def test_minus_one_is_a_class_where_it_hides_nothing(read, rows):
    assert list(read("a.csv", "text,label,split\n" + rows)["text"]) == ["a", "b", "c"]


def test_many_whole_numbers_draw_a_warning_until_their_kind_is_set(read):
    content = "text,intent\n" + "".join(f"Row {n},{n % 30}\n" for n in range(60))
    with pytest.warns(UserWarning, match=r"30 different whole .* `classification: \[intent\]`"):
        read("a.csv", content)
    assert read("a.csv", content, classification="intent")["label"][29] == "29"
    assert read("a.csv", content, regression="intent")["label"][29] == 29
    assert read("a.csv", content.replace("intent", "score"))["label"][29] == 29


def test_minimal_pairs_give_two_rows_in_one_document(read):
    pairs = [
        {"sentence_good": f"{n} cats sleep", "sentence_bad": f"{n} cats sleeps", "UID": "agree"}
        for n in (2, 3)
    ]
    numbered = [pair | {"pairID": number} for number, pair in enumerate(pairs)]
    for frame in (
        read("a.jsonl", "\n".join(map(json.dumps, numbered))),
        read("a.csv", pd.DataFrame(pairs).to_csv()),
    ):
        assert list(frame["text"][:2]) == ["2 cats sleep", "2 cats sleeps"]
        assert list(frame["label"]) == ["good", "bad"] * 2
        assert list(pd.factorize(frame["document"])[0]) == [0, 0, 1, 1]
    frame = read("a.jsonl", json.dumps(pairs), text_column="sentence_bad", label_columns=[])
    assert list(frame["text"]) == ["2 cats sleeps", "3 cats sleeps"]


def test_conflicting_labels_are_warned_of_with_the_column_that_tells_them_apart(read):
    content = "id,text,aspect,shop,label\n1,Good food bad beer,food,x,pos\n"
    content += "2,Good food bad beer,beer,x,neg\n"
    with pytest.warns(UserWarning, match="labels") as caught:
        read("a.csv", content)
    unused, conflicting = (str(warning.message) for warning in caught)
    assert "differ in 'aspect', which is not used" in unused
    assert all(key in unused for key in ("`target_column`", "`second_text_column`"))
    assert "conflicting labels" in conflicting
    assert list(read("a.csv", content, target_column="aspect")["target"]) == ["food", "beer"]


def test_ratings_of_one_text_may_differ(read):
    assert list(read("a.csv", "text,score\nSame,1.5\nSame,2.5\n")["label"]) == [1.5, 2.5]
