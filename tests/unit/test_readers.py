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
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.settings import ReadOptions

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


def columns(frame):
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
    assert columns(read("a.csv", content)) == EXPECTED


@pytest.fixture
def decode(tmp_path):
    def decode(content, **options):
        (tmp_path / "a.txt").write_bytes(content)
        source = SourceFile(tmp_path / "a.txt", ReadOptions(**options))
        return "\n".join(line for _, line in source.lines()), " ".join(source.notes)

    return decode


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "The café is closed."),
        ("cp1252", "She said “no” and didn’t stay."),
        ("cp1252", "Die Tür ist zu."),
        ("cp1252", "La canción es de José."),
        ("cp1250", "Dzisiaj świeci słońce, więc pójdę na długi spacer."),
        ("cp1251", "Сегодня хорошая погода, и мы идём гулять."),
        ("koi8-r", "Сегодня хорошая погода, и мы идём гулять."),
        ("cp1253", "Άλλη μια μέρα ο καιρός είναι πολύ καλός."),
        ("cp1254", "Bugün hava çok güzel, dışarı çıkacağız."),
        ("cp1255", "היום מזג האוויר יפה ואנחנו יוצאים לטייל."),
        ("cp1256", "الطقس جميل اليوم وسنذهب إلى الحديقة."),
        ("cp932", "今日は天気がいいので、散歩に行きます。"),
        ("gb18030", "今天天气很好，我们一起去公园散步。"),
        ("big5hkscs", "今天天氣很好，我們一起去公園散步。"),
        ("cp949", "오늘은 날씨가 좋아서 산책을 갑니다."),
    ],
)
def test_a_code_page_is_found_and_is_named(decode, encoding, text):
    decoded, note = decode(text.encode(encoding))
    assert decoded == text
    assert f"read as {encoding}, a guess" in note


WESTERN_ROWS = (
    "A naïve résumé.|El niño come.|¿Dónde está?|Crème brûlée for two.|Où est la fenêtre ?|"
    "Un cœur brisé.|Die Straße ist groß.|Ärger über Öl.|São Paulo não dorme.|Você põe a mesa.|"
    "Smörgåsbord på bordet.|Rødgrød med fløde.|Þetta er góður dagur.|La città è bella.|"
    "She said “no”.|It didn’t stay.|Pages 3–5 — or so…|It costs €5.|It costs £5.|Add ½ cup."
).split("|")


@pytest.mark.parametrize("row", WESTERN_ROWS)
@pytest.mark.parametrize(("before", "after"), [(0, 30), (30, 0), (2, 2000), (2000, 2)])
def test_cp1252_is_found_from_one_accented_row(decode, row, before, after):
    plain = "The committee will meet again on Monday.\n"
    text = f"{plain * before}{row}\n{plain * after}The end."
    decoded, note = decode(text.encode("cp1252"))
    assert decoded == text
    assert "read as cp1252, a guess" in note


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_the_first_accent_may_come_after_megabytes(decode, encoding):
    text = ("Plain words. " * 100 + "\n") * 4000 + "El niño pagó 5 €."
    assert decode(text.encode(encoding))[0] == text


def test_a_code_page_that_shows_too_late_to_be_told_is_still_a_guess(decode):
    content = ("Plain words.\n" * 2000 + "Сегодня хорошая погода.").encode("cp1251")
    assert "a guess. Set `encoding`" in decode(content)[1]
    assert decode(content, encoding="cp1251")[0].endswith("Сегодня хорошая погода.")


def test_a_code_page_that_chardet_takes_for_a_bitmap_is_refused_with_advice(decode):
    with pytest.raises(ValueError, match=r"line 2: this is not utf-8 .* set `encoding`"):
        decode("BMW makes cars.\nSo does Citroën.".encode("cp1252"))


@pytest.mark.parametrize("between", [" ", "\r"])
def test_a_late_accent_is_found_without_line_feeds(decode, between):
    text = f"Plain words.{between}" * 5000 + "Le café est fermé."
    assert decode(text.encode("cp1252"))[0].endswith("Le café est fermé.")


@pytest.mark.parametrize("ending", ["", " café"])
@pytest.mark.parametrize(
    "text",
    [
        "Like UTF-7: +ZeVnLIqe-",
        "Like HZ: ~{<:Ky2;S{#,~}",
        "Like ISO-2022: \x1b$B$3$s\x1b(B",
        "\x01\x02\x1b[0m",
        '<meta charset="koi8-r">',
        "# coding: cp1251",
        "BMW starts as a bitmap does.",
        pytest.param("Plain words.\n" * 100, id="past the head"),
    ],
)
def test_utf8_is_not_taken_for_what_it_resembles(decode, monkeypatch, text, ending):
    monkeypatch.setattr("pipeline.corpora.decoding._HEAD_BYTES", 100)
    assert decode(f"{text}{ending}\n".encode()) == (text + ending, "")


