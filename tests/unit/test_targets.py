"""Labels about one word, two phrases or a pair of texts, from the file to a prediction."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.commands.predict import write_predictions
from tests import oracles, tiny_models
from tests.in_process import run_study, table_file
from tests.study import ONE_PENALTY

pytestmark = pytest.mark.usefixtures("here")
ANY_PROBE = dict.fromkeys(("task", "corpus", "unit", "pooling", "kind", "layer"))
NOUNS = "baker king dog nurse pilot".split()
VERBS = "sleeps wrote sings ran".split()
TEXTS = [f"The {noun} {verb} on day {day}." for noun, verb, day in product(NOUNS, VERBS, range(9))]


def read_target(read, cell, text="She sat by the river bank, not the bankers.", **options):
    """Reads a table of one row, whose target is `cell`."""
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
    row = read_target(read, cell, target_as=target_as).iloc[0]
    assert row["target_span"] == span
    assert row["target"] == row["text"][slice(*span)]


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
        read_target(read, cell)


def test_a_guess_at_numbers_shows_the_word_that_it_gave(read):
    with pytest.warns(UserWarning, match="counted from 0, so the first target is 'sat'"):
        read_target(read, "1")
    assert read_target(read, "银行", "他去银行了")["target_span"][0] == (2, 4)


def test_targets_from_two_columns_of_offsets_from_a_pair_and_from_entity_marks(read):
    table = "text,other,start,end,word,label\nA river bank,The bank shut,2,7,bank,x\n"
    offsets = read("a.csv", table, target_column="start:end", target_as="characters")
    assert offsets["target"][0] == "river"
    pair = read("a.csv", table, target_column=["word", "word"], second_text_column="other").iloc[0]
    assert pair["target_span"] == (8, 12)
    assert pair["second_target_span"] == (17, 21)
    marked = '1\t"The <e1>big fire</e1> caused a <e2>fire</e2>."\nCause-Effect(e1,e2)\nComment:\n\n'
    row = read("TRAIN_FILE.TXT", marked, target_column=["e1", "e2"]).iloc[0]
    assert row["text"] == "The big fire caused a fire."
    assert row["target_span"] == (4, 12)
    assert row["second_target_span"] == (22, 26)


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_pairs_are_joined_as_the_tokenizer_joins_them(models, family):
    pairs = [("The baker slept.", "He was tired"), ("A dog ran", "It did not."), ("Yes", "No")]
    expected = oracles.one_at_a_time(models / family, pairs)
    first, second = zip(*pairs, strict=True)
    poolings = ["mean", "last"]
    if family not in (*tiny_models.CAUSAL, "t5"):
        poolings.append("cls")
    for pooling in poolings:
        vectors = api.embed(models / family, first, pooling, second=second)
        assert oracles.relative_error(np.asarray(vectors), expected[pooling]) < 1e-4
    with pytest.raises(ValueError, match="3 sentences and 2 partners"):
        api.embed(models / family, first, second=second[:2])


def run_tiny_study(model, **corpus_options):
    """Runs a study of one model, by default on `data.csv`."""
    return run_study(
        {
            "models": {"tiny": {"source": str(model)}},
            "embed.dtype": "float32",
            "corpora": {"main": {"source": "data.csv"} | corpus_options},
            **ONE_PENALTY,
        }
    )


def expected_word_vectors(model, texts, words):
    """Returns the mean of each word's subwords as (layers, words, width), by transformers alone."""
    vectors = []
    outputs = oracles.token_states(model, texts)
    for text, word, (encoding, states) in zip(texts, words, outputs, strict=True):
        start = text.index(word)
        tokens = {encoding.char_to_token(offset) for offset in range(start, start + len(word))}
        vectors.append(states[:, sorted(tokens - {None})].mean(1).numpy())
    return np.stack(vectors, 1)


