"""Each format is read as its own tools read it, and broken input is refused by its line."""

import csv
import json
import re
from collections import Counter

import conllu
import nltk
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.api import read_corpus

CLEAN = """text,label,split
The café is closed.,None,train
NA,007,dev
"Well, ça va très bien",null,test
"""
EXPECTED = {
    "text": ["The café is closed.", "NA", "Well, ça va très bien"],
    "label": ["None", "007", "null"],
    "split": ["train", "dev", "test"],
}
CONLLU = """# newdoc id = d1
1-2\tdu\t_\t_\t_\t_\t_\t_\t_\t_
1\tde\tde\tADP\t_\t_\t3\tcase\t_\t_
2\tle\tle\tDET\t_\t_\t3\tdet\t_\t_
3\t#10 000\t_\tNUM\t_\t_\t0\troot\t_\tSpaceAfter=No
3.1\tgap\t_\t_\t_\t_\t_\t_\t_\t_
4\t.\t.\tPUNCT\t_\t_\t3\tpunct\t_\t_"""
seeded = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def table_of(frame):
    """Returns the columns of a corpus in the form of `EXPECTED`."""
    return frame[list(EXPECTED)].to_dict("list")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "My study,,\nExported today\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";").replace("Well;", "Well,"),
        CLEAN.replace(",", "\t").replace("Well\t", "Well,"),
        CLEAN.replace("text,label,split", " Text , LABEL,Split ")
        .replace("dev", " va ")
        .replace("train", "TRAIN"),
        CLEAN.replace("dev", "valid").replace("é", "e\u0301").rstrip(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert table_of(read("a.csv", content)) == EXPECTED


def save_as_dataset(frame, path):
    """Saves three rows as the three splits of a Hugging Face dataset, with labels as class ids."""
    import datasets

    classes = datasets.ClassLabel(names=EXPECTED["label"])
    splits = {}
    for index, name in enumerate(("train", "validation", "test")):
        row = frame.loc[[index], ["text", "label"]]
        dataset = datasets.Dataset.from_pandas(row, preserve_index=False)
        splits[name] = dataset.cast_column("label", classes)
    datasets.DatasetDict(splits).save_to_disk(path)


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "jsonl", "json", "dataset"])
def test_other_tables_read_the_same(tmp_path, kind):
    frame = pd.DataFrame(EXPECTED)
    path = tmp_path / f"a.{kind}"
    if kind == "dataset":
        save_as_dataset(frame, path)
    elif kind == "xlsx":
        frame.to_excel(path, startrow=2)
    elif kind == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=kind == "jsonl")
    assert table_of(read_corpus(path)) == EXPECTED


def test_a_manifest_can_name_a_dataset(read, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    (tmp_path / "set").mkdir()
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "set/train.parquet")
    assert table_of(read("a.yaml", f"dataset: {{path: {tmp_path / 'set'}}}")) == EXPECTED


def test_decimal_commas_and_rater_means(read):
    grouped = "text;score\na;1.200,5\nb;1,200.5\nc;1\u00a0200,5\nd;1.200\ne;\u22121.000.000\n"
    assert list(read("a.csv", grouped)["label"]) == [1200.5, 1200.5, 1200.5, 1.2, -1e6]
    assert list(read("a.csv", "text;score\na;1,5\nb;2,125\n")["label"]) == [1.5, 2.125]
    ratings = "ID,SENTENCE,judgement1,judgement2\n1,a,1,2\n2,b,7,\n"
    assert list(read("a.csv", ratings)["label"]) == [1.5, 7]


def test_stray_quotes_in_tab_separated_rows_stay_text(read):
    rows = ['"One', "two", 'three"']
    text_last = "label\ttext\n" + "".join(f"x\t{row}\n" for row in rows)
    assert list(read("a.tsv", text_last)["text"]) == rows
    text_first = "text\tlabel\n" + "".join(f"{row}\tx\n" for row in rows)
    assert list(read("a.tsv", text_first)["text"]) == rows

    frame = read("past_present.txt", "\n".join(f"va\tPAST\textra\t{row}" for row in rows))
    assert list(frame["text"]) == rows
    assert set(frame["task"]) == {"Tense"}
    assert set(frame["label"]) == {"PAST"}
    assert set(frame["split"]) == {"dev"}


def test_words_keep_their_labels_in_line(read):
    frame = read("a.jsonl", json.dumps({"tokens": ["a", "\u200b", "b"], "tags": ["X", "Y", "Z"]}))
    assert frame["words"][0] == ["a", "\u200b", "b"]
    assert frame["tags"][0] == ["X", "Y", "Z"]
    frame = read("a.csv", "sentence_id,word_id,word,TRT\n0,10,end.<EOS>,2.5\n0,9,None,1.5\n")
    assert frame["words"][0] == ["None", "end."]
    assert frame["TRT"][0] == [1.5, 2.5]


