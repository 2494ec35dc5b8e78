"""Activation patching: what the measure does when some states are taken from the other prompt."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pipeline.analyses.patching.compute.alignment import UNPAIRED, AlignedPair
from pipeline.analyses.patching.compute.runs import PairRunner, PromptRun
from pipeline.analyses.patching.settings import DENOISING
from pipeline.models.card import resolve_layers
from pipeline.models.language_model import LanguageModel
from pipeline.models.site_kinds import HEADS
from pipeline.models.sites import Site
from pipeline.runtime.progress import share_of_work


class Cell(NamedTuple):
    """A component that can be patched, which is one cell of a map."""

    layer: int
    unit: int
    """A head, which is patched at all positions. At any other site, a position or a region."""


class Effects(NamedTuple):
    """The measure on each pair, and what each patch does to it."""

    clean: NDArray
    corrupt: NDArray
    """Both as (pairs,)."""
    effects: NDArray
    """As (directions, patches, pairs): patched less corrupt, or clean less patched for noising."""


def map_cells(model: LanguageModel, kind: str, layers: Sequence[int], columns: int) -> list[Cell]:
    """List the cells of a map. Without `layers`, it has all those that have the site."""
    numbers = sorted(set(resolve_layers(model.card.layers, [kind], layers or None)[kind]))
    if not layers:
        numbers = [layer for layer in numbers if (kind, layer) in model.layout.places] or numbers
    for layer in numbers:
        model.require_alterable(Site(kind, layer))
    units = model.site_shape(Site(kind, numbers[0])).units if kind == HEADS else columns
    return [Cell(*cell) for cell in product(numbers, range(units))]


@torch.no_grad()
def patch_effects(
    runner: PairRunner,
    pairs: Sequence[AlignedPair],
    kind: str,
    patches: Sequence[Sequence[Cell]],
    directions: Sequence[str],
) -> Effects:
    """Measure each patch on each pair. Only one batch's states are held at a time.

    Args:
        runner: The model's.
        pairs: The prompts.
        kind: The kind of site.
        patches: Each holds the cells that are patched together.
        directions: Denoising, noising, or both.
    """
    sites = sorted({Site(kind, cell.layer) for cells in patches for cell in cells})

    def measure_batch(indices: list[int]) -> list[NDArray]:
        clean, corrupt = runner.run([pairs[index] for index in indices], sites)
        effects = []
        for direction in directions:
            with share_of_work(1, len(directions)):
                if direction == DENOISING:
                    effects.append(_changes(runner.model, corrupt, clean, kind, patches))
                else:
                    effects.append(-_changes(runner.model, clean, corrupt, kind, patches))
        return [part.cpu().numpy() for part in (clean.plain, corrupt.plain, torch.stack(effects))]

    count = len(pairs)
    shapes = [(count,), (count,), (len(directions), len(patches), count)]
    results = Effects(*(np.empty(shape, np.float32) for shape in shapes))
    for indices, parts in runner.in_batches(pairs, measure_batch):
        for whole, part in zip(results, parts, strict=True):
            whole[..., indices] = part
    if not np.isfinite(results.effects).all():
        raise runner.model.not_finite()
    return results


def _changes(
    model: LanguageModel,
    target: PromptRun,
    source: PromptRun,
    kind: str,
    patches: Sequence[Sequence[Cell]],
) -> Tensor:
    """Return the target's measure under each patch less its plain one, as (patches, rows)."""
    changes = target.plain.new_zeros(len(patches), len(target.plain))
    # A patch of tokens that both prompts open with changes nothing, and is not run.
    live_columns = set(target.columns.unique().tolist())
    live = []
    for index, cells in enumerate(patches):
        if kind == HEADS or any(cell.unit in live_columns for cell in cells):
            live.append(index)

    def measure(indices: list[int], part: slice) -> tuple[list[int], Tensor]:
        copies = [patches[index] for index in indices[part]]
        hooks = {}
        for layer in {cell.layer for cells in copies for cell in cells}:
            site = Site(kind, layer)
            is_patched = _patched_parts(model, target, site, copies)
            hooks[site] = partial(_take, source.states[site], target.partners, is_patched)
        return indices[part], target.under(hooks, len(copies)).measure

    def lowest_layer(index: int) -> int:
        return min(patches[index]).layer

    for _, same_start in groupby(sorted(live, key=lowest_layer), lowest_layer):
        indices = list(same_start)
        costs = [target.cost] * len(indices)
        share = len(indices) / len(live)
        for done, measures in model.budget.map(partial(measure, indices), costs, share=share):
            changes[done] = measures - target.plain
    return changes


def _patched_parts(
    model: LanguageModel, target: PromptRun, site: Site, copies: Sequence[Sequence[Cell]]
) -> Tensor:
    """Mark what each copy takes from the source, as (copies, rows, tokens, heads or 1)."""
    units = torch.arange(model.site_shape(site).units, device=model.device)
    is_paired = target.columns != UNPAIRED
    masks = []
    for cells in copies:
        wanted = units.new_tensor([cell.unit for cell in cells if cell.layer == site.layer])
        if site.kind == HEADS:
            masks.append(is_paired[..., None] & torch.isin(units, wanted))
        else:
            masks.append(torch.isin(target.columns, wanted)[..., None])
    return torch.stack(masks)


def _take(source: Tensor, partners: Tensor, is_patched: Tensor, states: Tensor) -> Tensor:
    """Replace the marked parts of `states` by those of each token's partner in `source`."""
    rows = torch.arange(len(source), device=source.device)[:, None]
    by_unit = (is_patched.shape[-1], -1)
    aligned = source[rows, partners.to(source.device)].unflatten(-1, by_unit)
    is_patched = is_patched[..., None].to(states.device)
    return torch.where(is_patched, aligned, states.unflatten(-1, by_unit)).flatten(-2)
