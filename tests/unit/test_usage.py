"""The report's conclusions on use, from a model that uses one feature and carries another."""

import contextlib
import html
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from pipeline import api
from pipeline.stats.inference.bootstrap import Bootstrap
from pipeline.stats.inference.significance import beyond_controls, with_q_values
from tests import agreement_model
from tests.in_process import page, run_stage, run_study, write_params
from tests.latex_columns import latex_columns
from tests.reading import end_labels, figure_of, panels_of, y_domains
from tests.study import ONE_PENALTY, PROBES_ALONE
from tests.unit.test_surprisal import suite_file

FEATURES = ("number", "colour", "coin")
PAIRS = {"source": "pairs.csv", "pairs": True}


def planted_params(model):
    table = agreement_model.sentences(1200, 1).rename(columns={"good": "text"})
    table.drop(columns="bad").to_csv("corpus.csv", index=False)
    agreement_model.sentences(300, 2)[["good", "bad"]].to_csv("pairs.csv", index=False)
    concept = {"model": "tiny", "corpus": "main", "mlp": False}
    interventions = {f"{name}_pairs": {"concept": name} | PAIRS for name in FEATURES}
    interventions |= {
        f"{name}_words": {"concept": name, "source": "corpus.csv"} for name in FEATURES
    }
    for name in FEATURES[:2]:
        interventions[f"{name}_pairs"] |= {"steer": [-8, 8]}
    return {
        "models": {"tiny": {"source": str(model)}},
        "corpora": {
            "main": {"source": "corpus.csv", "label_columns": list(FEATURES)},
            "pairs": {"source": "pairs.csv"},
        },
        "probe.keep": "all",
        "probe.seeds": 1,
        "probe.controls": False,
        "probe.baselines": ["majority", "lexical"],
        "concepts": {name: concept | {"task": name} for name in FEATURES},
        "interventions": interventions,
        "surprisal": {"agree": {"model": "tiny", "lens": True, "show": "<b> is =1"} | PAIRS},
    }


@pytest.fixture(scope="module")
def usage_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("usage")
    with contextlib.chdir(folder):
        params = planted_params(agreement_model.save(folder / "model"))
        return run_study(params), html.unescape(page()), params


def test_the_report_finds_the_used_feature_alone(usage_study):
    study, text, _ = usage_study
    usage = study.table("usage").set_index(["concept", "behaviour", "layer"]).sort_index()
    assert usage.loc[["number", "colour"], "decodable"].all()
    assert not usage.loc["coin", "decodable"].any()
    assert not usage.loc[["colour", "coin"], "used"].any()
    assert not usage.loc["colour", "harms"].any()
    for behaviour in ("pairs", "words"):
        assert usage.loc[("number", behaviour), "used"].any()
    assert "For minimal pairs (number_pairs), number is used at layer" in text
    assert "colour is not shown to be used at the layers tested (0 to 2)" in text
    assert "At layers 0 to 2 it is decodable but not shown to be used." in text
    assert "coin is not shown to be decodable at the layers tested (0 to 2)" in text

    for way in ("toward", "away from"):
        assert f"Steering {way} singular makes the model do worse on minimal pairs" in text
        assert f"Steering {way} warm is not shown to change" in text

    assert "Erasure is incomplete" not in text.partition("without coin")[2].partition("</ul>")[0]
    for name, columns in (("interventions", "change random excess"), ("erasure", "difference")):
        table = study.table(name)
        for column in columns.split():
            assert not (table[f"{column}_high"] <= table[f"{column}_low"]).any()

    erased = study.table("erasure").query("condition == 'erased'")
    assert not erased.query("task == erased")["above_chance"].any()
    assert (
        erased.query("task == 'colour' and erased == 'number'")["difference"].abs() < 0.03
    ).all()
    assert text.count("Erasing it is not shown to harm the probes of") == 3


