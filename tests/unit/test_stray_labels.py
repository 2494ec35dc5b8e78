"""A label far from all others is named wherever numbers are learned, and skewed data is not."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.analyses.finetuning.compute.examples import training_data
from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.analyses.registry import presenters
from pipeline.commands.check import check_sources
from pipeline.corpora.sentence import Sentence
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer
from pipeline.models.tokenizing import Frame
from pipeline.report.presenter import publishable_tables
from pipeline.stats.splitting.strays import stray_rows, stray_warning

SKEWED = {
    "reading times": lambda random: random.lognormal(5.5, 0.5, 500),
    "skipped words": lambda random: random.lognormal(5, 0.7, 500) * (random.random(500) < 0.3),
    "rare counts": lambda random: random.poisson(0.2, 500),
    "bursty counts": lambda random: random.negative_binomial(0.2, 0.05, 500),
    "log-normal": lambda random: random.lognormal(0, 2, 500),
    "populations": lambda random: 1000 * (1 + random.pareto(1, 500)),
}
# Ratings from 1 to 7, one of which is a code for a missing value.
LABELS = np.random.default_rng(0).uniform(1, 7, 100).round(2)
LABELS[17] = 99
TEXTS = [f"text {'abcdefghij'[n // 10]} {'klmnopqrst'[n % 10]}" for n in range(100)]
WARNING_EXCERPT = "'99', where all others lie from 1.02 to 6.98"


@pytest.mark.parametrize("kind", SKEWED)
def test_skewed_labels_are_not_strays(kind):
    random = np.random.default_rng(0)
    alarms = [len(stray_rows(SKEWED[kind](random))) > 0 for _ in range(200)]
    # Only a power law comes near the test's rate of false alarms.
    max_rate = 0.05 if kind == "populations" else 0.01
    assert np.mean(alarms) <= max_rate


@pytest.mark.parametrize("codes", [[99], [-99], [99] * 6, [999, 99]])
def test_codes_among_small_numbers_are_strays(codes):
    random = np.random.default_rng(0)
    for values in (random.normal(size=500), random.poisson(3, 500), random.integers(1, 6, 500)):
        values[: len(codes)] = codes
        assert list(stray_rows(values)) == list(range(len(codes)))


@pytest.mark.parametrize("values", [[], [1.0], [2.0] * 50, [0.0] * 50 + [1.0]])
def test_too_few_values_have_no_strays(values):
    assert stray_warning(np.array(values), TEXTS) is None


def test_the_api_names_a_stray():
    vectors = np.random.default_rng(0).normal(size=(1, 100, 3))
    message = f"{WARNING_EXCERPT}. The farthest belongs to the example '17'"
    with pytest.warns(UserWarning, match=message):
        api.fit_probe(vectors, LABELS)


def test_check_names_a_stray(here, capsys):
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv("rated.csv", index=False)
    check_sources([here / "rated.csv"], {})
    assert WARNING_EXCERPT in " ".join(capsys.readouterr().out.split())


def test_tuning_names_a_stray_and_its_target(models):
    rows = zip(TEXTS, LABELS, strict=True)
    sentences = [Sentence.from_text(text, labels={"y": str(label)}) for text, label in rows]
    tokenizer = copy_backend_tokenizer(Checkpoint.find(str(models / "bert")).tokenizer)
    settings = FinetuneSettings(base="b", source="s", targets="y")
    data = training_data(sentences, tokenizer, Frame([], [], 64), settings)
    assert any(text.startswith("y: Stray") and WARNING_EXCERPT in text for text in data.warnings)


class EmptyPrivateStudy:
    """This stands in for a private study in which no analysis has results."""

    private = True

    def __getitem__(self, results):
        return {}


@pytest.mark.parametrize("kind", ["stray labels", "fine-tuning", "surprisal"])
def test_a_private_report_withholds_the_stray(kind):
    message = stray_warning(LABELS, TEXTS)
    assert TEXTS[17] in message
    tables = defaultdict(lambda: pd.DataFrame(columns=["text", "marks", "run", "region"]))
    tables["warnings"] = pd.DataFrame({"kind": [kind], "task": "y", "message": message})
    published = publishable_tables(EmptyPrivateStudy(), tables, presenters())
    (shown,) = published["warnings"]["message"]
    assert "99" not in shown
    assert TEXTS[17] not in shown
