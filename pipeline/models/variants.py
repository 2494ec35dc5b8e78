"""One batch under many changes to a model, each pass starting from the layer that it changes.

A plain pass records what every block gives. In a later pass the blocks below the change give
that again without computing, so the embeddings, masks, final norm and head stay the model's own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from pipeline.errors import InputError, is_out_of_memory
from pipeline.models.batching import UNFIT
from pipeline.models.fast_kernels import agree
from pipeline.models.inspecting import sample_ids
from pipeline.models.language_model import LanguageModel
from pipeline.models.sites import Hook, Place, Site

Positions = tuple[Tensor, Tensor]
"""Rows of a batch, and a token of each."""
# Given a block's number from 0, a way to compute it, and its input.
_Standin = Callable[[int, Callable[[], Any], Tensor], Any]


@dataclass(frozen=True, eq=False)
class Variant:
    functions: Mapping[Site, Hook] = field(default_factory=dict)
    lens: int | None = None
    """The layer that the head reads, in place of the last."""


PLAIN = (Variant(),)


def lenses(model: LanguageModel) -> list[Variant]:
    return [Variant(lens=layer) for layer in range(model.card.layers)] + [Variant()]


class Passes:
    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def logits(
        self,
        variants: Sequence[Variant],
        ids: Tensor,
        at: Positions | None = None,
        **inputs: Tensor,
    ) -> Iterator[Tensor]:
        """For each variant, (rows × tokens, vocabulary), or a row for each position of `at`."""
        narrowed = at is not None and self._can_narrow
        run = partial(self._logits, ids, at, narrowed, inputs)
        changed = [own for own in variants if own.functions or own.lens is not None]
        if not changed:
            yield from (run() for _ in variants)
            return
        for variant in changed:
            self._require(variant)
        record = _Record()
        if self._resumes or any(variant.lens is not None for variant in changed):
            with _standing_in(self._blocks, record.keep):
                plain = run()
        else:
            plain = run()
        for variant in variants:
            yield self._under(variant, record, run) if variant in changed else plain

    def require_numbers(self, variant: Variant, scores: NDArray) -> None:
        """Refuses NaN, which marks an unscored token and so would count as probability 1.

        A study's interventions are checked in `interventions.runs`, which knows their names.
        """
        if not variant.functions and np.isnan(scores).any():
            raise self.model.not_finite()

    def _under(self, variant: Variant, record: "_Record", run: Callable[[], Tensor]) -> Tensor:
        with ExitStack() as stack:
            if variant.lens is not None:
                # The recorded states hold all that was done to the layers up to this one.
                stack.enter_context(self.model.unaltered())
                stack.enter_context(_standing_in(self._blocks, partial(record.skip, variant.lens)))
                return run()
            stack.enter_context(self.model.altered(variant.functions))
            if self._resumes:
                below = min(self._blocks_below(site) for site in variant.functions)
                stack.enter_context(_standing_in(self._blocks, partial(record.resume, below)))
            return run()

    def _blocks_below(self, site: Site) -> int:
        place, last = self.model.layout.places[site], self._blocks[-1].module
        if site.kind == "residual" and (place.module is last or place.module not in last.modules()):
            return site.layer
        # Where blocks share their modules, a hook inside one counts the calls of all.
        is_shared = len({block.module for block in self._blocks}) < len(self._blocks)
        return 0 if is_shared else site.layer - 1

    def _require(self, variant: Variant) -> None:
        for site in variant.functions:
            self.model.require_alterable(site)
        if variant.lens is not None and not self._replays:
            raise InputError(
                f"The layers of this {self.model.card.architecture} cannot be given to its head, "
                "so it has no logit lens."
            )

    def _logits(
        self, ids: Tensor, at: Positions | None, narrowed: bool, inputs: Mapping[str, Tensor]
    ) -> Tensor:
        with self.model.narrowed(ids.shape, at) if at and narrowed else nullcontext():
            logits = self.model.logits(ids, **inputs)
        return logits[at] if at and logits.shape[:2] == ids.shape else logits.flatten(0, 1)

    @cached_property
    def _blocks(self) -> list[Place]:
        places = self.model.layout.places
        return [places[Site("residual", layer)] for layer in range(self.model.card.layers)]

    @cached_property
    def _resumes(self) -> bool:
        return self.model.fast_paths and self._replays

    @cached_property
    def _replays(self) -> bool:
        """Whether the last block's states alone, and any block's record, decide what follows."""

        def replayed(ids: Tensor) -> list[Tensor]:
            record, last = _Record(), len(self._blocks)
            with _standing_in(self._blocks, record.keep):
                self.model.logits(ids)
            found = []
            for below in (last // 2, last):
                with _standing_in(self._blocks, partial(record.resume, below)):
                    found.append(self.model.logits(ids))
            return found

        return self._reproduces(replayed, lambda logits: [logits, logits])

    @cached_property
    def _can_narrow(self) -> bool:
        """Whether the head can be given only the tokens that are asked for."""
        at = tuple(torch.tensor(own, device=self.model.device) for own in ([0, 1, 1], [2, 0, 3]))
        return self.model.fast_paths and self._reproduces(
            lambda ids: [self._logits(ids, (at[0], at[1]), True, {})], lambda logits: [logits[at]]
        )

    def _reproduces(
        self, fast: Callable[[Tensor], list[Tensor]], expected: Callable[[Tensor], list[Tensor]]
    ) -> bool:
        model = self.model
        try:
            ids = sample_ids(model.network, model.device)
            # Finding the sites takes a pass of its own, in the model's own precision.
            _ = model.layout
            with torch.no_grad(), model.self_check():
                return agree(fast(ids), expected(model.logits(ids)))
        except UNFIT as error:
            if is_out_of_memory(error):
                raise
            return False


class _Record:
    """What each block of one pass took and gave. Copies, since models add to them in place."""

    def __init__(self) -> None:
        self.inputs: list[Tensor] = []
        self.outputs: list[Any] = []

    def keep(self, block: int, compute: Callable[[], Any], states: Tensor) -> Any:
        self.inputs.append(states.clone())
        self.outputs.append(_copied(output := compute()))
        return output

    def resume(self, below: int, block: int, compute: Callable[[], Any], states: Tensor) -> Any:
        return _copied(self.outputs[block]) if block < below else compute()

    def skip(self, layer: int, block: int, compute: Callable[[], Any], states: Tensor) -> Any:
        """Every block gives the states of `layer`."""
        output = self.outputs[block]
        if isinstance(output, Tensor):
            return self.inputs[layer].to(output, copy=True)
        return (self.inputs[layer].to(output[0], copy=True), *output[1:])


def _copied(output: Any) -> Any:
    return tree_map_only(Tensor, Tensor.clone, output)


@contextmanager
def _standing_in(blocks: Sequence[Place], standin: _Standin) -> Iterator[None]:
    """For one pass. Hooks on the blocks still run, and an offloaded block stays on disk."""
    numbers = {(place.module, place.call): block for block, place in enumerate(blocks)}

    def forward(
        module: nn.Module, own: Any, calls: Iterator[int], /, *args: Any, **kwargs: Any
    ) -> Any:
        block, compute = numbers.get((module, next(calls))), partial(own, *args, **kwargs)
        if block is None:
            return compute()
        return standin(block, compute, args[0] if args else kwargs["hidden_states"])

    # accelerate puts a `forward` of its own on the instance.
    before = {place.module: vars(place.module).get("forward") for place in blocks}
    try:
        for module in before:
            module.forward = partial(forward, module, module.forward, count())
        yield
    finally:
        for module, own in before.items():
            del module.forward
            if own:
                module.forward = own
