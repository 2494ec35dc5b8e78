"""Takes many measures between many layers: from the cache where it can, and else by jobs.

A measure with a `GramForm` is taken in strips if that is cheaper (`strips.py`). All others go pair
by pair (`tiles.py`). The two ways differ in their last bits, so a cached value is reused only if it
was computed in the way that this grid would compute it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, combinations_with_replacement
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from pipeline.analyses.similarity.compute.cells import (
    Measurement,
    MeasuresByPair,
    Outcome,
    Request,
    Sample,
    load_measure,
    measure_code_digest,
)
from pipeline.analyses.similarity.compute.strips import (
    Block,
    Sums,
    block_of,
    cosines_from_sums,
    is_cheaper,
    strip_height,
    strip_jobs,
)
from pipeline.analyses.similarity.compute.tiles import (
    Tile,
    has_a_core_each,
    layers_to_decompose,
    split_into_tiles,
)
from pipeline.analyses.similarity.stored import STANDARDISED
from pipeline.store.cache import NO_CACHE, Cache, content_key, pack, unpack

Job = Callable[[torch.device], Any]
"""Its result may come back by way of JSON, which turns each record into a plain list."""
JobRunner = Callable[[Mapping[str, Job], str], list[Any]]
"""It is given jobs by name and a title for them, and returns their results in that order."""


class Cell(NamedTuple):
    """One measure in one direction. Layer `a` is its first argument."""

    measure: str
    condition: str
    """`observed`, or `permuted` for a noise floor."""
    a: int
    b: int
    value: float | None
    reason: str | None
    """Why there is no value."""


def every_pair(layer_count: int) -> list[Request]:
    """Asks for each two layers once, and for each layer with itself."""
    return [Request(a, b) for a, b in combinations_with_replacement(range(layer_count), 2)]


def cells_of(measurement: Measurement) -> list[Cell]:
    """Gives a measurement's cell in each direction. A layer against itself has only one."""
    request, measure, outcome = measurement
    condition = "permuted" if request.permuted else "observed"
    forward = Cell(measure, condition, request.a, request.b, outcome.forward, outcome.reason)
    if request.a == request.b:
        return [forward]
    backward = Cell(measure, condition, request.b, request.a, outcome.backward, outcome.reason)
    return [forward, backward]


def similarity_grid(
    sample: Sample, requests: Sequence[Request], measures: Sequence[str], device: torch.device
) -> list[Cell]:
    """Takes every measure for every request, in this process and without the study's cache."""

    def run_here(jobs: Mapping[str, Job], title: str) -> list[Any]:
        return [job(device) for job in jobs.values()]

    grid = Grid(sample, dict.fromkeys(requests, measures))
    cells = []
    with TemporaryDirectory() as folder:
        for measurement in grid.measurements(run_here, Cache(Path(folder))):
            cells.extend(cells_of(measurement))
    return cells


