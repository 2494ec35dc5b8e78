"""Comparing every layer of several models' dumps."""

import json
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.similarity.compute.cells import Outcome, Sample, Source
from pipeline.analyses.similarity.compute.grid import Grid, Job, cells_of
from pipeline.analyses.similarity.compute.layer import light_layer
from pipeline.analyses.similarity.compute.pairs import pairs_to_compare
from pipeline.analyses.similarity.compute.table import measures_asked
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.similarity.stored import (
    Dominated,
    SimilarityRow,
)
from pipeline.runtime.device import choose_device, float64_device
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import NO_CACHE, Cache, content_key
from pipeline.vectors.dump import Dump

_RESULT = "result.json"
_OUTSIDE = Outcome(None, None, "the layers lie outside `similarity.cca_window`")


class DumpComparison:
    """Over a sample of the `candidates`, which are rows, that every model kept."""

    def __init__(
        self,
        dumps: Mapping[str, Dump],
        candidates: NDArray,
        settings: SimilaritySettings,
        kept: Cache = NO_CACHE,
    ) -> None:
        self.dumps, self.settings, self.kept = dumps, settings, kept
        self.unit = next(iter(dumps.values())).manifest.unit
        usable = reduce(np.logical_and, (dump.kept() for dump in dumps.values()))
        rows = np.random.default_rng(settings.seed).permutation(candidates[usable[candidates]])
        self.rows = np.sort(rows[: settings.max_rows])
        self.stacks = {
            (model, view.site): dump.vectors(view)
            for model, dump in dumps.items()
            for view in dump.manifest.views([dump.manifest.similarity_pooling])
        }
        self.layers = [(stack, layer) for stack, own in self.stacks.items() for layer in own.layers]
        sources = [
            Source(partial(own.read, layer, self.rows), own.width, number)
            for number, own in enumerate(self.stacks.values())
            for layer in own.layers
        ]
        self.sample = Sample(sources, len(self.rows), settings.seed)
        self.digests, self.shares = zip(*map(self._surveyed, sources), strict=True)

    def _surveyed(self, source: Source) -> tuple[str, float]:
        """A layer's digest, and the share of its variance that a few neurons hold, if most."""
        digest = content_key(vectors := source.read())
        piece = self.kept.under("dominance", digest)
        if not (arrays := piece.read()):
            share = light_layer(torch.from_numpy(vectors)).dominance()
            piece.write(arrays := {"share": np.array(share or 0)})
        return digest, float(arrays["share"])

    def dominated(self) -> Iterator[Dominated]:
        found = [*zip(self.layers, self.shares, strict=True)]
        for model, site in self.stacks:
            if shares := {n: share for (own, n), share in found if share and own == (model, site)}:
                largest = round(max(shares.values()), 4)
                where = {"unit": self.unit, "model": model, "site": site}
                yield Dominated(**where, layers=[*shares], share=largest)

    def cells(self, runtime: RuntimeSettings, hold: Cache) -> Iterator[SimilarityRow]:
        """Yields a row for each measure and ordered pair of layers. Jobs leave shards in `hold`."""
        unit = self.unit
        measures = list(measures_asked(self.settings))
        # The comparisons of sentences and of words share the hold, and may name their jobs alike.
        hold = hold.under(self.digests)

        def run(jobs: Mapping[str, Job], title: str) -> list[Any]:
            writing = {name: partial(_write_result, job, runtime) for name, job in jobs.items()}
            shards = run_jobs(writing, hold, runtime, f"similarity of {unit}s, {title}")
            return [_read_result(shard) for shard in shards.values()]

        sizes = [len(own.layers) for own in self.stacks.values()]
        asked = pairs_to_compare(sizes, measures, self.settings)
        found = [*Grid(self.sample, asked, self.kept, self.digests).found(run, hold)]
        found += [(r, m, _OUTSIDE) for r, own in asked.items() for m in measures if m not in own]
        poolings = {name: dump.manifest.similarity_pooling for name, dump in self.dumps.items()}
        for cell in (cell for own in found for cell in cells_of(own)):
            ((a, site_a), layer_a), ((b, site_b), layer_b) = (
                self.layers[cell.a],
                self.layers[cell.b],
            )
            pooling = "/".join(dict.fromkeys(poolings[model] for model in (a, b)))
            place = (unit, pooling, cell.condition, cell.measure, a, layer_a, b, layer_b)
            yield SimilarityRow(*place, cell.value, cell.reason, len(self.rows), site_a, site_b)


def _write_result(job: Job, runtime: RuntimeSettings, shard: Path) -> None:
    result = job(float64_device(choose_device(runtime)))
    (shard / _RESULT).write_text(json.dumps(result), encoding="utf-8")


def _read_result(shard: Cache) -> Any:
    return json.loads((shard.read_shard() / _RESULT).read_bytes())
