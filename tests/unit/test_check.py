"""What `layerscope check FILE` shows of a file, and the flags that it takes."""

import inspect
import json
import re

import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from pipeline import cli
from pipeline.corpora.settings import ReadOptions
from pipeline.errors import InputError
from tests.in_process import table_file, write_params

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


def chats_with_word_labels():
    lines = []
    for number in range(80):
        answer = {"role": "assistant", "content": f"Shop {number} sells tea"}
        messages = [{"role": "user", "content": f"Who is {number}?"}, answer]
        lines.append(json.dumps({"messages": messages, "tags": ["N", "O", "O", "N"]}))
    return "\n".join(lines)


def test_conversations_with_labels_of_words_pass_as_they_do_in_init(check):
    shown = check("chats.jsonl", chats_with_word_labels())
    assert "Word task tags: 2 classes (N 160, O 160)" in shown
    assert shown.endswith("`init` sets it.\n")


def test_a_joint_label_is_one_task(check):
    lines = [f"{text},{n % 7},{n % 11}\n" for n, (text, _, _) in enumerate(ROWS)]
    shown = check("a.csv", "text,x,y\n" + "".join(lines), "--joint-labels", "place=x,y")
    assert "Task place: regression of x, y together" in shown
    assert 'joint_labels: {"place": ["x", "y"]}' in shown


def test_a_label_cannot_control_the_terminal(check):
    lines = [f"{text},\x1b]0;{label}\x07\n" for text, label, _ in ROWS]
    assert r"2 classes (\x1b]0;no\x07 40" in check("a.csv", "text,label\n" + "".join(lines))


STEER = {
    "model": "gpt2", "corpus": "main", "task": "label", "source": "shops.csv", "ask": None,
    "behaviour": {"pattern": "tea"},
}  # fmt: skip
CONCEPT = {"model": "gpt2", "corpus": "main", "task": "label"}
INTERVENTION = {"concept": "c", "source": "shops.csv", "steer": [1]}
CHATS = {"main": {"source": "chats.jsonl"}}
TAGGED = {"main": {"source": "shops.csv"}, "tagged": {"source": "tagged.txt"}}


@pytest.fixture
def check_study(here, models):
    """A function that checks a study of the tiny GPT-2 with these params changed."""
    table_file("shops.csv", text=[row[0] for row in ROWS], label=[row[1] for row in ROWS])
    (here / "chats.jsonl").write_text(chats_with_word_labels())
    (here / "tagged.txt").write_text(
        "".join(f"Ada{n} B-PER\nwent O\nto O\nOslo B-LOC\n. O\n\n" for n in range(80))
    )
    study = {
        "models": {"gpt2": {"source": str(models / "gpt2")}},
        "corpora": {"main": {"source": "shops.csv"}},
        "words.models": ["gpt2"],
    }

    def run_check(changes):
        write_params(study | changes)
        return CliRunner().invoke(cli.app, ["check"], catch_exceptions=False).output

    return run_check


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"words.tasks": ["label"]}, "'label' is not a label of each word"),
        ({"words.tasks": ["upos"]}, "no corpus has a label for each word"),
        ({"words.tasks": ["tag"], "corpora": TAGGED, "tasks.build": "none"}, "mean 'tags'"),
        ({"probe.tasks": ["tags"], "corpora": TAGGED, "tasks.build": "none"}, "`words.tasks`"),
        ({"probe.tasks": ["lable"]}, "probe.tasks: no task 'lable'. Did you mean 'label'"),
        ({"probe.tasks": ["Tense"]}, "probe.tasks: no task 'Tense'. Known: label"),
        ({"tasks.build": ["label", "other"]}, "tasks.build: no task 'other'"),
        ({"corpora": CHATS}, "set `tasks.build: none`"),
        ({"corpora": CHATS, "tasks.build": "none"}, "gpt2: This model has no chat template"),
        ({"embed.layers": [40]}, "gpt2: layers: this model has layers 0 to"),
        ({"steer": {"s": STEER | {"task": "lable"}}}, "steer.s.task: .* Did you mean 'label'"),
        ({"steer": {"s": STEER | {"toward": "maybe"}}}, "steer.s.toward: .* Known: no, yes"),
        ({"steer": {"s": STEER | {"layers": [40]}}}, "steer.s: layers: .* and not 40"),
        ({"steer": {"s": STEER | {"layers": [1]}}, "embed.layers": [2]}, "and not at 1"),
        ({"concepts": {"c": CONCEPT | {"task": "lable"}}}, "concepts.c.task: "),
        ({"concepts": {"c": CONCEPT | {"others": ["Tense"]}}}, "concepts.c.others: "),
        (
            {"concepts": {"c": CONCEPT}, "interventions": {"i": INTERVENTION | {"toward": "y"}}},
            "interventions.i.toward: no class 'y'",
        ),
        ({"components": {"main": {"tasks": ["x"]}}, "embed.sites": "heads"}, "main.tasks: "),
    ],
)
def test_what_a_run_would_skip_or_refuse_late_is_refused(check_study, changes, message):
    with pytest.raises(InputError, match=message):
        check_study(changes)


def test_right_names_pass_even_if_only_one_corpus_has_them(check_study):
    words = {"words.tasks": ["tags", "tags.spans"], "corpora": TAGGED, "tasks.build": "none"}
    assert check_study(words).endswith("params.yaml is valid.\n")
    uses = {
        "probe.tasks": ["label"],
        "steer": {"s": STEER | {"toward": "no", "layers": [1, [1, -1]]}},
        "concepts": {"c": CONCEPT},
        "interventions": {"i": INTERVENTION},
    }
    assert check_study(uses).endswith("params.yaml is valid.\n")


def test_plan_counts_the_answers_and_the_patches(check_study):
    table_file("pairs.csv", clean=["the cat sat"] * 3, corrupt="the dog sat", right="a", wrong="on")
    steer = STEER | {"layers": [1], "strengths": [1], "controls": 3, "max_new_tokens": 8}
    check_study(
        {
            "generate": {"g": {"model": "gpt2", "source": "shops.csv", "max_new_tokens": 1}},
            "steer": {"s": steer},
            "patch": {"p": {"model": "gpt2", "source": "pairs.csv", "sites": "heads", "layers": 1}},
            "concepts": {"c": CONCEPT},
        }
    )
    checked = CliRunner().invoke(cli.app, ["check"]).output
    dev, test = map(int, re.search(r"Dev has (\d+) of them, and test (\d+)", checked).groups())
    shown = " ".join(CliRunner().invoke(cli.app, ["plan"], catch_exceptions=False).output.split())
    assert "generate.g: 80 answers of up to 1 token, in roughly 1 minute." in shown
    # Dev has the plain model and one trial. Test has those two, and three controls.
    assert f"steer.s: {2 * dev + 5 * test} answers of up to 8 tokens" in shown
    assert "patch.p: about 2 cells of maps, each on 3 pairs" in shown
    assert "Not counted: start-up, downloads, the tokens of templates, erasure." in shown
