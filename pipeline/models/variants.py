"""Runs one batch under many changes to a model, each pass starting at the layer that it changes.

A plain pass records what every block gives. In a later pass, the blocks below the change give
that again without computing. The embeddings, masks, final norm and head stay the model's own.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from accelerate.utils import recursively_apply
from numpy.typing import NDArray
from torch import Tensor

from pipeline.errors import InputError
from pipeline.models.blocks import block_places, count_blocks_below, substituting
from pipeline.models.fast_kernels import agree
from pipeline.models.hooked_model import BatchPositions
from pipeline.models.hooks import AnyHook, SequenceSource
from pipeline.models.language_model import LanguageModel
from pipeline.models.sites import Place, Site


@dataclass(frozen=True, eq=False)
class Variant:
    """One change to a model: hooks at some sites, or a logit lens. The default changes nothing."""

    hooks: Mapping[Site, AnyHook] = field(default_factory=dict)
    lens: int | None = None
    """The layer that the head reads, in place of the last."""

    @property
    def is_plain(self) -> bool:
        return not self.hooks and self.lens is None


PLAIN = (Variant(),)


def lenses(model: LanguageModel) -> list[Variant]:
    """Return the logit lens at each layer. At the last layer, that is the plain model."""
    return [Variant(lens=layer) for layer in range(model.card.layers)] + [Variant()]


class VariantRunner:
    """Computes a model's logits under variants. Each shortcut is checked before its first use."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def logits(
        self,
        variants: Sequence[Variant],
        ids: Tensor,
        positions: tuple[Tensor, Tensor] | None = None,
        sources: Sequence[SequenceSource] | None = None,
        **inputs: Tensor,
    ) -> Iterator[Tensor]:
        """Compute the logits of one batch under each variant in turn.

        Args:
            variants: The changes to make, one at a time.
            ids: Of the shape (rows, tokens).
            positions: The rows and the columns of the tokens whose logits are needed. None is all.
            sources: Where each sequence comes from. Only a `TokenHook` needs this.
            inputs: Further arguments of the network.

        Yields:
            For each variant, a tensor (positions, vocabulary).
        """
        selection = None if positions is None else BatchPositions(*positions)
        selects_early = selection is not None and self._head_takes_selection
        run = partial(self._run, ids, selection, selects_early, sources, inputs)
        if all(variant.is_plain for variant in variants):
            for _ in variants:
                yield run()
            return

        for variant in variants:
            self._require_possible(variant)
        record = _BlockRecord()
        if self._skips_lower_blocks or any(variant.lens is not None for variant in variants):
            with substituting(self._blocks, record.compute_and_record):
                plain_logits = run()
        else:
            plain_logits = run()
        for variant in variants:
            yield plain_logits if variant.is_plain else self._run_variant(variant, record, run)

    def require_numbers(self, variant: Variant, scores: NDArray) -> None:
        """Refuse NaN, which marks an unscored token and so would count as probability 1.

        A variant with hooks is left to its caller, who can name the intervention.
        """
        if not variant.hooks and np.isnan(scores).any():
            raise self.model.not_finite()

    def _require_possible(self, variant: Variant) -> None:
        for site in variant.hooks:
            self.model.require_alterable(site)
        if variant.lens is not None and not self._can_replay_blocks:
            raise InputError(
                f"The layers of this {self.model.card.architecture} cannot be given to its head, "
                "so it has no logit lens."
            )

    def _run(
        self,
        ids: Tensor,
        selection: BatchPositions | None,
        selects_early: bool,
        sources: Sequence[SequenceSource] | None,
        inputs: Mapping[str, Tensor],
    ) -> Tensor:
        """Run one pass. With `selects_early`, the head computes only the selected tokens."""
        with ExitStack() as stack:
            if selection and selects_early:
                stack.enter_context(self.model.head_reading_only(selection))
            logits = self.model.logits(ids, sources, **inputs)
        if selection and logits.shape[:2] == ids.shape:
            return logits[selection.rows, selection.columns]
        return logits.flatten(0, 1)

    def _run_variant(
        self, variant: Variant, record: "_BlockRecord", run: Callable[[], Tensor]
    ) -> Tensor:
        """Run one pass under a variant, with what it leaves unchanged taken from the record."""
        if variant.lens is not None:
            # The recorded states already hold all that hooks did up to this layer.
            give_layer = partial(record.give_layer, variant.lens)
            with self.model.unaltered(), substituting(self._blocks, give_layer):
                return run()
        with self.model.altered(variant.hooks):
            if not self._skips_lower_blocks:
                return run()
            unchanged_blocks = min(count_blocks_below(self.model, site) for site in variant.hooks)
            with substituting(self._blocks, partial(record.replay_below, unchanged_blocks)):
                return run()

    @cached_property
    def _blocks(self) -> list[Place]:
        """The input of each block."""
        return block_places(self.model)

    @cached_property
    def _skips_lower_blocks(self) -> bool:
        return self.model.fast_paths and self._can_replay_blocks

    @cached_property
    def _can_replay_blocks(self) -> bool:
        """Whether the logits stay the same when half of the blocks, or all, replay a record."""

        def replay_agrees(ids: Tensor) -> bool:
            record = _BlockRecord()
            with substituting(self._blocks, record.compute_and_record):
                self.model.logits(ids)
            replayed_logits = []
            for block_count in (len(self._blocks) // 2, len(self._blocks)):
                with substituting(self._blocks, partial(record.replay_below, block_count)):
                    replayed_logits.append(self.model.logits(ids))
            plain_logits = self.model.logits(ids)
            return agree(replayed_logits, [plain_logits, plain_logits])

        return self.model.holds_on_sample(replay_agrees)

    @cached_property
    def _head_takes_selection(self) -> bool:
        """Whether the head can be given only the tokens that are asked for."""
        rows = torch.tensor([0, 1, 1], device=self.model.device)
        columns = torch.tensor([2, 0, 3], device=self.model.device)

        def selection_agrees(ids: Tensor) -> bool:
            selection = BatchPositions(rows, columns)
            logits = self._run(ids, selection, selects_early=True, sources=None, inputs={})
            return agree([logits], [self.model.logits(ids)[rows, columns]])

        return self.model.fast_paths and self.model.holds_on_sample(selection_agrees)


class _BlockRecord:
    """What each block of one pass took and gave. Each method is a `BlockSubstitute`.

    Tensors are copied on the way in and out, since models add to them in place.
    """

    def __init__(self) -> None:
        self._inputs: list[Tensor] = []
        self._outputs: list[Any] = []

    def compute_and_record(self, block: int, compute: Callable[[], Any], states: Tensor) -> Any:
        self._inputs.append(states.clone())
        output = compute()
        self._outputs.append(recursively_apply(Tensor.clone, output))
        return output

    def replay_below(
        self, block_count: int, block: int, compute: Callable[[], Any], states: Tensor
    ) -> Any:
        """Give the recorded output in the first `block_count` blocks, and compute the others."""
        if block < block_count:
            return recursively_apply(Tensor.clone, self._outputs[block])
        return compute()

    def give_layer(self, layer: int, block: int, compute: Callable[[], Any], states: Tensor) -> Any:
        """Give the recorded states of `layer` in every block, so that they reach the head."""
        output = self._outputs[block]
        if isinstance(output, Tensor):
            return self._inputs[layer].to(output, copy=True)
        return (self._inputs[layer].to(output[0], copy=True), *output[1:])
