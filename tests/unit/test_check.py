"""What `layerscope check FILE` shows of a file, and the flags that it takes."""

import inspect

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from pipeline import cli
from pipeline.corpora.settings import ReadOptions

# Each row has a text, a label and a group.
ROWS = [(f"Shop {n} sells fine tea", ("yes", "no")[n % 2], f"g{n // 2}") for n in range(80)]


@pytest.fixture
def check(tmp_path, monkeypatch):
    """A function that writes a file, checks it, and returns the output and any error."""
    monkeypatch.chdir(tmp_path)

    def run_check(name, content, *flags, encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        result = CliRunner().invoke(cli.app, ["check", name, *flags])
        return result.output + str(result.exception or "")

    return run_check


def test_every_key_of_a_corpus_is_a_flag():
    flags = set(inspect.signature(cli.check).parameters) - {"context", "sources"}
    assert flags == set(ReadOptions.model_fields)


def test_flags_settle_what_the_message_asks_for_and_are_shown_as_params(check):
    lines = [f"{text},{text},{label},{group}\n" for text, label, group in ROWS]
    content = "a,b,c,d\n" + "".join(lines)
    assert "Set `text_column`" in check("a.csv", content)
    flags = "--text-column a --second-text-column b --label-column c --group-column d"
    shown = check("a.csv", content, *flags.split())
    assert "text: a; second: b; document: d; labels: c." in shown
    assert "Task c: 2 classes (no 40, yes 40)" in shown
    shown_params = shown.rpartition("`source`: ")[2]
    params = YAML(typ="safe").load("{" + shown_params + "}")
    assert ReadOptions.parse(params) == ReadOptions(
        text_column="a", second_text_column="b", label_columns="c", document_column="d"
    )


def test_a_file_without_a_header_or_labels(check):
    content = "".join(f"{text}\t{label}\n" for text, label, _ in ROWS)
    assert "Task column_1: 2 classes" in check("a.tsv", content, "--no-header")
    assert "labels: none" in check("a.tsv", content, "--no-header", "--label-columns", "[]")


def test_a_guess_is_a_warning_until_a_flag_settles_it(check):
    content = "text,label\n" + "".join(f"{text} au café,{label}\n" for text, label, _ in ROWS)
    assert "Warning: Not UTF-8" in check("a.csv", content, encoding="cp1252")
    assert "Not UTF-8" not in check("a.csv", content, "--encoding", "cp1252", encoding="cp1252")


def test_word_tasks_are_shown(check):
    content = "".join(f"Ada{n} B-PER\nwent O\nto O\nOslo B-LOC\n. O\n\n" for n in range(80))
    shown = check("a.txt", content)
    assert "Word task tags: 3 classes (B-LOC 80, B-PER 80, O 240)" in shown
    assert "tree_distance" not in shown


def test_flags_need_a_file():
    result = CliRunner().invoke(cli.app, ["check", "--text-column", "a"])
    assert "need a file" in str(result.exception)


def test_it_says_when_folds_will_replace_a_small_test_split(check):
    lines = [f"{text},{label}\n" for text, label, _ in ROWS]
    shown = check("shops.csv", "text,label\n" + "".join(lines))
    assert "Task label" in shown
    assert "takes 5 folds" in shown


def test_folds_never_replace_the_files_own_splits(check):
    content = "text,label,split\n"
    splits = ["train", "train", "test", "test"] * 20
    for (text, label, _), split in zip(ROWS, splits, strict=True):
        content += f"{text},{label},{split}\n"
    shown = check("shops.csv", content)
    assert "Task label" in shown
    assert "takes 5 folds" not in shown
