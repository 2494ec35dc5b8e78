"""Files with a word a line: BIO columns, CoNLL-U Plus and CoNLL-U-Lex."""

import re
from pathlib import Path

import pytest

from pipeline.api import InputError, read_corpus

SOURCES = Path(__file__).parents[2] / "data/sources"
TAGGED = "Ada B-PER\nKing I-PER\nleft O\n\n#oslo B-LOC\nsnows O\n"
WORDS = [["Ada", "King", "left"], ["#oslo", "snows"]]
TAGS = [["B-PER", "I-PER", "O"], ["B-LOC", "O"]]
# The same words with two more columns before their BIO tags.
FOUR_COLUMNS = re.sub(r" (\S+)\n", r" NN I-NP \1\n", TAGGED)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", TAGGED),
        *((name, TAGGED.replace(" ", "\t")) for name in ("a.tsv", "a.conll", "a.csv", "a.testb")),
        ("a.txt", TAGGED.replace(" ", "   ").replace("\n", " \r\n")),
        ("a.txt", "-DOCSTART- -X- -X- O\n\n" + FOUR_COLUMNS),
        ("a.bio", "# text = Ada King left\n" + TAGGED),
        ("a.txt", re.sub(r"(\S+) (\S+)", r"\2\t\1", TAGGED)),
        ("a.iob2", "1 Ada B-PER\n2 King I-PER\n3 left O\n\n1 #oslo B-LOC\n2 snows O"),
    ],
)
def test_columns_read_the_same_however_they_are_laid_out(read, name, content):
    frame = read(name, content)
    assert list(frame["words"]) == WORDS
    assert list(frame["tags"]) == TAGS
    assert list(frame["spans"]) == [[(0, 2, "PER")], [(0, 1, "LOC")]]


def test_each_docstart_opens_a_document(read):
    content = f"-DOCSTART- O\n\n{TAGGED}\n" * 2
    assert list(read("a.txt", content)["document"]) == ["a:1", "a:1", "a:2", "a:2"]


def test_other_columns_are_chosen_by_number(read):
    assert read("a.txt", FOUR_COLUMNS, label_columns=1)["tags"][1] == ["NN", "NN"]
    frame = read("a.txt", FOUR_COLUMNS, label_columns=[1, 3])
    assert frame["tags_1"][1] == ["NN", "NN"]
    assert list(frame["tags_3"]) == TAGS


@pytest.mark.parametrize(
    "content",
    [
        "Dogs bark\nCats sleep\n\nBirds sing\nFish swim\n",
        "So am I\n\nPlan A or B\n",
        "* EU\n* UN\n\n* US\n",
    ],
)
def test_short_lines_of_prose_are_not_columns(read, content):
    lines = [line for line in content.splitlines() if line]
    assert list(read("a.txt", content)["text"]) == lines


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TAGGED.replace("left O", "left"), {}, "line 3: most lines have 2 columns"),
        ("1 Ada B-PER\n2 left O\n1 Oslo B-LOC\n", {}, "line 3: expected word number 3"),
        (TAGGED, {"label_columns": 2}, "none of the columns 0 to 1"),
    ],
)
def test_broken_columns_name_the_place(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read("a.bio", content, **options)


def test_a_mistyped_tag_is_named(read):
    with pytest.warns(UserWarning, match="line 1: 'BPER' is no BIO tag"):
        read("a.txt", "Bo BPER\n" + (TAGGED + "\n") * 4)


@pytest.mark.parametrize("name", ["a.conllup", "a.conllu", "a.txt"])
def test_conllu_plus_has_the_columns_that_it_declares(read, name):
    content = "# global.columns = FORM UPOS MY:ROLE\nAda\tPROPN\tagent\nleft\tVERB\t_\n"
    (row,) = read(name, content).to_dict("records")
    assert row["words"] == ["Ada", "left"]
    assert row["upos"] == ["PROPN", "VERB"]
    assert row["my:role"] == ["agent", None]


def test_supersenses_span_their_expression(read):
    words = [
        ("Ada", "_", "N", "n.PERSON"),
        ("gave", "1:1", "V", "v.social"),
        ("up", "1:2", "_", "_"),
        ("it", "_", "PRON", "??"),
    ]
    content = ""
    for number, (form, place, category, sense) in enumerate(words, start=1):
        treebank_cells = [str(number), form] + ["_"] * 8
        lexical_cells = [place, category, "_", sense] + ["_"] * 5
        content += "\t".join(treebank_cells + lexical_cells) + "\n"
    (row,) = read("a.conllulex", content).itertuples()
    assert row.supersense == ["B-n.PERSON", "B-v.social", "I-v.social", "O"]
    assert row.lexcat == ["N", "V", None, "PRON"]


def test_universal_ner_has_its_published_counts(mirror):
    frame = read_corpus(SOURCES / "uner_en_ewt.yaml")
    entities = frame["spans"].map(len).groupby(frame["split"])
    assert entities.size().to_dict() == {"train": 2001, "test": 2077}
    assert entities.sum().to_dict() == {"train": 966, "test": 1088}


def test_streusle_keeps_every_supersense_of_its_files(mirror):
    frame = read_corpus(SOURCES / "streusle.yaml")
    rows = []
    for split in ("dev", "test"):
        content = (mirror / f"streusle/streusle.ud_{split}.conllulex").read_text(encoding="utf-8")
        rows += [line.split("\t") for line in content.splitlines() if re.match(r"\d+\t", line)]
    file_categories = [cells[11] for cells in rows]
    # A supersense is a noun's, a verb's or a preposition's.
    file_senses = [cells[13] for cells in rows if cells[13][0] in "nvp"]

    senses = [tag[2:] for tag in frame["supersense"].explode() if tag.startswith("B-")]
    assert senses == file_senses
    assert list(frame["lexcat"].explode().fillna("_")) == file_categories
