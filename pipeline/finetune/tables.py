"""A tuned model's test predictions, beside those of the mean and of length alone."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.evaluation import baselines
from pipeline.evaluation.splits import Splits
from pipeline.evaluation.stored import Predictions, Run
from pipeline.finetune.examples import TrainingData


def target_tables(
    data: TrainingData,
    target: int,
    rounds: list[Splits[NDArray]],
    predictions: dict[int, list[NDArray]],
) -> Predictions:
    """`predictions` holds, by seed and round, a value for each test sentence or word."""
    classes, by_word = data.targets[target].classes, data.targets[target].unit == "word"
    sizes = np.array([len(row) for row in data.values[target]])
    starts, gold = np.cumsum(sizes) - sizes, np.concatenate(data.values[target])
    known = ~np.isnan(gold)
    texts = np.array(
        [text for s in data.sentences for text in (s.words if by_word else [s.text])], object
    )
    lengths = np.array(
        [len(text) for text in texts] if by_word else [len(s.words) for s in data.sentences]
    )

    def units(sentences: NDArray) -> NDArray:
        return np.concatenate(
            [np.arange(starts[row], starts[row] + sizes[row]) for row in sentences]
        )

    every = [Splits(*map(units, rows)) for rows in rounds]
    labelled = [Splits(*(part[known[part]] for part in rows)) for rows in every]
    tested = np.concatenate([rows.test for rows in labelled])
    scored = known[np.concatenate([rows.test for rows in every])]
    labels = np.nan_to_num(gold).astype(int if classes else float)

    runs = [Run("tuned", "task", 0, seed) for seed in predictions]
    answers = [np.concatenate(parts)[scored] for parts in predictions.values()]
    runs += [Run("tuned", "majority" if classes else "mean"), Run("tuned", "length")]
    answers.append(
        np.concatenate([baselines.majority(labels, rows, not classes) for rows in labelled])
    )
    answers.append(
        np.concatenate(
            [baselines.by_length(lengths, labels, rows, not classes) for rows in labelled]
        )
    )

    columns = {"gold": np.tile(labels[tested], len(runs)), "predicted": np.concatenate(answers)}
    if classes:
        columns = {
            key: pd.Categorical.from_codes(codes.astype(int), classes)
            for key, codes in columns.items()
        }
    sentence_of = np.repeat(np.arange(len(sizes)), sizes)
    examples = pd.DataFrame(
        {"example": tested, "sentence": sentence_of[tested], "text": texts[tested]}
    )
    return Predictions.of(
        runs, examples, columns | {"bits": np.full(len(runs) * len(tested), np.nan)}
    )
