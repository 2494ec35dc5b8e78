import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import api
from pipeline.analyses.surprisal.compute.causal import CausalScorer
from pipeline.analyses.surprisal.compute.formula import parse_formula
from pipeline.analyses.surprisal.compute.reading_times import reading_time_fit
from tests.oracles import minicons_surprisal
from tests.tiny_models import CAUSAL, POSITIONS

SENTENCES = ["The dog ate the 18th cake.", "The dog ate it", "The cat slept , happily", "Go"]


def suite_file(folder, *formulas):
    def condition(name, verb):
        regions = [
            {"region_number": n, "content": text}
            for n, text in enumerate(["The dog", "", f" {verb}"], start=1)
        ]
        return {"condition_name": name, "regions": regions}

    items = [
        {"item_number": n, "conditions": [condition("a", verb), condition("b-x", "xq zzyx qqq")]}
        for n, verb in ((1, "ate"), (5, "is"))
    ]
    predictions = [{"type": "formula", "formula": formula} for formula in formulas]
    content = {
        "meta": {"metric": "sum"},
        "region_meta": {"1": "subject", "2": "gap", "3": "verb"},
        "predictions": predictions,
        "items": items,
    }
    (folder / "toy.json").write_text(json.dumps(content))
    return folder / "toy.json"


@pytest.mark.parametrize("boundary", [False, True])
@pytest.mark.parametrize("family", ["gpt2", "gpt_neox"])
def test_surprisal_agrees_with_minicons(models, family, boundary, capsys):
    found = api.surprisal(models / family, SENTENCES, boundary=boundary)
    assert "plainly" not in capsys.readouterr().err
    later = found["position"] >= boundary
    expected = minicons_surprisal(models / family, SENTENCES, True, boundary)
    np.testing.assert_allclose(found["surprisal"][later], expected[later], atol=1e-3)


@pytest.mark.parametrize("family", CAUSAL)
def test_words_sum_to_the_models_own_loss(models, family):
    tokenizer = transformers.AutoTokenizer.from_pretrained(models / family)
    ids = torch.tensor([[2, *tokenizer(SENTENCES[0], add_special_tokens=False)["input_ids"]]])
    loss = transformers.AutoModelForCausalLM.from_pretrained(models / family)(
        ids, labels=ids
    ).loss.item()
    found = api.surprisal(models / family, SENTENCES[:1])
    assert found["surprisal"].sum() == pytest.approx(
        loss * (ids.shape[1] - 1) / math.log(2), rel=1e-5
    )
    assert found.attrs["perplexity"] == pytest.approx(math.exp(loss), rel=1e-4)


@pytest.mark.parametrize("boundary", [False, True])
def test_without_bos_the_first_word_is_missing(models, boundary):
    found = api.surprisal(models / "gpt2", SENTENCES, bos=False, boundary=boundary)
    assert list(found["surprisal"].isna()) == list(found["position"] == 0)


def test_a_packing_that_disagrees_is_dropped_aloud(models, monkeypatch, capsys):
    expected, packed = api.surprisal(models / "gpt2", SENTENCES), CausalScorer._score_packs
    monkeypatch.setattr(
        CausalScorer, "_score_packs", lambda *args: [values + 0.01 for values in packed(*args)]
    )
    pd.testing.assert_frame_equal(api.surprisal(models / "gpt2", SENTENCES), expected, atol=1e-4)
    assert "runs plainly" in capsys.readouterr().err


def test_a_sliding_window_scores_every_word_with_context(models):
    words = list(np.random.default_rng(0).choice(["the", "and", "in", "that"], 300))
    found = api.surprisal(models / "llama", [words])["surprisal"].to_numpy()
    room = POSITIONS - 1
    assert np.isfinite(found).all()
    np.testing.assert_allclose(
        found[:room], api.surprisal(models / "llama", [words[:room]])["surprisal"], atol=1e-4
    )
    np.testing.assert_allclose(
        found[-20:], api.surprisal(models / "llama", [words[-room:]])["surprisal"][-20:], atol=1e-4
    )


def test_masked_models_get_pseudo_log_likelihood(models):
    ids = transformers.AutoTokenizer.from_pretrained(models / "bert")("the 18th")["input_ids"]
    model, bits = transformers.AutoModelForMaskedLM.from_pretrained(models / "bert"), []
    for at in range(1, len(ids) - 1):
        logits = model(torch.tensor([[*ids[:at], 4, *ids[at + 1 :]]])).logits[0, at]
        bits.append(-logits.log_softmax(0)[ids[at]].item() / math.log(2))
    assert list(api.surprisal(models / "bert", ["the 18th"])["surprisal"]) == pytest.approx(
        [bits[0], sum(bits[1:])], abs=1e-4
    )
    assert api.surprisal(models / "bert", [["the"] * 150])["surprisal"].notna().all()
    with pytest.raises(ValueError, match="causal models only"):
        api.surprisal(models / "bert", ["a"], boundary=True)
    with pytest.raises(ValueError, match="neither"):
        api.surprisal(models / "t5", ["a"])