def test_the_layers_panels_share_a_scale_and_say_which_way_they_steer(usage_study):
    study, _, _ = usage_study
    markup = (study.folder / "reports/index.html").read_text()
    panels = panels_of(figure_of(markup, "number_pairs_steering"))
    steered = study.table("interventions").query("concept == 'number' and action == 'steer'")
    ends = steered[["change_low", "change_high", "random_low", "random_high"]].to_numpy()
    assert y_domains(panels) == [pytest.approx([ends.min(), ends.max()], abs=1e-4)] * 3
    assert end_labels(panels[0]) == ["← away from singular", "toward singular →"]


def test_each_change_in_the_usage_files_has_its_own_unit(usage_study):
    study, _, _ = usage_study
    table = pd.read_csv(study.folder / "reports/generated/tables/usage.csv")
    units = table.groupby("behaviour")[["metric", "probe_metric"]].agg(set)
    assert units["metric"].to_dict() == {"pairs": {"accuracy"}, "words": {"bits_per_token"}}
    assert units["probe_metric"].tolist() == [{"accuracy"}] * 2
    latex = (study.folder / "reports/generated/tables/usage.tex").read_text()
    _, *rows = zip(*latex_columns(latex.replace("$-$", "-")), strict=True)
    for cells, row in zip(rows, table.itertuples(), strict=True):
        in_bits = row.behaviour == "words"
        assert (f"{row.change:+z.3f}" if in_bits else f"{100 * row.change:+z.1f} points") in cells
        assert f"{100 * row.value:.1f}%" in cells


def test_the_stages_agree_with_the_api_and_hold_texts_out(usage_study):
    study, text, _ = usage_study
    model, results = study.folder / "model", study.folder / "data/derived/results/interventions"
    examples = study.examples("number")
    train = (examples["split"] != "test").to_numpy()
    vectors = study.vectors("number")[1]
    own = api.fit_eraser(vectors[train], examples["label"][train], shrinkage=True)
    np.testing.assert_allclose(study.eraser("number", 1)(vectors), own(vectors), atol=1e-4)

    texts = list(pd.read_parquet(results / "number_words/items.parquet")["text"])
    assert set(texts) == set(examples.query("split == 'test'")["text"])

    def erased(states):
        return torch.cat([states[:, :1], own(states[:, 1:])], 1)

    bits = [api.surprisal(model, [text], interventions={1: erased}) for text in texts[:3]]
    variants, values = (
        pd.read_parquet(results / f"number_words/{name}.parquet") for name in ("variants", "values")
    )
    (variant,) = variants.query("layer == 1 and draw == -1").index
    found = values[values["variant"] == variant]["value"][:3]
    np.testing.assert_allclose(found, [table["surprisal"].sum() for table in bits], rtol=1e-4)

    pairs = api.minimal_pairs(model, study.folder / "pairs.csv")
    assert study.table("pairs")["value"].iloc[0] == pairs["correct"].mean() > 0.95
    lens = study.table("lens").set_index("layer")
    assert (lens["value"][2], list(lens["significant"][[0, 2]])) == (
        pairs["correct"].mean(),
        [0, 1],
    )
    # A mean of embeddings adds noun and verb, so no linear probe can tell whether they agree.
    beside = study.table("pair_probes").query("scope == 'layer'").set_index("layer")
    assert beside["significant"][0] and beside["difference"][0] < -0.25
    assert (beside["behaviour"] > 0.95).all()
    assert "held-out pairs of pairs, the probe of layer" in text


@pytest.mark.parametrize(
    ("stage", "change", "cause"),
    [
        ("erase", {"layers": [3]}, "the dump of tiny has layers 0 to 2, and not 3"),
        ("erase", {"site": "mlp"}, "for the site 'mlp'"),
        ("erase", {"task": "numbr"}, "Did you mean 'number'"),
        ("erase", {"others": "colr"}, "others: no task 'colr'"),
        ("erase", {"probe": "mass_mean"}, "no mass_mean probe was kept"),
        ("erase", {"model": "big"}, "concepts.number.model: no model 'big'"),
        ("intervene", {"layers": 7}, "the concept 'number' has layers 0 to 2, and not 7"),
        ("intervene", {"toward": "dual"}, "no class 'dual'"),
        ("intervene", {"concept": "case"}, "no concept 'case'"),
        ("intervene", {"pairs": False}, "set `pairs: true`"),
        ("intervene", {"max_pairs": 3}, "needs at least 10"),
        ("intervene", {"steer": [0]}, "must differ from 0"),
        (
            "intervene",
            {"source": "data/derived/results/concepts/coin/seen.parquet"},
            "a run clears",
        ),
    ],
)
def test_a_wrong_entry_is_refused_by_name(usage_study, monkeypatch, stage, change, cause):
    study, _, params = usage_study
    monkeypatch.chdir(study.folder)
    group, name = ("concepts", "number") if stage == "erase" else ("interventions", "number_pairs")
    write_params(params | {group: params[group] | {name: params[group][name] | change}})
    with pytest.raises(ValueError, match=cause):
        run_stage(stage, name)


