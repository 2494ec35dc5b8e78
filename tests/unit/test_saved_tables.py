"""Tables as pandas, R, NumPy and spreadsheets save them, with or without a header."""

import bz2
import gzip
import json
import lzma
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pipeline.api import InputError, read_corpus

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = [f'A {animal} said "hi", then left.' for animal in "cat dog owl hen fox elk".split()]
LABELS = ["1", "0"] * 3
TABLE = pd.DataFrame({"text": TEXTS, "label": list(map(int, LABELS))})
CSV = TABLE.to_csv(index=False)
WORDS = [["It's", "a", '"cat"', ",", "\\"], ["[", "naïve", "😀", "]", "nan"]]


def assert_is_the_table(frame):
    """Checks that a corpus has the texts and the labels of `TABLE`."""
    assert list(frame["text"]) == TEXTS
    assert list(frame["label"]) == LABELS


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records"])
def test_json_in_every_layout_of_pandas(read, orient, indent):
    assert_is_the_table(read("a.json", TABLE.to_json(orient=orient, indent=indent)))


def test_json_of_lists(read):
    assert_is_the_table(read("a.json", json.dumps(TABLE.to_dict("list"))))
    assert_is_the_table(read("a.json", TABLE.to_json(orient="values"), header=False))
    frame = read("a.json", json.dumps({"tokens": WORDS, "label": ["x", "y"]}))
    assert list(frame["words"]) == WORDS


def test_one_json_object_can_still_be_one_sentence(read):
    record = {"text": ["New York City", "sleeps"], "tags": ["X", "Y"]}
    assert list(read("a.json", json.dumps(record))["tags"]) == [["X", "Y"]]
    record = {"text": "It rains.", "label": "x", "notes": [{"by": "Ada"}]}
    assert list(read("a.json", json.dumps(record))["text"]) == ["It rains."]


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(read, suffix, module):
    packed = module.compress(CSV.encode("utf-16"))
    assert_is_the_table(read(f"a.csv.{suffix}", packed))
    assert_is_the_table(read(f"a.parquet.{suffix}", module.compress(TABLE.to_parquet())))
    for damaged in (packed[:-9], CSV):
        with pytest.raises(InputError, match="cannot be unpacked"):
            read(f"a.csv.{suffix}", damaged)


def test_a_zip_is_read_if_it_holds_one_file(tmp_path):
    with ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("in/b.jsonl", TABLE.to_json(orient="records", lines=True))
        archive.writestr("__MACOSX/in/._b.jsonl", "\0")
    assert_is_the_table(read_corpus(tmp_path / "a.zip"))
    with ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("c.csv", CSV)
    with pytest.raises(InputError, match="holds 2 files"):
        read_corpus(tmp_path / "a.zip")


def test_a_folder_takes_compressed_splits_but_no_second_copy(tmp_path):
    TABLE[:4].to_csv(tmp_path / "train.csv.gz")
    TABLE[4:].to_csv(tmp_path / "test.csv.gz")
    splits = ["test"] * 2 + ["train"] * 4
    assert list(read_corpus(tmp_path)["split"]) == splits
    TABLE[:4].to_csv(tmp_path / "train.csv")
    with pytest.warns(UserWarning, match=r"possible copies .*: train\.csv\.gz\."):
        assert list(read_corpus(tmp_path)["split"]) == splits


@pytest.mark.parametrize("row_names", [None, "123456", "abcdef"])
@pytest.mark.parametrize(("name", "mark"), [("a.tsv", "\t"), ("a.txt", " "), ("a.csv", ",")])
def test_write_table_of_r(read, name, mark, row_names):
    rows = [['"text"', '"label"']]
    for index, text in enumerate(TEXTS):
        escaped = text.replace('"', '\\"')
        row = [f'"{escaped}"', LABELS[index]]
        if row_names:
            row.insert(0, f'"{row_names[index]}"')
        rows.append(row)
    assert_is_the_table(read(name, "\n".join(map(mark.join, rows))))


def test_write_table_without_quotes_or_labels(read):
    frame = read("a.txt", "sentence_id word TRT\n1 7 It 0.5\n2 7 rains 1.5\n")
    assert frame["text"][0] == "It rains"
    assert frame["TRT"][0] == [0.5, 1.5]
    assert list(read("a.txt", '"text"\n"1" "It rains"\n"2" "No"\n')["text"]) == ["It rains", "No"]


@pytest.mark.parametrize("index", ["__index_level_0__", "Unnamed: 0.1", "...1", "X", "rownames"])
def test_a_leftover_row_index_is_no_label(read, index):
    content = pd.DataFrame({index: [7, 3, 9, 1, 4, 30], "text": TEXTS}).to_csv(index=False)
    assert list(read("a.csv", content)) == ["text", "words"]


