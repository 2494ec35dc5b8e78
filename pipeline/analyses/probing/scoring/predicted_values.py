"""Makes predictions.csv: a regression's true and predicted values, for a sample of test examples.

They are those of the plain probe's first seed, at the layer that each example's fold chose.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pipeline.analyses.probing.scoring.answers import rounded_answers
from pipeline.analyses.probing.scoring.probed import Keys, Probed
from pipeline.analyses.probing.stored import MAX_PREDICTIONS

_COLUMNS = [*Keys._fields, "layer", "example", "column", "gold", "predicted"]


def predicted_values(probed: Probed) -> pd.DataFrame:
    """Make a row for each sampled example of a regression, and each column of its label."""
    examples = probed.tables.examples
    # The sample goes by a hash of each example's row in the dump. So it has no regard to labels or
    # answers, and all models show the same examples.
    hashes = pd.util.hash_array(examples["row"].to_numpy())
    sample = np.sort(np.argsort(hashes, kind="stable")[:MAX_PREDICTIONS])
    gold = probed.gold_values[sample]
    predicted = probed.chosen_values(probed.plain_probe)[0, sample]
    shared = probed.keys._asdict() | {
        "layer": probed.example_layers(probed.plain_probe)[sample],
        "example": examples["example"].to_numpy()[sample],
    }
    parts = []
    for index, column in enumerate(probed.label_columns):
        values = {"gold": gold[:, index], "predicted": rounded_answers(predicted[:, index])}
        parts.append(pd.DataFrame(shared | {"column": column} | values))
    return pd.concat(parts)


def prediction_table(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join the `predicted_values` of all tasks and models."""
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_COLUMNS)
