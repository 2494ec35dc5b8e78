"""The one wrapper through which embedding, surprisal and fine-tuning run a model."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pipeline.errors import InputError, layer_ranges
from pipeline.models.batch_effects import length_threshold, shares_experts
from pipeline.models.batching import Batcher
from pipeline.models.card import ModelCard
from pipeline.models.fast_kernels import use_fast_kernels
from pipeline.models.hooks import (
    keeping_finite,
    keeping_shape,
    sentence_by_sentence,
    sparing_tokens,
)
from pipeline.models.inspecting import describe, inspected, sample_states
from pipeline.models.layout import Layout, carries_all, find_layout
from pipeline.models.loading import Checkpoint
from pipeline.models.packing import Batch, PrefixCache
from pipeline.models.placing import Placement, input_device, offloading_explained
from pipeline.models.sites import Hook, Place, Site, hooked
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
        self.device = input_device(network, fallback=choose_device(runtime))
        self.budget = TokenBudget(runtime, self.device)
        if shares_experts(network.config):
            # A batch always takes one sequence, however long.
            self.budget.tokens = 1
        self.length_threshold = length_threshold(network.config)
        self.hooks_see_sentences = False
        self.batcher = Batcher(self)
        self._alterations: list[tuple[Place, Hook]] = []
        self._inputs: Mapping[str, Any] = {}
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

        `whole` keeps it on one device and merges its adapter, as training needs.
        """
        dtype, device = getattr(torch, precision), choose_device(runtime)
        placement = Placement.on(device)
        if not whole:
            placement = Placement.within(runtime, device, checkpoint.weight_bytes(dtype, head))
        if head:
            card = card or inspected(checkpoint, hashed=False)
            return cls(checkpoint.with_head(card, dtype, placement), card, runtime)
        body = checkpoint.body(dtype, placement, merged=whole)
        with offloading_explained(body):
            card = card or describe(body, checkpoint, input_device(body, device))
        return cls(body, card, runtime)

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

    @property
    def needs_whole_sequences(self) -> bool:
        """Whether a token's states may depend on later tokens, even in a causal model.

        Then texts can share no opening, and no token may be left off the end.
        """
        return self.hooks_see_sentences or self.length_threshold is not None

    @contextmanager
    def altered(
        self, functions: Mapping[Site, Hook], by_sentence: Collection[Site] = ()
    ) -> Iterator[None]:
        """Inside, every pass maps the states at each site through its function.

        Args:
            functions: Each gets the states (..., width) of many sentences at once, and must treat
                each token alone.
            by_sentence: The sites whose function may do anything. It gets one sentence at a time,
                as (1, tokens, width), though the model still runs on packs.
        """
        added = []
        for site, function in functions.items():
            checked: Hook = partial(keeping_shape, site, function)
            if site in by_sentence:
                checked = partial(
                    self._sentence_by_sentence, partial(keeping_finite, site, checked)
                )
            added.append((self.require_alterable(site), checked))
        before = self.hooks_see_sentences
        self.hooks_see_sentences = before or bool(by_sentence)
        try:
            with self._altered_by([*self._alterations, *added]):
                yield
        finally:
            self.hooks_see_sentences = before

    def _sentence_by_sentence(self, function: Hook, states: Tensor) -> Tensor:
        return sentence_by_sentence(function, states, self._inputs)

    def sparing(self, function: Hook, markers: Collection[int] = ()) -> Hook:
        """The function, but for the special tokens that open and close a text, and `markers`."""
        spared = [*self.card.opening(bos=True), *self.card.suffix, *markers]
        return lambda states: sparing_tokens(function, spared, states, self._inputs["input_ids"])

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
        self, batch: Batch, sites: Sequence[Site] | None = None, opening: PrefixCache | None = None
    ) -> list[Tensor]:
        """For each site, by default every layer of the stream, a tensor (tokens, width).

        Nothing is padded, and all of `batch` follows `opening`. It runs fastest sorted by length.
        """
        opening = opening or PrefixCache()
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
        lengths = [len(ids) for ids in batch]
        straddles = min(lengths) <= (self.length_threshold or 0) < max(lengths)
        if straddles or (len(batch) > 1 and shares_experts(self.network.config)):
            alone = [self.padded_output([ids])[0] for ids in batch]
            return pad_sequence(alone, batch_first=True)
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

    def not_finite(self) -> InputError:
        """The error for a pass that gave NaN or infinity."""
        question = "Is an intervention too strong" if self.is_altered else "Are its weights sound"
        return InputError(f"The model gave values that are not finite. {question}?")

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
        self._inputs = inputs
        _restore_sparse_attention(self.network, inputs["input_ids"].shape[1])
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
    def _altered_by(self, alterations: list[tuple[Place, Hook]]) -> Iterator[None]:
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
