"""Values that would give a blank score, a false class or a traceback are named instead."""

import json

import numpy as np
import pytest

from pipeline import api
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.evaluation.splits import complete_splits
from pipeline.surprisal.suites import read_suite
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings
from tests.unit.test_surprisal import suite_file

HALF = "cut \ud83d"


def table(*labels):
    return "text,label\n" + "".join(f"Row {n},{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize("others", [("0", "1"), ("0.5", "1.5")])
@pytest.mark.parametrize("cell", ["1e999", "-1e200", "nan", "NaN", "-inf", "NA", "#N/A", "None"])
def test_a_gap_among_numbers_is_neither_a_class_nor_a_value(read, others, cell):
    with pytest.raises(ValueError, match=f"'label' holds numbers, but also '{cell}'"):
        read("a.csv", table(*others, cell))
    assert list(read("a.csv", table(*others, cell), classification="label")["label"])[2] == cell


@pytest.mark.parametrize("labels", [("nan", "zho", "yue"), ("1", "2", "other"), ("1e999", "7fa2")])
def test_names_that_look_like_gaps_stay_classes(read, labels):
    assert tuple(read("a.csv", table(*labels))["label"]) == labels


def test_numbers_that_overflow_are_refused_in_means_and_in_the_api(read):
    with pytest.raises(ValueError, match="line 2: '1e999' under 'mean_rating' is beyond"):
        read("a.csv", "text,rater1,rater2\nA,1e999,-1e999\n")
    features, split = np.random.default_rng(0).normal(size=(60, 2)), ["train", "dev", "test"] * 20
    scores = api.probe(features, features[:, 0] * 1e99, split, regression=True)
    assert scores.query("metric == 'r2'")["value"].item() > 0.99
    with pytest.raises(ValueError, match="is beyond"):
        api.probe(features, features[:, 0] * 1e200, split, regression=True)


def tasks_with(labels):
    rows = [Sentence.from_text(f"Row {n}", labels={"who": who}) for n, who in enumerate(labels)]
    return sentence_tasks(rows, CorpusInfo("own", labels=["who"]), TaskSettings())


def test_a_nearly_unique_label_is_called_that():
    with pytest.raises(ValueError, match=r"'who': it has 190 different values in 200 examples\."):
        tasks_with(f"user{n % 190}" for n in range(200))
    warning, *_ = tasks_with(f"user{min(n, 170)}" for n in range(200)).problems()
    assert "171 different values in 200" in warning
    assert tasks_with(f"user{n % 20}" for n in range(200)).problems() == []


@pytest.mark.parametrize(
    "record",
    [
        {"text": HALF, "label": "a"},
        {"text": "A", "label": HALF},
        {"text": "A", "label": "a", "document": HALF},
        {"tokens": ["A", HALF], "label": "a"},
        {"token": [HALF], "relation": "r"}
        | dict.fromkeys(["subj_start", "subj_end", "obj_start", "obj_end"], 0),
    ],
)
def test_half_a_character_is_found_by_its_line(read, record):
    line = json.dumps(record)
    whole = line.replace(r"\ud83d", r"\ud83d\ude00")
    assert len(read("a.jsonl", whole)) == 1
    with pytest.raises(ValueError, match=r"line 2: .*cut \\ud83d' ends in half of a character"):
        read("a.jsonl", f"{whole}\n{line}")


def test_half_a_character_matters_wherever_it_would_be_used(read, tmp_path, models):
    assert len(read("a.jsonl", json.dumps({"text": "A", "label": "a", "bio": HALF}))) == 1
    suite = suite_file(tmp_path, "(3;%a%) < (3;%b-x%)")
    suite.write_text(suite.read_text().replace("dog", r"\ud83d"))
    for call in (
        lambda: read("a.jsonl", json.dumps({"text": "A", HALF: "a"})),
        lambda: read_suite(suite),
        lambda: api.embed(models / "bert", [HALF]),
        lambda: api.embed_words(models / "bert", [["A", HALF]]),
    ):
        with pytest.raises(api.InputError, match="half of a character"):
            call()


def test_a_dataset_that_needs_a_script_is_refused(read, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/old.py").touch()
    with pytest.raises(api.InputError, match="needs a loading script"):
        read("m.yaml", f"dataset: {{path: '{tmp_path / 'old'}'}}")


@pytest.mark.parametrize("path", ["..", "a/../..", "/data", r"..\up", "C:/data"])
@pytest.mark.parametrize(
    "manifest",
    ["mirror: '{}'\nfiles: [path: a]", "files: [path: '{}']", "files: [{{path: a, mirror: '{}'}}]"],
)
def test_a_manifest_cannot_reach_outside_the_mirror(read, manifest, path):
    with pytest.raises(ValueError, match="must be a relative path without"):
        read("m.yaml", "url: unused\n" + manifest.format(path))


def test_an_unknown_split_beside_train_is_named():
    with pytest.raises(api.InputError, match="split 'extra' is not train, dev or test"):
        complete_splits(["train", "extra"], "ab", "ab", 0)
    assert complete_splits(["all"], "a", "a", 0)[0] == ["train"]
