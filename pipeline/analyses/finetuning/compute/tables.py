"""A tuned model's test predictions, beside those of every baseline."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.finetuning.compute.examples import TrainingData
from pipeline.stats.baselines.cues import baseline_answers
from pipeline.stats.splitting.splits import Splits
from pipeline.stats.splitting.vetting import is_skewed
from pipeline.stats.stored import (
    Answers,
    Predictions,
    Run,
    WordPlace,
    tested_examples,
    text_digest,
)

_BASELINES = ("majority", "length", "lexical", "surface")


def target_tables(
    data: TrainingData,
    target: int,
    rounds: list[Splits[NDArray]],
    predictions: dict[int, list[NDArray]],
    language: str | None,
) -> Predictions:
    """`predictions` holds, by seed and round, a value for each test sentence or word."""
    classes, by_word = data.targets[target].classes, data.targets[target].unit == "word"
    gold = np.concatenate(data.values[target])
    known = ~np.isnan(gold)
    every = [Splits(*(units_of(data, target, part) for part in rows)) for rows in rounds]
    labelled = [Splits(*(part[known[part]] for part in rows)) for rows in every]
    scored = known[np.concatenate([rows.test for rows in every])]
    labels = np.nan_to_num(gold).astype(int if classes else float)
    table = pd.DataFrame(_examples(data, by_word))

    answers = [
        Answers.of(Run("tuned", "task", 0, seed), np.concatenate(parts)[scored])
        for seed, parts in predictions.items()
    ]
    cues, metric = (table, _BASELINES, language), "accuracy"
    if classes and is_skewed(labels[labelled[0].train]):
        metric = "macro_f1"
    for name, outputs in baseline_answers(*cues, labels, labelled, classes, metric):
        answers.append(Answers.of(Run("tuned", name), outputs))
    examples = tested_examples(table, [rows.test for rows in labelled])
    tested = [labels[examples["example"]]] * len(answers)
    tables = Predictions.of_answers(answers, tested, examples, classes)
    return tables._replace(predictions=tables.predictions.astype({"bits": float}))


def units_of(data: TrainingData, target: int, sentences: NDArray) -> NDArray:
    """The numbers of these sentences' values among all of a target's: one each, or one a word."""
    sizes = np.array([len(row) for row in data.values[target]])
    starts = np.cumsum(sizes) - sizes
    return np.concatenate([np.arange(starts[row], starts[row] + sizes[row]) for row in sentences])


def _examples(data: TrainingData, by_word: bool) -> Iterator[dict[str, object]]:
    groups = pd.factorize(data.groups)[0]
    for number, sentence in enumerate(data.sentences):
        shared = {"sentence": number, "group": groups[number], "digest": text_digest(sentence.text)}
        if not by_word:
            yield shared | {"text": sentence.text, "length": len(sentence.words)}
            continue
        for at, word in enumerate(sentence.words):
            place = WordPlace.of(sentence.words, at, at + 1)._asdict()
            yield shared | place | {"text": word, "form": word, "length": len(word)}


def seen_table(data: TrainingData, rows: Splits[NDArray]) -> pd.DataFrame:
    """The sentences that shaped the checkpoint: dev chose its weights too."""
    seen = {text_digest(data.sentences[row].text) for row in (*rows.train, *rows.dev)}
    return pd.DataFrame({"digest": sorted(seen)})
