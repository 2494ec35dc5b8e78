"""Vectors computed elsewhere, in place of a model."""

import numpy as np
import pytest

from pipeline import api
from tests.in_process import page, run_study, table_file
from tests.study import PROBES_ALONE

pytestmark = pytest.mark.usefixtures("here")
ROWS = 120
TEXTS = [f"Text number {n}" for n in range(ROWS)]
LABELS = np.arange(ROWS) % 2
STACK = np.random.default_rng(0).normal(size=(3, ROWS, 5)).astype(np.float16)
STACK[2] += 4 * LABELS[:, None]


def study_of(arrays, rows="data.csv", changes=None, **corpus):
    models = {}
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
        models[name] = {"source": f"{name}.npy", "rows": rows}
    corpora = {"main": {"source": "data.csv"} | corpus}
    return run_study(PROBES_ALONE | {"models": models, "corpora": corpora} | (changes or {}))


def test_any_layout_and_order_of_rows_gives_each_text_its_own_vector():
    table_file("data.csv", text=TEXTS, label=LABELS)
    rows, stack = table_file("rows.csv", text=TEXTS[::-1]), STACK[:, ::-1]
    arrays = {"layers": stack, "rows_first": stack.swapaxes(0, 1).astype(float), "one": stack[2]}
    mlp = {"probe.mlp": True, "probe.seeds": 1, "probe.training": {"width": 8, "max_epochs": 3}}
    study = study_of(arrays, rows, {"similarity.measures": ["cka"]} | mlp)
    order = [TEXTS.index(text) for text in study.examples(model="one")["text"]]
    for name, wanted in (("layers", STACK), ("rows_first", STACK), ("one", STACK[2:])):
        np.testing.assert_array_equal(study.vectors(model=name), wanted[:, order])
    best = study.table("best_layers").query("probe == 'linear'").set_index("model")
    assert best["layer"].to_dict() == {"layers": 2, "one": 0, "rows_first": 2}
    cells = study.table("similarity").query("condition == 'observed' and measure == 'cka'")
    cell = cells.query("model_a == 'layers' and layer_a == 1 and model_b == 'one'")
    assert cell["value"].item() == pytest.approx(api.cka(STACK[1], STACK[2]), abs=1e-6)
    assert "computed elsewhere" in page()


def test_a_signal_that_float16_would_round_away_is_kept():
    table_file("data.csv", text=TEXTS, label=LABELS)
    wide = STACK[2].astype(float)
    study = study_of({"offset": wide * 0.01 + 1000, "tiny": wide * 1e-9})
    assert list(study.table("best_layers")["value"]) == [1, 1]
    assert "Models ran in" not in page()


def test_word_vectors_serve_words_and_their_means_serve_sentences():
    words = [word for text in TEXTS for word in text.split()]
    vectors = np.random.default_rng(0).normal(size=(len(words), 4)).astype(np.float32)
    table_file("data.csv", text=TEXTS, label=LABELS, target=[t[5:] for t in TEXTS])
    for options, first in (({}, 0), ({"target_column": "target"}, 1)):
        changes = {"embed.dtype": "float32"}
        study = study_of({"mine": vectors}, changes=changes, label_columns="label", **options)
        order = [int(text.split()[-1]) for text in study.examples()["text"]]
        means = vectors.reshape(ROWS, 3, 4)[order, first:].mean(1)
        np.testing.assert_allclose(study.vectors()[0], means, atol=1e-6)


def test_a_vector_of_a_target_needs_the_target_s_column():
    texts = [f"Left{n // 2} right" for n in range(ROWS)]
    table_file(
        "data.csv",
        text=texts,
        label=LABELS,
        word=[t.split()[y] for t, y in zip(texts, LABELS, strict=True)],
    )
    with pytest.raises(ValueError, match="rows 0 and 1 have one text but different vectors"):
        study_of({"mine": STACK}, label_columns="label")
    study = study_of({"mine": STACK}, label_columns="label", target_column="word")
    assert study.table("best_layers")["value"].item() == 1


@pytest.mark.parametrize(
    ("array", "texts", "message"),
    [
        (STACK[:, 1:], TEXTS, r"shape \(3, 119, 5\), and rows.csv has 120 rows"),
        (STACK[:, 1:], TEXTS[1:], "No given vector is of 'Text number 0'"),
        (np.where(np.arange(ROWS)[:, None] == 7, np.nan, STACK), TEXTS, "row 7 holds NaN"),
        (STACK[0, :, 0], TEXTS, r"must be \(rows, width\)"),
        (np.array([{"a": 1}]), TEXTS, "not a whole array of numbers"),
    ],
)
def test_bad_vectors_are_refused(array, texts, message):
    table_file("data.csv", text=TEXTS, label=LABELS)
    with pytest.raises(ValueError, match=message):
        study_of({"mine": array}, table_file("rows.csv", text=texts))


def test_fine_tuning_refuses_a_second_text_that_it_would_ignore():
    table_file("data.csv", text=TEXTS, label=LABELS)
    tuning = {"tuned": {"base": "mine", "source": "data.csv", "second_text_column": "text"}}
    with pytest.raises(ValueError, match="second_text_column: it is for probes"):
        study_of({"mine": STACK}, changes={"finetune": tuning})


def test_what_needs_a_model_refuses_vectors():
    table_file("data.csv", text=TEXTS, label=LABELS)
    tuning = {"finetune": {"tuned": {"base": "mine", "source": "data.csv"}}}
    with pytest.raises(ValueError, match="'mine' is given vectors, and this needs a model"):
        study_of({"mine": STACK}, changes=tuning)
