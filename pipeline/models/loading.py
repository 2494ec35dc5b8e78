"""Loading any transformers model, and learning its habits by watching it run."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers.models.auto.modeling_auto import (
    MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES,
)

from pipeline.errors import InputError
from pipeline.models.card import ModelCard
from pipeline.models.sources import hub_commit, local_folder, model_files

# Otherwise transformers asks the hub to open a conversion request in the user's name.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
_UNLIMITED = 1_000_000
_LOAD_ERRORS = (OSError, ValueError, KeyError, RuntimeError, SafetensorError)


@dataclass(frozen=True)
class Checkpoint:
    """A folder, or a hub id at a commit."""

    location: str
    revision: str | None = None
    trust_remote_code: bool = False

    @classmethod
    def find(
        cls, source: str, revision: str | None = None, trust_remote_code: bool = False
    ) -> Self:
        if folder := local_folder(source):
            model_files(folder)
            return cls(str(folder), None, trust_remote_code)
        return cls(source, hub_commit(source, revision), trust_remote_code)

    @classmethod
    def of(cls, card: ModelCard, folder: object) -> Self:
        if card.hub_id:
            return cls(card.hub_id, card.revision, card.trust_remote_code)
        return cls(str(folder), None, card.trust_remote_code)

    def _load(self, loader: Any, **options: Any) -> Any:
        if self.revision and Path(self.location).is_dir():
            raise InputError(
                f"'{self.location}' was pinned as a hub model, and now a folder has that name. "
                f"Rename the folder, or write ./{self.location} to use it."
            )
        verbosity = transformers.logging.get_verbosity()
        bars = transformers.logging.is_progress_bar_enabled()
        transformers.logging.set_verbosity_error()
        if not self.revision:
            transformers.logging.disable_progress_bar()
        try:
            return loader.from_pretrained(
                self.location,
                revision=self.revision,
                trust_remote_code=self.trust_remote_code,
                **options,
            )
        except _LOAD_ERRORS as error:
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"'{self.location}' runs code of its own. Read it, then set "
                    "`trust_remote_code: true`."
                ) from None
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"The model '{self.location}' could not be loaded: {cause}") from None
        finally:
            transformers.logging.set_verbosity(verbosity)
            if bars:
                transformers.logging.enable_progress_bar()

    def config(self) -> Any:
        return self._load(transformers.AutoConfig)

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._load(transformers.AutoTokenizer)
        # With no tokenizer files, transformers builds one of special tokens alone.
        if not hasattr(tokenizer, "backend_tokenizer") or (
            len(tokenizer) <= len(tokenizer.all_special_tokens) + 1
        ):
            raise InputError(
                f"'{self.location}' has no tokenizer that gives character offsets. "
                "Save one beside the weights with `tokenizer.save_pretrained(folder)`."
            )
        return tokenizer

    def body(self, dtype: torch.dtype = torch.float32) -> Any:
        """The stack of layers without any head; of an encoder-decoder, the encoder."""
        known = self.config().model_type in MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES
        loader = transformers.AutoModelForTextEncoding if known else transformers.AutoModel
        model = self._network(loader, dtype)
        _drop_pooler(model)
        return (
            model.get_encoder()
            if hasattr(model, "decoder") and hasattr(model, "encoder")
            else model
        )

    def with_head(self, card: ModelCard, dtype: torch.dtype = torch.float32) -> Any:
        """The body under its head for next tokens, or for masked ones."""
        if card.causal:
            return self._network(transformers.AutoModelForCausalLM, dtype)
        if self.tokenizer.mask_token_id is None:
            raise InputError(
                "Surprisal needs a causal or a masked language model, and this "
                f"{card.architecture} is neither."
            )
        return self._network(transformers.AutoModelForMaskedLM, dtype)

    def _network(self, loader: Any, dtype: torch.dtype) -> Any:
        model, report = self._load(loader, dtype=dtype, output_loading_info=True)
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(
                f"'{self.location}' lacks {len(missing)} weights that {type(model).__name__} "
                f"needs, such as {missing[0]}. They would be random."
            )
        model.config.use_cache = False
        return model.eval()


def _drop_pooler(model: Any) -> None:
    """No layer depends on it, and where a checkpoint lacks it, it is random on each load."""
    if getattr(model, "pooler", None) is not None:
        model.pooler = None


def weights_digest(model: Any) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(model.named_parameters()):
        digest.update(name.encode())
        digest.update(tensor.detach().float().cpu().contiguous().numpy().data)
    return digest.hexdigest()


def backend_of(tokenizer: Any) -> Tokenizer:
    backend: Tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_padding()
    backend.no_truncation()
    return backend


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
    return describe(checkpoint.body(), tokenizer, hashed=False).has_cls


def sample_ids(model: Any) -> torch.Tensor:
    """Two short sequences that begin alike and end apart."""
    middle = model.get_input_embeddings().weight.shape[0] // 2
    return middle + torch.tensor([[0, 1, 0, 1], [0, 1, 2, 2]], device=model.device)


def describe(model: Any, tokenizer: Any, hashed: bool = True) -> ModelCard:
    prefix, suffix = _special_tokens(tokenizer)
    vocabulary = model.get_input_embeddings().weight.shape[0]
    if tokenizer.vocab_size > vocabulary:
        raise InputError(
            f"The tokenizer has {tokenizer.vocab_size:,} tokens, but the model only {vocabulary:,}."
        )
    # A model is causal if the end of a text leaves its beginning untouched.
    with torch.inference_mode():
        states = model(input_ids=sample_ids(model), output_hidden_states=True).hidden_states
    if len({state.shape for state in states}) > 1:
        raise InputError(f"The layers of this {model.config.model_type} differ in shape.")
    beginning = states[-1][:, :2].float()
    causal = bool((beginning[0] - beginning[1]).norm() <= 1e-6 * beginning[0].norm())
    stack = getattr(model, "encoder", model)
    return ModelCard(
        architecture=model.config.model_type,
        layers=len(states) - 1,
        width=states[0].shape[-1],
        max_tokens=_max_tokens(model, tokenizer),
        causal=causal,
        final_norm=any(
            getattr(stack, name, None) is not None
            for name in ("ln_f", "norm", "final_layer_norm", "final_norm", "final_layernorm")
        ),
        prefix=prefix,
        suffix=suffix,
        bos=tokenizer.bos_token_id,
        has_cls=not causal and _opens_with_cls(prefix, tokenizer),
        weights_sha256=weights_digest(model) if hashed else "",
    )


def _max_tokens(model: Any, tokenizer: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return int(min(tokenizer.model_max_length, _UNLIMITED))
    return int(positions - first_position(model))


def first_position(model: Any) -> int:
    """RoBERTa counts positions from just after its padding index."""
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else int(padding) + 1


def random_twin(model: Any, card: ModelCard, seed: int) -> tuple[Any, ModelCard]:
    """The same architecture as it would start training."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        twin = type(model)(model.config).eval()
    _drop_pooler(twin)
    return twin, replace(
        card, weights_sha256=weights_digest(twin), random_twin_of=card.weights_sha256
    )
