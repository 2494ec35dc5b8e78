"""The one wrapper through which embedding, surprisal and fine-tuning run a model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pipeline.errors import InputError, is_out_of_memory, layer_ranges
from pipeline.models.batching import Batcher
from pipeline.models.card import ModelCard
from pipeline.models.fast_kernels import use_fast_kernels
from pipeline.models.inspecting import describe, inspected, sample_states
from pipeline.models.loading import Checkpoint
from pipeline.models.packing import Batch, Opening
from pipeline.models.placing import Placement, offloading_explained
from pipeline.models.sites import (
    Alteration,
    Layout,
    Place,
    Site,
    carries_all,
    find_layout,
    hooked,
)
from pipeline.models.widening import Widened
from pipeline.runtime.device import TokenBudget, choose_device
from pipeline.runtime.settings import RuntimeSettings


class _Captured(Exception):
    """Ends a pass that has given all that was asked of it."""


class LanguageModel:
    """A transformers network on its device, with sites that can be captured and altered."""

    def __init__(self, network: Any, card: ModelCard, runtime: RuntimeSettings) -> None:
        """`network` is on the runtime's device already, or spread by accelerate."""
        self.network, self.card, self.fast_paths = network, card, runtime.fast_paths
        self.device = choose_device(runtime)
        self.budget = TokenBudget(runtime, self.device)
        self.batcher = Batcher(self)
        self._alterations: list[tuple[Place, Alteration]] = []
        self._ids = torch.empty(0, 0, dtype=torch.long)
        self._alterable: set[Site] = set()
        self._sample_states = partial(sample_states, network, self.device)
        if self.fast_paths:
            with offloading_explained(network):
                use_fast_kernels(network, self._sample_states)

    @classmethod
    def load(
        cls,
        checkpoint: Checkpoint,
        runtime: RuntimeSettings,
        card: ModelCard | None = None,
        *,
        head: bool = False,
        precision: str = "float32",
        whole: bool = False,
    ) -> Self:
        """With `head`, it predicts tokens. Without a card, one is learned by running the model.

        `whole` keeps it on one device, as training needs.
        """
        dtype, device = getattr(torch, precision), choose_device(runtime)
        placement = Placement.on(device) if whole else Placement.within(runtime, device)
        if head:
            card = card or inspected(checkpoint, hashed=False)
            return cls(checkpoint.with_head(card, dtype, placement), card, runtime)
        body = checkpoint.body(dtype, placement)
        with offloading_explained(body):
            return cls(body, card or describe(body, checkpoint, device), runtime)

    @cached_property
    def layout(self) -> Layout:
        with offloading_explained(self.network):
            return find_layout(self.network, self._sample_states, self.card.width)

    @property
    def is_altered(self) -> bool:
        return bool(self._alterations)

    @property
    def is_half(self) -> bool:
        return bool(self.network.dtype != torch.float32)

    @contextmanager
    def altered(self, functions: Mapping[Site, Alteration]) -> Iterator[None]:
        """Inside, every pass maps the states (..., width) at each site through its function."""
        added = [
            (self.require_alterable(site), partial(_keeping_shape, site, function))
            for site, function in functions.items()
        ]
        with self._altered_by([*self._alterations, *added]):
            yield

    def sparing(self, function: Alteration) -> Alteration:
        """The function, but for the special tokens that open and close a text."""
        special = [*self.card.opening(bos=True), *self.card.suffix]

        def on_text(states: Tensor) -> Tensor:
            spared = torch.isin(self._ids, self._ids.new_tensor(special))
            # A model with sparse attention pads to whole blocks.
            padding = states[..., 0].numel() // len(spared) - spared.shape[1]
            mask = torch.nn.functional.pad(spared, (0, padding)).reshape(*states.shape[:-1], 1)
            return torch.where(mask.to(states.device), states, function(states).to(states))

        return on_text

    def unaltered(self) -> AbstractContextManager[None]:
        return self._altered_by([])

    def narrowed(
        self, shape: Sequence[int], at: tuple[Tensor, Tensor]
    ) -> AbstractContextManager[None]:
        """Inside, the head gets only these tokens of a batch, as one sequence.

        A model that pads the batch itself is left alone, since it cuts the padding off later.
        """

        def select(states: Tensor) -> Tensor:
            if states.shape[:2] != tuple(shape):
                return states
            return states[tuple(own.to(states.device) for own in at)][None]

        last = self._place(Site("residual", self.card.layers))
        return self._altered_by([*self._alterations, (last, select)])

    @contextmanager
    def self_check(self, dtype: torch.dtype = torch.float32) -> Iterator[None]:
        """For passes that only test a fast path: in `dtype`, and unseen by any alteration."""
        with self.unaltered(), ExitStack() as stack:
            if self.network.dtype != dtype:
                stack.enter_context(Widened(dtype))
            yield

    def states(
        self, batch: Batch, sites: Sequence[Site] | None = None, opening: Opening | None = None
    ) -> list[Tensor]:
        """For each site, by default every layer of the stream, a tensor (tokens, width).

        Nothing is padded. `batch` has its longest sequences first, and all follow `opening`.
        """
        opening = opening or Opening()
        self.require_embedded([opening.ids, *batch])
        sites = sites or [Site("residual", layer) for layer in range(self.card.layers + 1)]
        # Finding the sites takes a plain pass, which cannot be made in the midst of a pack.
        self.require_sites(sites)
        return self.batcher.states(batch, sites, opening)

    def logits(self, ids: Tensor, **inputs: Tensor) -> Tensor:
        """(sequences, tokens, vocabulary), from `ids` (sequences, tokens) of one length."""
        inputs = {"attention_mask": torch.ones_like(ids)} | inputs
        logits: Tensor = self._run(input_ids=ids, **inputs).logits
        return logits.to(self.device)

    def padded_output(self, batch: Batch) -> Tensor:
        """The last layer as (sequences, tokens, width), padded on the right. For training."""
        self.require_embedded(batch)
        rows = [torch.tensor(ids) for ids in batch]
        padding = getattr(self.network.config, "pad_token_id", None) or 0
        ids = pad_sequence(rows, batch_first=True, padding_value=padding).to(self.device)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        inputs = {"input_ids": ids, "attention_mask": mask.to(self.device)}
        if self._projects_output:
            (last,) = self.capture([Site("residual", self.card.layers)], **inputs)
            return last.view(*ids.shape, -1)
        states: Tensor = self._run(**inputs).last_hidden_state
        return states

    def require_embedded(self, batch: Iterable[Iterable[int]]) -> None:
        unembedded = self.card.unembedded
        if found := unembedded and [at for ids in batch for at in ids if at in unembedded]:
            raise InputError(
                f"The token {unembedded[found[0]]!r} was added to the tokenizer, but the model has "
                "no embedding for it. Save the model after `resize_token_embeddings`, or with its "
                "original tokenizer."
            )

    def require_sites(self, sites: Sequence[Site]) -> None:
        for site in sites:
            in_output = site.kind == "residual" and 0 <= site.layer <= self.card.layers
            if not (self.layout.is_regular and in_output) or self.is_altered:
                self._place(site)

    def capture(self, sites: Sequence[Site], **inputs: Any) -> list[Tensor]:
        """One pass, which ends at the last of `sites`. Each is (tokens, width), on the device."""
        rows, length = inputs["input_ids"].shape
        layout, wanted = self.layout, set(sites)
        captured: dict[Site, Tensor] = {}

        def keep(site: Site, states: Tensor) -> Tensor:
            # Some models go on to add to this tensor in place.
            captured[site] = states.clone()
            if len(captured) == len(wanted):
                raise _Captured
            return states

        stream = [Site("residual", layer) for layer in range(self.card.layers + 1)]
        is_stream = layout.is_regular and wanted == set(stream) and not self.is_altered
        if is_stream or not wanted <= layout.places.keys():
            output = self._run(output_hidden_states=True, **inputs)
            captured = dict(zip(stream, output.hidden_states, strict=True))
        else:
            keeping = [(layout.places[site], partial(keep, site)) for site in wanted]
            with self._altered_by([*self._alterations, *keeping]), suppress(_Captured):
                self._run(**inputs)
        # A model with sparse attention pads to whole blocks.
        unpadded = (captured[s].reshape(rows, -1, self.card.width)[:, :length] for s in sites)
        return [states.flatten(0, 1).to(self.device) for states in unpadded]

    def _run(self, **inputs: Any) -> Any:
        self._ids = inputs["input_ids"]
        _restore_sparse_attention(self.network, self._ids.shape[1])
        with hooked(self._alterations), offloading_explained(self.network):
            return self.network(**inputs)

    @cached_property
    def _projects_output(self) -> bool:
        """As OPT-350m does. The sites are found without dropout."""
        training = self.network.training
        self.network.eval()
        with torch.no_grad():
            projects = self._sample_states()[-1].shape[-1] != self.card.width and bool(self.layout)
        self.network.train(training)
        return projects

    def _place(self, site: Site) -> Place:
        places = self.layout.places
        if site not in places:
            layers = [found.layer for found in places if found.kind == site.kind]
            known = f"only {layer_ranges(sorted(layers))}" if layers else "nor at any other"
            raise InputError(
                f"This {self.card.architecture} has no site '{site.kind}' at layer {site.layer}, "
                f"{known}."
            )
        return places[site]

    def require_alterable(self, site: Site) -> Place:
        place = self._place(site)
        if site.kind == "residual" and site not in self._alterable:
            if not carries_all(place, self._sample_states):
                raise InputError(
                    f"In this {self.card.architecture}, part of the stream goes around layer "
                    f"{site.layer}, so it cannot be altered there."
                )
            self._alterable.add(site)
        return place

    @contextmanager
    def _altered_by(self, alterations: list[tuple[Place, Alteration]]) -> Iterator[None]:
        before, self._alterations = self._alterations, alterations
        try:
            yield
        finally:
            self._alterations = before


def _restore_sparse_attention(network: Any, length: int) -> None:
    """After one short sequence, BigBird keeps to full attention for good."""
    config = network.config
    if getattr(config, "attention_type", None) == "block_sparse" and (
        length > (5 + 2 * config.num_random_blocks) * config.block_size
    ):
        getattr(network, "base_model", network).set_attention_type("block_sparse")


def _keeping_shape(site: Site, function: Alteration, states: Tensor) -> Tensor:
    try:
        altered = function(states)
    except (RuntimeError, InputError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The function at {site.kind} layer {site.layer} failed on states of width "
            f"{states.shape[-1]}: {error}"
        ) from error
    if not isinstance(altered, Tensor) or altered.shape != states.shape:
        raise InputError(
            f"The function at {site.kind} layer {site.layer} must return a tensor of the shape "
            "that it was given."
        )
    return altered.to(states)
