"""The one wrapper through which embedding, surprisal and fine-tuning run a model."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, groupby
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.fast_kernels import agree, use_fast_kernels
from pipeline.models.loading import Checkpoint, describe, sample_ids
from pipeline.models.packing import can_pack, packed_inputs
from pipeline.models.sites import Alteration, Place, Site, find_sites, hooked
from pipeline.models.tokenizing import TypedIds
from pipeline.runtime.device import TokenBudget, choose_device, indices_on, is_out_of_memory
from pipeline.runtime.settings import RuntimeSettings

Batch = Sequence[Sequence[int]]


class LanguageModel:
    """A transformers network on its device, with sites that can be captured and altered."""

    def __init__(self, network: Any, card: ModelCard, runtime: RuntimeSettings) -> None:
        self.device, self.card, self.fast_paths = choose_device(runtime), card, runtime.fast_paths
        self.network = network.to(self.device)
        self.budget = TokenBudget(runtime, self.device)
        self._alterations: list[tuple[Place, Alteration]] = []
        self._packing = self._warned = False
        self.forget_checks()
        if self.fast_paths:
            use_fast_kernels(self.network, self._sample_states)

    @classmethod
    def load(
        cls,
        checkpoint: Checkpoint,
        runtime: RuntimeSettings,
        card: ModelCard | None = None,
        *,
        head: bool = False,
        precision: str = "float32",
    ) -> Self:
        """With `head`, it predicts tokens. Without a card, one is learned by running the model."""
        dtype, body = getattr(torch, precision), None
        if card is None:
            body = checkpoint.body(dtype)
            card = describe(body, checkpoint.tokenizer, hashed=False)
        if head:
            del body
            return cls(checkpoint.with_head(card, dtype), card, runtime)
        return cls(checkpoint.body(dtype) if body is None else body, card, runtime)

    @cached_property
    def sites(self) -> dict[Site, Place]:
        return find_sites(self.network, self._sample_states)

    @property
    def is_altered(self) -> bool:
        return bool(self._alterations)

    @contextmanager
    def altered(self, functions: Mapping[Site, Alteration]) -> Iterator[None]:
        """Inside, every pass maps the states (..., width) at each site through its function."""
        added = [
            (self._place(site), partial(_keeping_shape, site, function))
            for site, function in functions.items()
        ]
        with self._altered_by([*self._alterations, *added]):
            yield

    @contextmanager
    def self_check(self) -> Iterator[None]:
        """For passes that only test a fast path, which no alteration may see."""
        with self._altered_by([]):
            yield

    def states(self, batch: Batch, sites: Sequence[Site] | None = None) -> list[Tensor]:
        """For each site, by default every layer of the stream, a tensor (tokens, width).

        Nothing is padded. `batch` has its longest sequences first.
        """
        for site in sites or ():
            # Finding the sites takes a plain pass, which cannot be made in the midst of a pack.
            self._place(site)
        if self._packing and len(batch[0]) != len(batch[-1]):
            if (states := self._checked_pack(batch, sites)) is not None:
                return states
            if not self._warned:
                print(
                    "Packing does not reproduce this model's vectors, so it runs plainly.",
                    file=sys.stderr,
                )
            self._packing, self._warned = False, True
        return self._plain_states(batch, sites)

    def logits(self, ids: Tensor, **inputs: Tensor) -> Tensor:
        """(sequences, tokens, vocabulary), from `ids` (sequences, tokens) of one length."""
        inputs = {"attention_mask": torch.ones_like(ids)} | inputs
        logits: Tensor = self._run(input_ids=ids, **inputs).logits
        return logits

    def padded_output(self, batch: Batch) -> Tensor:
        """The last layer as (sequences, tokens, width), padded on the right. For training."""
        rows = [torch.tensor(ids) for ids in batch]
        padding = getattr(self.network.config, "pad_token_id", None) or 0
        ids = pad_sequence(rows, batch_first=True, padding_value=padding).to(self.device)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        output = self._run(input_ids=ids, attention_mask=mask.to(self.device))
        states: Tensor = output.last_hidden_state
        return states

    def forget_checks(self) -> None:
        """Keeps a shard's bytes from depending on the shards before it."""
        self._packing, self._checked_tokens = self.fast_paths and can_pack(self.network), 0

    def _run(self, **inputs: Any) -> Any:
        with hooked(self._alterations):
            return self.network(**inputs)

    def _capture(self, sites: Sequence[Site] | None, **inputs: Any) -> list[Tensor]:
        if sites is None and not self.is_altered:
            output = self._run(output_hidden_states=True, **inputs)
            return [state.flatten(0, 1) for state in output.hidden_states]
        if sites is None:
            sites = [Site("residual", layer) for layer in range(self.card.layers + 1)]
        captured = {}

        def keep(site: Site, states: Tensor) -> Tensor:
            # Some models go on to add to this tensor in place.
            captured[site] = states.flatten(0, -2).clone()
            return states

        with self.altered({site: partial(keep, site) for site in sites}):
            self._run(**inputs)
        return [captured[site] for site in sites]

    def _plain_states(self, batch: Batch, sites: Sequence[Site] | None = None) -> list[Tensor]:
        """Only neighbours of one length share a pass."""
        passes = []
        for _, alike in groupby(batch, len):
            ids = indices_on(self.device, same := list(alike))
            inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
            passes.append(self._capture(sites, **inputs, **self._token_types(same, len(same))))
        if len(passes) == 1:
            return passes[0]
        return [torch.cat(parts) for parts in zip(*passes, strict=True)]

    def _packed_states(self, batch: Batch, sites: Sequence[Site] | None = None) -> list[Tensor]:
        with packed_inputs(self.network, batch) as inputs:
            return self._capture(sites, **inputs, **self._token_types(batch, rows=1))

    def _token_types(self, batch: Batch, rows: int) -> dict[str, Tensor]:
        """Only for a model that has embeddings for them. GPT-2 would take them for words."""
        has_types = (getattr(self.network.config, "type_vocab_size", 0) or 0) > 1
        if not has_types or not any(isinstance(ids, TypedIds) for ids in batch):
            return {}
        types = (ids.types if isinstance(ids, TypedIds) else [0] * len(ids) for ids in batch)
        flat = indices_on(self.device, list(chain.from_iterable(types)))
        return {"token_type_ids": flat.view(rows, -1)}

    def _checked_pack(self, batch: Batch, sites: Sequence[Site] | None) -> list[Tensor] | None:
        """Checks the first pack, and each that is larger than any checked."""
        tokens, with_hooks = sum(map(len, batch)), sites is not None or self.is_altered
        if with_hooks and tokens <= self._checked_tokens:
            return self._packed_states(batch, sites)
        with self.self_check():
            try:
                states = self._packed_states(batch)
            except (RuntimeError, TypeError, ValueError, IndexError) as error:
                if is_out_of_memory(error):
                    raise
                return None
            if tokens > self._checked_tokens and not self._ends_agree(batch, states):
                return None
        self._checked_tokens = max(tokens, self._checked_tokens)
        return self._packed_states(batch, sites) if with_hooks else states

    def _ends_agree(self, batch: Batch, packed: list[Tensor]) -> bool:
        """The longest sequence shows a lost attention window. The last shows a leak between
        neighbours, and anything that counts positions from the start of the pack.
        """
        first, last = batch[0], batch[-1]
        return all(
            agree([state[part] for state in packed], self._plain_states([ids]))
            for ids, part in ((first, slice(len(first))), (last, slice(-len(last), None)))
        )

    def _sample_states(self) -> list[Tensor]:
        ids = sample_ids(self.network)
        output = self.network(
            input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True
        )
        return list(output.hidden_states)

    def _place(self, site: Site) -> Place:
        if site not in self.sites:
            layers = [found.layer for found in self.sites if found.kind == site.kind]
            known = f"only {min(layers)} to {max(layers)}" if layers else "nor at any other"
            raise InputError(
                f"This {self.card.architecture} has no site '{site.kind}' at layer {site.layer}, "
                f"{known}."
            )
        return self.sites[site]

    @contextmanager
    def _altered_by(self, alterations: list[tuple[Place, Alteration]]) -> Iterator[None]:
        before, self._alterations = self._alterations, alterations
        try:
            yield
        finally:
            self._alterations = before


def _keeping_shape(site: Site, function: Alteration, states: Tensor) -> Tensor:
    altered = function(states)
    if not isinstance(altered, Tensor) or altered.shape != states.shape:
        raise InputError(
            f"The function at {site.kind} layer {site.layer} must return a tensor of the shape "
            "that it was given."
        )
    return altered.to(states)
