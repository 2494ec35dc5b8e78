"""Labels about one word, two phrases or a pair of texts, from the file to a prediction."""

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.commands.predict import write_predictions
from tests import oracles, tiny_models
from tests.in_process import run_study, table_file

pytestmark = pytest.mark.usefixtures("here")
WHICH = dict.fromkeys(("task", "corpus", "unit", "pooling", "kind", "layer"))
NOUNS, VERBS = "baker king dog nurse pilot".split(), "sleeps wrote sings ran".split()
TEXTS = [f"The {noun} {verb} on day {n}." for noun in NOUNS for verb in VERBS for n in range(9)]


def targets(read, cell, text="She sat by the river bank, not the bankers.", **options):
    table = pd.DataFrame({"text": [text], "target": [cell], "label": ["x"]})
    return read("a.csv", table.to_csv(index=False), target_column="target", **options)


@pytest.mark.filterwarnings("ignore:'target' is read as")
@pytest.mark.parametrize(
    ("cell", "target_as", "span"),
    [
        ("bank", "auto", (21, 25)),
        ("River Bank", "auto", (15, 25)),
        ("5", "auto", (21, 25)),
        ("6", "word_from_1", (21, 25)),
        ("4:6", "word", (15, 25)),
        ("21:25", "auto", (21, 25)),
        ("(15, 25)", "characters", (15, 25)),
    ],
)
def test_a_target_is_text_a_word_number_or_offsets(read, cell, target_as, span):
    row = targets(read, cell, target_as=target_as).iloc[0]
    assert (row["target_span"], row["target"]) == (span, row["text"][slice(*span)])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("ban", "line 2.*'ban' is not a word or phrase"),
        ("the", "line 2.*occurs 2 times"),
        ("40", "line 2.*none of the sentence's 9 words"),
        ("30:400", "line 2.*names no text"),
        ("", "line 2"),
    ],
)
def test_a_missing_or_doubled_target_is_refused_with_its_line(read, cell, message):
    with pytest.raises(ValueError, match=message):
        targets(read, cell)


def test_a_guess_at_numbers_shows_the_word_that_it_gave(read):
    with pytest.warns(UserWarning, match="counted from 0, so the first target is 'sat'"):
        targets(read, "1")
    assert targets(read, "银行", "他去银行了")["target_span"][0] == (2, 4)


def test_targets_from_two_columns_of_offsets_from_a_pair_and_from_entity_marks(read):
    table = "text,other,start,end,word,label\nA river bank,The bank shut,2,7,bank,x\n"
    offsets = read("a.csv", table, target_column="start:end", target_as="characters")
    assert offsets["target"][0] == "river"
    pair = read("a.csv", table, target_column=["word", "word"], second_text_column="other").iloc[0]
    assert (pair["target_span"], pair["second_target_span"]) == ((8, 12), (17, 21))
    marked = '1\t"The <e1>big fire</e1> caused a <e2>fire</e2>."\nCause-Effect(e1,e2)\nComment:\n\n'
    row = read("TRAIN_FILE.TXT", marked, target_column=["e1", "e2"]).iloc[0]
    assert row["text"] == "The big fire caused a fire."
    assert (row["target_span"], row["second_target_span"]) == ((4, 12), (22, 26))


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_pairs_are_joined_as_the_tokenizer_joins_them(models, family):
    pairs = [("The baker slept.", "He was tired"), ("A dog ran", "It did not."), ("Yes", "No")]
    expected = oracles.one_at_a_time(models / family, pairs)
    first, second = zip(*pairs, strict=True)
    for pooling in ["mean", "last"] + ["cls"] * (family not in (*tiny_models.CAUSAL, "t5")):
        found = api.embed(models / family, first, pooling, second=second)
        assert oracles.relative_error(np.asarray(found), expected[pooling]) < 1e-4
    with pytest.raises(ValueError, match="3 sentences and 2 partners"):
        api.embed(models / family, first, second=second[:2])


def study_of(model, changes=None, **corpus):
    params = {"models": {"tiny": {"source": str(model)}}, "embed.dtype": "float32"}
    corpora = {"main": {"source": "data.csv"} | corpus}
    return run_study(params | {"corpora": corpora} | (changes or {}))


def of_words(model, texts, words):
    """The mean of each word's subwords, from transformers' own offsets."""
    found = []
    for text, word, (encoding, states) in zip(
        texts, words, oracles.token_states(model, texts), strict=True
    ):
        tokens = {encoding.char_to_token(text.index(word) + at) for at in range(len(word))}
        found.append(states[:, sorted(tokens - {None})].mean(1).numpy())
    return np.stack(found, 1)


