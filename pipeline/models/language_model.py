"""The one wrapper through which embedding, surprisal, generation and fine-tuning run a model.

`HookedModel` runs single passes under hooks. This class adds loading, and the three ways to run a
batch: `states` for vectors, `logits` for predictions, and `padded_output` for training. Each takes
`sources`, which says where each sequence comes from. Only a `TokenHook` needs that.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pipeline.errors import InputError, is_out_of_memory
from pipeline.models.batch_effects import length_threshold, shares_experts
from pipeline.models.batching import UNSUPPORTED_INPUT_ERRORS, Batcher
from pipeline.models.card import ModelCard
from pipeline.models.fast_kernels import use_fast_kernels
from pipeline.models.hooked_model import HookedModel
from pipeline.models.hooks import SequenceSource
from pipeline.models.inspecting import describe_model, inspect_checkpoint, sample_ids
from pipeline.models.loading import Checkpoint
from pipeline.models.pack_layout import Batch
from pipeline.models.packing import PrefixCache
from pipeline.models.placing import Placement, explain_offloading_errors, input_device
from pipeline.models.site_kinds import RESIDUAL
from pipeline.models.sites import Site
from pipeline.runtime.device import TokenBudget, choose_device
from pipeline.runtime.settings import RuntimeSettings


class LanguageModel(HookedModel):
    """A transformers network on its device, which runs batches of token ids."""

    def __init__(self, network: Any, card: ModelCard, runtime: RuntimeSettings) -> None:
        """Wrap a network that is on the runtime's device already, or spread by accelerate."""
        super().__init__(network, card, input_device(network, fallback=choose_device(runtime)))
        self.fast_paths = runtime.fast_paths
        self.budget = TokenBudget(runtime, self.device)
        if shares_experts(network.config):
            # A batch always takes at least one sequence, so each sequence runs alone.
            self.budget.tokens = 1
        self.length_threshold = length_threshold(network.config)
        self.batcher = Batcher(self, self.budget, self.fast_paths)
        if self.fast_paths:
            with explain_offloading_errors(network):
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
        """Load a checkpoint onto the runtime's devices.

        Args:
            checkpoint: The model's files.
            runtime: Says which devices to use, and how much of their memory.
            card: What is known of the model. Without it, the model is run to find out.
            head: Whether to load the head that predicts tokens too.
            precision: The name of the torch type to run in.
            whole: Whether to keep the model on one device and merge its adapter, as training needs.
        """
        dtype = getattr(torch, precision)
        device = choose_device(runtime)
        if whole:
            placement = Placement.on(device)
        else:
            placement = Placement.within(runtime, device, checkpoint.weight_bytes(dtype, head))
        if head:
            card = card or inspect_checkpoint(checkpoint, hashed=False)
            return cls(checkpoint.with_head(card, dtype, placement), card, runtime)
        body = checkpoint.body(dtype, placement, merged=whole)
        with explain_offloading_errors(body):
            card = card or describe_model(body, checkpoint, input_device(body, device))
        return cls(body, card, runtime)

    @property
    def needs_whole_sequences(self) -> bool:
        """Whether a token's states may depend on later tokens, even in a causal model.

        Then texts can share no prefix, and no token may be left off the end.
        """
        return self.hooks_see_sentences or self.length_threshold is not None

    def states(
        self,
        batch: Batch,
        sites: Sequence[Site] | None = None,
        prefix: PrefixCache | None = None,
        sources: Sequence[SequenceSource] | None = None,
    ) -> list[Tensor]:
        """Compute the states of every token of a batch, without padding.

        Args:
            batch: Sequences of any lengths. They run fastest when sorted by length.
            sites: By default, every layer of the residual stream.
            prefix: Tokens that come before every sequence. Their states are not returned.
            sources: Where each sequence comes from. The positions include those of the prefix.

        Returns:
            For each site, a tensor (tokens, the site's width), one sequence after another.
        """
        prefix = prefix or PrefixCache()
        sites = sites or self.stream_sites
        self.require_embedded([prefix.ids, *batch])
        # Finding the sites takes a plain pass, which cannot be made in the midst of a pack.
        self.require_sites(sites)
        return self.batcher.states(batch, sites, prefix, sources)

    def logits(
        self, ids: Tensor, sources: Sequence[SequenceSource] | None = None, **inputs: Any
    ) -> Tensor:
        """Compute the logits (rows, tokens, vocabulary) of `ids` (rows, tokens)."""
        inputs = {"attention_mask": torch.ones_like(ids)} | inputs
        logits: Tensor = self._run(sources, input_ids=ids, **inputs).logits
        return logits.to(self.device)

    def padded_output(
        self, batch: Batch, sources: Sequence[SequenceSource] | None = None
    ) -> Tensor:
        """Compute the last layer for training, as (sequences, tokens, width) padded at the end."""
        self.require_embedded(batch)
        if self._sequences_would_interfere(batch):
            outputs = []
            for index, sequence in enumerate(batch):
                source = None if sources is None else [sources[index]]
                outputs.append(self.padded_output([sequence], source)[0])
            return pad_sequence(outputs, batch_first=True)

        rows = [torch.tensor(sequence) for sequence in batch]
        padding_id = getattr(self.network.config, "pad_token_id", None) or 0
        ids = pad_sequence(rows, batch_first=True, padding_value=padding_id).to(self.device)
        mask = pad_sequence([torch.ones_like(row) for row in rows], batch_first=True)
        inputs = {"input_ids": ids, "attention_mask": mask.to(self.device)}
        if self._projects_output:
            last_site = Site(RESIDUAL, self.card.layers)
            (last_layer,) = self.capture([last_site], sources=sources, **inputs)
            return last_layer.view(*ids.shape, -1)
        states: Tensor = self._run(sources, **inputs).last_hidden_state
        return states

    def holds_on_sample(self, check: Callable[[Tensor], bool]) -> bool:
        """Run a check on two short sequences. If the model cannot run it, the check fails."""
        try:
            ids = sample_ids(self.network, self.device)
            # The sites must be found first, in the model's own precision.
            _ = self.layout
            with torch.no_grad(), self.self_check():
                return check(ids)
        except UNSUPPORTED_INPUT_ERRORS as error:
            if is_out_of_memory(error):
                raise
            return False

    def not_finite(self) -> InputError:
        """Return the error for a pass that gave NaN or infinity."""
        question = "Is an intervention too strong" if self.is_altered else "Are its weights sound"
        return InputError(f"The model gave values that are not finite. {question}?")

    def require_embedded(self, batch: Iterable[Iterable[int]]) -> None:
        """Raise an InputError if the batch holds a token for which the model has no embedding."""
        unembedded = self.card.unembedded
        if not unembedded:
            return
        for sequence in batch:
            for token_id in sequence:
                if token_id in unembedded:
                    raise InputError(
                        f"The token {unembedded[token_id]!r} was added to the tokenizer, but the "
                        "model has no embedding for it. Save the model after "
                        "`resize_token_embeddings`, or with its original tokenizer."
                    )

    def _sequences_would_interfere(self, batch: Batch) -> bool:
        """Tell whether one sequence would change another's states in a padded pass."""
        lengths = [len(sequence) for sequence in batch]
        if min(lengths) <= (self.length_threshold or 0) < max(lengths):
            return True
        return len(batch) > 1 and shares_experts(self.network.config)

    @cached_property
    def _projects_output(self) -> bool:
        """Whether the network's output is narrower than its last layer, as OPT-350m's is."""
        was_training = self.network.training
        self.network.eval()
        with torch.no_grad():
            projects = self._sample_states()[-1].shape[-1] != self.card.width
        if projects:
            # The sites must be found while dropout is off.
            _ = self.layout
        self.network.train(was_training)
        return projects
