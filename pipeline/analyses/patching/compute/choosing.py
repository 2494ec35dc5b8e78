"""Chooses the components that are patched together, and draws their random controls."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.analyses.patching.compute.effects import Cell
from pipeline.analyses.patching.settings import PatchOptions


def choose_sets(
    cells: Sequence[Cell], effects: NDArray, gaps: NDArray, options: PatchOptions
) -> list[list[Cell]]:
    """Return the cells that close most of the gap, best first, and then sets of as many others.

    A cell that changes nothing, such as a token before the prompts differ, would be too easy a
    control, and is never drawn. A small map has fewer than `top` chosen, so that controls can vary.

    Args:
        cells: Those of one map.
        effects: Theirs on the first half of the pairs, as (cells, pairs).
        gaps: Clean less corrupt on those pairs.
        options: Those of the entry.
    """
    live = np.flatnonzero(effects.any(1))
    count = min(options.top, len(live) // 3)
    if not count:
        return []
    closing = effects[live].mean(1) * np.sign(gaps.mean())
    ranked = live[np.argsort(-closing, kind="stable")]
    random = np.random.default_rng(options.seed)
    others = np.sort(ranked[count:])
    controls = [random.choice(others, count, replace=False) for _ in range(options.controls)]
    return [[cells[index] for index in indices] for indices in (ranked[:count], *controls)]
