"""Makes the tables of single answers: examples.csv, confusion.csv and errors.csv.

The answers are those of the plain probe's first seed, at the layer that each example's fold chose.
Trees have a table of their own, which `arcs.py` makes.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.scoring.probed import Probed
from pipeline.analyses.probing.stored import TREE_KINDS
from pipeline.store.joint_label import join_numbers
from pipeline.store.scores import Tables

_MAX_ERRORS = 1000
_EXAMPLES_PER_TASK = 6
_KEYS = ["model", "corpus", "task", "unit", "site", "pooling"]
_COLUMNS = {
    "examples": ["corpus", "unit", "task", "label", "text"],
    "confusion": [*_KEYS, "gold", "predicted", "examples"],
    "errors": [*_KEYS, "layer", "example", "gold", "predicted", "gold_probability", "text"],
}
# One task has classes in these columns and another has numbers, so both are stored as text.
_LABEL_COLUMNS = ("label", "gold", "predicted")


def answer_tables(group: list[Probed]) -> Tables:
    """Make those of the three tables that suit one task, given every model's results for it."""
    kind = group[0].task.kind
    if kind in TREE_KINDS:
        return {}
    answers = [_answers(probed) for probed in group]
    tables = {
        "examples": _sample_examples(answers[0]),
        "errors": pd.concat([_worst_errors(model_answers) for model_answers in answers]),
    }
    if kind == "classification":
        counts = pd.concat(answers).groupby([*_KEYS, "gold", "predicted"], sort=False).size()
        tables["confusion"] = counts.reset_index(name="examples")

    for name, table in tables.items():
        text_types = {column: "str" for column in _COLUMNS[name] if column in _LABEL_COLUMNS}
        tables[name] = table[_COLUMNS[name]].astype(text_types)
    return tables


def join_answer_tables(by_task: Sequence[Tables]) -> Tables:
    """Join the `answer_tables` of all tasks. A table that no task has is empty."""
    joined = {}
    for name, columns in _COLUMNS.items():
        parts = [tables[name] for tables in by_task if name in tables]
        if parts:
            joined[name] = pd.concat(parts, ignore_index=True)
        else:
            joined[name] = pd.DataFrame(columns=columns)
    return joined


def _answers(probed: Probed) -> pd.DataFrame:
    """Make a row for each test example. Its `loss` says how bad the answer is."""
    examples = probed.tables.examples
    if probed.task.kind == "regression":
        gold_values = probed.gold_values
        predicted_values = probed.chosen_values(probed.plain_probe)[0]
        # Errors are measured in each column's spread, so that no column's units decide the order.
        spreads = gold_values.std(0)
        loss = np.square((gold_values - predicted_values) / np.where(spreads, spreads, 1)).sum(1)
        gold = label_texts(gold_values)
        predicted = label_texts(rounded_answers(predicted_values))
        gold_probability = np.nan
    else:
        predictions = probed.tables.predictions.iloc[probed.chosen_rows(probed.plain_probe)[0]]
        gold = predictions["gold"].to_numpy(str)
        predicted = predictions["predicted"].to_numpy(str)
        loss = predictions["bits"].to_numpy(float)
        gold_probability = np.exp2(-loss)

    # An example that points at words is shown in the passage around them.
    texts = examples["passage" if "passage" in examples else "text"]
    columns = {
        "layer": probed.example_layers(probed.plain_probe),
        "example": examples["example"].to_numpy(),
        "text": texts.reset_index(drop=True),
        "gold": gold,
        "predicted": predicted,
        "gold_probability": gold_probability,
        "loss": loss,
    }
    return pd.DataFrame(probed.keys._asdict() | columns)


def rounded_answers(values: NDArray) -> NDArray:
    """Round a regression's answers to the digits that float32 gives. A label keeps all its own."""
    rounded = [float(f"{value:.6g}") for value in values.ravel()]
    return np.reshape(rounded, values.shape)


def label_texts(values: NDArray) -> NDArray:
    """Prepare values (examples,) or (examples, columns) for one column of a table.

    A joint label's become text. Single numbers stay numbers, so that they sort as such.
    """
    if values.ndim == 2 and values.shape[1] > 1:
        return np.array([join_numbers(row) for row in values])
    return values.ravel()


def _worst_errors(answers: pd.DataFrame) -> pd.DataFrame:
    """Select the wrong answers with the greatest loss, beginning with the worst."""
    wrong = answers[answers["gold"] != answers["predicted"]]
    return wrong.sort_values("loss", ascending=False, kind="stable").head(_MAX_ERRORS)


def _sample_examples(answers: pd.DataFrame) -> pd.DataFrame:
    """Draw a few examples, with the labels taking turns and no regard to how the probe did."""
    shuffled = answers.sample(frac=1, random_state=0).rename(columns={"gold": "label"})
    turns = shuffled.groupby("label").cumcount().to_numpy()
    first_rows = np.argsort(turns, kind="stable")[:_EXAMPLES_PER_TASK]
    return shuffled.iloc[first_rows].sort_values("label")
