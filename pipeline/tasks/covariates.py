"""A task's covariates, as columns of numbers or of classes."""

from collections.abc import Iterator

import pyarrow as pa

from pipeline.corpora.labels import is_regression
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.tasks.stored import COVARIATE
from pipeline.tasks.task import Task

# Each class becomes a feature.
MAX_CLASSES = 1000


def covariate_columns(task: Task, corpus: CorpusInfo) -> Iterator[tuple[str, pa.Array]]:
    """They are told apart as labels are. One that no example has is left out."""
    for at, name in enumerate(task.covariates):
        values = [example.covariates[at] or None for example in task.examples]
        if not (present := set(filter(None, values))):
            continue
        if is_regression(name, present, corpus.regression, corpus.classification):
            yield COVARIATE + name, pa.array([float(value or "nan") for value in values])
        elif len(present) <= MAX_CLASSES:
            yield COVARIATE + name, pa.array(values)
        else:
            raise InputError(
                f"The covariate '{name}' has {len(present):,} classes; the limit is "
                f"{MAX_CLASSES:,}. If it says which rows belong together, make it the "
                "`document_column`."
            )
