"""A study's scores, which the report shows."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.analyses.probing.stored import ALONE, BESIDE, COVARIATES
from pipeline.store.folder import fresh
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

if TYPE_CHECKING:
    import pandas as pd

# By the kind of task.
MAIN_METRIC = {
    "classification": "accuracy",
    "regression": "r2",
    "distance": "uuas",
    "depth": "root_accuracy",
}
# The metric of word prediction, in which more is worse.
LOSS = "bits_per_token"
# Between the words of a sentence in trees.csv.
WORD_SEPARATOR = " | "
# A corrected p below this gives a verdict.
ALPHA = 0.05
# What the findings, the warnings and the API say of a score below chance.
LEAK = (
    "The answers are wrong more often than guesses would be, on average over layers. That is a "
    "sign of a leak: similar texts with different labels may lie on both sides of the split."
)

Tables = dict[str, "pd.DataFrame"]


def is_baseline(condition: str) -> bool:
    """Whether this condition of a task uses no model."""
    of_a_model = condition.startswith((ALONE, BESIDE)) and condition != ALONE + COVARIATES
    return not of_a_model and condition not in ("task", "control", "random_weights")


def overall(comparisons: "pd.DataFrame") -> "pd.DataFrame":
    """A row a task and pair: the mean over layers, or where there is none, at the chosen ones."""
    pair = "comparison corpus unit task model_a pooling_a model_b pooling_b".split()
    return comparisons[comparisons["scope"] != "layer"].drop_duplicates(pair, keep="last")


class ScoresManifest(Record):
    draws: int
    headlines: dict[str, dict[str, dict[str, float]]]
    """metrics.json."""
    tables: list[str]


SCORES_FOLDER = DERIVED / "scores"
SCORES = Format("scores", 1, ScoresManifest)


def write_scores(folder: Path, manifest: ScoresManifest, tables: Tables) -> None:
    for name, table in tables.items():
        table.to_parquet(fresh(folder / f"{name}.parquet"), index=False, compression="zstd")
    SCORES.write(folder, manifest)