@pytest.mark.parametrize("saved", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_is_no_part_of_the_text(decode, saved):
    text = "不是上面\n\nété"
    content = f"\ufeff{text}".encode(saved)
    assert decode(content) == decode(content, encoding=saved) == (text, "")


def test_utf16_is_refused_where_the_option_says_utf8(decode):
    with pytest.raises(ValueError, match="line 1: this is not utf-8"):
        decode(CLEAN.encode("utf-16"), encoding="utf-8")


def test_the_api_warns_of_a_guessed_encoding_and_of_no_other(read, recwarn):
    read("a.csv", CLEAN.encode("utf-16"))
    read("a.csv", CLEAN.encode("cp1252"), encoding="cp1252")
    assert not recwarn
    with pytest.warns(UserWarning, match="read as cp1252, a guess"):
        read("a.csv", CLEAN.encode("cp1252"))


@pytest.mark.parametrize("shift", range(6))
def test_utf8_may_have_a_character_across_the_end_of_the_head(decode, monkeypatch, shift):
    monkeypatch.setattr("pipeline.corpora.decoding._HEAD_BYTES", 100)
    text = "a" * (98 + shift) + "é end"
    assert decode(text.encode()) == (text, "")


def test_the_option_overrules_a_guess(decode):
    assert decode("été".encode("mac-roman"), encoding="mac-roman") == ("été", "")
    assert decode("é".encode(), encoding="cp1252") == ("Ã©", "")


def test_utf16_without_a_mark_is_a_guess_too(decode):
    assert "read as utf-16-be, a guess" in decode(CLEAN.encode("utf-16-be"))[1]


def test_damage_to_utf8_draws_a_note_that_leads_to_its_line(decode):
    content = "Le café est fermé.\n".encode() + b"Le caf\xe9 est ouvert.\n"
    assert "`encoding: utf-8` finds the line" in decode(content)[1]
    with pytest.raises(ValueError, match="line 2: this is not utf-8"):
        decode(content, encoding="utf-8")


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "jsonl", "json", "dataset"])
def test_other_tables_read_the_same(tmp_path, kind):
    frame, path = pd.DataFrame(EXPECTED), tmp_path / f"a.{kind}"
    if kind == "dataset":
        import datasets

        parts = {
            name: datasets.Dataset.from_pandas(
                frame.iloc[[n], :2], preserve_index=False
            ).cast_column("label", datasets.ClassLabel(names=EXPECTED["label"]))
            for n, name in enumerate(("train", "validation", "test"))
        }
        datasets.DatasetDict(parts).save_to_disk(path)
    elif kind == "xlsx":
        frame.to_excel(path, startrow=2)
    elif kind == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=kind == "jsonl")
    assert columns(read_corpus(path)) == EXPECTED


def test_a_manifest_can_name_a_dataset(read, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    (tmp_path / "set").mkdir()
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "set/train.parquet")
    assert columns(read("a.yaml", f"dataset: {{path: {tmp_path / 'set'}}}")) == EXPECTED


def test_decimal_commas_and_rater_means(read):
    grouped = "text;score\na;1.200,5\nb;1,200.5\nc;1\u00a0200,5\nd;1.200\ne;\u22121.000.000\n"
    assert list(read("a.csv", grouped)["label"]) == [1200.5, 1200.5, 1200.5, 1.2, -1e6]
    assert list(read("a.csv", "text;score\na;1,5\nb;2,125\n")["label"]) == [1.5, 2.125]
    assert list(read("a.csv", "ID,SENTENCE,judgement1,judgement2\n1,a,1,2\n2,b,7,\n")["label"]) == [
        1.5,
        7,
    ]


def test_stray_quotes_in_tab_separated_rows_stay_text(read):
    rows = ['"One', "two", 'three"']
    assert (
        list(read("a.tsv", "label\ttext\n" + "".join(f"x\t{row}\n" for row in rows))["text"])
        == rows
    )
    assert (
        list(read("a.tsv", "text\tlabel\n" + "".join(f"{row}\tx\n" for row in rows))["text"])
        == rows
    )
    frame = read("past_present.txt", "\n".join(f"va\tPAST\textra\t{row}" for row in rows))
    assert list(frame["text"]) == rows
    assert set(zip(frame["task"], frame["label"], frame["split"], strict=True)) == {
        ("Tense", "PAST", "dev")
    }


