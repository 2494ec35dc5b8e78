"""What the report says of a transfer: its scores, its verdicts, its sentences and its table."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.analyses.transfer.presentation.findings import transfer_findings
from pipeline.analyses.transfer.presentation.paper import transfer_paper_table
from pipeline.analyses.transfer.scoring.tables import MatrixCell
from pipeline.analyses.transfer.scoring.verdicts import verdict_against_chance
from pipeline.report.paper.booktabs import lay_out
from pipeline.report.paper.selection import Selection
from pipeline.report.paper.settings import PaperSettings
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.chance import chance_level
from pipeline.stats.inference.curves import FURTHER_METRICS, CurveKey, score_task
from pipeline.stats.stored import Answers, Predictions, Run
from pipeline.stats.stored import tested_examples as examples_of
from tests.in_process import run_study
from tests.reading import figure_of, panels_of
from tests.study import ONE_PENALTY
from tests.unit.test_transfer import ROWS, params_of

ACL_COLUMN = 7.7 * 72 / 2.54


@pytest.mark.usefixtures("here")
def test_a_corpus_s_own_cell_is_the_quoted_score_though_its_folds_chose_different_layers():
    params = ONE_PENALTY | params_of({"other": lambda y: 0}, other={})
    # Four layers are equally good, so that the folds disagree.
    vectors = np.random.default_rng(0).normal(size=(4, 2 * ROWS, 4))
    vectors[:, :, 0] += np.arange(2 * ROWS) % 2
    np.save("vectors.npy", vectors)
    paper = {"moved": {"table": "transfer"}, "best": {"table": "best_layers", "corpora": "home"}}
    study = run_study(params | {"probe.folds": 5, "probe.keep": "all", "report.paper": paper})

    best = study.table("best_layers").set_index(["corpus", "metric"])
    assert all(best["value"] != best["value_at_layer"])
    chosen = study.table("transfer").query("chosen and metric == 'accuracy'")
    chosen = chosen.set_index(["tested_on", "metric"])
    own = chosen.query("trained_on == tested_on")
    columns = ["value", "ci_low", "ci_high", "chance", "layer", "fold_layers"]
    assert len(own) == 2
    assert own[columns].to_numpy().tolist() == best.loc[own.index, columns].to_numpy().tolist()
    moved = chosen.query("trained_on != tested_on")
    assert list(moved["gap"]) == pytest.approx(list(moved["value"] - own["value"][moved.index]))

    # A curve by layer holds no mixture of layers.
    markup = Path("reports/index.html").read_text()
    panel = panels_of(figure_of(markup, "sentence_planted_given_transfer_layers"))[0]
    points = pd.DataFrame(panel["data"]["values"]).query("series == 'on home'")
    curve = study.table("probes").query("corpus == 'home' and condition == 'task'")
    expected = curve.query("metric == 'accuracy'")["value"]
    assert list(points["value"]) == pytest.approx(list(expected), abs=1e-3)

    table = Path("reports/generated/paper/moved.tex").read_text()
    score = best.loc["home", "accuracy"]
    best_table = Path("reports/generated/paper/best.tex").read_text()
    (cell,) = re.findall(r"[\d.]+\S* \S*[\d.]+, [\d.]+\]", best_table)
    assert cell.startswith(f"{100 * score.value:.1f}") and cell in table
    assert table.count("Tested on & Accuracy & AUROC") == table.count("Tested on") == 1
    assert f"Trained on home, layer {score.layer}" in table
    assert "probes of label" in table and "each fold is scored" in table


def test_tasks_with_different_metrics_share_the_columns_of_one_table():
    rows = pd.DataFrame(
        product(["home", "other"], ["accuracy", "auroc", "r2", "spearman"]),
        columns=["tested_on", "metric"],
    )
    tasks = np.where(rows["metric"].isin(["r2", "spearman"]), "size", "truth")
    rows = rows.assign(task=tasks, tested_task=tasks, chosen_by=rows["metric"], chosen=True)
    rows = rows.assign(model="m", unit="sentence", trained_on="home", layer=2, fold_layers="")
    rows = rows.assign(value=0.5, ci_low=0.4, ci_high=0.6, verdict=None)
    selection = Selection(PaperSettings(table="transfer"), None, {"transfer": rows})
    shown = transfer_paper_table(selection).rows
    assert shown["group"].nunique() == 2
    assert shown["group"].iloc[0] == "Accuracy / R²"
    assert shown["section"].iloc[0] == "Trained on home (truth), layer 2: Accuracy, AUROC"
    assert not shown.duplicated(["section", "row", "group"]).any()


def verdicts_of(gold, outputs, ranked=True):
    """Each metric's verdict on a probe that gave these log-odds, or these values."""
    run = Run("linear", "task", 1, 0, dev_score=1)
    rows = np.arange(len(gold))
    table = pd.DataFrame({"row": rows, "sentence": rows, "text": rows.astype(str), "group": rows})
    if outputs.ndim == 1:
        kind, classes, answers = "regression", None, Answers.from_values(run, outputs)
    else:
        kind, classes = "classification", list("abc"[: outputs.shape[1]])
        answers = Answers.from_outputs(run, outputs, ranked)
    tables = Predictions.from_answers([answers], [gold], examples_of(table, [rows]), classes, [])
    curves = score_task(kind, tables, Bootstrap.of([tables.examples], 200), FURTHER_METRICS)
    verdicts = {}
    for metric in {"accuracy", "macro_f1", "r2"} & {key.metric for key in curves}:
        key = CurveKey("linear", "task", metric)
        chance = chance_level(metric, tables.gold)
        verdicts[metric] = verdict_against_chance(tables, curves, key, 1, chance)
    return verdicts