def test_an_item_is_correct_when_all_predictions_hold(models, tmp_path):
    holding = ["(3;%a%) < (3;%b-x%)", "(*;%a%) = (1;%b-x%) + (3;%a%)", "(2;%a%) = 0"]
    found = api.run_suite(models / "gpt2", suite_file(tmp_path, *holding))
    assert (list(found["item"]), list(found["correct"])) == ([1, 5], [True, True])
    found = api.run_suite(models / "gpt2", suite_file(tmp_path, holding[0], "(3;%a%) < 0"))
    assert found["prediction_1"].all()
    assert not found["correct"].any()
    for formula, cause in (
        ("(9;%a%) > 0", "no region 9"),
        ("(1;%c%) > 0", "no condition 'c'"),
        ("(1;%a%) > 0", "BOS"),
    ):
        with pytest.raises(ValueError, match=cause):
            api.run_suite(models / "gpt2", suite_file(tmp_path, formula), bos=False)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("5 - 2 - 1 = 2", True),
        ("5 - [2 - 1] = 4", True),
        ("-1 < (0)", True),
        ("1 = 1.0009", True),
        ("1 = 1.002", False),
        ("1<2 | 1<2 & 2<1", False),
        ("2<1 & 1<2 | 1<2", True),
        ("1 < 2 | [1 > 2 & 1 > 2]", True),
        ("[1 < 2 | 1 > 2] & 1 > 2", False),
        pytest.param("1" + " + 1" * 2000 + " = 2001", True, id="long sum"),
    ],
)
def test_formulas(text, holds):
    assert parse_formula(text).holds({}) is holds


@pytest.mark.parametrize(
    "text",
    [
        "",
        "1 + 1",
        "1 < 2 < 3",
        "1 & 2",
        "[1 < 2)",
        "1 < 2 x",
        "__import__('os')",
        pytest.param("[" * 5000, id="deep"),
    ],
)
def test_bad_formulas_are_refused(text):
    with pytest.raises(ValueError, match="character"):
        parse_formula(text)


def combined(parts, operators):
    """Pairs of a formula and its value, as Python computes it."""
    return st.tuples(parts, st.sampled_from(list(operators.items())), parts).map(
        lambda t: (f"[{t[0][0]} {t[1][0]} {t[2][0]}]", t[1][1](t[0][1], t[2][1]))
    )


_ATOMS = st.integers(0, 9).flatmap(lambda n: st.sampled_from([(str(n), n), (f"({n};%c%)", 2 * n)]))
_SUMS = st.recursive(
    _ATOMS, lambda parts: combined(parts, {"+": int.__add__, "-": int.__sub__}), max_leaves=5
)
_TRUTHS = st.recursive(
    combined(_SUMS, {"<": int.__lt__, ">": int.__gt__, "=": int.__eq__}),
    lambda parts: combined(parts, {"&": bool.__and__, "|": bool.__or__}),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, database=None)
@given(_TRUTHS)
def test_any_formula_evaluates_as_python_would(case):
    assert parse_formula(case[0]).holds({("c", n): 2 * n for n in range(10)}) is case[1]


@pytest.mark.parametrize("slope", [0, 4])
def test_reading_time_gain_is_found_only_where_it_was_planted(slope):
    random = np.random.default_rng(0)
    words = pd.DataFrame({"sentence": np.arange(3000) // 150, "position": np.arange(3000) % 150})
    words["word"] = random.choice(["a", "the", "house", "umbrella", "of", "garden"], 3000)
    words["surprisal"] = random.gamma(2, 3, 3000) + words["word"].str.len()
    words["reading_time"] = (
        300 + 9 * words["word"].str.len() + slope * words["surprisal"] + random.normal(0, 20, 3000)
    )
    fit, per_bit = reading_time_fit(words.assign(subwords=1), "en")
    gain = (fit["full_log_likelihood"] - fit["baseline_log_likelihood"]).mean()
    assert per_bit == pytest.approx(slope, abs=0.4)
    assert gain == pytest.approx(math.log(1 + slope**2 * 18 / 400) / 2, abs=0.03)