def test_a_column_called_x_or_one_that_counts_may_be_a_label(read):
    assert_is_the_table(read("a.csv", CSV.replace("label", "X")))
    content = "text,rank\n" + "".join(f"Row {n},{n}\n" for n in range(12))
    with pytest.warns(UserWarning, match="'rank' is taken for a label, though it seems to count"):
        assert read("a.csv", content)["label"][11] == "11"


@pytest.mark.parametrize(
    "show",
    [
        repr,
        json.dumps,
        lambda items: repr(tuple(items)),
        lambda items: np.array2string(np.array(items), max_line_width=14),
        lambda items: repr(np.array(items)),
        lambda items: repr(list(np.array(items))),
    ],
)
def test_lists_that_were_printed_into_cells(read, show):
    times = [[0.5, 1.0, -2.5, 1e-3, 4.0]] * 2
    cells = {"tokens": WORDS, "tags": [list("abcde")] * 2, "time_label": times}
    printed = pd.DataFrame({name: list(map(show, lists)) for name, lists in cells.items()})
    frame = read("a.csv", printed.to_csv())
    assert list(frame["words"]) == WORDS
    assert list(frame["time_label"]) == times
    assert frame["tags"][1] == list("abcde")


def test_brackets_that_are_no_list_of_words_stay_text(read):
    frame = read("a.csv", 'text,label\n[laughs],"[1, 0]"\n[1],"[0, 1]"\n')
    assert list(frame["text"]) == ["[laughs]", "[1]"]
    assert list(frame["label"]) == ["[1, 0]", "[0, 1]"]
    with pytest.raises(InputError, match="line 4: the cell under 'tokens' is not a whole list"):
        read("a.csv", "tokens\n['a' 'b']\n['c']\n['a' ... 'z']\n")


@pytest.mark.parametrize(
    "cell", ["Eggs, ham, tea\nand toast", "1,000\n2,000 or so", "Hello\nwell, then"]
)
@pytest.mark.parametrize("order", [["text", "label"], ["label", "text"], ["text", "label", "y"]])
def test_a_cell_may_hold_a_line_break(read, cell, order):
    content = pd.DataFrame({"text": [cell, "Plain."], "label": [0, 1], "y": 2})[order]
    assert list(read("a.csv", content.to_csv(index=False))["text"]) == [cell, "Plain."]


def test_quoting_settles_lines_that_could_be_rows(read):
    content = 'text,label\n"a,x\nb",y\n'
    with pytest.raises(InputError, match=r"`quoting: csv` .* `quoting: none`"):
        read("a.csv", content)
    assert list(read("a.csv", content, quoting="csv")["text"]) == ["a,x\nb"]
    assert list(read("a.csv", content, quoting="none")["text"]) == ['"a', 'b"']


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
@pytest.mark.parametrize("classes", [("news", "review"), ("text", "topic"), ("0", "1")])
@pytest.mark.parametrize("title", ["", "My study,\n"])
def test_the_column_beside_the_label_is_the_text(read, name, classes, title):
    content = pd.DataFrame({"claim": TEXTS, "label": classes * 3}).to_csv(index=False)
    frame = read(name, title + content)
    assert list(frame["text"]) == TEXTS
    assert list(frame["label"]) == list(classes * 3)


def test_of_several_columns_the_one_with_sentences_is_the_text(read):
    table = TABLE.rename(columns={"text": "claim"}).assign(city="Oslo")
    assert_is_the_table(read("a.csv", table.to_csv()))
    with pytest.raises(InputError, match="`text_column`, and `second_text_column` for a pair"):
        read("a.csv", table.assign(reason=TEXTS).to_csv())


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt", "a.xlsx"])
def test_a_table_without_a_header(tmp_path, name):
    path = tmp_path / name
    if name == "a.xlsx":
        TABLE.to_excel(path, header=False, index=False)
    else:
        TABLE.to_csv(path, header=False, index=False, sep="\t" if name == "a.tsv" else ",")
    assert_is_the_table(read_corpus(path, header=False))
    with pytest.raises(InputError, match="`header: false`"):
        read_corpus(path)


@pytest.mark.parametrize("first", ["Great,review", "Great,y", "Great,0.5", "It was fine,review"])
def test_a_first_row_of_data_is_never_lost_as_a_header(read, first):
    label = first.partition(",")[2]
    with pytest.raises(InputError, match="`header: false`"):
        read("a.csv", f"{first}\nIt rains a lot.,other\nIt snows a lot.,{label}\n")