@pytest.mark.parametrize(("classes", "ranked"), [(2, True), (3, True), (3, False)])
def test_only_a_reversed_probe_is_below_chance(classes, ranked):
    random = np.random.default_rng(0)
    gold = np.minimum(np.arange(600) % 6, classes - 1)
    noise, signal = random.normal(size=(600, classes)), 4 * np.eye(classes)[gold]
    toward_rare_class = 20 * np.eye(classes)[0]
    for outputs in (noise, noise + signal):
        verdicts = verdicts_of(gold, outputs + toward_rare_class, ranked)
        assert set(verdicts.values()) == {"no better than chance"}
    assert set(verdicts_of(gold, noise - signal, ranked).values()) == {"below chance"}


def test_an_offset_is_no_reversal_of_a_regression():
    gold, noise = np.random.default_rng(0).normal(size=(2, 300))
    assert verdicts_of(gold, noise + 5) == {"r2": "no better than chance"}
    assert verdicts_of(gold, noise - gold) == {"r2": "below chance"}


AT_CHANCE = "not shown to differ from chance"
WITHDRAWN = "not shown to transfer"


@pytest.mark.parametrize(
    ("verdicts", "value", "q", "ending"),
    [
        ([AT_CHANCE, AT_CHANCE], 0.48, 0.006, ". Neither score is shown to differ from chance."),
        ([WITHDRAWN, AT_CHANCE], 0.3, 0.006, f", {AT_CHANCE}."),
        ([AT_CHANCE, "below chance"], 0.3, 0.006, "probe stands out from random directions ("),
        ([AT_CHANCE, WITHDRAWN], 0.3, 0.2, "is not shown to stand out from random directions ("),
        ([WITHDRAWN, AT_CHANCE], 0.7, 0.006, "random directions points the other way ("),
    ],
)
def test_a_finding_gives_a_p_only_with_the_claim_that_it_tests(verdicts, value, q, ending):
    rows = pd.DataFrame(dict.fromkeys(MatrixCell._fields, "home"), range(2))
    rows = rows.assign(tested_on="other", site="residual", probe="linear", layer=1, chosen=True)
    rows = rows.assign(metric=["accuracy", "auroc"], chosen_by="accuracy", verdict=verdicts)
    rows = rows.assign(value=value, ci_low=value - 0.1, ci_high=value + 0.1, chance=0.5)
    rows = rows.assign(correlation=-0.06, random_bound=0.04, p=q, q=q, left_out=0, gap=np.nan)
    (finding,) = transfer_findings(rows, set())
    assert ending in finding.text
    assert ("corrected p" in finding.text) == ending.endswith("(")


@pytest.mark.parametrize(
    ("metrics", "lines_a_row"), [(["AUROC"], 1), (["Accuracy", "AUROC"], 1), (list("XYZ"), 2)]
)
def test_two_models_on_three_corpora_are_one_block_in_a_column(metrics, lines_a_row):
    corpora = ["cities", "negated_cities", "larger_than"]
    models = ["all_minilm_l6_v2", "pythia_70m"]
    sections = [f"{model}: Trained on cities, layer 12" for model in models]
    cells = pd.DataFrame(product(sections, corpora, metrics), columns=["section", "row", "group"])
    texts = np.where(cells["group"] == "AUROC", "0.304† [0.242, 0.376]", "63.7* [57.8, 69.2]")
    layout = lay_out(cells.assign(column="Score", text=texts, bold=False), "Tested on", ACL_COLUMN)
    lines = [[cell.text for cell in line] for line in layout.lines if line]
    assert lines[0] == ["Tested on", *metrics]
    assert [line[0] for line in lines if len(line) == 1] == sections
    assert sum(any(line[1:]) for line in lines[1:]) == 6 * lines_a_row
    assert sum(layout.widths) + 7 * len(metrics) <= ACL_COLUMN + 0.01