def assert_predicts_as_the_study(study, **reading):
    write_predictions(
        "tiny", study.folder / "data.csv", study.folder / "out.csv", reading, "cpu", WHICH
    )
    new, probe = pd.read_csv("out.csv"), study.probe()
    # The file's rows are in another order than the study's.
    found = np.sort(new[f"p_{probe.classes[0]}"])
    expected = np.sort(probe.predict_proba(study.vectors())[0, :, 0])
    np.testing.assert_allclose(found, expected, atol=2e-3)
    return new


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_two_targets_of_one_sentence_are_two_examples_in_one_split(models, family):
    rows = [(text, text.split()[at], tag) for text in TEXTS for at, tag in ((1, "N"), (2, "V"))]
    pd.DataFrame(rows, columns=["text", "word", "label"]).to_csv("data.csv", index=False)
    study = study_of(models / family, target_column="word")
    examples = study.examples()
    assert len(examples) == 360
    assert examples.groupby("context")["split"].nunique().max() == 1
    expected = of_words(models / family, examples["context"], examples["text"])
    assert oracles.relative_error(np.asarray(study.vectors()), expected) < 1e-4

    scores = study.table("probes").query("metric == 'accuracy' and layer == 1")
    scores = scores.set_index("condition")["value"]
    assert (scores["word_identity"], scores["bag_of_words"]) == (1, 0.5)
    assert scores["task"] > 0.9 > 0.7 > scores["control"]
    assert "conflicting labels" not in set(study.table("warnings")["kind"])
    new = assert_predicts_as_the_study(study)
    assert list(new["target"]) == [word for _, word, _ in rows]


def test_without_its_target_column_the_same_file_is_warned_of(models):
    rows = [(text, tag) for text in TEXTS for tag in "NV"]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("data.csv", index=False)
    doubts = study_of(models / "bert").table("warnings")
    assert "180 texts or words have conflicting" in " ".join(doubts["message"])


def test_two_phrases_lie_side_by_side_in_the_order_of_their_columns(models):
    heads = [text.split()[1 + n % 2] for n, text in enumerate(TEXTS)]
    table_file("data.csv", text=TEXTS, a=["on day"] * 180, b=heads, label=["far", "near"] * 90)
    study = study_of(models / "bert", target_column=["a", "b"])
    texts = study.examples()["context"]
    words = [heads[TEXTS.index(text)] for text in texts]
    halves = [of_words(models / "bert", texts, own) for own in (["on day"] * 180, words)]
    assert oracles.relative_error(np.asarray(study.vectors()), np.concatenate(halves, 2)) < 1e-4
    assert "between_entities" in set(study.table("probes")["condition"])
    assert_predicts_as_the_study(study)


def test_a_label_that_overlap_gives_away_is_solved_by_that_baseline_alone(models):
    others = np.random.default_rng(0).permutation(TEXTS)
    seconds = [text if n % 2 else f"{others[n][:-3]}x" for n, text in enumerate(TEXTS)]
    seconds = [second.rpartition(" ")[0].partition(" on")[0] for second in seconds]
    same = [first.startswith(second) for first, second in zip(TEXTS, seconds, strict=True)]
    table_file("data.csv", premise=TEXTS, hypothesis=seconds, label=same)
    study = study_of(models / "bert", text_column="premise", second_text_column="hypothesis")
    scores = study.table("probes").query("metric == 'accuracy' and layer == 0")
    scores = scores.set_index("condition")["value"]
    assert scores["word_overlap"] == 1 > 0.8 > scores["second_text"]
    pairs = [tuple(text.split("\t")) for text in study.examples()["text"]]
    expected = oracles.one_at_a_time(models / "bert", pairs)["cls"]
    assert oracles.relative_error(np.asarray(study.vectors()), expected) < 1e-4
    assert list(assert_predicts_as_the_study(study, text_column="premise")["second"]) == seconds


@pytest.mark.filterwarnings("ignore")
def test_a_script_that_the_model_lacks_is_warned_of_everywhere(models, capsys):
    texts = [f"ᚠᚢᚦ ᚨᚱᚲ {n}" for n in range(60)]
    with pytest.warns(UserWarning, match="52% of the tokens are unknown"):
        api.embed(models / "bert", texts)
    table_file("data.csv", text=texts, label=["a", "b"] * 30)
    doubts = study_of(models / "bert").table("warnings")
    assert "52% of the tokens are unknown" in " ".join(doubts["message"])
    assert "52% of the tokens are unknown" in "".join(capsys.readouterr())


def test_unspaced_text_is_told_to_be_segmented(models, here):
    (here / "data.txt").write_text("".join(f"今天天气很好我们去公园散步{n}。\n" for n in range(40)))
    with pytest.raises(ValueError, match=r"no spaces between its words.*Segment it"):
        study_of(models / "bert", source="data.txt")
