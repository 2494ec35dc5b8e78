"""Filling in a model's card by watching the model run, and hashing its weights.

Configs do not say reliably how many layers a model has, or whether it is causal. So the model runs
on two short sequences that begin alike and end apart, and the card is read from its states. A
large model is streamed from disk for this, so that it needs little memory.
"""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import align_module_device
from torch import Tensor
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from pipeline.errors import InputError
from pipeline.models.card import ModelCard, library_versions
from pipeline.models.layout import find_layout
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer, drop_pooler, first_position
from pipeline.models.placing import Placement
from pipeline.models.sources import model_files
from pipeline.store.fingerprint import code_digests
from pipeline.store.known_hashes import known_digest, remembered

# The `max_tokens` of a model that names no limit.
_UNLIMITED_TOKENS = 1_000_000
# A model with more parameters is streamed from disk while it is inspected.
MAX_PARAMETERS_IN_MEMORY = 200_000_000
# While a weight is hashed, so many of its values are mapped from disk, and so many converted.
_VALUES_MAPPED_AT_ONCE = 1 << 26
_VALUES_HASHED_AT_ONCE = 1 << 18


def inspect_checkpoint(checkpoint: Checkpoint, hashed: bool = True) -> ModelCard:
    """Makes a checkpoint's card on the CPU, in little memory whatever the model's size.

    Args:
        checkpoint: The model.
        hashed: Whether to hash the weights, which takes minutes for a large model.
    """
    body = _load_for_inspection(checkpoint)
    # The count and the hash come before the model runs. Reading an offloaded weight unties it,
    # and RWKV changes its weights when it runs.
    parameters = body.num_parameters()
    digest = checkpoint_digest(checkpoint, body) if hashed else ""
    return replace(describe_model(body, checkpoint), weights_sha256=digest, parameters=parameters)


def _load_for_inspection(checkpoint: Checkpoint) -> Any:
    """Loads the body, streamed if it is large. An adapter changes no shape, so it is left out."""
    if checkpoint.skeleton.num_parameters() <= MAX_PARAMETERS_IN_MEMORY:
        return checkpoint.base_body()
    return checkpoint.base_body("auto", Placement.streamed(checkpoint.skeleton))


def checkpoint_digest(checkpoint: Checkpoint, body: Any = None) -> str:
    """Hashes a checkpoint's weights, and its adapter if it has one.

    Args:
        checkpoint: The model.
        body: Its body without the adapter, if that is already loaded.
    """
    if checkpoint.adapter and checkpoint.revision:
        # The commit stands for the base, so that trying many adapters never hashes it.
        base_digest = checkpoint.revision
    elif checkpoint.revision:
        base_digest = weights_digest(_load_for_inspection(checkpoint) if body is None else body)
    else:
        base_digest = _local_weights_digest(checkpoint)
    if not checkpoint.adapter:
        return base_digest
    return hashlib.sha256(f"{base_digest} {checkpoint.adapter.digest()}".encode()).hexdigest()


def _local_weights_digest(checkpoint: Checkpoint) -> str:
    """Hashes a folder's body once, and remembers the hash by the contents of the folder's files."""
    folder = Path(checkpoint.location)

    def list_files() -> list[tuple[str, str]]:
        return [(file.name, known_digest(file)) for file in model_files(folder)]

    def compute() -> str:
        # The body is loaded anew, as one from before the files were listed may be of other files.
        digest = weights_digest(_load_for_inspection(checkpoint))
        if list_files() != files:
            raise InputError(f"{folder} changed while it was read. Run this again.")
        return digest

    files = list_files()
    # The names of the weights, and which of them the body has, depend on the code that loads it.
    return remembered(compute, files, library_versions(), code_digests(["pipeline/models"]))


def weights_digest(model: Any) -> str:
    """Hashes the weights as float32, so that neither their stored type nor their device matters."""
    digest = hashlib.sha256()
    # One buffer serves throughout, as new ones of this size would fragment the heap by gigabytes.
    buffer = torch.empty(_VALUES_HASHED_AT_ONCE)
    for name in sorted(name for name, _ in model.named_parameters()):
        digest.update(name.encode())
        module_path, _, attribute = name.rpartition(".")
        module = model.get_submodule(module_path)
        for start in range(0, getattr(module, attribute).numel(), _VALUES_MAPPED_AT_ONCE):
            # An offloaded weight is mapped anew each time, so that its pages do not pile up.
            with align_module_device(module):
                values = getattr(module, attribute).detach().flatten()
                values = values[start : start + _VALUES_MAPPED_AT_ONCE]
                for part in values.split(_VALUES_HASHED_AT_ONCE):
                    as_float32 = buffer[: len(part)].copy_(part)
                    digest.update(as_float32.numpy().data)
    return digest.hexdigest()