class Grid:
    """The measures that are asked for between the layers of a sample.

    Args:
        sample: The layers.
        pairs: The measures to take between each two.
        cache: Where values are reused from. It has one entry for each pair, with all its values.
        digests: Those of the layers' vectors. A cache needs them for its keys.
    """

    def __init__(
        self,
        sample: Sample,
        pairs: MeasuresByPair,
        cache: Cache = NO_CACHE,
        digests: Sequence[str] | None = None,
    ) -> None:
        self.sample = sample
        self.pairs = pairs
        self.cache = cache
        self.digests = digests or [""] * len(sample.sources)
        names = dict.fromkeys(chain.from_iterable(pairs.values()))
        self._code_digests = {name: measure_code_digest(name) for name in names}

        self._strip_height = strip_height(sample)
        self._strip_measures: set[str] = set()
        self._blocks: dict[Request, Block] = {}
        if is_cheaper(sample, list(pairs)):
            self._strip_measures = {name for name in names if load_measure(name).gram}
            self._blocks = {request: block_of(sample, request) for request in pairs}

        # These keys stand for what decides a value's last bits, beside its two layers.
        self._tile_key = str(has_a_core_each(sample))
        self._block_keys = {block: self._block_key(block) for block in set(self._blocks.values())}

    def measurements(self, run: JobRunner, hold: Cache) -> Iterator[Measurement]:
        """Yields every measurement in the order of `pairs`, and caches the new ones.

        Args:
            run: Runs the jobs for whatever the cache lacks.
            hold: Where those jobs share the layers' decompositions.
        """
        outcomes = {request: self._read_outcomes(request) for request in self.pairs}
        missing = self._find_missing(outcomes)
        from_strips = self._compute_in_strips(missing, run)
        from_tiles = self._compute_in_tiles(missing, run, hold.under("decompositions"))
        for request, name, outcome in chain(from_strips, from_tiles):
            # A block also gives values for pairs that lacked none.
            if request in missing:
                outcomes[request][self._outcome_key(request, name)] = outcome

        for request, names in self.pairs.items():
            if request in missing:
                self._cache_entry(request).write({"values": pack(outcomes[request])})
            for name in names:
                outcome = Outcome(*outcomes[request][self._outcome_key(request, name)])
                yield Measurement(request, name, outcome)

    # The cache

    def _cache_entry(self, request: Request) -> Cache:
        """Gives a pair's entry, which its vectors decide, whatever model they belong to."""
        is_same_layer = request.a == request.b
        seed = self.sample.seed if request.permuted else None
        a_digest = self.digests[request.a]
        b_digest = self.digests[request.b]
        return self.cache.under(a_digest, b_digest, is_same_layer, seed)

    def _block_key(self, block: Block) -> str:
        """Hashes all that decides how a block's sums are rounded."""
        digests = [self.digests[member.layer] for member in block.members()]
        return content_key(self._strip_height, self.sample.seed, digests)

    def _outcome_key(self, request: Request, name: str) -> str:
        """Names a value within its pair's entry, by the measure, its code and how it is taken."""
        if name in self._strip_measures:
            method = self._block_keys[self._blocks[request]]
        else:
            method = self._tile_key
        return f"{name} {self._code_digests[name]} {method}"

    def _read_outcomes(self, request: Request) -> dict[str, Any]:
        """Reads a pair's cached outcomes, by their `_outcome_key`."""
        arrays = self._cache_entry(request).read()
        return unpack(arrays["values"]) if arrays else {}

    def _find_missing(self, outcomes: Mapping[Request, Mapping[str, Any]]) -> MeasuresByPair:
        """Finds the measures that the cached outcomes lack, and counts those that are reused."""
        missing = defaultdict(list)
        for request, names in self.pairs.items():
            for name in names:
                is_cached = self._outcome_key(request, name) in outcomes[request]
                self.cache.count("similarities", is_cached)
                if not is_cached:
                    missing[request].append(name)
        return dict(missing)

    # The jobs

    def _compute_in_strips(self, missing: MeasuresByPair, run: JobRunner) -> Iterator[Measurement]:
        """Computes what is taken in strips: the raw measures, and then the standardised ones."""
        standardised = {name for name in self._strip_measures if name.endswith(STANDARDISED)}
        raw = self._strip_measures - standardised
        yield from self._run_strips(_select_measures(missing, raw), run, "strips")
        standardised_pairs = _select_measures(missing, standardised)
        yield from self._run_strips(standardised_pairs, run, "standardised strips")

    def _run_strips(
        self, pairs: MeasuresByPair, run: JobRunner, title: str
    ) -> Iterator[Measurement]:
        """Takes all the measures of these pairs, for the whole of every block that has one."""
        if not pairs:
            return
        blocks = list(dict.fromkeys(self._blocks[request] for request in pairs))
        names = sorted(set(chain.from_iterable(pairs.values())))
        jobs = strip_jobs(self.sample, blocks, names, self._strip_height)
        results = run({content_key(job.rows, blocks, names): job for job in jobs}, title)
        for index, name in enumerate(names):
            strip_sums = [Sums(*result[index]) for result in results]
            yield from cosines_from_sums(blocks, name, strip_sums)

    def _compute_in_tiles(
        self, missing: MeasuresByPair, run: JobRunner, decompositions: Cache
    ) -> Iterator[Measurement]:
        """Computes all that is not taken in strips."""
        pairs = _select_measures(missing, set(self._code_digests) - self._strip_measures)
        tiles = split_into_tiles(self.sample, pairs)
        if len(tiles) > 1:
            self._store_decompositions(pairs, run, decompositions)
        else:
            # A single job has nobody to share them with.
            decompositions = NO_CACHE
        jobs = {content_key(tile): Tile(self.sample, tile, decompositions) for tile in tiles}
        for result in run(jobs, "pairs"):
            for request, name, outcome in result:
                yield Measurement(Request(*request), name, Outcome(*outcome))

    def _store_decompositions(
        self, pairs: MeasuresByPair, run: JobRunner, decompositions: Cache
    ) -> None:
        """Decomposes the layers before any tile runs, so that no two workers decompose one."""
        # SVCCA of a layer with itself stands for any measure that needs its decomposition.
        stand_ins = {}
        for index, needs_standardised in layers_to_decompose(self.sample, pairs).items():
            name = "svcca" + STANDARDISED if needs_standardised else "svcca"
            stand_ins[Request(index, index)] = [name]
        if not stand_ins:
            return
        jobs = {}
        for tile in split_into_tiles(self.sample, stand_ins):
            job = Tile(self.sample, tile, decompositions, only_decomposes=True)
            jobs[content_key("decompositions", tile)] = job
        run(jobs, "decompositions")


def _select_measures(pairs: MeasuresByPair, measures: set[str]) -> MeasuresByPair:
    """Keeps only these measures, and only the pairs that have one of them."""
    selection = {}
    for request, names in pairs.items():
        selected_names = [name for name in names if name in measures]
        if selected_names:
            selection[request] = selected_names
    return selection
