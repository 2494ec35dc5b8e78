"""Turns a task's covariates into columns of numbers or of classes, for conditional probing."""

from collections.abc import Iterator

import pyarrow as pa

from pipeline.corpora.labels import is_number, is_regression
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.tasks.stored import CLASS_COVARIATE, NUMBER_COVARIATE
from pipeline.tasks.task import Task

# Each class becomes a feature of the probe, so their number is limited.
MAX_CLASSES = 1000


def covariate_columns(task: Task, corpus: CorpusInfo) -> Iterator[tuple[str, pa.Array]]:
    """Yield the name and the values of each column that holds a covariate.

    Numbers are told from classes by the same rule as for labels, except that a covariate of a few
    whole numbers gets both columns. As classes alone it would be harder to learn from, and a layer
    that only repeats the number would seem to add something.

    Raises:
        InputError: If a covariate has more than `MAX_CLASSES` classes.
    """
    for index, name in enumerate(task.covariates):
        values = [example.covariates[index] or None for example in task.examples]
        distinct_values = {value for value in values if value}
        if not distinct_values:
            continue

        if name not in corpus.classification and all(map(is_number, distinct_values)):
            numbers = [float(value or "nan") for value in values]
            yield f"{NUMBER_COVARIATE}{name}", pa.array(numbers)

        if is_regression(name, distinct_values, corpus.regression, corpus.classification):
            continue
        if len(distinct_values) > MAX_CLASSES:
            raise InputError(
                f"The covariate '{name}' has {len(distinct_values):,} classes; the limit is "
                f"{MAX_CLASSES:,}. If it says which rows belong together, make it the "
                "`document_column`."
            )
        yield f"{CLASS_COVARIATE}{name}", pa.array(values)
