"""Learning a model's card by watching it run, and the hash of its weights."""

import hashlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device
from torch import Tensor
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.layout import find_layout
from pipeline.models.loading import Checkpoint, backend_of, drop_pooler, first_position
from pipeline.models.placing import Placement

_UNLIMITED = 1_000_000
# A model with more parameters is never held whole just to be looked at.
HELD_PARAMETERS = 200_000_000
_MAPPED_AT_ONCE, _HASHED_AT_ONCE = 1 << 26, 1 << 18


def inspected(checkpoint: Checkpoint, hashed: bool = True) -> ModelCard:
    """On the CPU, in little memory whatever the model's size."""
    body = lightly_loaded(checkpoint)
    # First, as reading an offloaded weight unties it, and RWKV changes its weights when it runs.
    parameters = body.num_parameters()
    digest = checkpoint_digest(checkpoint, body) if hashed else ""
    return replace(describe(body, checkpoint), weights_sha256=digest, parameters=parameters)


def lightly_loaded(checkpoint: Checkpoint) -> Any:
    """Without any adapter, which changes no layer's shape."""
    if checkpoint.skeleton.num_parameters() <= HELD_PARAMETERS:
        return checkpoint.base_body()
    return checkpoint.base_body("auto", Placement.streamed(checkpoint.skeleton))


def checkpoint_digest(checkpoint: Checkpoint, body: Any = None) -> str:
    """Of its weights and its adapter. `body` is the lightly loaded model, if that is at hand."""
    if checkpoint.adapter and checkpoint.revision:
        # The commit stands for the base, so that trying many adapters never hashes it.
        base = checkpoint.revision
    else:
        base = weights_digest(lightly_loaded(checkpoint) if body is None else body)
    if not checkpoint.adapter:
        return base
    return hashlib.sha256(f"{base} {checkpoint.adapter.digest()}".encode()).hexdigest()


def weights_digest(model: Any) -> str:
    """Of the values in float32, so the same however they are stored and wherever they lie."""
    # One buffer, as new ones of this size would fragment the heap by gigabytes.
    digest, buffer = hashlib.sha256(), torch.empty(_HASHED_AT_ONCE)
    for name in sorted(name for name, _ in model.named_parameters()):
        digest.update(name.encode())
        path, _, own = name.rpartition(".")
        module = model.get_submodule(path)
        for start in range(0, getattr(module, own).numel(), _MAPPED_AT_ONCE):
            # An offloaded weight is mapped anew each time, so that its pages do not pile up.
            with align_module_device(module):
                values = getattr(module, own).detach().flatten()[start : start + _MAPPED_AT_ONCE]
                for part in values.split(_HASHED_AT_ONCE):
                    digest.update(buffer[: len(part)].copy_(part).numpy().data)
    return digest.hexdigest()


def sample_ids(model: Any, device: torch.device) -> Tensor:
    """Two short sequences that begin alike and end apart."""
    middle: int = model.get_input_embeddings().weight.shape[0] // 2
    ids = torch.tensor([[0, 1, 0, 1], [0, 1, 2, 2]], device=device)
    # Longformer pads to whole windows, and its layers would not be recognised under the padding.
    window = int(np.max(getattr(model.config, "attention_window", None) or 1))
    return middle + torch.nn.functional.pad(ids, (0, -ids.shape[1] % window))