def test_one_more_strength_reuses_the_others(usage_study, monkeypatch):
    study, _, params = usage_study
    monkeypatch.chdir(study.folder)
    entry = params["interventions"]["number_pairs"] | {"steer": [-8, 1, 8]}
    write_params(params | {"interventions": {"more": entry}})
    tally = run_stage("intervene", "more").cache.tally
    batches = tally["scored batches", False] / (3 * 6)
    assert tally["scored batches", True] == batches * (1 + 3 * 3 * 6)


def test_the_mlp_reads_what_erasure_leaves_and_other_tasks_suffer(here):
    random = np.random.default_rng(0)
    wide, shift = random.integers(2, size=(2, 1500))
    vectors = random.normal(size=(1500, 1, 8))
    vectors[:, 0, 0] += 2 * wide
    vectors[:, 0, 2] *= 0.2 + 3 * wide
    vectors[:, 0, 1] += 3 * shift
    np.save("vectors.npy", vectors.transpose(1, 0, 2))
    labels = {"wide": wide, "shift": shift, "twin": shift ^ (random.random(1500) < 0.05)}
    table = pd.DataFrame(labels).map("c{}".format).assign(text=[f"row {n}" for n in range(1500)])
    table.to_csv("rows.csv", index=False)
    concept = {"model": "given", "corpus": "main"}
    study = run_study(
        {
            "models": {"given": {"source": "vectors.npy", "rows": "rows.csv"}},
            "corpora": {"main": {"source": "rows.csv", "label_columns": list(labels)}},
            "probe.baselines": [],
            "probe.metric": "auroc",
            "probe.folds": 3,
            "probe.seeds": 1,
            "probe.training": {"width": 16},
            "concepts": {name: concept | {"task": name} for name in ("wide", "shift")},
        }
    )
    erased = study.table("erasure").query("condition == 'erased' and task == erased")
    assert list(erased.query("readable")["task"]) == ["wide"]
    assert not erased.query("probe == 'linear'")["above_chance"].any()
    for claim in (
        "MLP probe still reads it at layer 0",
        "MLP probe is not shown to",
        "probes of twin at",
    ):
        assert page().count(claim) == 1
    # Under folds, the probe before erasure is the one that the rest of the report shows.
    before = study.table("erasure").query("condition == 'before' and task == erased")
    curves = study.table("probes").query("metric == 'auroc' and probe == 'linear'")
    curves = curves.query("condition == 'task'").set_index("task")["value"]
    np.testing.assert_allclose(before["value"], curves[before["task"]])


