"""A file's encoding is found or is given, and a guess at it is always named."""

from typing import NamedTuple

import pytest

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.settings import ReadOptions
from tests.unit.test_readers import CLEAN


class Decoded(NamedTuple):
    """What reading a file gave, with all of its notes as one string."""

    text: str
    notes: str


@pytest.fixture
def decode(tmp_path):
    """Gives a function that saves bytes as a file, and returns its text and the notes on it."""

    def decode(content, **options):
        (tmp_path / "a.txt").write_bytes(content)
        source = SourceFile(tmp_path / "a.txt", ReadOptions(**options))
        text = "\n".join(line for _, line in source.lines())
        return Decoded(text, " ".join(source.notes))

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
    assert decode(text.encode(encoding)).text == text


def test_a_code_page_that_shows_too_late_to_be_told_is_still_a_guess(decode):
    content = ("Plain words.\n" * 2000 + "Сегодня хорошая погода.").encode("cp1251")
    assert "a guess. Set `encoding`" in decode(content).notes
    assert decode(content, encoding="cp1251").text.endswith("Сегодня хорошая погода.")


def test_a_code_page_that_chardet_takes_for_a_bitmap_is_refused_with_advice(decode):
    with pytest.raises(ValueError, match=r"line 2: this is not utf-8 .* set `encoding`"):
        decode("BMW makes cars.\nSo does Citroën.".encode("cp1252"))


@pytest.mark.parametrize("between", [" ", "\r"])
def test_a_late_accent_is_found_without_line_feeds(decode, between):
    text = f"Plain words.{between}" * 5000 + "Le café est fermé."
    assert decode(text.encode("cp1252")).text.endswith("Le café est fermé.")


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
    assert "read as utf-16-be, a guess" in decode(CLEAN.encode("utf-16-be")).notes


def test_damage_to_utf8_draws_a_note_that_leads_to_its_line(decode):
    content = "Le café est fermé.\n".encode() + b"Le caf\xe9 est ouvert.\n"
    assert "`encoding: utf-8` finds the line" in decode(content).notes
    with pytest.raises(ValueError, match="line 2: this is not utf-8"):
        decode(content, encoding="utf-8")


def test_a_file_saved_again_as_utf8_is_not_garbled_by_its_old_encoding(read):
    with pytest.raises(ValueError, match="the file is UTF-8, not cp1252"):
        read("a.csv", "text,label\nA café.,x\n".encode("utf-8-sig"), encoding="cp1252")