def assert_predicts_as_the_study(study, **read_options):
    """Checks `layerscope predict` against the study's probe, and returns the table it wrote."""
    write_predictions(
        "tiny", study.folder / "data.csv", study.folder / "out.csv", read_options, "cpu", ANY_PROBE
    )
    predictions = pd.read_csv("out.csv")
    probe = study.probe()
    # The file's rows are in another order than the study's.
    probabilities = np.sort(predictions[f"p_{probe.classes[0]}"])
    expected = np.sort(probe.predict_proba(study.vectors())[0, :, 0])
    np.testing.assert_allclose(probabilities, expected, atol=2e-3)
    return predictions


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_two_targets_of_one_sentence_are_two_examples_in_one_split(models, family):
    rows = []
    for text in TEXTS:
        _, noun, verb, *_ = text.split()
        rows.append((text, noun, "N"))
        rows.append((text, verb, "V"))
    pd.DataFrame(rows, columns=["text", "word", "label"]).to_csv("data.csv", index=False)
    study = run_tiny_study(models / family, target_column="word")
    examples = study.examples()
    assert len(examples) == 360
    assert examples.groupby("context")["split"].nunique().max() == 1
    expected = expected_word_vectors(models / family, examples["context"], examples["text"])
    assert oracles.relative_error(np.asarray(study.vectors()), expected) < 1e-4

    scores = study.table("probes").query("metric == 'accuracy' and layer == 1")
    scores = scores.set_index("condition")["value"]
    assert scores["word_identity"] == 1
    assert scores["bag_of_words"] == 0.5
    assert scores["task"] > 0.9 > 0.7 > scores["control"]
    assert "conflicting labels" not in set(study.table("warnings")["kind"])
    predictions = assert_predicts_as_the_study(study)
    assert list(predictions["target"]) == [word for _, word, _ in rows]


def test_without_its_target_column_the_same_file_is_warned_of(models):
    rows = list(product(TEXTS, "NV"))
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("data.csv", index=False)
    doubts = run_tiny_study(models / "bert").table("warnings")
    assert "180 texts or words have conflicting" in " ".join(doubts["message"])


def test_two_phrases_lie_side_by_side_in_the_order_of_their_columns(models):
    heads = [text.split()[1 + n % 2] for n, text in enumerate(TEXTS)]
    table_file("data.csv", text=TEXTS, a=["on day"] * 180, b=heads, label=["far", "near"] * 90)
    study = run_tiny_study(models / "bert", target_column=["a", "b"])
    texts = study.examples()["context"]
    words = [heads[TEXTS.index(text)] for text in texts]
    first_half = expected_word_vectors(models / "bert", texts, ["on day"] * 180)
    second_half = expected_word_vectors(models / "bert", texts, words)
    expected = np.concatenate([first_half, second_half], axis=2)
    assert oracles.relative_error(np.asarray(study.vectors()), expected) < 1e-4
    assert "between_entities" in set(study.table("probes")["condition"])
    assert_predicts_as_the_study(study)


def test_a_label_that_overlap_gives_away_is_solved_by_that_baseline_alone(models):
    # Half of the second texts are the opening of their own first text, and half of a random one.
    shuffled = np.random.default_rng(0).permutation(TEXTS)
    seconds = []
    for index, text in enumerate(TEXTS):
        origin = text if index % 2 else str(shuffled[index])
        seconds.append(origin.partition(" on")[0])
    same = [first.startswith(second) for first, second in zip(TEXTS, seconds, strict=True)]
    table_file("data.csv", premise=TEXTS, hypothesis=seconds, label=same)
    study = run_tiny_study(models / "bert", text_column="premise", second_text_column="hypothesis")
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
    doubts = run_tiny_study(models / "bert").table("warnings")
    assert "52% of the tokens are unknown" in " ".join(doubts["message"])
    assert "52% of the tokens are unknown" in "".join(capsys.readouterr())


def test_unspaced_text_is_told_to_be_segmented(models, here):
    (here / "data.txt").write_text("".join(f"今天天气很好我们去公园散步{n}。\n" for n in range(40)))
    with pytest.raises(ValueError, match=r"no spaces between its words.*Segment it"):
        run_tiny_study(models / "bert", source="data.txt")