def test_words_suites_and_a_masked_model(models, here):
    suite = {"source": suite_file(here, "(3;%a%) < (3;%b-x%)").name, "suites": "all"}
    Path("sample.yaml").write_text("generator: {sentences: 300}\n")
    words = {"source": "sample.yaml", "max_sentences": 40}
    study = run_study(
        {
            "models": {"bert": {"source": str(models / "bert")}},
            "corpora": {"main": {"source": "sample.yaml"}},
            "tasks.build": [],
            "embed.sites": ["mlp"],
            **ONE_PENALTY,
            "probe.seeds": 1,
            "probe.baselines": [],
            "words.models": ["bert"],
            "words.tasks": ["upos", "arc_label"],
            "words.structural": False,
            "words.max_words": 1200,
            "concepts": {
                name: {"model": "bert", "corpus": "main", "task": name, "site": "mlp", "mlp": False}
                for name in ("upos", "arc_label")
            },
            "interventions": {
                "words": {"concept": "upos", "steer": 1, "toward": "NOUN"} | words,
                "suite": {"concept": "arc_label", "layers": -1} | suite,
            },
            "surprisal": {
                "paths": {"model": "bert", "lens": True} | suite,
                "text": {"model": "bert", "lens": True} | words | {"max_sentences": 5},
            },
        }
    )
    effects = study.table("interventions")
    assert list(effects["layer"][:3]) == [2, 1, 2]
    # A masked model hides no token of some sentences, and others take their place.
    assert set(effects.query("intervention == 'words'")["items"]) == {40}
    assert "Data for words: " in page()
    assert "The effects of words were measured on 40 sentences" in page()
    assert "random labels that a word type shares" in page()
    assert list(effects["action"]) == ["erase"] * 3 + ["steer"]
    assert (
        not study.table("erasure")
        .query("condition == 'erased' and task == erased")["above_chance"]
        .any()
    )
    last = study.table("lens").query("layer == 2").set_index("metric")["value"]
    verbs = study.table("regions").query("region == 3").set_index("condition")["value"]
    assert last["effect"] == pytest.approx(verbs["b-x"] - verbs["a"])
    bits = pd.read_parquet("data/derived/results/surprisal/text/words.parquet")["surprisal"]
    assert last["surprisal"] == pytest.approx(bits.mean())


@pytest.mark.parametrize(("planted", "least", "most"), [(0, 0, 0.07), (8, 0.9, 1)])
def test_one_more_random_direction_is_not_an_effect(planted, least, most):
    """Each direction has a harm of its own, which many items measure exactly."""
    random, items = np.random.default_rng(0), np.arange(400)
    bootstrap, found = Bootstrap(items, 100), []
    for _ in range(1500):
        harms = random.normal(size=(6, 1)) + random.normal(size=(6, 400))
        harms[0] += planted
        draws = bootstrap.mean(harms, items)
        found.append(beyond_controls(draws[:, 0], draws[:, 1:], bootstrap).p < 0.05)
    assert least <= np.mean(found) <= most


def test_a_new_head_is_measured_anew_and_seen_texts_are_left_out(models, here):
    """The body's hash, and so the dump, is the same under both heads."""
    shutil.copytree(models / "llama", "model")
    table = agreement_model.sentences(400, 0).rename(columns={"good": "text", "bad": "second"})
    table.to_csv("corpus.csv", index=False)
    reading = {"source": "corpus.csv", "text_column": "text"}
    params = PROBES_ALONE | {
        "models": {"llama": {"source": "model"}},
        "corpora": {
            "main": reading | {"second_text_column": "second", "label_columns": list(FEATURES)}
        },
        "concepts": {"own": {"model": "llama", "corpus": "main", "task": "number", "mlp": False}},
        "interventions": {"words": {"concept": "own"} | reading},
    }
    study = run_study(params)
    before = study.table("interventions")["unaltered"][0]
    held = study.examples("number").query("split == 'test'")["text"]
    items = pd.read_parquet("data/derived/results/interventions/words/items.parquet")
    assert set(items["text"]) == set(held.str.partition("\t")[0])
    files = list(Path("data/derived/results/concepts/own").glob("*_erased_examples.parquet"))
    assert all(set(pd.read_parquet(file)["text"]) <= set(held) for file in files)
    assert len(files) + page().count("the eraser saw most of its test rows") == 3

    weights = load_file("model/model.safetensors")
    weights["lm_head.weight"] = 3 * weights["lm_head.weight"]
    save_file(weights, "model/edited", {"format": "pt"})
    Path("model/edited").replace("model/model.safetensors")
    assert run_study(params).table("interventions")["unaltered"][0] > before + 0.5


def test_effects_that_are_all_nothing_are_corrected():
    tests = with_q_values(pd.DataFrame({"family": 0, "p": [1, 1]}), ["family"])
    assert list(tests["q"]) == [1, 1]
