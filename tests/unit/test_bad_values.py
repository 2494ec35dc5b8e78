"""Values that would give a blank score, a false class or a traceback are named instead."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import OneHotEncoder

from pipeline import api
from pipeline.analyses.surprisal.compute.suites import read_suite
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.report.export import csv_text
from pipeline.stats.splitting.splits import complete_splits
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings
from tests.in_process import run_study, table_file
from tests.unit.test_surprisal import suite_file

HALF = "cut \ud83d"


def csv_with_labels(*labels):
    """Returns a CSV file with one row for each label."""
    return "text,label\n" + "".join(f"Row {n},{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize("others", [("0", "1"), ("0.5", "1.5")])
@pytest.mark.parametrize("cell", ["1e999", "-1e200", "nan", "NaN", "-inf", "NA", "#N/A", "None"])
def test_a_gap_among_numbers_is_neither_a_class_nor_a_value(read, others, cell):
    with pytest.raises(ValueError, match=f"'label' holds numbers, but also '{cell}'"):
        read("a.csv", csv_with_labels(*others, cell))
    assert (
        list(read("a.csv", csv_with_labels(*others, cell), classification="label")["label"])[2]
        == cell
    )


@pytest.mark.parametrize("labels", [("nan", "zho", "yue"), ("1", "2", "other"), ("1e999", "7fa2")])
def test_names_that_look_like_gaps_stay_classes(read, labels):
    assert tuple(read("a.csv", csv_with_labels(*labels))["label"]) == labels


def test_numbers_that_overflow_are_refused_in_means_and_in_the_api(read):
    with pytest.raises(ValueError, match="line 2: '1e999' under 'mean_rating' is beyond"):
        read("a.csv", "text,rater1,rater2\nA,1e999,-1e999\n")
    features = np.random.default_rng(0).normal(size=(60, 2))
    split = ["train", "dev", "test"] * 20
    scores = api.probe(features, features[:, 0] * 1e99, split, regression=True)
    assert scores.query("metric == 'r2'")["value"].item() > 0.99
    with pytest.raises(ValueError, match="is beyond"):
        api.probe(features, features[:, 0] * 1e200, split, regression=True)


def tasks_with(labels):
    """Builds the tasks of a corpus with one sentence for each label."""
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


def test_negative_labels_stay_numbers_in_every_csv(models, here):
    values = np.linspace(-3, 1, 80).round(3)
    texts = [f"The dog saw {n} birds." for n in range(80)]
    source = table_file("a.csv", text=texts, score=values)
    run_study(
        {"models": {"m": {"source": str(models / "bert")}}, "corpora": {"a": {"source": source}}}
    )
    errors = pd.read_csv("reports/generated/tables/errors.csv")
    examples = pd.read_csv("reports/generated/tables/examples.csv")
    for column in (errors["gold"], errors["predicted"], examples["label"]):
        assert column.dtype == float
        assert column.min() < 0
    assert set(errors["gold"]) <= set(values)


def test_only_what_could_run_as_a_formula_is_guarded():
    plain = ["-1", "+1", "-1.5e-07", "-.5", "-"]
    formulas = ["-1+2", "=1", "-A1", "+1 cmd", "@x"]
    lines = csv_text(pd.DataFrame({"label": plain + formulas})).splitlines()
    assert lines[1:] == plain + [f"'{cell}" for cell in formulas]


def test_a_carriage_return_in_a_cell_starts_no_row():
    assert csv_text(pd.DataFrame({"text": ["x\r=1", "y"]})) == 'text\n"x\r=1"\ny\n'


@pytest.mark.parametrize(
    "one_hot",
    [
        lambda classes: np.eye(3)[classes],
        lambda classes: np.eye(3, dtype=int)[classes].tolist(),
        lambda classes: torch.eye(3)[classes],
        lambda classes: pd.get_dummies(pd.Series(classes)),
        lambda classes: OneHotEncoder().fit_transform(classes[:, None]),
    ],
)
def test_one_hot_labels_are_their_classes(one_hot):
    random = np.random.default_rng(0)
    classes = random.integers(0, 3, 120)
    features = random.normal(size=(120, 8)) + classes[:, None]
    eraser = api.fit_eraser(features, one_hot(classes))
    assert eraser.rank == 2
    np.testing.assert_allclose(eraser(features), api.fit_eraser(features, classes)(features))
    assert api.probe(features, one_hot(classes)).equals(api.probe(features, classes))
    with pytest.raises(api.InputError, match="one value for each example, or be one-hot"):
        api.fit_eraser(features, features[:, :2])


def test_minimal_pairs_take_a_dataframe_as_its_file(models, here):
    table = pd.DataFrame(
        {"right": ["The dog sat.", "A cat ran."], "wrong": ["Dog the sat.", "Ran a."]}
    )
    columns = {"good_column": "right", "bad_column": "wrong"}
    table.to_csv("pairs.csv", index=False)
    from_frame = api.minimal_pairs(models / "gpt2", table, **columns)
    from_file = api.minimal_pairs(models / "gpt2", "pairs.csv", **columns)
    assert from_frame.equals(from_file)
    with pytest.raises(api.InputError, match=r"The DataFrame.*`good_column`"):
        api.minimal_pairs(models / "gpt2", table)


@pytest.mark.parametrize(
    "call",
    [
        api.read_corpus,
        api.load_probe,
        api.open_study,
        lambda value: api.embed(value, ["a"]),
        lambda value: api.surprisal(value, ["a"]),
        lambda value: api.run_suite("a/model", value),
        lambda value: api.minimal_pairs("a/model", value),
    ],
)
def test_what_is_not_a_path_is_named(call):
    with pytest.raises(api.InputError, match="and is a list"):
        call([("a", "b")])