def sample_states(model: Any, device: torch.device) -> list[Tensor]:
    """The `hidden_states` of `sample_ids`."""
    ids = sample_ids(model, device)
    output = model(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
    return list(output.hidden_states)


@torch.no_grad()
def describe(model: Any, checkpoint: Checkpoint, device: torch.device | None = None) -> ModelCard:
    """Without the hash."""
    tokenizer, architecture = checkpoint.tokenizer, checkpoint.config().model_type
    prefix, suffix = _special_tokens(tokenizer)
    vocabulary = _vocabulary(model, checkpoint)
    if tokenizer.vocab_size > vocabulary:
        raise InputError(
            f"The tokenizer has {tokenizer.vocab_size:,} tokens, but the model only {vocabulary:,}."
        )
    run = partial(sample_states, model, device or torch.device("cpu"))
    try:
        states = run()
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"This {architecture} does not run on text alone: {error}") from None
    if states[0].dim() != 3:
        raise InputError(
            f"This {architecture} keeps several streams side by side, so a layer is not one "
            "vector a token. Layerscope cannot run it."
        )
    layout = find_layout(model, run, states[0].shape[-1], parts=False)
    if len({state.shape for state in states[: None if layout.is_regular else -1]}) > 1:
        raise InputError(f"The layers of this {architecture} differ in shape.")
    causal = _is_causal(model, states[-1])
    added = tokenizer.added_tokens_decoder
    boses = (tokenizer.bos_token_id, getattr(model.config, "bos_token_id", None))
    return ModelCard(
        architecture=architecture,
        layers=len(states) - 1,
        width=states[0].shape[-1],
        max_tokens=_max_tokens(model, tokenizer),
        causal=causal,
        final_norm=layout.final_norm,
        prefix=prefix,
        suffix=suffix,
        bos=_bos(tokenizer, boses, vocabulary),
        has_cls=not causal and _opens_with_cls(prefix, tokenizer),
        weights_sha256="",
        parameters=model.num_parameters(),
        unembedded={at: token.content for at, token in added.items() if at >= vocabulary},
        adapter=checkpoint.adapter_card,
        warnings=checkpoint.warnings,
    )


def _vocabulary(model: Any, checkpoint: Checkpoint) -> int:
    if not checkpoint.adapter:
        return len(model.get_input_embeddings().weight)
    # Here, since peft takes seconds to import.
    from pipeline.models.adapting import adapted_vocabulary

    return adapted_vocabulary(model, checkpoint.adapter)


def _bos(tokenizer: Any, candidates: tuple[int | None, int | None], vocabulary: int) -> int | None:
    """Qwen's tokenizers have none, and its config names the token between its documents.

    A config's default may be any number, so it counts only if it is a special token.
    """
    own, configured = candidates
    if own is not None and own < vocabulary:
        return own
    token = tokenizer.added_tokens_decoder.get(configured)
    return configured if token and token.special and (configured or 0) < vocabulary else None


def _is_causal(model: Any, last: Tensor) -> bool:
    """Whether the end of a text leaves its beginning untouched."""
    beginning = last[:, :2].float()
    # Experts see other rows in the two texts, which in half precision changes the rounding.
    declared = any(getattr(module, "is_causal", False) is True for module in model.modules())
    tolerance = 0.05 if declared and model.dtype != torch.float32 else 1e-5 if declared else 1e-6
    return bool((beginning[0] - beginning[1]).norm() <= tolerance * beginning[0].norm())


def _special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Those that the tokenizer puts before a sentence, and after it."""
    encoding = backend_of(tokenizer).encode("one two three")
    own = [at for at, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    return encoding.ids[: own[0]], encoding.ids[own[-1] + 1 :]


def _opens_with_cls(prefix: list[int], tokenizer: Any) -> bool:
    return prefix[:1] == [tokenizer.cls_token_id]


def has_cls(checkpoint: Checkpoint) -> bool:
    """As on the model's card. Loads the weights only if the model may be causal all the same."""
    tokenizer, config = checkpoint.tokenizer, checkpoint.config()
    if not _opens_with_cls(_special_tokens(tokenizer)[0], tokenizer):
        return False
    masked = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if masked and not getattr(config, "is_decoder", False):
        return True
    return inspected(checkpoint, hashed=False).has_cls


def _max_tokens(model: Any, tokenizer: Any) -> int:
    config = model.config
    positions = getattr(config, "max_position_embeddings", None)
    positions = getattr(config, "max_seq_len", positions)
    if not positions or positions < 0:
        return int(min(tokenizer.model_max_length, _UNLIMITED))
    return int(positions - first_position(model))


def random_twin(
    checkpoint: Checkpoint, card: ModelCard, seed: int, precision: str = "float32"
) -> tuple[Any, ModelCard]:
    """The same architecture as it would start training."""
    like = lightly_loaded(checkpoint)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        twin = type(like)._from_config(like.config, dtype=getattr(torch, precision)).eval()
        if checkpoint.adapter:
            twin.resize_token_embeddings(_vocabulary(twin, checkpoint), mean_resizing=False)
    drop_pooler(twin)
    return twin, replace(
        card, weights_sha256=weights_digest(twin), random_twin_of=card.weights_sha256, adapter=None
    )
