"""Minimal pairs: reading them, scoring them, and probing the same ones."""

import json

import numpy as np
import pandas as pd
import pytest
from minicons.scorer import IncrementalLMScorer, MaskedLMScorer
from scipy.stats import binomtest

from pipeline import api
from pipeline.analyses.surprisal.compute.pairs import human_agreement
from tests import tiny_models
from tests.in_process import page, run_study
from tests.study import ONE_PENALTY, ROOT

PAIRS = [
    ("The dogs sat by the 18th umbrella.", "The dogs sits by the 18th umbrella."),
    ("the and that", "the in that"),
    ("Nobody went.", "Nobody has ever goed, unhappily."),
]
BLIMP = ROOT / "data/sources/blimp.yaml"


def pairs_file(folder, names=("sentence_good", "sentence_bad"), **columns):
    pd.DataFrame(PAIRS, columns=names).assign(**columns).to_csv(folder / "own.csv", index=False)
    return folder / "own.csv"


@pytest.mark.parametrize(
    ("family", "masking"),
    [("gpt2", "token"), *[(f, m) for f in ("bert", "roberta") for m in ("token", "word_l2r")]],
)
def test_scores_agree_with_minicons(models, tmp_path, family, masking):
    if family == "gpt2":
        scorer, options = IncrementalLMScorer(str(models / family), "cpu"), {"bos_token": True}
    else:
        scorer = MaskedLMScorer(str(models / family), "cpu")
        # minicons calls this by a name that transformers 5 dropped.
        scorer.tokenizer.batch_encode_plus = scorer.tokenizer
        options = {"PLL_metric": "original" if masking == "token" else "within_word_l2r"}
    expected = [
        [scorer.sequence_score([text], lambda x: x.sum().item(), **options)[0] for text in pair]
        for pair in PAIRS
    ]
    found = api.minimal_pairs(models / family, pairs_file(tmp_path), masking)
    assert (
        list(found)
        == "paradigm pair good bad correct good_tokens bad_tokens by_token_count".split()
    )
    np.testing.assert_allclose(found[["good", "bad"]] * np.log(2), expected, rtol=1e-5)
    assert list(found["correct"]) == [good > bad for good, bad in expected]
    assert (set(found["paradigm"]), list(found["pair"])) == ({"own"}, ["0", "1", "2"])


@pytest.mark.parametrize(("family", "bad"), [("gpt2", "A dog sat."), ("bert", "a DOG sat.")])
def test_a_tie_is_wrong(models, tmp_path, family, bad):
    (path := tmp_path / "same.csv").write_text(f"good,bad\nA dog sat.,{bad}\n")
    with pytest.warns(UserWarning, match="same tokens twice"):
        found = api.minimal_pairs(models / family, path)
    assert (found["good"].item(), found["correct"].item()) == (found["bad"].item(), False)


def test_an_unscored_first_token_is_warned_of(models, tmp_path):
    (path := tmp_path / "first.csv").write_text("good,bad\nthe dog sat,in dog sat\n")
    with pytest.warns(UserWarning, match="differ in their first token"):
        api.minimal_pairs(models / "gpt2", path, bos=False)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (("Good", "Bad"), {}),
        (("grammatical", "ungrammatical"), {}),
        (("text", "foil"), {"good_column": "text", "bad_column": "foil"}),
    ],
)
def test_any_table_of_pairs_is_scored_and_probed(models, tmp_path, names, options):
    expected = api.minimal_pairs(models / "gpt2", pairs_file(tmp_path))
    path = pairs_file(tmp_path, names, label=["x", "y", "z"])
    pd.testing.assert_frame_equal(api.minimal_pairs(models / "gpt2", path, **options), expected)
    corpus = api.read_corpus(path, **options)
    assert list(corpus["text"]) == [text for pair in PAIRS for text in pair]
    assert list(corpus["label"]) == ["good", "bad"] * 3
    assert list(corpus["document"][::2]) == list(corpus["document"][1::2])


@pytest.mark.parametrize("extra", ["word", "sentence", "text", "set", "rating", ""])
def test_other_columns_do_not_matter_to_the_score(models, tmp_path, extra):
    expected = api.minimal_pairs(models / "gpt2", pairs_file(tmp_path))
    table = pd.read_csv(path := tmp_path / "own.csv")
    table.insert(0, extra, [0, None, 2])
    table.to_csv(path, index=False)
    pd.testing.assert_frame_equal(api.minimal_pairs(models / "gpt2", path), expected)
    if extra not in ("set", "rating"):
        named = {"good_column": "sentence_good", "bad_column": "sentence_bad"}
        assert list(api.read_corpus(path, **named)["label"]) == ["good", "bad"] * 3


