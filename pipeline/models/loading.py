"""Loading any transformers model: its tokenizer, its stack of layers, or that under its head."""

import atexit
import inspect
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Self

import torch
import transformers
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers.models.auto import modeling_auto

from pipeline.errors import InputError, is_out_of_memory
from pipeline.models.adapter import STORED_BASE, Adapter
from pipeline.models.auto_pooling import Declaration
from pipeline.models.card import AdapterCard, ModelCard
from pipeline.models.declarations import folder_declaration, hub_declaration
from pipeline.models.placing import Placement
from pipeline.models.quantisation import ask_to_dequantise, require_whole_blocks
from pipeline.models.quiet_loading import quietly
from pipeline.models.sources import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    failure_of,
    hub_commit,
    local_folder,
    model_files,
    network_error,
)
from pipeline.models.weight_checks import check_weights

_LOAD_ERRORS = (OSError, ValueError, KeyError, RuntimeError, SafetensorError, ImportError)
_ON_CPU = Placement()
_REGEX_ADVICE = (
    'To set it, download the model and add "fix_mistral_regex": true to its tokenizer_config.json.'
)


@dataclass(frozen=True)
class Checkpoint:
    """A folder, or a hub id at a commit. With an `adapter`, these are its base."""

    location: str
    revision: str | None = None
    trust_remote_code: bool = False
    adapter: Adapter | None = None
    _messages: list[str] = field(default_factory=list, compare=False, repr=False)

    @classmethod
    def find(
        cls, source: str, revision: str | None = None, trust_remote_code: bool = False
    ) -> Self:
        """What a user's `source` names: a model or an adapter, in a folder or on the hub."""
        folder = local_folder(source)
        if folder:
            model_files(folder)
            named = cls(str(folder), None, trust_remote_code)
            adapter = Adapter.in_folder(folder)
        else:
            commit = hub_commit(source, revision)
            named = cls(source, commit, trust_remote_code)
            adapter = Adapter.on_hub(source, commit)
        return cls._under(adapter, trust_remote_code) if adapter else named

    @classmethod
    def _under(cls, adapter: Adapter, trust_remote_code: bool) -> Self:
        """The adapter on the base that it names."""
        folder = adapter.base_folder()
        with adapter.base_errors_explained():
            if folder:
                model_files(folder)
                return cls(str(folder), None, trust_remote_code, adapter)
            hub_id = adapter.base_hub_id()
            commit = hub_commit(hub_id, adapter.base_revision)
        return cls(hub_id, commit, trust_remote_code, adapter)

    @classmethod
    def of(cls, card: ModelCard, folder: Path) -> Self:
        """A study's model, from its card and its folder."""
        location = card.hub_id or str(folder)
        commit = card.revision if card.hub_id else None
        if not card.adapter:
            return cls(location, commit, card.trust_remote_code)
        adapter = Adapter.on_hub(location, commit) if commit else Adapter(folder)
        if adapter is None:
            raise InputError(f"The adapter '{location}' could not be fetched from the hub.")
        own_base = folder if adapter.lies_beside_base else folder / STORED_BASE
        base = card.adapter.base_hub_id or str(own_base)
        return cls(base, card.adapter.base_revision, card.trust_remote_code, adapter)

    @property
    def hub_source(self) -> tuple[str | None, str | None]:
        """The hub id and the commit of what the user named. Both are None for a folder."""
        if self.adapter:
            return self.adapter.hub_id, self.adapter.commit
        return (self.location, self.revision) if self.revision else (None, None)

    @property
    def adapter_card(self) -> AdapterCard | None:
        if not self.adapter:
            return None
        return AdapterCard(
            self.adapter.kind, self.location if self.revision else None, self.revision
        )

    def declaration(self) -> Declaration:
        """The pooling that it declares. An adapter that declares none has that of its base."""
        adapter, of_adapter = self.adapter, Declaration()
        if adapter and adapter.hub_id and adapter.commit:
            of_adapter = hub_declaration(adapter.hub_id, adapter.commit)
        elif adapter:
            of_adapter = folder_declaration(adapter.folder)
        if of_adapter.pooling or of_adapter.obstacle:
            return of_adapter
        if self.revision:
            return hub_declaration(self.location, self.revision)
        return folder_declaration(Path(self.location))

    @property
    def warnings(self) -> list[str]:
        """What transformers has said of it so far, without the paths of this machine."""
        places = [self._weights_location, self.location, self.adapter and self.adapter.folder]
        messages = []
        for message in self._messages:
            for place in filter(None, places):
                message = message.replace(f"'{place}'", "this model")
            advice = f" {_REGEX_ADVICE}" if "fix_mistral_regex" in message else ""
            messages.append(f"transformers warns: {message}{advice}")
        return list(dict.fromkeys(messages))

    @cached_property
    def _weights_location(self) -> str:
        """transformers would apply an adapter that it finds beside them, and check nothing."""
        if not (self.adapter and self.adapter.lies_beside_base):
            return self.location
        view = Path(mkdtemp(prefix="layerscope-base-"))
        atexit.register(shutil.rmtree, view, ignore_errors=True)
        for file in model_files(Path(self.location)):
            if file.name not in (ADAPTER_CONFIG, *ADAPTER_WEIGHTS):
                (view / file.name).symlink_to(file.resolve())
        return str(view)

    def _load(self, loader: Any, folder: Path | None = None, **options: Any) -> Any:
        """From the checkpoint, unless another `folder` is given."""
        if self.revision and Path(self.location).is_dir():
            raise InputError(
                f"'{self.location}' was pinned as a hub model, and now a folder has that name. "
                f"Rename the folder, or write ./{self.location} to use it."
            )
        try:
            with quietly(self._messages, progress=bool(self.revision)):
                return loader.from_pretrained(
                    str(folder or self._weights_location),
                    revision=None if folder else self.revision,
                    trust_remote_code=self.trust_remote_code,
                    **options,
                )
        except (*_LOAD_ERRORS, network_error()) as error:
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
            cause = failure_of(error)
            raise InputError(f"The model '{self.location}' could not be loaded: {cause}") from None

    def config(self) -> Any:
        config = self._load(transformers.AutoConfig)
        try:
            ask_to_dequantise(config, self.location)
        except InputError as error:
            raise self.adapter.base_error(error) if self.adapter else error from None
        return config

    @cached_property
    def tokenizer(self) -> Any:
        """An adapter's own, if it has one: it may have new tokens or another chat template."""
        adapter = self.adapter
        if adapter and adapter.has_tokenizer:
            tokenizer = self._load(transformers.AutoTokenizer, adapter.folder, config=self.config())
        else:
            tokenizer = self._load(transformers.AutoTokenizer)
        if adapter and (adapter.folder / "chat_template.jinja").is_file():
            tokenizer.chat_template = (adapter.folder / "chat_template.jinja").read_text("utf-8")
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
            with quietly(self._messages), torch.device("meta"):
                whole = auto.from_config(config, trust_remote_code=self.trust_remote_code)
                if options := _without_pooler(type(whole)):
                    whole = type(whole)(config, **options)
        except _LOAD_ERRORS as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"The model '{self.location}' could not be built: {cause}") from None
        # A tuned model or a twin is saved as the part that Layerscope runs.
        part = _text_stack(whole)
        return part if type(part).__name__ in (config.architectures or ()) else whole

    def weight_bytes(self, dtype: torch.dtype, head: bool) -> int:
        """About how much memory the loaded model takes."""
        head_weights = self.skeleton.get_input_embeddings().weight.numel() if head else 0
        return int(self.skeleton.num_parameters() + head_weights) * dtype.itemsize

    def body(
        self, dtype: Any = torch.float32, placement: Placement = _ON_CPU, merged: bool = False
    ) -> Any:
        """The stack of text layers without any head; of an encoder-decoder, the encoder.

        `dtype` may be "auto", for the checkpoint's own. `merged` adds an adapter into the weights.
        """
        model = self._bare_network(dtype, placement)
        self._adapt(model, _text_stack(model), merged)
        return _text_stack(model)

    def base_body(self, dtype: Any = torch.float32, placement: Placement = _ON_CPU) -> Any:
        """As `body`, but without the adapter."""
        return _text_stack(self._bare_network(dtype, placement))

    def with_head(
        self, card: ModelCard, dtype: Any = torch.float32, placement: Placement = _ON_CPU
    ) -> Any:
        """The body under its head for next tokens, or for masked ones."""
        loader = transformers.AutoModelForMaskedLM
        if card.causal:
            kind, loader = self.config().model_type, transformers.AutoModelForCausalLM
            if kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and (
                kind not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
            ):
                loader = transformers.AutoModelForImageTextToText
        elif self.tokenizer.mask_token_id is None:
            raise InputError(
                "Surprisal needs a causal or a masked language model, and this "
                f"{card.architecture} is neither."
            )
        model = self._network(loader, dtype, placement, head=True)
        self._adapt(model, model, merged=False)
        return model

    def _bare_network(self, dtype: Any, placement: Placement) -> Any:
        loader = type(self.skeleton)
        options: dict[str, Any] = dict(_without_pooler(loader))
        if self.config().model_type == "llama4":
            # Its class of text layers does not know where the whole model keeps them.
            options["key_mapping"] = {r"^language_model\.model\.": ""}
        model = self._network(loader, dtype, placement, head=False, **options)
        drop_pooler(model)
        return model

    def _network(
        self, loader: Any, dtype: Any, placement: Placement, head: bool, **options: Any
    ) -> Any:
        options |= placement.options() | {"use_kernels": False, "output_loading_info": True}
        config = self.config()
        if getattr(config, "quantization_config", None):
            require_whole_blocks(self.skeleton, config.quantization_config, self.location)
            # A class of text layers takes only its own part of the config.
            takes_text = getattr(loader, "config_class", None) is type(text_config(config))
            options["config"] = text_config(config) if takes_text else config
        model, report = self._load(loader, dtype=dtype, **options)
        if getattr(model, "peft_config", None):
            raise InputError(
                f"'{self.location}' holds an adapter, and was expected to hold only full weights. "
                "If an earlier release pinned it, set its `revision` to pin it again. An adapter's "
                "base cannot have an adapter of its own."
            )
        check_weights(model, model if head else _text_stack(model), report, self.location)
        placement.check(model, self.location)
        model.config.use_cache = text_config(model.config).use_cache = False
        return model.eval()

    def _adapt(self, model: Any, running: Any, merged: bool) -> None:
        if self.adapter:
            # Here, since peft takes seconds to import.
            from pipeline.models.adapting import apply_adapter

            with quietly([]):
                apply_adapter(model, running, self.adapter, merged)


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