def sample_ids(model: Any, device: torch.device) -> Tensor:
    """Returns two short sequences of ordinary tokens, of which only the first two are alike."""
    middle_id: int = model.get_input_embeddings().weight.shape[0] // 2
    ids = torch.tensor([[0, 1, 0, 1], [0, 1, 2, 2]], device=device)
    # Longformer pads to whole windows, and its layers would not be recognised under the padding.
    window = int(np.max(getattr(model.config, "attention_window", None) or 1))
    padding = -ids.shape[1] % window
    return middle_id + torch.nn.functional.pad(ids, (0, padding))


def sample_states(model: Any, device: torch.device) -> list[Tensor]:
    """Runs the model on `sample_ids`, and returns each layer's states as (2, tokens, width)."""
    ids = sample_ids(model, device)
    output = model(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
    return list(output.hidden_states)


@torch.no_grad()
def describe_model(
    model: Any, checkpoint: Checkpoint, device: torch.device | None = None
) -> ModelCard:
    """Makes the card of a loaded model, without the hash of its weights.

    Args:
        model: The checkpoint's body.
        checkpoint: It gives the tokenizer, the config and any adapter.
        device: Where the model takes its input. By default, the CPU.

    Raises:
        InputError: If the tokenizer does not fit, or a layer is not one vector for each token.
    """
    tokenizer = checkpoint.tokenizer
    architecture = checkpoint.config().model_type
    prefix, suffix = _special_tokens(tokenizer)
    vocabulary_size = _vocabulary_size(model, checkpoint)
    if tokenizer.vocab_size > vocabulary_size:
        raise InputError(
            f"The tokenizer has {tokenizer.vocab_size:,} tokens, but the model only "
            f"{vocabulary_size:,}."
        )

    run_sample = partial(sample_states, model, device or torch.device("cpu"))
    try:
        states = run_sample()
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"This {architecture} does not run on text alone: {error}") from None
    if states[0].dim() != 3:
        raise InputError(
            f"This {architecture} keeps several streams side by side, so a layer is not one "
            "vector a token. Layerscope cannot run it."
        )
    width = states[0].shape[-1]
    layout = find_layout(model, run_sample, width, parts=False)
    comparable_states = states if layout.is_regular else states[:-1]
    if len({state.shape for state in comparable_states}) > 1:
        raise InputError(f"The layers of this {architecture} differ in shape.")

    causal = _is_causal(model, states[-1])
    return ModelCard(
        architecture=architecture,
        layers=len(states) - 1,
        width=width,
        max_tokens=_max_tokens(model, tokenizer),
        causal=causal,
        final_norm=layout.final_norm,
        prefix=prefix,
        suffix=suffix,
        bos=_bos_id(model, tokenizer, vocabulary_size),
        has_cls=not causal and _opens_with_cls(prefix, tokenizer),
        weights_sha256="",
        parameters=model.num_parameters(),
        unembedded=_unembedded_tokens(tokenizer, vocabulary_size),
        adapter=checkpoint.adapter_card,
        warnings=checkpoint.warnings,
    )


def _vocabulary_size(model: Any, checkpoint: Checkpoint) -> int:
    """Returns the number of embeddings, with any that the adapter brings."""
    if not checkpoint.adapter:
        return len(model.get_input_embeddings().weight)
    # Imported here, since peft takes seconds to import.
    from pipeline.models.adapting import adapted_vocabulary_size

    return adapted_vocabulary_size(model, checkpoint.adapter)


def _unembedded_tokens(tokenizer: Any, vocabulary_size: int) -> dict[int, str]:
    """Returns, by id, the tokenizer's added tokens for which the model has no embedding."""
    unembedded = {}
    for token_id, token in tokenizer.added_tokens_decoder.items():
        if token_id >= vocabulary_size:
            unembedded[token_id] = token.content
    return unembedded


