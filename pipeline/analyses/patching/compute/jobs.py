"""Runs patching in shards of pairs, which are cached and may go to a cluster."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.analyses.generation.compute.jobs import ModelJobs, Unchanged
from pipeline.analyses.patching.compute.alignment import AlignedPair
from pipeline.analyses.patching.compute.directions import Comparison, MethodRow, compare_directions
from pipeline.analyses.patching.compute.effects import Cell, Effects, map_cells, patch_effects
from pipeline.analyses.patching.compute.runs import PairRunner
from pipeline.models.generating import Generator

# A guess, since the heads are counted only when the model is loaded.
_CELLS_A_LAYER = 12


class Request(NamedTuple):
    """What is to be patched."""

    kind: str
    directions: Sequence[str]
    layers: Sequence[int] = ()
    columns: int = 0
    """These two describe a map, in which each cell is patched alone."""
    patches: Sequence[Sequence[Cell]] = ()
    """Sets of cells, in place of the map."""


def run_patches(
    model: ModelJobs, pairs: Sequence[AlignedPair], request: Request, title: str
) -> tuple[list[list[Cell]], Effects]:
    """Return the patches that were made, and their effects on these pairs."""
    # A shard's work grows with its passes. So a long map has many shards, which a killed run keeps.
    passes = len(request.directions) * (len(request.patches) or model.card.layers * _CELLS_A_LAYER)
    parts = model.cut(pairs, [pair.length * passes for pair in pairs])
    shards = [(pairs[part], request) for part in parts]
    sizes = [len(shard_pairs) for shard_pairs, _ in shards]
    (results,) = model.run(_patch_shard, shards, [Unchanged()], title, "pair", sizes)
    patches = [[Cell(*cell) for cell in cells] for cells in results[0]["patches"]]
    arrays = []
    for name in Effects._fields:
        arrays.append(np.concatenate([result[name] for result in results], -1, dtype=np.float32))
    return patches, Effects(*arrays)


def run_interchange(model: ModelJobs, job: Comparison) -> list[MethodRow]:
    """Compare the directions in one job, since DAS learns from all its pairs."""
    ((rows,),) = model.run(
        _interchange_job, [job], [Unchanged()], "directions", unit="", sizes=[100]
    )
    return [MethodRow(*row) for row in rows]


def _patch_shard(
    generator: Generator, shard: tuple[Sequence[AlignedPair], Request], variants: Any
) -> list[dict[str, Any]]:
    pairs, request = shard
    model = generator.model
    patches = request.patches
    if not patches:
        patches = [
            [cell] for cell in map_cells(model, request.kind, request.layers, request.columns)
        ]
    effects = patch_effects(PairRunner(model), pairs, request.kind, patches, request.directions)
    result = {name: array.tolist() for name, array in effects._asdict().items()}
    return [result | {"patches": patches}]


def _interchange_job(generator: Generator, job: Comparison, variants: Any) -> list[list[MethodRow]]:
    return [list(compare_directions(PairRunner(generator.model), job))]
