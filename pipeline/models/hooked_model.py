"""Single forward passes of a network, in which named sites are captured or altered.

This is the lower half of the model wrapper. `LanguageModel` adds loading and batching to it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipeline.errors import InputError, layer_ranges
from pipeline.models.card import ModelCard
from pipeline.models.hooks import (
    AnyHook,
    ForwardPass,
    SequenceSource,
    SparingHook,
    apply_hook,
    tells_texts_apart,
)
from pipeline.models.inspecting import sample_states
from pipeline.models.layout import Layout, carries_whole_stream, find_layout
from pipeline.models.placing import explain_offloading_errors
from pipeline.models.site_kinds import RESIDUAL
from pipeline.models.sites import Hook, Place, Site, SiteShape, hooked
from pipeline.models.widening import WidePrecision
from pipeline.runtime.cuda import tf32_products


class BatchPositions(NamedTuple):
    """Some tokens of a batch: for each, its row and its place in that row."""

    rows: Tensor
    columns: Tensor


class _PlacedHook(NamedTuple):
    """A function of the running pass and of the states at one place."""

    place: Place
    function: Callable[[ForwardPass, Tensor], Tensor]


class _CaptureComplete(Exception):
    """Ends a pass that has given all that was asked of it."""


class HookedModel:
    """A transformers network with sites that can be captured and altered.

    Attributes:
        device: Where the inputs go and the results come back. The network may span several.
        hooks_see_sentences: Whether a hook is in force that tells texts apart. Callers must then
            run each text whole and in its turn, even one that repeats another.
        uses_tf32: Whether float32 products on CUDA run in TF32. `with_tf32` sets it.
    """

    def __init__(self, network: Any, card: ModelCard, device: torch.device) -> None:
        self.network = network
        self.card = card
        self.device = device
        self.hooks_see_sentences = False
        self.uses_tf32 = False
        self._hooks: list[_PlacedHook] = []
        self._alterable_sites: set[Site] = set()
        self._sample_states = partial(sample_states, network, device)

    @cached_property
    def layout(self) -> Layout:
        """The model's sites. Finding them takes two short passes."""
        with explain_offloading_errors(self.network):
            return find_layout(self.network, self._sample_states, self.card.width)

    @property
    def stream_sites(self) -> list[Site]:
        """Every layer of the residual stream."""
        return [Site(RESIDUAL, layer) for layer in range(self.card.layers + 1)]

    @property
    def is_altered(self) -> bool:
        return bool(self._hooks)

    @property
    def is_half(self) -> bool:
        """Whether the network runs in half precision."""
        return bool(self.network.dtype != torch.float32)

    @property
    def is_exact(self) -> bool:
        """Whether passes run as a self-check's do: in full float32, and without hooks."""
        return not (self.is_half or self.uses_tf32 or self.is_altered)

    def site_shape(self, site: Site) -> SiteShape:
        """Return a site's width, and the number of its units."""
        if site.kind == RESIDUAL:
            return SiteShape(self.card.width)
        self._require_place(site)
        return self.layout.shapes[site]

    def require_sites(self, sites: Sequence[Site]) -> None:
        """Raise an InputError unless all these sites can be captured."""
        for site in sites:
            is_stream = site.kind == RESIDUAL and 0 <= site.layer <= self.card.layers
            is_in_hidden_states = self.layout.is_regular and is_stream
            if self.is_altered or not is_in_hidden_states:
                self._require_place(site)

    def require_alterable(self, site: Site) -> Place:
        """Return a site's place, or raise an InputError if it cannot be altered."""
        place = self._require_place(site)
        if site.kind == RESIDUAL and site not in self._alterable_sites:
            if not carries_whole_stream(place, self._sample_states):
                raise InputError(
                    f"In this {self.card.architecture}, part of the stream goes around layer "
                    f"{site.layer}, so it cannot be altered there."
                )
            self._alterable_sites.add(site)
        return place

    @contextmanager
    def altered(self, hooks: Mapping[Site, AnyHook]) -> Iterator[None]:
        """Apply these hooks in every pass inside the context, after those already in force.

        `hooks.py` describes the forms that a hook can take.
        """
        placed_hooks = list(self._hooks)
        for site, hook in hooks.items():
            place = self.require_alterable(site)
            placed_hooks.append(_PlacedHook(place, partial(apply_hook, site, hook)))
        saw_sentences = self.hooks_see_sentences
        if any(tells_texts_apart(hook) for hook in hooks.values()):
            self.hooks_see_sentences = True
        try:
            with self._using(placed_hooks):
                yield
        finally:
            self.hooks_see_sentences = saw_sentences

    def unaltered(self) -> AbstractContextManager[None]:
        """Suspend all hooks inside the context."""
        return self._using([])

    def sparing(self, function: Hook, markers: Collection[int] = ()) -> SparingHook:
        """Make a hook spare the special tokens that open and close a text, and the `markers`."""
        return SparingHook(
            function, [*self.card.prefix_tokens(bos=True), *self.card.suffix, *markers]
        )

    def head_reading_only(self, positions: BatchPositions) -> AbstractContextManager[None]:
        """Give the head only these tokens, as one sequence, inside the context.

        A model that pads the batch itself is left alone, since it cuts the padding off later.
        """

        def select(forward_pass: ForwardPass, states: Tensor) -> Tensor:
            if states.shape[:2] != forward_pass.ids.shape:
                return states
            rows = positions.rows.to(states.device)
            columns = positions.columns.to(states.device)
            return states[rows, columns][None]

        place = self._require_place(Site(RESIDUAL, self.card.layers))
        unembedding = self.network.get_output_embeddings()
        if self.card.causal and unembedding is not None:
            # GPT-2 and others give the last layer the batch's shape again, after its norm.
            place = Place(unembedding, 0, is_input=True)
        return self._using([*self._hooks, _PlacedHook(place, select)])

    @contextmanager
    def with_tf32(self, uses_tf32: bool) -> Iterator[None]:
        """Run the passes inside the context with TF32, or without."""
        used_tf32 = self.uses_tf32
        self.uses_tf32 = uses_tf32
        try:
            yield
        finally:
            self.uses_tf32 = used_tf32

    @contextmanager
    def self_check(self, dtype: torch.dtype = torch.float32) -> Iterator[None]:
        """Run in `dtype` and without hooks, for passes that only test a fast path."""
        with self.unaltered(), self.with_tf32(False), ExitStack() as stack:
            if self.network.dtype != dtype:
                stack.enter_context(WidePrecision(dtype))
            yield

    def capture(
        self, sites: Sequence[Site], sources: Sequence[SequenceSource] | None = None, **inputs: Any
    ) -> list[Tensor]:
        """Run one pass, as far as the last of the sites.

        Args:
            sites: Where to read the states, after any hook there has altered them.
            sources: Where the sequences come from. Only a `TokenHook` needs this.
            inputs: The network's arguments, with `input_ids` of the shape (rows, length).

        Returns:
            For each site, a tensor (rows × length, the site's width) on `device`.
        """
        requested = set(sites)
        is_whole_stream = self.layout.is_regular and requested == set(self.stream_sites)
        has_places = requested <= self.layout.places.keys()
        if (is_whole_stream and not self.is_altered) or not has_places:
            output = self._run(sources, output_hidden_states=True, **inputs)
            captured = dict(zip(self.stream_sites, output.hidden_states, strict=True))
        else:
            captured = self._capture_with_hooks(requested, sources, inputs)

        rows, length = inputs["input_ids"].shape
        results = []
        for site in sites:
            by_row = captured[site].reshape(rows, -1, self.site_shape(site).width)
            # A model with sparse attention pads its rows to whole blocks.
            results.append(by_row[:, :length].flatten(0, 1).to(self.device))
        return results

    def _capture_with_hooks(
        self, sites: set[Site], sources: Sequence[SequenceSource] | None, inputs: Mapping[str, Any]
    ) -> dict[Site, Tensor]:
        """Copy the states at each site, and end the pass once all are copied."""
        captured: dict[Site, Tensor] = {}

        def record(site: Site, forward_pass: ForwardPass, states: Tensor) -> Tensor:
            # Some models go on to add to this tensor in place.
            captured[site] = states.clone()
            if len(captured) == len(sites):
                raise _CaptureComplete
            return states

        recorders = [_PlacedHook(self.layout.places[site], partial(record, site)) for site in sites]
        with self._using([*self._hooks, *recorders]), suppress(_CaptureComplete):
            self._run(sources, **inputs)
        return captured

    @contextmanager
    def hooking_every_pass(self, count_generated: Callable[[], int]) -> Iterator[None]:
        """Apply the hooks that are in force in the passes that transformers' `generate` makes.

        Args:
            count_generated: Tells how many tokens the model has generated so far.
        """
        this_pass = ExitStack()

        def before(network: Any, args: tuple, kwargs: dict[str, Any]) -> None:
            # Positions are withheld, since a hook would take them for those of packed texts.
            forward_pass = ForwardPass(kwargs["input_ids"], None, None, count_generated())
            this_pass.enter_context(self._during(forward_pass))

        def after(network: Any, args: tuple, output: Any) -> None:
            this_pass.close()

        with (
            this_pass,
            self.network.register_forward_pre_hook(before, with_kwargs=True),
            self.network.register_forward_hook(after),
        ):
            yield

    def _run(self, sources: Sequence[SequenceSource] | None, **inputs: Any) -> Any:
        """Call the network under the hooks that are in force."""
        with self._during(ForwardPass(inputs["input_ids"], inputs.get("position_ids"), sources)):
            return self.network(**inputs)

    @contextmanager
    def _during(self, forward_pass: ForwardPass) -> Iterator[None]:
        """Attach the hooks for one pass, and set the precision of its products."""
        hooks = [(hook.place, partial(hook.function, forward_pass)) for hook in self._hooks]
        _restore_sparse_attention(self.network, forward_pass.ids.shape[1])
        products = tf32_products(self.device, self.uses_tf32)
        with products, hooked(hooks), explain_offloading_errors(self.network):
            yield

    def _require_place(self, site: Site) -> Place:
        """Return a site's place, or raise an InputError that names the layers which have it."""
        places = self.layout.places
        if site not in places:
            layers = sorted(other.layer for other in places if other.kind == site.kind)
            alternatives = f"only {layer_ranges(layers)}" if layers else "nor at any other"
            raise InputError(
                f"This {self.card.architecture} has no site '{site.kind}' at layer {site.layer}, "
                f"{alternatives}."
            )
        return places[site]

    @contextmanager
    def _using(self, hooks: list[_PlacedHook]) -> Iterator[None]:
        """Put exactly these hooks in force inside the context."""
        previous_hooks = self._hooks
        self._hooks = hooks
        try:
            yield
        finally:
            self._hooks = previous_hooks


def _restore_sparse_attention(network: Any, length: int) -> None:
    """Undo BigBird's switch to full attention, which it makes for good after one short sequence."""
    config = network.config
    if getattr(config, "attention_type", None) != "block_sparse":
        return
    if length > (5 + 2 * config.num_random_blocks) * config.block_size:
        getattr(network, "base_model", network).set_attention_type("block_sparse")