def _bos_id(model: Any, tokenizer: Any, vocabulary_size: int) -> int | None:
    """Returns the tokenizer's BOS token, or else the config's, if the model can embed it.

    Qwen's tokenizers have none, and its config names the token between its documents.
    """
    tokenizer_bos: int | None = tokenizer.bos_token_id
    if tokenizer_bos is not None and tokenizer_bos < vocabulary_size:
        return tokenizer_bos
    config_bos: int | None = getattr(model.config, "bos_token_id", None)
    if config_bos is None:
        return None
    # A config's default may be any number, so it counts only if it is a special token.
    token = tokenizer.added_tokens_decoder.get(config_bos)
    if token and token.special and config_bos < vocabulary_size:
        return config_bos
    return None


def _is_causal(model: Any, last_layer: Tensor) -> bool:
    """Tells whether the two samples' different ends leave their first two tokens untouched."""
    declares_causal = any(getattr(module, "is_causal", False) is True for module in model.modules())
    if not declares_causal:
        tolerance = 1e-6
    elif model.dtype == torch.float32:
        tolerance = 1e-5
    else:
        # Experts see other rows in the two texts, which in half precision changes the rounding.
        tolerance = 0.05
    beginnings = last_layer[:, :2].float()
    difference = (beginnings[0] - beginnings[1]).norm()
    return bool(difference <= tolerance * beginnings[0].norm())


def _special_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Returns the special tokens that the tokenizer puts before a sentence, and those after it."""
    encoding = copy_backend_tokenizer(tokenizer).encode("one two three")
    owners = encoding.sequence_ids
    text_positions = [position for position, owner in enumerate(owners) if owner is not None]
    return encoding.ids[: text_positions[0]], encoding.ids[text_positions[-1] + 1 :]


def _opens_with_cls(prefix: list[int], tokenizer: Any) -> bool:
    return prefix[:1] == [tokenizer.cls_token_id]


def has_cls(checkpoint: Checkpoint) -> bool:
    """Returns the card's `has_cls`. It loads the weights only if the model may be causal."""
    tokenizer = checkpoint.tokenizer
    config = checkpoint.config()
    prefix, _ = _special_tokens(tokenizer)
    if not _opens_with_cls(prefix, tokenizer):
        return False
    is_masked_model = config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if is_masked_model and not getattr(config, "is_decoder", False):
        return True
    return inspect_checkpoint(checkpoint, hashed=False).has_cls


def _max_tokens(model: Any, tokenizer: Any) -> int:
    """Returns the length of the longest input, by the config or else by the tokenizer."""
    positions = getattr(model.config, "max_position_embeddings", None)
    positions = getattr(model.config, "max_seq_len", positions)
    if not positions or positions < 0:
        return int(min(tokenizer.model_max_length, _UNLIMITED_TOKENS))
    return int(positions - first_position(model))


def random_twin(
    checkpoint: Checkpoint, card: ModelCard, seed: int, precision: str = "float32"
) -> tuple[Any, ModelCard]:
    """Builds the same architecture with the random weights from which training would start.

    Returns:
        The twin's body, and its card, which differs from `card` only in what names the weights.
    """
    trained = _load_for_inspection(checkpoint)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        twin = _build_untrained(type(trained), trained.config, getattr(torch, precision)).eval()
        if checkpoint.adapter:
            twin.resize_token_embeddings(_vocabulary_size(twin, checkpoint), mean_resizing=False)
    drop_pooler(twin)
    twin_card = replace(
        card, weights_sha256=weights_digest(twin), random_twin_of=card.weights_sha256, adapter=None
    )
    return twin, twin_card


def _build_untrained(model_class: Any, config: Any, dtype: torch.dtype) -> Any:
    """Builds a model of exactly this class, whose weights are drawn in `dtype`.

    The public `AutoModel.from_config` chooses the class itself, and cannot build only the text
    layers of a larger model. So this calls the private method behind it, or else the constructor.
    """
    if hasattr(model_class, "_from_config"):
        return model_class._from_config(config, dtype=dtype)
    default_dtype = torch.get_default_dtype()
    config.dtype = dtype
    torch.set_default_dtype(dtype)
    try:
        return model_class(config)
    finally:
        torch.set_default_dtype(default_dtype)
