"""A task's covariates, as columns of numbers or of classes."""

from collections.abc import Iterator

import pyarrow as pa

from pipeline.corpora.labels import is_number, is_regression
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.tasks.stored import CLASS_COVARIATE, NUMBER_COVARIATE
from pipeline.tasks.task import Task

# Each class becomes a feature.
MAX_CLASSES = 1000


def covariate_columns(task: Task, corpus: CorpusInfo) -> Iterator[tuple[str, pa.Array]]:
    """They are told apart as labels are, but a few whole numbers are given in both ways.

    As classes alone they are harder to learn from, and a layer that only repeats them would win.
    """
    for at, name in enumerate(task.covariates):
        values = [example.covariates[at] or None for example in task.examples]
        if not (present := set(filter(None, values))):
            continue
        if name not in corpus.classification and all(map(is_number, present)):
            yield f"{NUMBER_COVARIATE}{name}", pa.array([float(v or "nan") for v in values])
        if is_regression(name, present, corpus.regression, corpus.classification):
            continue
        if len(present) > MAX_CLASSES:
            raise InputError(
                f"The covariate '{name}' has {len(present):,} classes; the limit is "
                f"{MAX_CLASSES:,}. If it says which rows belong together, make it the "
                "`document_column`."
            )
        yield f"{CLASS_COVARIATE}{name}", pa.array(values)
