"""Draws a few test examples of a tested corpus, with the answers of other corpora's probes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pipeline.stats.stored import Predictions

_EXAMPLES_PER_TASK = 6


class AnsweredExample(NamedTuple):
    """The last columns of the table `transfer_examples`."""

    example: int
    """Its position in the tested task."""
    text: str
    label: str
    predicted: str


def draw_examples(tables: Predictions) -> list[int]:
    """Draws a few examples, with the labels taking turns and no regard to how the probe did."""
    examples = tables.examples.assign(label=tables.gold.to_numpy())
    shuffled = examples.sample(frac=1, random_state=0)
    turns = shuffled.groupby("label").cumcount().to_numpy()
    drawn = shuffled.iloc[np.argsort(turns, kind="stable")[:_EXAMPLES_PER_TASK]]
    return list(drawn.sort_values("label", kind="stable")["example"])


def answered_examples(tables: Predictions, drawn: list[int]) -> list[AnsweredExample]:
    """Gives the linear probe's answers to the `drawn` examples, at the layer that it chose.

    An example is missing if the probe was fitted on its text or group, and so was not tested on it.
    """
    examples, runs, predictions = tables
    linear_runs = runs[runs["probe"] == runs["probe"].iloc[0]]
    # Only the runs at the chosen layer have a score of 1, and the first seed's comes first.
    run = linear_runs["dev_score"].idxmax()
    positions = pd.Index(examples["example"]).get_indexer(drawn)
    positions = positions[positions >= 0]
    answers = predictions.iloc[run * len(examples) + positions]
    # An example that points at words is shown in the passage around them.
    texts = examples["passage" if "passage" in examples else "text"]
    columns = (
        examples["example"].iloc[positions],
        texts.iloc[positions],
        _written(answers.filter(regex="^gold")),
        _written(answers.filter(regex="^predicted")),
    )
    return [AnsweredExample(*row) for row in zip(*columns, strict=True)]


def _written(labels: pd.DataFrame) -> list[str]:
    """Writes each row's class or number. A joint label has a number in each of several columns."""
    texts = []
    for row in labels.to_numpy():
        texts.append(", ".join(part if isinstance(part, str) else f"{part:.6g}" for part in row))
    return texts
