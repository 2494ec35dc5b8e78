"""The stored tables of a tuned model: its test predictions, beside those of every baseline.

Training splits whole sentences. These tables have a row for each value of a target, which is a
sentence's or a word's, and leave out the values whose label is missing.
"""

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
    """Fit one target's baselines, and tabulate their predictions with the tuned model's.

    Args:
        data: The sentences and their labels.
        target: The index of the target.
        rounds: For each fold, or for the one split, the sentences of train, dev and test.
        predictions: By seed and then by round, a prediction for each test sentence or word.
        language: The language of the baselines' word frequencies, if it is known.
    """
    classes = data.targets[target].classes
    values = np.concatenate(data.values[target])
    has_label = ~np.isnan(values)
    labels = np.nan_to_num(values).astype(int if classes else float)
    labelled_rounds = []
    test_rows = []
    for sentence_splits in rounds:
        train, dev, test = (value_indices(data, target, sentences) for sentences in sentence_splits)
        test_rows.append(test)
        labelled_rounds.append(
            Splits(train[has_label[train]], dev[has_label[dev]], test[has_label[test]])
        )

    answers = []
    is_scored = has_label[np.concatenate(test_rows)]
    for seed, parts in predictions.items():
        answers.append(
            Answers.from_outputs(Run("tuned", "task", 0, seed), np.concatenate(parts)[is_scored])
        )

    table = pd.DataFrame(_describe_examples(data, by_word=data.targets[target].unit == "word"))
    metric = "accuracy"
    if classes and is_skewed(labels[labelled_rounds[0].train]):
        metric = "macro_f1"
    baselines = baseline_answers(
        table, _BASELINES, language, labels, labelled_rounds, classes, metric
    )
    for name, outputs in baselines:
        answers.append(Answers.from_outputs(Run("tuned", name), outputs))

    examples = tested_examples(table, [splits.test for splits in labelled_rounds])
    gold_by_run = [labels[examples["example"]]] * len(answers)
    tables = Predictions.from_answers(answers, gold_by_run, examples, classes)
    return tables._replace(predictions=tables.predictions.astype({"bits": float}))


def value_indices(data: TrainingData, target: int, sentences: NDArray) -> NDArray:
    """Return the indices of these sentences' values, among all values of a target in a row."""
    sizes = np.array([len(row) for row in data.values[target]])
    starts = np.cumsum(sizes) - sizes
    return np.concatenate([np.arange(starts[row], starts[row] + sizes[row]) for row in sentences])


def _describe_examples(data: TrainingData, by_word: bool) -> Iterator[dict[str, object]]:
    """Yield what the baselines may know of each sentence, or of each word."""
    groups = pd.factorize(data.groups)[0]
    for number, sentence in enumerate(data.sentences):
        shared = {"sentence": number, "group": groups[number], "digest": text_digest(sentence.text)}
        if by_word:
            for position, word in enumerate(sentence.words):
                place = WordPlace.from_range(sentence.words, position, position + 1)._asdict()
                yield shared | place | {"text": word, "form": word, "length": len(word)}
        else:
            yield shared | {"text": sentence.text, "length": len(sentence.words)}


def seen_table(data: TrainingData, rows: Splits[NDArray]) -> pd.DataFrame:
    """List the digests of the sentences that shaped the checkpoint: those of train and of dev.

    Dev counts because it chose which weights were saved.
    """
    digests = {text_digest(data.sentences[row].text) for row in (*rows.train, *rows.dev)}
    return pd.DataFrame({"digest": sorted(digests)})