@pytest.mark.parametrize("above", ["Our items\n\n", "sep=;\n"])
def test_lines_above_the_header_of_pairs_are_skipped(read, above):
    assert len(read("pairs.csv", f"{above}good;bad\nWell, it is.;Well, it are.\n")) == 2


def test_columns_of_counts_are_not_a_pair(read):
    content = "statement,good,bad\nThe dog sat down.,3,0\nA cat ran off.,1,2\n"
    assert len(read("votes.csv", content, label_columns="good")) == 2


def test_paradigms_are_chosen_and_capped(models, tmp_path):
    rows = [
        {"sentence_good": f"the {n} {name}", "sentence_bad": f"{n} the {name}", "UID": name}
        | {"pairID": str(n + 10)}
        for n in range(3)
        for name in "abc"
    ]
    (path := tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = api.minimal_pairs(models / "gpt2", path, paradigms=["c", "a"], max_pairs=2)
    assert list(found["paradigm"] + found["pair"]) == ["a10", "c10", "a11", "c11"]
    with pytest.raises(ValueError, match="paradigms: there is no 'd'"):
        api.read_corpus(path, paradigms="d")


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("text,label\nA dog sat.,x\n", {}, "good_column"),
        ("text,label\nA dog sat.,x\n", {"format": "text"}, "not a table of minimal pairs"),
        ("good,bad\nA dog sat.,Dog a sat.\nA cat sat.,\n", {}, "line 3: the pair's bad sentence"),
        ("a,b\nA dog sat.,Dog a sat.\n", {"good_column": "a"}, "two different columns"),
        ("a,b\nA dog sat.,Dog a\n", {"good_column": "a", "bad_column": "c"}, "no column 'c'"),
        ("good,bad\nA dog sat.,Dog a sat.\n", {"masking": "word_l2r"}, "causal"),
        ("good,bad\nA dog sat.,Dog a sat.\n", {"masking": "sample"}, "masking"),
    ],
)
def test_bad_pairs_are_refused(models, tmp_path, content, options, cause):
    (tmp_path / "pairs.csv").write_text(content)
    with pytest.raises(ValueError, match=cause):
        api.minimal_pairs(models / "gpt2", tmp_path / "pairs.csv", **options)


def test_blimp_has_its_paradigms_and_their_human_agreement(mirror):
    corpus = api.read_corpus(BLIMP, max_pairs=1)
    paradigms = set(corpus["document"].str.partition(":")[0])
    assert (len(corpus), len(paradigms)) == (134, 67)
    human = human_agreement(BLIMP)
    assert paradigms <= set(human)
    # The agreement of individuals in Warstadt et al. 2020.
    assert np.mean([human[name] for name in paradigms]) == pytest.approx(0.886, abs=0.001)


def test_a_probe_is_set_beside_a_model_that_knows_nothing(models, here):
    """A word gives one paradigm away to the probe. In the other, nothing can be known."""
    random, words, rows = np.random.default_rng(0), tiny_models._common_words()[:90], []
    for paradigm in ("cued", "blind") * 400:
        good, bad = (" ".join(random.choice(words, 4)) for _ in range(2))
        if paradigm == "cued":
            good, bad = (f"{text} {end}" for text, end in ((good, "x x"), (bad, "y y")))
        rows.append((good, bad, paradigm, "made up"))
    table = pd.DataFrame(rows, columns=["good", "bad", "paradigm", "phenomenon"])
    table.to_csv("pairs.csv", index=False)
    own = {name: {"source": "pairs.csv", "paradigms": name} for name in ("cued", "blind")}
    run = {"model": "llama", "source": "pairs.csv", "pairs": True}
    model = {"llama": {"source": str(models / "llama")}}
    study = run_study(ONE_PENALTY | {"models": model, "corpora": own, "surprisal": {"run": run}})
    scored = api.minimal_pairs(models / "llama", "pairs.csv")
    found = study.table("pairs").set_index("name")
    for name, correct in scored.groupby("paradigm")["correct"]:
        interval = binomtest(correct.sum(), 400).proportion_ci(method="wilson")
        assert list(found.loc[name, ["ci_low", "ci_high"]]) == pytest.approx(list(interval))
    assert found["value"]["made up"] == found["value"]["all"] == scored["correct"].mean()
    assert "not shown to beat both chance and the token count on blind" in page()

    chosen = study.table("pair_probes").query("scope == 'chosen'").set_index("corpus")
    assert not chosen["significant"]["blind"]
    assert (chosen["value"]["cued"], chosen["baseline"]["cued"]) == pytest.approx((1, 1), abs=0.03)
    assert chosen["ci_low"]["cued"] < 0.995
    tested = study.predictions(corpus="cued")["text"]
    assert chosen["behaviour"]["cued"] == scored["correct"][table["good"].isin(tested)].mean()
    assert (
        page().count("is above the model")
        == page().count("not clearly different from the model")
        == 1
    )
