"""A model that knows nothing gets no credit for counting tokens, in reading times or in pairs."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file
from scipy.stats import binomtest
from tokenizers import Tokenizer

from pipeline import api
from pipeline.analyses.surprisal.compute.reading_times import reading_time_fit
from pipeline.analyses.surprisal.scoring.lens_tables import mean_above_zero
from pipeline.analyses.surprisal.scoring.pair_tables import accuracy_test
from pipeline.analyses.surprisal.stored import surprisal_folder
from pipeline.stats.inference.bootstrap import Bootstrap
from tests.in_process import page, run_stage, run_study

WORDS = ["the", "and", "that", "was", "qzx", "jqvk", "xqa"]


def uniform_model(models):
    """With its final norm zeroed, it gives every token one probability at every layer."""
    folder = Path(shutil.copytree(models / "gpt2", "uniform"))
    weights = load_file(folder / "model.safetensors")
    zeroed = {name: 0 * tensor for name, tensor in weights.items() if "ln_f" in name}
    save_file(weights | zeroed, folder / "model.safetensors", {"format": "pt"})
    return folder


def test_a_model_is_credited_only_with_what_the_token_count_does_not_explain(models, here):
    random, model = np.random.default_rng(0), uniform_model(models)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    words = pd.DataFrame({"sentence_id": np.arange(600) // 20, "word": random.choice(WORDS, 600)})
    subwords = np.array([len(tokenizer.encode(f" {word}").ids) for word in words["word"]])
    words.assign(time=30 * subwords + random.normal(300, 5, 600)).to_csv("times.csv", index=False)
    short = [" ".join(random.choice(WORDS, 3)) for _ in range(60)]
    rows = [(text, f"{text} the", "shorter") for text in short[:40]]
    rows += [(f"{text} the", text, "longer") for text in short[40:]]
    pd.DataFrame(rows, columns=["good", "bad", "paradigm"]).to_csv("pairs.csv", index=False)
    entry = {"model": "uniform", "lens": True}
    entries = {
        "times": entry | {"source": "times.csv", "reading_time": "time"},
        "pairs": entry | {"source": "pairs.csv", "pairs": True},
    }
    paper = {"table": {"table": "pairs"}, "figure": {"figure": "lens", "runs": "pairs"}}
    params = {"models": {"uniform": {"source": "uniform"}}, "corpora": {}, "report.paper": paper}
    study = run_study(params | {"surprisal": entries})

    fit = study.table("reading_times").set_index("metric")["value"]
    assert (fit["r2_gain"], fit["time_per_bit"]) == pytest.approx((0, 0), abs=1e-9)
    assert "improve the fit to reading times at no layer" in page()
    pairs = study.table("pairs").set_index("name")
    assert list(pairs.loc["all", ["value", "by_token_count"]]) == pytest.approx([2 / 3, 2 / 3])
    assert pairs["ci_low"]["all"] > 0.5
    assert not pairs["significant"].any()
    assert "right on 66.7%, and the model is not shown to beat both" in page()
    assert "beat chance and the token count at no layer" in page()
    table = next(Path("reports").rglob("table.tex")).read_text()
    assert "77.3] & 66.7" in table
    scored = api.minimal_pairs(model, "pairs.csv")
    assert list(scored["good_tokens"]) == [len(tokenizer.encode(row[0]).ids) for row in rows]
    assert list(scored["by_token_count"]) == list(scored["correct"]) == [1] * 40 + [0] * 20

    # Now it is right on every pair.
    for name in ("pairs", "lens_pairs"):
        path = surprisal_folder("pairs") / f"{name}.parquet"
        pd.read_parquet(path).assign(correct=True).to_parquet(path)
    run_stage("report")
    assert "and the model beats both" in page()
    assert "not shown to beat both chance and the token count on shorter." in page()
    assert "beat chance and the token count at layers 0 to 2" in page()


@pytest.mark.parametrize("slope", [0, 5])
def test_surprisal_gets_no_credit_for_subwords_or_punctuation(slope):
    random = np.random.default_rng(0)
    words = pd.DataFrame({"sentence": np.arange(2000) // 100, "position": np.arange(2000) % 100})
    words["word"] = random.choice(["then", "the,", "the."], 2000)
    words["subwords"] = random.integers(1, 4, 2000)
    cost = words["subwords"] + words["word"].map({"then": 0, "the,": 1, "the.": 3})
    context = random.normal(size=2000)
    words["surprisal"] = 5 * cost + context
    noise = random.normal(300, 5, 2000)
    words["reading_time"] = 20 * cost + 10 * cost.shift() + slope * context + noise
    fit, time_per_bit = reading_time_fit(words, None)
    gain = 1 - fit["full_error"].var() / fit["baseline_error"].var()
    assert gain == pytest.approx(slope**2 / (slope**2 + 25), abs=0.03)
    assert time_per_bit == pytest.approx(slope, abs=0.5)


def test_pairs_are_tested_against_the_nearer_of_chance_and_the_token_count():
    def p(counts, correct):
        return accuracy_test(pd.DataFrame({"by_token_count": counts, "correct": correct}))

    # Where the counts are equal the model is right 14 times of 20, and elsewhere it follows them.
    expected = binomtest(14, 20).pvalue
    assert p([1] * 50 + [0.5] * 20, [True] * 64 + [False] * 6) == pytest.approx(expected)
    assert p([0] * 20, [True] * 14 + [False] * 6) == pytest.approx(expected)
    assert p([0] * 20, [True] * 9 + [False] * 11) == 1


@pytest.mark.parametrize(("items", "is_shown"), [(1, False), (3, False), (12, True)])
def test_a_few_items_that_agree_show_no_effect_and_get_no_interval(items, is_shown):
    bootstrap = Bootstrap(np.arange(items), 100)
    value, low, high, p = mean_above_zero(
        bootstrap.mean(np.ones(items), np.arange(items)), bootstrap
    )
    assert (value, np.isnan([low, high]).all(), p < 0.05) == (1, True, is_shown)
