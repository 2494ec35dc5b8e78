"""Every measure between the layers that are asked for: what is kept, and jobs for the rest."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from pipeline.analyses.similarity.compute.cells import Found, Outcome, Request, Sample, measure_of
from pipeline.analyses.similarity.compute.strips import (
    Block,
    Sums,
    block_of,
    is_cheaper,
    joined,
    strip_height,
    strips,
)
from pipeline.analyses.similarity.compute.tiles import (
    Tile,
    Wanted,
    decomposed,
    has_a_core_each,
    tiles,
)
from pipeline.analyses.similarity.stored import STANDARDISED
from pipeline.store.cache import NO_CACHE, Cache, content_key, packed, unpacked

# A job's result is made of lists, strings and numbers.
Job = Callable[[torch.device], Any]
# From jobs by name, and a title for them, to their results in that order.
Run = Callable[[Mapping[str, Job], str], list[Any]]


class Cell(NamedTuple):
    measure: str
    condition: str
    a: int
    b: int
    value: float | None
    reason: str | None


def every_pair(layers: int) -> list[Request]:
    return [Request(a, b) for a, b in combinations_with_replacement(range(layers), 2)]


def cells_of(found: Found) -> list[Cell]:
    (a, b, permuted), measure, outcome = found
    cell = partial(Cell, measure, "permuted" if permuted else "observed", reason=outcome.reason)
    return [cell(a, b, outcome.forward), cell(b, a, outcome.backward)][: 1 + (a != b)]


def similarity_grid(
    sample: Sample, requests: Sequence[Request], measures: Sequence[str], device: torch.device
) -> list[Cell]:
    """In this process, and keeping nothing."""

    def run(jobs: Mapping[str, Job], title: str) -> list[Any]:
        return [job(device) for job in jobs.values()]

    with TemporaryDirectory() as folder:
        found = Grid(sample, dict.fromkeys(requests, measures)).found(run, Cache(Path(folder)))
        return [cell for own in found for cell in cells_of(own)]


class Grid:
    def __init__(
        self,
        sample: Sample,
        asked: Wanted,
        kept: Cache = NO_CACHE,
        digests: Sequence[str] | None = None,
    ) -> None:
        """To keep its cells, it needs the `digests` of the layers' vectors."""
        self.sample, self.asked, self.kept = sample, asked, kept
        self.digests = digests or [""] * len(sample.sources)
        self.height = strip_height(sample) if is_cheaper(sample, [*asked]) else 0
        self._blocks = {own: block_of(sample, own) for own in asked} if self.height else {}
        # Beside the two layers, what decides the last bits of a value.
        self._by_pairs = str(has_a_core_each(sample))
        self._by_blocks = {
            block: content_key(
                self.height, sample.seed, [self.digests[at] for at, _ in block.members()]
            )
            for block in set(self._blocks.values())
        }

    def _piece(self, request: Request) -> Cache:
        a, b, permuted = request
        shuffle = self.sample.seed if permuted else None
        return self.kept.under(self.digests[a], self.digests[b], a == b, shuffle)

    def _in_strips(self, name: str) -> bool:
        return bool(self.height and measure_of(name).gram)

    def _entry(self, request: Request, name: str) -> str:
        form = self._by_blocks[self._blocks[request]] if self._in_strips(name) else self._by_pairs
        return f"{name} {form}"

    def found(self, run: Run, hold: Cache) -> Iterator[Found]:
        """Yields every value. The layers' decompositions wait in `hold`, for all jobs to share."""
        known: dict[Request, dict[str, Any]] = {}
        missing: dict[Request, list[str]] = defaultdict(list)
        for request, names in self.asked.items():
            arrays = self._piece(request).read()
            known[request] = unpacked(arrays["values"]) if arrays else {}
            for name in names:
                held = self._entry(request, name) in known[request]
                self.kept.count("similarities", held)
                if not held:
                    missing[request].append(name)
        for request, name, outcome in (
            *self._by_strips(missing, run),
            *self._by_tiles(missing, run, hold.under("decompositions")),
        ):
            if request in missing:
                known[request][self._entry(request, name)] = outcome
        for request, names in self.asked.items():
            if request in missing:
                self._piece(request).write({"values": packed(known[request])})
            for name in names:
                yield request, name, Outcome(*known[request][self._entry(request, name)])

    def _by_strips(self, missing: Wanted, run: Run) -> Iterator[Found]:
        for standardised in (False, True):
            blocks: dict[Block, None] = {}
            names: set[str] = set()
            for request, own in missing.items():
                for name in own:
                    if self._in_strips(name) and name.endswith(STANDARDISED) == standardised:
                        blocks[self._blocks[request]] = None
                        names.add(name)
            if not names:
                continue
            jobs = strips(self.sample, [*blocks], sorted(names), self.height)
            named = {content_key(job.rows, job.blocks, job.measures): job for job in jobs}
            results = run(named, "standardised strips" if standardised else "strips")
            for name, parts in zip(sorted(names), zip(*results, strict=True), strict=True):
                yield from joined([*blocks], name, [Sums(*part) for part in parts])

    def _by_tiles(self, missing: Wanted, run: Run, decompositions: Cache) -> Iterator[Found]:
        wanted = {
            request: own
            for request, names in missing.items()
            if (own := [name for name in names if not self._in_strips(name)])
        }
        parts = tiles(self.sample, wanted)
        if len(parts) <= 1:
            decompositions = NO_CACHE
        # First, so that no two workers decompose one layer.
        elif needed := decomposed(self.sample, wanted):
            alone = {
                Request(at, at): ["svcca" + STANDARDISED * both] for at, both in needed.items()
            }
            firsts = (
                Tile(self.sample, own, decompositions, True) for own in tiles(self.sample, alone)
            )
            run({content_key("first", job.wanted): job for job in firsts}, "decompositions")
        jobs = {content_key(part): Tile(self.sample, part, decompositions) for part in parts}
        for result in run(jobs, "pairs"):
            yield from ((Request(*own), name, Outcome(*outcome)) for own, name, outcome in result)