def test_conllu_ranges_empty_nodes_and_odd_forms(read):
    (row,) = read("a.conllu", CONLLU).itertuples()
    assert row.text == "du #10 000."
    assert row.words == ["de", "le", "#10 000", "."]
    assert row.heads == [3, 3, 0, 3]
    assert row.document == "d1"


@pytest.mark.parametrize(
    ("misc", "text"),
    [("A=b|SpaceAfter=No|C", "du #10 000."), ("CorrectSpaceAfter=No", "du #10 000 .")],
)
def test_conllu_space_after_is_a_whole_key_and_misc_stays_raw(read, misc, text):
    (row,) = read("a.conllu", CONLLU.replace("SpaceAfter=No", misc)).itertuples()
    assert row.text == text
    assert row.misc[2] == misc


def test_conllu_forms_keep_runs_of_spaces_and_numbers_may_be_padded(read):
    content = CONLLU.replace("10 000", "10  000").replace("3\t", "03\t")
    (row,) = read("a.conllu", content).itertuples()
    assert row.words[2] == "#10  000"
    assert row.heads == [3, 3, 0, 3]


def test_conllu_documents_without_an_id_are_numbered(read):
    comments = ["# newdoc", "# newdocs = 2", "#newdoc  id=x=1", "# newdoc id ="]
    content = "\n\n".join(CONLLU.replace("# newdoc id = d1", line) for line in comments)
    assert list(read("a.conllu", content)["document"]) == ["a:1", "a:1", "x=1", "a:3"]


def test_trees_lose_their_traces_and_escapes(read):
    frame = read(
        "a.mrg", "( (S (NP-SBJ (-NONE- *))\n (VP (VB Go) (-LRB- -LRB-))))\n(ROOT (X (Y y)))"
    )
    assert list(frame["words"]) == [["Go", "("], ["y"]]
    assert frame["tree"][0] == "(ROOT (S (VP (VB Go) (-LRB- -LRB-))))"


