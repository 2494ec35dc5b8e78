"""`layerscope predict` splits new text into words as the training text was split."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.commands.predict import write_predictions
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.word_splitting import apply_splitting, learn_splitting
from tests.in_process import run_stage, run_study, write_params

TEXT = "We don't see (north-west) Iran."
STYLES = {
    "at spaces": TEXT.split(),
    "punctuation": "We don't see ( north-west ) Iran .".split(),
    "treebank": "We do n't see ( north - west ) Iran .".split(),
}


def predict(model, file):
    """Runs `layerscope predict` on a file, and returns the table that it wrote."""
    write_predictions(model, Path(file), Path("out.csv"), {}, "cpu", {"layer": None})
    return pd.read_csv("out.csv", dtype={"word": str})


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.slow
def test_a_probe_and_a_tuned_model_get_the_words_that_they_were_trained_on(style, models, here):
    words = STYLES[style]
    tags = ["xy"[index % 2] for index in range(len(words) + 1)]
    rows = [{"tokens": [str(number), *words], "tags": tags} for number in range(60)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    changes = {
        "models": {"m": {"source": str(models / "gpt2")}},
        "tasks.build": "none",
        "corpora": {"a": {"source": "a.jsonl"}},
        "probe.baselines": [],
    }
    study = run_study(changes | {"words.models": ["m"], "words.structural": False})
    Path("new.txt").write_text(TEXT)
    predictions = predict("m", "new.txt")
    assert predictions["word"].tolist() == words
    probe = study.probe().at(study.probe().chosen_layer)
    expected = probe.predict_proba(api.embed_words(models / "gpt2", [words]))[0]
    np.testing.assert_allclose(predictions[["p_x", "p_y"]], expected, atol=1e-4)

    Path("given.jsonl").write_text(json.dumps({"tokens": ["See", "U.S.", "Iran."]}))
    assert predict("m", "given.jsonl")["word"].tolist() == ["See", "U.S.", "Iran."]

    tuning = {"tuned": {"base": "m", "source": "a.jsonl", "epochs": 1, "seeds": [0]}}
    write_params(changes | {"finetune": tuning})
    run_stage("finetune", "tuned")
    assert predict("tuned", "new.txt")["word"].tolist() == words


def test_a_treebanks_text_keeps_its_own_spacing():
    trained = Sentence(
        "l'eau coule.", ["l'", "eau", "coule", "."], [(0, 2), (2, 5), (6, 11), (11, 12)]
    )
    sentence = apply_splitting(Sentence.from_text("L'air, dit-il..."), learn_splitting([trained]))
    assert sentence.text == "L'air, dit-il..."
    assert sentence.words == ["L'", "air", ",", "dit-il", "..."]
    assert [sentence.text[start:end] for start, end in sentence.spans] == sentence.words


def test_an_abbreviation_keeps_its_full_stop():
    trained = [Sentence.from_words(text.split()) for text in ("Dr. No said no .", "Yes , no .")]
    sentence = apply_splitting(
        Sentence.from_text("Dr. Who (U.S.) said no."), learn_splitting(trained)
    )
    assert sentence.words == ["Dr.", "Who", "(", "U.S.", ")", "said", "no", "."]