def test_words_keep_their_labels_in_line(read):
    frame = read("a.jsonl", json.dumps({"tokens": ["a", "\u200b", "b"], "tags": ["X", "Y", "Z"]}))
    assert (frame["words"][0], frame["tags"][0]) == (["a", "\u200b", "b"], ["X", "Y", "Z"])
    frame = read("a.csv", "sentence_id,word_id,word,TRT\n0,10,end.<EOS>,2.5\n0,9,None,1.5\n")
    assert (frame["words"][0], frame["TRT"][0]) == (["None", "end."], [1.5, 2.5])


def test_conllu_ranges_empty_nodes_and_odd_forms(read):
    (row,) = read("a.conllu", CONLLU).itertuples()
    assert (row.text, row.words) == ("du #10 000.", ["de", "le", "#10 000", "."])
    assert (row.heads, row.document) == ([3, 3, 0, 3], "d1")


@pytest.mark.parametrize(
    ("misc", "text"),
    [("A=b|SpaceAfter=No|C", "du #10 000."), ("CorrectSpaceAfter=No", "du #10 000 .")],
)
def test_conllu_space_after_is_a_whole_key_and_misc_stays_raw(read, misc, text):
    (row,) = read("a.conllu", CONLLU.replace("SpaceAfter=No", misc)).itertuples()
    assert (row.text, row.misc[2]) == (text, misc)


def test_conllu_forms_keep_runs_of_spaces_and_numbers_may_be_padded(read):
    content = CONLLU.replace("10 000", "10  000").replace("3\t", "03\t")
    (row,) = read("a.conllu", content).itertuples()
    assert (row.words[2], row.heads) == ("#10  000", [3, 3, 0, 3])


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
    assert (semeval["text"][0], semeval["label"][0]) == (marked, "Entity-Origin(e1,e2)")
    assert (tacred["text"][0], tacred["label"][0]) == (marked, "r")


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
        ("a.xlsx", "text", "not an xlsx"),
        ("a.yaml", "version: 2\nnew: 1", "needs a newer Layerscope"),
    ],
)
def test_broken_input_names_the_place_and_the_cause(read, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(name, content)


@seeded
@given(
    rows=st.lists(
        st.tuples(*[st.text("ab ,;\"'é\t#0", min_size=1).map(str.strip).filter(bool)] * 2),
        min_size=1,
        max_size=5,
    ),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_csv_writes_is_read_back(tmp_path, rows, delimiter, encoding):
    with (tmp_path / "a.csv").open("w", newline="", encoding=encoding) as stream:
        csv.writer(stream, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(
            [("text", "label"), *rows]
        )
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
    at=st.integers(0, 250),
    cut=st.integers(0, 9),
    insert=st.text('\t\n,"()-_.019[]{} ', max_size=3),
)
def test_damage_gives_sentences_or_a_clear_error_never_a_crash(read, sample, at, cut, insert):
    name, text = sample
    at %= len(text)
    try:
        frame = read(name, text[:at] + insert + text[at + cut :])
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
        assert (row.words, row.heads) == ([w["form"] for w in words], [w["head"] for w in words])
    # The reader shares its field parsers with the package, so these checks use neither.
    texts = re.findall(r"^# text = (.*)", content, re.MULTILINE)
    assert [text.split() for text in frame["text"]] == [text.split() for text in texts]
    cells = [line.split("\t") for line in re.findall(r"^\d+\t.*", content, re.MULTILINE)]
    assert list(frame["words"].explode()) == [word[1] for word in cells]
    assert list(frame["heads"].explode()) == [int(word[6]) for word in cells]


def test_real_trees_equal_nltks(mirror):
    path = mirror / "gum_const/cc_by/GUM_news_nasa.ptb"
    expected = [
        nltk.Tree.fromstring(text)
        for text in path.read_text(encoding="utf-8").strip().split("\n\n")
    ]
    assert [nltk.Tree.fromstring(tree) for tree in read_corpus(path)["tree"]] == expected


def test_onestop_no_longer_gives_its_level_away(mirror):
    frame = read_corpus(mirror / "onestop_english")
    assert Counter(frame.groupby("document")["label"].nunique()) == {3: 189}
    assert not frame["text"].str.startswith("Intermediate").any()
    assert all(text.isascii() and "'" not in text and "  " not in text for text in frame["text"])


def test_a_file_saved_again_as_utf8_is_not_garbled_by_its_old_encoding(read):
    with pytest.raises(ValueError, match="the file is UTF-8, not cp1252"):
        read("a.csv", "text,label\nA café.,x\n".encode("utf-8-sig"), encoding="cp1252")
