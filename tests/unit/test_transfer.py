"""Probes on other corpora, from planted vectors: each claim appears only where it must."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from pipeline.store.switches import PRIVATE_STUDY
from tests.in_process import page, run_stage, run_study, table_file, write_params
from tests.reading import figure_of, panels_of, shown_table
from tests.study import ONE_PENALTY, PROBES_ALONE, ROOT

pytestmark = pytest.mark.usefixtures("here")
ROWS = 400


def params_of(signals, labels=None, transfer=None, **corpus_options):
    """Layer 1 of each corpus is noise plus `signal(truth)`. The corpus `home` trains."""
    random, texts, stacks, corpora = np.random.default_rng(0), [], [], {}
    for name, signal in ({"home": lambda y: 3 * y} | signals).items():
        truth = np.arange(ROWS) % 2
        stacks.append(random.normal(size=(2, ROWS, 4)))
        stacks[-1][1, :, 0] += signal(truth)
        texts += (own := [f"{name} {n}" for n in random.permutation(ROWS)])
        named = (labels or {}).get(name, np.array(["no", "yes"])[truth])
        source = table_file(f"{name}.csv", text=own, label=named)
        corpora[name] = {"source": source} | corpus_options.get(name, {"test_only": name != "home"})
    np.save("vectors.npy", np.concatenate(stacks, 1))
    model = {"source": "vectors.npy", "rows": table_file("rows.csv", text=texts)}
    return {
        "models": {"planted": model},
        "corpora": corpora,
        "transfer": transfer or {name: {"trained_on": "home"} for name in signals},
        "probe.baselines": ["majority"],
        "probe.controls": False,
    }


def study_of(*arguments, changes=None, **options):
    return run_study(params_of(*arguments, **options) | (changes or {}))


def finding(corpus):
    return page().partition(f"from home to {corpus} at layer 1: ")[2].partition("</li>")[0]


def test_alike_reversed_shifted_and_unrelated_corpora_get_their_own_verdicts():
    study = study_of(
        {
            "alike": lambda y: 3 * y,
            "reversed": lambda y: 3 - 3 * y,
            "shifted": lambda y: 3 * y + 20,
            "unrelated": lambda y: 1.5,
        },
        changes={"probe.metric": "auroc"},
    )
    cells = study.table("transfer").set_index(["tested_on", "metric"])
    assert set(cells["layer"]) == {1}
    assert finding("alike").count("above chance") == 2
    assert finding("alike").startswith("accuracy") and "; AUROC" in finding("alike")
    assert "95% of random directions stay within" in finding("alike")
    assert "ranked in reverse" in finding("reversed")
    assert "above chance" not in finding("reversed") + finding("unrelated")
    assert "reverse" not in finding("alike") + finding("unrelated") + finding("shifted")
    assert cells.loc[("shifted", "accuracy"), "verdict"] == "not shown to differ from chance"
    assert cells.loc[("shifted", "auroc"), "verdict"] == "above chance"

    probe = study.probe()
    for corpus in ("alike", "reversed", "shifted", "unrelated"):
        vectors, gold = study.vectors(corpus=corpus), study.examples(corpus=corpus)["label"]
        predicted = probe.predict(vectors)[0]
        stored = study.predictions(corpus=corpus, trained_on="home")
        assert list(stored["predicted"]) == list(predicted)
        logits = vectors[1] @ (probe.weights[0, 1] - probe.weights[0, 0])
        scores = {"accuracy": accuracy_score(gold, predicted), "auroc": roc_auc_score(gold, logits)}
        for metric, score in scores.items():
            cell = cells.loc[corpus, metric]
            assert (cell["value"], cell["examples"]) == (pytest.approx(score), ROWS)
            assert cell["ci_low"] <= score <= cell["ci_high"]
    best = study.table("best_layers").iloc[0]
    assert cells.loc[("home", best["metric"]), "value"] == pytest.approx(best["value"])


def test_a_loss_against_the_corpus_s_own_probe_is_claimed_only_where_there_is_one():
    signals = {"alike": lambda y: 3 * y, "shifted": lambda y: 3 * y + 20}
    study = study_of(signals, changes={"probe.keep": "all"}, alike={}, shifted={})
    assert "below a probe trained there" in finding("shifted")
    assert "below a probe" not in finding("alike")
    assert "not clearly different from a probe trained there" in finding("alike")
    rows = study.table("transfer").query("tested_on == 'alike' and metric == 'accuracy'")
    assert sorted(zip(rows["trained_on"], rows["layer"], rows["chosen"], strict=True)) == [
        ("alike", 0, False), ("alike", 1, True), ("home", 0, False), ("home", 1, True),
    ]  # fmt: skip
    assert set(rows["examples"]) == {len(study.examples(corpus="alike"))}


def test_classes_are_matched_by_name_and_not_by_order():
    names = {"home": np.tile(["b", "c"], 200), "other": np.tile(["b", "c", "a", "c"], 100)}
    with pytest.raises(ValueError, match=r"the probe lacks 'a'\. It has 'b', 'c'"):
        study_of({"other": lambda y: 30 * y - 15}, names)
    lenient = {"other": {"trained_on": "home", "other_classes": "wrong"}}
    study = study_of({"other": lambda y: 30 * y - 15}, names, lenient)
    cell = study.table("transfer").query("tested_on == 'other' and metric == 'accuracy'")
    assert cell["value"].item() == 0.75
    assert study.table("warnings")["message"].str.contains("100 test rows count as wrong").any()


@pytest.mark.parametrize("folds", [0, 3])
def test_only_rows_of_groups_that_the_probe_never_saw_count(folds):
    """As with cities and their negations: other texts, the same groups, and reversed labels."""
    random, truth = np.random.default_rng(0), np.arange(ROWS) % 2
    cities, corpora, texts = [f"city {n // 2}" for n in range(ROWS)], {}, []
    for name, labels in (("home", truth), ("negated", 1 - truth)):
        statements = [f"{name} {n}" for n in range(ROWS)]
        source = table_file(f"{name}.csv", text=statements, label=labels, city=cities)
        corpora[name] = {"source": source, "document_column": "city"}
        texts += statements
    corpora["negated"]["test_only"] = not folds
    vectors = random.normal(size=(2 * ROWS, 12))
    vectors[:, 0] += 3 * np.tile(truth, 2)
    np.save("vectors.npy", vectors)
    model = {"source": "vectors.npy", "rows": table_file("rows.csv", text=texts)}
    study = run_study(
        {
            "models": {"planted": model},
            "corpora": corpora,
            "transfer": {"negated": {"trained_on": "home"}},
            "probe.folds": folds,
            **PROBES_ALONE,
        }
    )
    (file,) = Path("data/derived/results/probes/home/planted").glob("*_examples.parquet")
    unseen = set(pd.read_parquet(file).query("fold == 0")["text"].str.replace("home", "negated"))
    assert set(study.predictions(corpus="negated", trained_on="home")["text"]) == unseen
    cells = study.table("transfer").query("trained_on != tested_on").set_index("metric")
    assert cells.loc["auroc", "verdict"] == "below chance"
    assert cells.loc["auroc", ["examples", "left_out"]].tolist() == [
        len(unseen),
        ROWS - len(unseen),
    ]
    assert f"The other {ROWS - len(unseen)} were left out" in page()
    if folds:
        assert cells.loc["accuracy", "gap_high"] < -0.5


def test_tasks_of_two_names_share_a_matrix():
    params = ONE_PENALTY | params_of({"home": lambda y: 0, "other": lambda y: 3 * y})
    pd.read_csv("other.csv").rename(columns={"label": "truth"}).to_csv("other.csv", index=False)
    corpora = {name: {"source": f"{name}.csv"} for name in ("home", "other")}
    transfer = {name: {"trained_on": "all"} for name in corpora}
    study = run_study(params | {"corpora": corpora, "transfer": transfer})
    assert len(study.table("transfer").query("metric == 'accuracy'")) == 4
    assert "label / truth: accuracy" in Path("reports/index.html").read_text()


def test_a_corpus_of_one_class_gets_a_score_and_no_verdict():
    study = study_of({"other": lambda y: 2}, {"other": ["yes"] * ROWS})
    cell = study.table("transfer").query("tested_on == 'other' and metric == 'accuracy'").iloc[0]
    assert 0.5 < cell["value"] < 1
    assert pd.isna(cell["verdict"])


def test_a_regression_is_tested_in_the_units_of_its_labels():
    values = np.arange(ROWS) % 2 * 10 + np.linspace(0.01, 0.02, ROWS)
    study = study_of({"other": lambda y: 3 * y}, {"home": values, "other": values + 100})
    cells = study.table("transfer").query("tested_on == 'other'").set_index("metric")
    assert cells.loc["rmse", "value"] == pytest.approx(100, abs=1)
    # The offset spoils R², which is no sign that the direction is reversed.
    assert cells.loc["r2", "verdict"] == "not shown to transfer"
    assert cells.loc["spearman", "verdict"] == "above chance"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transfer": {}}, "test_only, so it needs an entry"),
        ({"transfer": {"other": {"trained_on": "hom"}}}, "Did you mean 'home'"),
        ({"transfer": {"other": {"trained_on": "other"}}}, "other than 'other'"),
        ({"probe.keep": "none"}, "`probe.keep` is none"),
    ],
)
def test_bad_params_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        study_of({"other": lambda y: y}, changes=changes)


def test_the_methods_name_each_corpus_s_own_file_though_they_share_a_name():
    texts, corpora = [f"Text {n}" for n in range(ROWS)], {}
    for name, rows in (("first", 300), ("second", 400)):
        Path(name).mkdir()
        source = table_file(f"{name}/data.csv", text=texts[:rows], label=np.arange(rows) % 2)
        corpora[name] = {"source": source}
    np.save("vectors.npy", np.random.default_rng(0).normal(size=(ROWS, 4)))
    model = {"source": "vectors.npy", "rows": "second/data.csv"}
    run_study(PROBES_ALONE | {"models": {"planted": model}, "corpora": corpora})
    assert "Data for first: data.csv, 300 sentences." in page()
    assert "Data for second: data.csv, 400 sentences." in page()


def test_curves_have_chance_lines_and_examples_are_shown_unless_they_are_withheld():
    skewed = np.where(np.arange(ROWS) % 4 == 1, "yes", "no")
    params = params_of({"other": lambda y: 3 * y}, {"other": skewed})
    params |= {"probe.keep": "all", "probe.l2": 0.01}
    study = run_study(params)
    markup = Path("reports/index.html").read_text()
    accuracy, auroc = panels_of(figure_of(markup, "sentence_planted_given_transfer_layers"))[:2]
    levels = {row["series"]: row["value"] for row in accuracy["layer"][0]["data"]["values"]}
    assert levels["on other"] == 0.75
    assert levels["on home"] == pytest.approx(0.5, abs=0.05)
    assert [row["value"] for row in auroc["layer"][0]["data"]["values"]] == [0.5]

    examples = study.examples(corpus="other")
    answers = study.probe().at(1).predict(study.vectors(corpus="other"))[0]
    expected = examples.assign(answer=answers).set_index("text")[["label", "answer"]]
    shown = shown_table("transfer_examples").set_index("Text")
    assert shown["Label"].value_counts().to_dict() == {"no": 3, "yes": 3}
    assert shown.to_numpy().tolist() == expected.loc[shown.index].to_numpy().tolist()

    def is_quoted():
        files = Path("reports").rglob("*.*")
        return any(re.search(r"\bother \d+\b", path.read_text()) for path in files)

    assert is_quoted()
    write_params(params | {"report.examples": False})
    run_stage("report")
    assert not is_quoted()
    write_params(params)
    Path("dvc.yaml").write_bytes(PRIVATE_STUDY.apply_to((ROOT / "dvc.yaml").read_bytes(), True))
    run_stage("report")
    assert not is_quoted()
