"""A joint label beside the other analyses of a study, on tiny models."""

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from tests import circuit_model
from tests.in_process import page, run_stage, run_study, table_file, write_params
from tests.unit.test_answer_studies import TEXTS, answering

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]
JOINT = {"place": ["x", "y"]}


def test_every_analysis_takes_a_joint_label_or_says_why_not(capsys):
    pairs = circuit_model.pairs(300)
    random = np.random.default_rng(1)
    is_plural = (pairs["number"] == "plural").to_numpy()
    x, y = (is_plural + random.normal(0, 0.3, (2, len(pairs)))) * [[1], [-500]]
    noise = random.normal(size=len(pairs))
    source = table_file(
        "corpus.csv", text=pairs["clean"], number=pairs["number"], x=x, y=y, z=noise
    )
    corpus = {"label_columns": ["number"], "joint_labels": JOINT, "covariate_columns": ["z"]}
    model = circuit_model.save("tiny")
    params = {
        "models": {"tiny": {"source": model}, "twin": {"source": model, "random_weights": True}},
        "corpora": {"main": {"source": source} | corpus},
        "embed.sites": ["residual", "heads", "neurons"],
        "embed.pooling": "last",
        "probe.mlp": True,
        "probe.seeds": 2,
        "probe.folds": 2,
        "probe.beyond_layer": 1,
        "probe.training": {"width": 8, "max_epochs": 2},
        "components": {"main": {"k": [1], "top": 2, "models": "tiny"}},
        "concepts": {"number": {"model": "tiny", "corpus": "main", "task": "number", "mlp": False}},
    }
    study = run_study(params)

    def rows(table):
        return study.table(table).query("task == 'place'")

    best = rows("best_layers").query("model == 'tiny' and site == 'residual'").set_index("probe")
    # The planted number explains 0.25 of a variance of 0.34 in each column.
    assert best["value"].tolist() == pytest.approx([0.73, 0.73], abs=0.08)
    errors = rows("label_errors").query("model == 'tiny' and site == 'residual' and metric == 'r2'")
    for probe, by_column in errors.groupby("probe"):
        assert by_column["value"].mean() == pytest.approx(best["value"][probe])
    assert {"mlp", "models"} <= set(rows("comparisons")["comparison"])
    assert {"control", "bag_of_words", "random_weights"} <= set(rows("probes")["condition"])
    beyond_noise = rows("conditional").query("model == 'tiny' and given == 'covariates'")
    assert beyond_noise["difference"].max() > 0.6

    heads = rows("best_heads")
    assert circuit_model.HEAD in set(zip(heads["layer"], heads["head"], strict=True))
    assert rows("neurons").empty and "neurons are ranked by one" in capsys.readouterr().err
    assert "one probe predicted all the label" in page()

    params["concepts"]["number"]["task"] = "place"
    write_params(params)
    with pytest.raises(api.InputError, match="joint label"):
        run_stage("erase", "number")


def test_the_joint_label_of_a_prompt_stays_with_its_answers(models):
    params = answering(models / "gpt2")
    prompts = pd.DataFrame({"prompt": TEXTS, "x": np.arange(120) / 2, "y": np.arange(120) % 7})
    prompts.to_csv("prompts.csv", index=False)
    params["generate"]["main"] |= {"joint_labels": JOINT}
    study = run_study(params)
    assert "on main: answers" in page() and "on main: sentences" not in page()
    assert study.probe("place").columns == ["x", "y"]
    labels = {tuple(label) for label in study.examples("place")["label"]}
    assert labels == set(zip(prompts["x"], prompts["y"], strict=True))
