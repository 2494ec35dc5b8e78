"""Compares every layer of several models' dumps, by jobs that can resume and run on a cluster."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.similarity.compute.cells import (
    Measurement,
    MeasuresByPair,
    Outcome,
    Sample,
    Source,
    measure_code_digest,
)
from pipeline.analyses.similarity.compute.grid import Grid, Job, cells_of
from pipeline.analyses.similarity.compute.layer import light_layer
from pipeline.analyses.similarity.compute.pairs import pairs_to_compare
from pipeline.analyses.similarity.compute.table import describe_measures
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import Dominated, SimilarityRow
from pipeline.errors import InputError
from pipeline.registry import short_name
from pipeline.runtime.device import choose_device, float64_device
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import NO_CACHE, Cache, content_key
from pipeline.vectors.dump import Dump

_RESULT_FILE = "result.json"
_OUTSIDE_WINDOW = Outcome(None, None, "the layers lie outside `similarity.cca_window`")


class _LayerName(NamedTuple):
    """What the table calls one layer of the sample."""

    model: str
    site: str
    pooling: str
    number: int


class DumpComparison:
    """The comparison of all layers and sites of some dumps, on one sample of their rows.

    Making one reads every layer once, for its digest and its dominance.

    Args:
        dumps: By model. They are all of one corpus and unit.
        candidates: The indices of the rows that may be sampled.
        settings: The params under `similarity`.
        cache: Where values are reused from.

    Attributes:
        digests: For each layer, that of its sampled vectors.
    """

    def __init__(
        self,
        dumps: Mapping[str, Dump],
        candidates: NDArray,
        settings: SimilaritySettings,
        cache: Cache = NO_CACHE,
    ) -> None:
        self.settings = settings
        self.cache = cache
        self.unit = next(iter(dumps.values())).manifest.unit
        rows = _sample_rows(dumps, candidates, settings)

        sources = []
        self.layer_names: list[_LayerName] = []
        self.stack_sizes: list[int] = []
        for model, dump in dumps.items():
            pooling = dump.manifest.similarity_pooling
            for view in dump.manifest.views([pooling]):
                vectors = dump.vectors(view)
                stack = len(self.stack_sizes)
                self.stack_sizes.append(len(vectors.layers))
                for layer in vectors.layers:
                    sources.append(Source(partial(vectors.read, layer, rows), vectors.width, stack))
                    self.layer_names.append(_LayerName(model, view.site, pooling, layer))
        self.sample = Sample(sources, len(rows), settings.seed)

        self.digests: list[str] = []
        self._dominances: list[float] = []
        for source in sources:
            digest, dominance = self._digest_and_dominance(source)
            self.digests.append(digest)
            self._dominances.append(dominance)

    def table_rows(self, runtime: RuntimeSettings, hold: Cache) -> Iterator[SimilarityRow]:
        """Yields a row for each measure and ordered pair of layers. Jobs leave shards in `hold`."""
        measures = list(describe_measures(self.settings))
        table_names = {name: short_name(name) for name in measures}
        pairs = pairs_to_compare(self.stack_sizes, measures, self.settings)
        grid = Grid(self.sample, pairs, self.cache, self.digests)

        code_digests = {name: measure_code_digest(name) for name in self.settings.measures}
        # A job's name says neither which vectors it reads, nor which version of a user's measure.
        hold = hold.under(self.digests, code_digests)
        run = partial(self._run_jobs, runtime=runtime, hold=hold, code_digests=code_digests)
        measurements = list(grid.measurements(run, hold))
        measurements.extend(_outside_window(pairs, measures))

        for measurement in measurements:
            for cell in cells_of(measurement):
                a = self.layer_names[cell.a]
                b = self.layer_names[cell.b]
                yield SimilarityRow(
                    unit=self.unit,
                    pooling=a.pooling if a.pooling == b.pooling else f"{a.pooling}/{b.pooling}",
                    condition=cell.condition,
                    measure=table_names[cell.measure],
                    model_a=a.model,
                    layer_a=a.number,
                    model_b=b.model,
                    layer_b=b.number,
                    value=cell.value,
                    reason=cell.reason,
                    rows=self.sample.rows,
                    site_a=a.site,
                    site_b=b.site,
                )

    def dominated_layers(self) -> Iterator[Dominated]:
        """Names, by model and site, the layers in which a few neurons hold most of the variance."""
        shares_by_stack: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        for layer, share in zip(self.layer_names, self._dominances, strict=True):
            if share:
                shares_by_stack[layer.model, layer.site][layer.number] = share
        for (model, site), shares in shares_by_stack.items():
            share = round(max(shares.values()), 4)
            yield Dominated(unit=self.unit, model=model, site=site, layers=[*shares], share=share)

    def _digest_and_dominance(self, source: Source) -> tuple[str, float]:
        """Reads a layer, and gives its digest and its `Layer.dominance`, with 0 for None."""
        vectors = source.read()
        digest = content_key(vectors)
        entry = self.cache.under("dominance", digest)
        arrays = entry.read()
        if not arrays:
            share = light_layer(torch.from_numpy(vectors)).dominance()
            arrays = {"share": np.array(share or 0)}
            entry.write(arrays)
        return digest, float(arrays["share"])

    def _run_jobs(
        self,
        jobs: Mapping[str, Job],
        title: str,
        runtime: RuntimeSettings,
        hold: Cache,
        code_digests: Mapping[str, str | None],
    ) -> list[Any]:
        """Runs a grid's jobs where the runtime says, and reads their results from their shards."""
        writers = {}
        for name, job in jobs.items():
            writers[name] = partial(_write_result, job, runtime, code_digests)
        shards = run_jobs(writers, hold, runtime, f"similarity of {self.unit}s, {title}")
        return [_read_result(shard) for shard in shards.values()]


def _sample_rows(
    dumps: Mapping[str, Dump], candidates: NDArray, settings: SimilaritySettings
) -> NDArray:
    """Draws up to `max_rows` of the candidates that every model has a vector for, in order."""
    is_usable = reduce(np.logical_and, (dump.has_vector() for dump in dumps.values()))
    usable_rows = candidates[is_usable[candidates]]
    shuffled_rows = np.random.default_rng(settings.seed).permutation(usable_rows)
    return np.sort(shuffled_rows[: settings.max_rows])


def _outside_window(pairs: MeasuresByPair, measures: list[str]) -> Iterator[Measurement]:
    """Yields an empty measurement for each measure that `cca_window` spared a pair."""
    for request, names in pairs.items():
        for name in measures:
            if name not in names:
                yield Measurement(request, name, _OUTSIDE_WINDOW)


def _write_result(
    job: Job, runtime: RuntimeSettings, code_digests: Mapping[str, str | None], shard: Path
) -> None:
    """Runs one job, perhaps on a worker, and writes its result into its shard."""
    # A worker keeps what it once imported, and its values would be cached as the new code's.
    for name, digest in code_digests.items():
        if measure_code_digest(name) != digest:
            raise InputError(
                f"A worker runs another version of {name} than this study. Start it in the "
                "study's folder, and again after any change to the code."
            )
    result = job(float64_device(choose_device(runtime)))
    (shard / _RESULT_FILE).write_text(json.dumps(result), encoding="utf-8")


def _read_result(shard: Cache) -> Any:
    return json.loads((shard.read_shard() / _RESULT_FILE).read_bytes())
