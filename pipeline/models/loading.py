"""Loading any transformers model: its tokenizer, its stack of layers, or that under its head."""

import inspect
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers.models.auto import modeling_auto

from pipeline.errors import InputError, is_out_of_memory
from pipeline.models.card import ModelCard
from pipeline.models.placing import Placement
from pipeline.models.sources import hub_commit, local_folder, model_files

# Otherwise transformers asks the hub to open a conversion request in the user's name.
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
_LOAD_ERRORS = (OSError, ValueError, KeyError, RuntimeError, SafetensorError, ImportError)
_ON_CPU = Placement()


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
            if is_out_of_memory(error):
                raise InputError(
                    f"'{self.location}' does not fit in memory. Set its `precision` to bfloat16, "
                    "or lower `runtime.max_memory` so that more of it is offloaded."
                ) from None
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
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(
                f"'{self.location}' has a {type(tokenizer).__name__}, which gives no character "
                "offsets, so Layerscope cannot run it. Vectors computed elsewhere can stand in "
                "for a model: see docs/models.md."
            )
        # With no tokenizer files, transformers builds one of special tokens alone.
        if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
            raise InputError(
                f"'{self.location}' has no tokenizer. "
                "Save one beside the weights with `tokenizer.save_pretrained(folder)`."
            )
        return tokenizer

    @cached_property
    def skeleton(self) -> Any:
        """What `body` loads, without weights."""
        config = self.config()
        known = config.model_type in modeling_auto.MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES
        auto = transformers.AutoModelForTextEncoding if known else transformers.AutoModel
        try:
            with torch.device("meta"):
                whole = auto.from_config(config, trust_remote_code=self.trust_remote_code)
                if options := _without_pooler(type(whole)):
                    whole = type(whole)(config, **options)
        except _LOAD_ERRORS as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"The model '{self.location}' could not be built: {cause}") from None
        # A tuned model or a twin is saved as the part that Layerscope runs.
        part = _text_stack(whole)
        return part if type(part).__name__ in (config.architectures or ()) else whole

    def body(self, dtype: Any = torch.float32, placement: Placement = _ON_CPU) -> Any:
        """The stack of text layers without any head; of an encoder-decoder, the encoder.

        `dtype` may be "auto", for the checkpoint's own.
        """
        loader = type(self.skeleton)
        model = self._network(loader, dtype, placement, **_without_pooler(loader))
        drop_pooler(model)
        return _text_stack(model)

    def with_head(
        self, card: ModelCard, dtype: Any = torch.float32, placement: Placement = _ON_CPU
    ) -> Any:
        """The body under its head for next tokens, or for masked ones."""
        if card.causal:
            kind, loader = self.config().model_type, transformers.AutoModelForCausalLM
            if kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and (
                kind not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
            ):
                loader = transformers.AutoModelForImageTextToText
            return self._network(loader, dtype, placement)
        if self.tokenizer.mask_token_id is None:
            raise InputError(
                "Surprisal needs a causal or a masked language model, and this "
                f"{card.architecture} is neither."
            )
        return self._network(transformers.AutoModelForMaskedLM, dtype, placement)

    def _network(self, loader: Any, dtype: Any, placement: Placement, **options: Any) -> Any:
        # On CUDA, `use_kernels` would download and run native code that nothing pins.
        options |= placement.options() | {"use_kernels": False, "output_loading_info": True}
        model, report = self._load(loader, dtype=dtype, **options)
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(
                f"'{self.location}' lacks {len(missing)} weights that {type(model).__name__} "
                f"needs, such as {missing[0]}. They would be random."
            )
        placement.check(model, self.location)
        model.config.use_cache = text_config(model.config).use_cache = False
        return model.eval()


def _without_pooler(kind: type) -> dict[str, bool]:
    """A pooler that a checkpoint lacks could not be offloaded."""
    option = "add_pooling_layer"
    return {option: False} if option in inspect.signature(kind).parameters else {}


def _text_stack(model: Any) -> Any:
    if hasattr(model, "decoder") and hasattr(model, "encoder"):
        return model.get_encoder()
    return getattr(model, "language_model", model)


def text_config(config: Any) -> Any:
    """A model that also takes images keeps the settings of its text layers apart."""
    return getattr(config, "text_config", None) or config


def drop_pooler(model: Any) -> None:
    """No layer depends on it, and where a checkpoint lacks it, it is random on each load."""
    if getattr(model, "pooler", None) is not None:
        model.pooler = None


def backend_of(tokenizer: Any) -> Tokenizer:
    backend: Tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_padding()
    backend.no_truncation()
    return backend


def first_position(model: Any) -> int:
    """RoBERTa counts positions from just after its padding index."""
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return 0 if padding is None else int(padding) + 1