def test_columns_go_by_number_without_a_header(read):
    rows = zip(["gj04", "ks08"] * 3, LABELS, ["", "*"] * 3, TEXTS, ["train"] * 6, strict=True)
    content = "\n".join(map("\t".join, rows))
    with pytest.warns(UserWarning, match="Column 1 is taken for the label"):
        frame = read("a.tsv", content, header=False)
    assert_is_the_table(frame)
    assert set(frame["split"]) == {"train"}
    frame = read("a.tsv", content, header=False, text_column=3, label_columns=[0, 1], regression=1)
    assert frame["column_0"][0] == "gj04"
    assert frame["column_1"][0] == 1.0
    with pytest.raises(InputError, match=r"names no column '3'.*`header: false`"):
        read("a.tsv", content, text_column=3)


@pytest.mark.parametrize(
    "content",
    [
        "We write, review, and publish.\nOne, two, three.\nRed, green, blue.\n",
        "It rained all day.\nWe wrote; text; then we left.\nSo; it; goes.\n",
        "Read, review, repeat\nNothing else matters\nOr so they say\n",
        '"Hello"\n"Go" he said\n"Stay" she said\n',
    ],
)
def test_prose_is_not_a_table(read, content):
    assert list(read("a.txt", content)["text"]) == content.splitlines()


def save_workbook(path, *rows):
    """Saves the rows as the only sheet of a workbook, and returns its path."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_a_workbooks_line_breaks_are_those_of_a_csv(tmp_path):
    rows = [["text", "label_x000D_"], ["One_x000D_\ntwo a_x0041_", "yes_x000D_"]]
    (row,) = read_corpus(save_workbook(tmp_path / "a.xlsx", *rows)).itertuples()
    assert row.text == "One\ntwo a_x0041_"
    assert row.label == "yes"


@pytest.mark.parametrize(("trim", "texts"), [(True, ["A b", "C"]), (False, ["A b ", " C"])])
def test_trim_decides_for_both_texts_and_never_for_a_label(tmp_path, trim, texts):
    path = tmp_path / "a.csv"
    path.write_text('a,b,label\n"A b "," C"," yes "\nD,E,no\n')
    frame = read_corpus(path, text_column="a", second_text_column="b", trim=trim)
    assert [frame["text"][0], frame["second"][0]] == texts
    assert list(frame["label"]) == ["yes", "no"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv"])
def test_a_spreadsheets_error_is_no_label(tmp_path, name):
    path = tmp_path / name
    rows = [["text", "label"], ["One", "yes"], ["Two", "#N/A"]]
    path.write_text("\n".join(map(",".join, rows)))
    if name == "a.xlsx":
        save_workbook(path, *rows)
    with pytest.raises(InputError, match=r"line 3: .* holds the error #N/A.*`empty_labels: skip`"):
        read_corpus(path)
    assert list(read_corpus(path, empty_labels="skip")["label"].isna()) == [False, True]


def test_a_spreadsheets_error_is_no_text(tmp_path):
    with pytest.raises(InputError, match="line 2: the cell under 'text' holds the error #NAME"):
        read_corpus(save_workbook(tmp_path / "a.xlsx", ["text", "label"], ["#NAME?", "yes"]))


@pytest.mark.parametrize(
    "content",
    [
        "My study\t\t\nsentence_id\tword\ttag\n1\tAda\tB-PER\n1\tleft\tO\n",
        "sentence_id, word, tag\n1, Ada, B-PER\n1, left, O\n",
        "doc_id,split,sentence_id,word,tag\nd,train,1,Ada,B-PER\n,,1,left,O\n",
        '{"words": ["Ada", "left"], "tag": ["B-PER", "O"]}\n',
    ],
)
def test_a_table_of_tagged_words_is_not_taken_for_another_format(read, content):
    (row,) = read("a.txt", content).itertuples()
    assert row.words == ["Ada", "left"]
    assert row.tag == ["B-PER", "O"]


def test_a_header_keeps_a_table_from_being_read_as_labelled_lines(read):
    frame = read("a.txt", "label\ttext\n" + "yes\tIt rains.\nno\tIt snows.\n" * 10)
    assert list(frame["label"]) == ["yes", "no"] * 10


def test_row_names_survive_a_spreadsheet_but_an_id_is_no_row_name(read):
    assert read("a.tsv", "text\tlabel\t\n1\tIt rains.\tyes\n")["text"][0] == "It rains."
    with pytest.raises(InputError, match="line 2: the row has more cells"):
        read("a.csv", "id,text,label\n1,Well, it rains.,yes\n")


def test_a_total_under_the_rows_is_warned_of(read):
    with pytest.warns(UserWarning, match="the last row, 'Total', is read as a sentence"):
        read("a.csv", CSV + "Total,3\n")


@pytest.mark.parametrize("cell", [[{"name": "a", "span": "Is it so?"}], [0.5, 1.5, 2.5], 7])
def test_objects_and_numbers_beside_the_label_are_not_taken_for_text(read, cell):
    with pytest.raises(InputError, match="no column is clearly the text"):
        read("a.jsonl", json.dumps({"input": cell, "label": "x"}))
