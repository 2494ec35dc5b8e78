"""A task's baselines. They read no vectors, so every model and pooling shares them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pipeline.runtime.cores import torch_threads
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import Arrays, Cache
from pipeline.tasks.stored import ROW_COLUMNS

# Waits for what `Baselines.compute_if_new` gave in another process.
Prepared = Callable[[], Arrays | None]


class BaselineLabels(NamedTuple):
    """A task's labels as the probes see them, and the metric that judges both."""

    values: NDArray
    classes: Sequence[str] | None
    metric: str


@dataclass(frozen=True)
class Baselines:
    """All that decides a task's baselines.

    Attributes:
        table: The examples, as `baseline_answers` describes them.
        kinds: As in `probe.baselines`.
    """

    table: pd.DataFrame
    rounds: Sequence[Splits[NDArray]]
    labels: BaselineLabels
    kinds: Sequence[str]
    language: str | None

    def outputs(self, cache: Cache, prepared: Prepared | None) -> Iterator[tuple[str, NDArray]]:
        """Yield each baseline's name and test outputs, from the cache or `prepared` if it can."""

        def compute() -> Arrays:
            return (prepared and prepared()) or self._compute()

        for numbered_name, outputs in self._entry(cache).get(compute, "sets of baselines").items():
            yield numbered_name.partition(" ")[2], outputs

    def compute_if_new(self, cache: Cache) -> Arrays | None:
        """Fit the baselines, unless the cache has them."""
        return None if self._entry(cache).read() else self._compute()

    @property
    def _cues(self) -> pd.DataFrame:
        """The table without the columns that depend on the dump."""
        return self.table.drop(columns=[*ROW_COLUMNS, "sentence", "passage"], errors="ignore")

    def _entry(self, cache: Cache) -> Cache:
        row_hashes = pd.util.hash_pandas_object(self._cues, index=False).to_numpy()
        entry = cache.under(list(self._cues), row_hashes, self.kinds, self.language, *self.labels)
        for rows in self.rounds:
            entry = entry.under(*rows)
        return entry

    def _compute(self) -> Arrays:
        """Number the baselines, since the cache returns arrays in the order of their names."""
        # Imported here, since a run that finds them in the cache needs none of scipy's solvers.
        from pipeline.stats.baselines.cues import baseline_answers

        values, classes, metric = self.labels
        # One thread gives the same bits wherever this runs, and whatever runs beside it.
        with torch_threads(1), threadpool_limits(1):
            answers = baseline_answers(
                self._cues, self.kinds, self.language, values, self.rounds, classes, metric
            )
            return {f"{index:02} {name}": outputs for index, (name, outputs) in enumerate(answers)}