def test_relation_formats_mark_their_entities(read):
    marked = "<e1>Ann</e1> left <e2>New York</e2>"
    semeval = read("a.txt", f'1\t"{marked}"\r\nEntity-Origin(e1,e2)\r\nComment:\r\n\r\n')
    record = {
        "token": "Ann left New York".split(),
        "subj_start": 0,
        "subj_end": 0,
        "obj_start": 2,
        "obj_end": 3,
        "relation": "r",
    }
    tacred = read("a.json", json.dumps([record]))
    assert semeval["text"][0] == marked
    assert semeval["label"][0] == "Entity-Origin(e1,e2)"
    assert tacred["text"][0] == marked
    assert tacred["label"][0] == "r"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "a.csv: the file is empty"),
        ("a.csv", "text,label\n", "a.csv: the file is empty"),
        ("a.csv", ",,\n", "a.csv: the file is empty"),
        ("a.csv", "text,label\na,x\nb,\n", "a.csv, line 3: the label 'label' is empty"),
        ("a.csv", "text,label\na,b,x\n", "line 2: the row has more cells"),
        ("a.csv", 'text,label\n"a,x\nb,y\nc",z\n', "line 2: broken quoting"),
        ("a.csv", "foo,bar\na,b\n", "foo, bar. Set `text_column`"),
        ("a.csv", "text,foo,bar\na,b,c\n", "Set `label_columns`"),
        ("a.csv", "text,label,label\na,b,c\n", "two columns are called"),
        ("a.csv", "text,label,split\na,b,tset\n", "line 2: the split 'tset'"),
        ("a.csv", 'text,score\na,"1,234"\n', "line 2: .* thousands comma"),
        ("a.csv", "text,score\na,1.5\nb,2.5\nc,3.5\nd,n/a\n", "also 'n/a'"),
        ("a.txt", "One sentence.\nAnother\0 one.\n", "line 2: the line holds a NUL"),
        pytest.param("a.txt", "a\n" + "b" * 1_000_001, "line 2: the line is over", id="long line"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not JSON"),
        ("a.jsonl", '{"words": ["a"], "tags": ["x", "y"]}', "line 1: 1 words but 2"),
        ("a.conllu", CONLLU.replace("\tcase\t", "\t"), "line 3: expected 10"),
        ("a.conllu", CONLLU.replace("3\tcase", "9\tcase"), "line 3: the head '9'"),
        ("a.conllu", CONLLU.replace("3\tcase", "2\tcase").replace("3\tdet", "1\tdet"), "cycle"),
        ("a.conllu", CONLLU.replace("3\tcase", "-1\tcase"), "line 3: the head '-1'"),
        ("a.conllu", CONLLU.replace("3\tcase", "3.1\tcase"), "line 3: the head '3.1'"),
        ("a.conllu", CONLLU.replace("1-2", "1-x"), "line 2: expected word number 1"),
        ("a.conllu", CONLLU.replace("1-2", "1-9"), "line 2: the range does not fit"),
        ("a.conllu", CONLLU + "\n" + CONLLU, "line 9: expected word number 5"),
        ("a.ptb", "(S (X x))\n(S (X x)", "line 2: .* never closed"),
        ("a.ptb", "(S (X x)))", "line 1: .* outside any tree"),
        pytest.param("a.ptb", "(S " * 5000, "over 200 levels", id="deep tree"),
        ("tree_depth.txt", "tr\t5\ta\nxx\t5\tb\n", "line 2: the split 'xx'"),
        ("tree_depth.txt", "tr\t5\tid1\ta\ntr\t5\tid2\t\n", "line 2: its last field is empty"),
        ("tree_depth.txt", "tr\t5\tid1\t\ntr\t5\tid2\tb\n", "line 1: its last field is empty"),
        ("a.xlsx", "text", "not an xlsx"),
        ("a.yaml", "version: 2\nnew: 1", "needs a newer Layerscope"),
    ],
)
def test_broken_input_names_the_place_and_the_cause(read, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(name, content)


AWKWARD_CELLS = st.text("ab ,;\"'é\t#0", min_size=1).map(str.strip).filter(bool)


@seeded
@given(
    rows=st.lists(st.tuples(AWKWARD_CELLS, AWKWARD_CELLS), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_csv_writes_is_read_back(tmp_path, rows, delimiter, encoding):
    with (tmp_path / "a.csv").open("w", newline="", encoding=encoding) as stream:
        writer = csv.writer(stream, delimiter=delimiter, quoting=csv.QUOTE_ALL)
        writer.writerow(["text", "label"])
        writer.writerows(rows)
    frame = read_corpus(tmp_path / "a.csv", classification="label")
    assert list(zip(frame["text"], frame["label"], strict=True)) == rows


@seeded
@given(
    sample=st.sampled_from(
        [
            ("a.csv", CLEAN),
            ("a.conllu", CONLLU),
            ("a.ptb", "(S (A a) (B (C c)))"),
            ("a.jsonl", '{"text": "a", "label": 1}'),
        ]
    ),
    offset=st.integers(0, 250),
    cut=st.integers(0, 9),
    insert=st.text('\t\n,"()-_.019[]{} ', max_size=3),
)
def test_damage_gives_sentences_or_a_clear_error_never_a_crash(read, sample, offset, cut, insert):
    name, text = sample
    offset %= len(text)
    damaged = text[:offset] + insert + text[offset + cut :]
    try:
        frame = read(name, damaged)
    except ValueError as error:
        assert type(error).__name__ == "InputError"
    else:
        assert all(frame["words"].map(len) > 0)


@pytest.mark.parametrize(
    "file", ["ud_en_ewt/en_ewt-ud-dev.conllu", "ud_fr_gsd/fr_gsd-ud-test.conllu"]
)
def test_treebanks_equal_the_conllu_package_and_their_own_lines(mirror, file):
    content = (mirror / file).read_text(encoding="utf-8")
    frame = read_corpus(mirror / file)
    for row, sentence in zip(frame.itertuples(), conllu.parse(content), strict=True):
        words = [word for word in sentence if isinstance(word["id"], int)]
        assert row.words == [word["form"] for word in words]
        assert row.heads == [word["head"] for word in words]
    # The reader shares its field parsers with the package, so these checks use neither.
    texts = re.findall(r"^# text = (.*)", content, re.MULTILINE)
    assert [text.split() for text in frame["text"]] == [text.split() for text in texts]
    cells = [line.split("\t") for line in re.findall(r"^\d+\t.*", content, re.MULTILINE)]
    assert list(frame["words"].explode()) == [word[1] for word in cells]
    assert list(frame["heads"].explode()) == [int(word[6]) for word in cells]


def test_real_trees_equal_nltks(mirror):
    path = mirror / "gum_const/cc_by/GUM_news_nasa.ptb"
    blocks = path.read_text(encoding="utf-8").strip().split("\n\n")
    expected = [nltk.Tree.fromstring(block) for block in blocks]
    assert [nltk.Tree.fromstring(tree) for tree in read_corpus(path)["tree"]] == expected


def test_onestop_does_not_give_its_level_away(mirror):
    frame = read_corpus(mirror / "onestop_english")
    assert Counter(frame.groupby("document")["label"].nunique()) == {3: 189}
    assert not frame["text"].str.startswith("Intermediate").any()
    assert all(text.isascii() and "'" not in text and "  " not in text for text in frame["text"])
