"""Lets a pass skip blocks of a model, whose outputs an earlier pass has recorded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

from torch import Tensor, nn

from pipeline.models.hooked_model import HookedModel
from pipeline.models.site_kinds import RESIDUAL
from pipeline.models.sites import Place, Site

BlockSubstitute = Callable[[int, Callable[[], Any], Tensor], Any]
"""Gives a block's output from its index (from 0), a function that computes it, and its input."""


def block_places(model: HookedModel) -> list[Place]:
    """Return the input of each block."""
    return [model.layout.places[site] for site in model.stream_sites[:-1]]


def count_blocks_below(model: HookedModel, site: Site) -> int:
    """Count the blocks that need not be computed for a hook at this site to work."""
    blocks = block_places(model)
    module = model.layout.places[site].module
    last_block = blocks[-1].module
    is_inside_last_block = module is not last_block and module in last_block.modules()
    if site.kind == RESIDUAL and not is_inside_last_block:
        return site.layer
    # Where blocks share their modules, a hook inside one counts the calls of all.
    blocks_share_modules = len({block.module for block in blocks}) < len(blocks)
    return 0 if blocks_share_modules else site.layer - 1


@contextmanager
def substituting(blocks: Sequence[Place], substitute: BlockSubstitute) -> Iterator[None]:
    """Replace the blocks' `forward` for one pass.

    Hooks on the blocks still run, and an offloaded block that is not computed stays on disk.
    """
    block_indices = {(place.module, place.call): index for index, place in enumerate(blocks)}

    def forward(
        module: nn.Module, original: Any, call_numbers: Iterator[int], /, *args: Any, **kwargs: Any
    ) -> Any:
        block = block_indices.get((module, next(call_numbers)))
        compute = partial(original, *args, **kwargs)
        if block is None:
            return compute()
        states = args[0] if args else kwargs["hidden_states"]
        return substitute(block, compute, states)

    # accelerate puts a `forward` of its own on the instance, which must be put back.
    instance_forwards = {place.module: vars(place.module).get("forward") for place in blocks}
    try:
        for module in instance_forwards:
            module.forward = partial(forward, module, module.forward, count())
        yield
    finally:
        for module, instance_forward in instance_forwards.items():
            del module.forward
            if instance_forward:
                module.forward = instance_forward
