"""What a layer adds beyond layer 0, or beyond the user's covariates."""

from pathlib import Path

import numpy as np
import pytest

from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.tasks.covariates import covariate_columns
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks
from tests.synthetic_results import ROWS

KNOWN, NEW = np.random.default_rng(0).normal(size=(2, len(ROWS)))
LABELS = KNOWN + NEW > 0


def holding(*signals, width=32):
    """Return a layer of noise for each signal, whose first four features hold it."""
    layers = np.random.default_rng(1).normal(size=(len(signals), len(ROWS), width))
    layers[..., :4] += 3 * np.array(signals)[..., None]
    return layers


def added(study, metric="accuracy"):
    """Tell for each layer whether it adds significantly to what is known."""
    tests = study.table("conditional").query("scope == 'layer' and metric == @metric")
    return list(tests["significant"] & (tests["difference"] > 0))


def test_a_layer_that_repeats_layer_0_adds_nothing(planted):
    planted.set_task("Sum", labels=LABELS)
    planted.add_vectors("a", holding(KNOWN, KNOWN, NEW), beyond_layer=0)
    assert added(planted) == added(planted, "information") == [False, False, True]
    page = planted.report(draws=200)
    assert "beyond layer 0" in page
    assert "Sum: at layer 2, the model adds " in page
    assert set(planted.table("best_layers")["baseline"]) <= {"majority", "length"}


@pytest.mark.parametrize("protocol", ["default", "paper"])
@pytest.mark.parametrize(
    "covariate", [KNOWN + 1e9, np.char.add("bin", (3 * KNOWN).round().astype(str))]
)
def test_a_layer_that_repeats_a_covariate_adds_nothing(planted, covariate, protocol):
    planted.set_task("Sum", labels=LABELS, covariate=covariate)
    planted.add_vectors("a", holding(KNOWN, NEW), protocol=protocol, seeds=1)
    assert added(planted) == [False, True]
    assert planted.table("conditional").query("metric == 'accuracy'")["alone"].min() > 0.7


def test_a_wide_layer_of_noise_does_not_drown_the_covariate(planted):
    planted.set_task("Sum", labels=KNOWN + NEW, covariate=KNOWN, kind="regression")
    page = planted.add_vectors("a", holding(0 * NEW, KNOWN, width=400)).report(draws=200)
    assert planted.table("conditional")["difference"].abs().max() < 0.03
    assert "is not shown to add anything" in page
    assert set(planted.table("best_layers")["baseline"]) == {"only_covariates"}


def test_a_layer_that_the_model_lacks_is_refused(planted):
    with pytest.raises(ValueError, match="beyond_layer: this model's dump has layers 0, 1"):
        planted.add("a", [0, 1], beyond_layer=2)


def read_text(text, **options):
    """Read the text as a CSV file."""
    Path("a.csv").write_text(text)
    sentences, info = read_source(Path("a.csv"), ReadOptions(**options))
    return list(sentences), info


def test_covariate_columns_are_given_and_never_predicted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"s {n},{n % 2},{n / 4 if n else ''},{'abc'[n % 3]}" for n in range(60)]
    table = "\n".join(["text,grade,Age,genre", *rows])
    sentences, info = read_text(table, covariate_columns=["age", "genre"], empty_labels="skip")
    (task,) = sentence_tasks(sentences, info, TaskSettings()).tasks
    age, genre = (
        values.to_numpy(zero_copy_only=False) for _, values in covariate_columns(task, info)
    )
    numbers = np.array([int(example.text[2:]) for example in task.examples])
    assert task.name == "grade"
    np.testing.assert_array_equal(age, np.where(numbers, numbers / 4, np.nan))
    assert list(genre) == ["abc"[n % 3] for n in numbers]
    for options, cause in (
        ({"covariate_columns": "genr"}, "Did you mean 'genre'"),
        ({"covariate_columns": "genre", "label_columns": "genre"}, "under both"),
    ):
        with pytest.raises(ValueError, match=cause):
            read_text(table, **options)

    rows = [f"{n // 3},w{n},{n / 7},{n / 2}" for n in range(180)]
    sentences, info = read_text(
        "\n".join(["sentence_id,word,TRT,freq", *rows]), covariate_columns="freq"
    )
    settings = WordSettings(structural=False)
    (task,) = word_tasks(choose_sentences(sentences, settings), settings, info).tasks
    assert all(
        7 * float(e.label) == pytest.approx(2 * float(e.covariates[0])) for e in task.examples
    )


def test_a_layer_does_not_win_by_holding_a_rating_as_a_number(planted):
    rating = ROWS % 19
    planted.set_task("Rated", (850, 50, 100), rating + 6 * NEW, covariate=rating, kind="regression")
    tests = planted.add_vectors("a", holding(rating, rating, width=4)).table("conditional")
    assert not (tests["significant"] & (tests["difference"] > 0)).any()
