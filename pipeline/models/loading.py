"""Loading any transformers model: its tokenizer, its config, and its layers.

A `Checkpoint` says where a model lies, and loads nothing until it is asked. A model's *body* is
its stack of text layers without any head. The *skeleton* is the same network without weights, which
tells the shapes and the size at no cost. Whatever is loaded is checked against the weights in the
files, so that the model that runs is the model that was saved.
"""

import atexit
import inspect
import shutil
from dataclasses import dataclass, field, replace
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
from pipeline.models.adapter import Adapter
from pipeline.models.auto_pooling import Declaration
from pipeline.models.card import AdapterCard, ModelCard
from pipeline.models.config_facts import text_config
from pipeline.models.declarations import folder_declaration, hub_declaration
from pipeline.models.in_place import checkpoint_folders
from pipeline.models.placing import Placement
from pipeline.models.quantisation import ask_to_dequantise, require_whole_blocks
from pipeline.models.quiet_loading import quiet_transformers, warnings_for_report
from pipeline.models.sources import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    describe_failure,
    hub_commit,
    local_folder,
    model_files,
    network_error_type,
)
from pipeline.models.weight_checks import check_weights

_LOAD_ERRORS = (OSError, ValueError, KeyError, RuntimeError, SafetensorError, ImportError)
_ON_CPU = Placement()


@dataclass(frozen=True)
class Checkpoint:
    """A model in a folder, or on the hub at a commit.

    Attributes:
        location: The folder or the hub id. With an `adapter`, it is that of the base.
        revision: The commit on the hub. None for a folder.
        trust_remote_code: Whether the checkpoint may run code of its own.
        adapter: An adapter to apply to the model.
    """

    location: str
    revision: str | None = None
    trust_remote_code: bool = False
    adapter: Adapter | None = None
    _messages: list[str] = field(default_factory=list, compare=False, repr=False)

    @classmethod
    def find(
        cls, source: str, revision: str | None = None, trust_remote_code: bool = False
    ) -> Self:
        """Finds what a user's `source` names: a model or an adapter, in a folder or on the hub."""
        folder = local_folder(source)
        if folder:
            # This refuses a folder that holds no model.
            model_files(folder)
            checkpoint = cls(str(folder), None, trust_remote_code)
            adapter = Adapter.in_folder(folder)
        else:
            commit = hub_commit(source, revision)
            checkpoint = cls(source, commit, trust_remote_code)
            adapter = Adapter.on_hub(source, commit)
        if adapter:
            return cls._find_base(adapter, trust_remote_code)
        return checkpoint

    @classmethod
    def _find_base(cls, adapter: Adapter, trust_remote_code: bool) -> Self:
        """Finds the base that an adapter names, and returns the checkpoint of the two."""
        folder = adapter.base_folder()
        with adapter.explain_base_errors():
            if folder:
                model_files(folder)
                return cls(str(folder), None, trust_remote_code, adapter)
            hub_id = adapter.base_hub_id()
            commit = hub_commit(hub_id, adapter.base_revision)
        return cls(hub_id, commit, trust_remote_code, adapter)

    @classmethod
    def from_card(cls, card: ModelCard, folder: Path) -> Self:
        """Returns the checkpoint of a study's model, from its card and its folder."""
        folder, base_folder = checkpoint_folders(folder)
        location = card.hub_id or str(folder)
        commit = card.revision if card.hub_id else None
        if not card.adapter:
            return cls(location, commit, card.trust_remote_code)
        adapter = Adapter.on_hub(location, commit) if commit else Adapter(folder)
        if adapter is None:
            raise InputError(f"The adapter '{location}' could not be fetched from the hub.")
        if adapter.lies_beside_base:
            base_folder = folder
        base_location = card.adapter.base_hub_id or str(base_folder)
        return cls(base_location, card.adapter.base_revision, card.trust_remote_code, adapter)

    @property
    def hub_source(self) -> tuple[str | None, str | None]:
        """The hub id and the commit of what the user named. Both are None for a folder."""
        if self.adapter:
            return self.adapter.hub_id, self.adapter.commit
        if self.revision:
            return self.location, self.revision
        return None, None

    @property
    def adapter_card(self) -> AdapterCard | None:
        """What the model's card says of the adapter, if there is one."""
        if not self.adapter:
            return None
        base_hub_id = self.location if self.revision else None
        return AdapterCard(self.adapter.kind, base_hub_id, self.revision)

    def declaration(self) -> Declaration:
        """Reads the declared pooling. An adapter that declares none has that of its base."""
        if self.adapter:
            if self.adapter.hub_id and self.adapter.commit:
                declaration = hub_declaration(self.adapter.hub_id, self.adapter.commit)
            else:
                declaration = folder_declaration(self.adapter.folder)
            if declaration.pooling or declaration.obstacle:
                return declaration
            if not declaration.is_checked:
                # The adapter may declare another pooling than its base.
                return replace(self._base_declaration(), is_checked=False)
        return self._base_declaration()

    def _base_declaration(self) -> Declaration:
        if self.revision:
            return hub_declaration(self.location, self.revision)
        return folder_declaration(Path(self.location))

    @property
    def warnings(self) -> list[str]:
        """What transformers has said of the model so far, without the paths of this machine."""
        locations = [self._weights_location, self.location]
        if self.adapter:
            locations.append(str(self.adapter.folder))
        return warnings_for_report(self._messages, locations)

    def config(self) -> Any:
        """Loads the config afresh, set so that quantised weights are dequantised as they load."""
        config = self._from_pretrained(transformers.AutoConfig)
        try:
            ask_to_dequantise(config, self.location)
        except InputError as error:
            if self.adapter:
                raise self.adapter.base_error(error) from None
            raise
        return config

    @cached_property
    def tokenizer(self) -> Any:
        """The tokenizer. An adapter's comes first, as it may add tokens or a chat template."""
        adapter = self.adapter
        loader = transformers.AutoTokenizer
        if adapter and adapter.has_tokenizer:
            tokenizer = self._from_pretrained(loader, adapter.folder, config=self.config())
        else:
            tokenizer = self._from_pretrained(loader)
        if adapter and (adapter.folder / "chat_template.jinja").is_file():
            tokenizer.chat_template = (adapter.folder / "chat_template.jinja").read_text("utf-8")
        _require_usable_tokenizer(tokenizer, self.location)
        return tokenizer

    @cached_property
    def skeleton(self) -> Any:
        """The network that `body` loads, on the meta device and so without weights."""
        config = self.config()
        if config.model_type in modeling_auto.MODEL_FOR_TEXT_ENCODING_MAPPING_NAMES:
            loader = transformers.AutoModelForTextEncoding
        else:
            loader = transformers.AutoModel
        try:
            with quiet_transformers(self._messages), torch.device("meta"):
                network = loader.from_config(config, trust_remote_code=self.trust_remote_code)
                options = _no_pooler_options(type(network))
                if options:
                    network = type(network)(config, **options)
        except _LOAD_ERRORS as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"The model '{self.location}' could not be built: {cause}") from None
        # A tuned model or a twin is saved as only the part that Layerscope runs.
        text_stack = _text_stack(network)
        if type(text_stack).__name__ in (config.architectures or ()):
            return text_stack
        return network

    def weight_bytes(self, dtype: torch.dtype, head: bool) -> int:
        """Estimates the memory that the loaded model takes, with a head or without."""
        weights = self.skeleton.num_parameters()
        if head:
            weights += self.skeleton.get_input_embeddings().weight.numel()
        return int(weights) * dtype.itemsize

    def body(
        self, dtype: Any = torch.float32, placement: Placement = _ON_CPU, merged: bool = False
    ) -> Any:
        """Loads the stack of text layers without any head. Of an encoder-decoder, the encoder.

        Args:
            dtype: A torch dtype, or "auto" for the one that the weights are stored in.
            placement: Where the weights go.
            merged: Whether an adapter is added into the weights, as further training needs.
        """
        network = self._load_headless_network(dtype, placement)
        self._apply_adapter(network, _text_stack(network), merged)
        return _text_stack(network)

    def base_body(self, dtype: Any = torch.float32, placement: Placement = _ON_CPU) -> Any:
        """Loads the body as `body` does, but without the adapter."""
        return _text_stack(self._load_headless_network(dtype, placement))

    def with_head(
        self, card: ModelCard, dtype: Any = torch.float32, placement: Placement = _ON_CPU
    ) -> Any:
        """Loads the body under its head for next tokens, or for masked ones."""
        if card.causal:
            loader = _causal_loader(self.config().model_type)
        elif self.tokenizer.mask_token_id is not None:
            loader = transformers.AutoModelForMaskedLM
        else:
            raise InputError(
                "Surprisal needs a causal or a masked language model, and this "
                f"{card.architecture} is neither."
            )
        network = self._load_network(loader, dtype, placement, head=True)
        self._apply_adapter(network, network, merged=False)
        return network

    def _load_headless_network(self, dtype: Any, placement: Placement) -> Any:
        """Loads the network of the skeleton's class, which holds the body."""
        loader = type(self.skeleton)
        options = _no_pooler_options(loader)
        if self.config().model_type == "llama4":
            # Its class of text layers does not know where the whole model keeps them.
            options["key_mapping"] = {r"^language_model\.model\.": ""}
        network = self._load_network(loader, dtype, placement, head=False, **options)
        drop_pooler(network)
        return network

    def _load_network(
        self, loader: Any, dtype: Any, placement: Placement, head: bool, **options: Any
    ) -> Any:
        """Loads the weights into the class `loader`, checks them, and readies it for inference."""
        options.update(placement.options(), use_kernels=False, output_loading_info=True)
        config = self.config()
        if getattr(config, "quantization_config", None):
            require_whole_blocks(self.skeleton, config.quantization_config, self.location)
            # A class of text layers takes only the text's part of the config.
            takes_text_config = getattr(loader, "config_class", None) is type(text_config(config))
            options["config"] = text_config(config) if takes_text_config else config
        network, report = self._from_pretrained(loader, dtype=dtype, **options)

        if getattr(network, "peft_config", None):
            raise InputError(
                f"'{self.location}' holds an adapter, and was expected to hold only full weights. "
                "If an earlier release pinned it, set its `revision` to pin it again. An adapter's "
                "base cannot have an adapter of its own."
            )
        running = network if head else _text_stack(network)
        check_weights(network, running, report, self.location)
        placement.check(network, self.location)
        network.config.use_cache = False
        text_config(network.config).use_cache = False
        return network.eval()

    def _apply_adapter(self, network: Any, running: Any, merged: bool) -> None:
        """Applies the adapter, if there is one. `running` is the part of `network` that runs."""
        if self.adapter:
            # Imported here, since peft takes seconds to import.
            from pipeline.models.adapting import apply_adapter

            with quiet_transformers([]):
                apply_adapter(network, running, self.adapter, merged)

    @cached_property
    def _weights_location(self) -> str:
        """The location to give to transformers, where no adapter lies beside the weights.

        transformers would apply such an adapter itself, and check nothing. So it gets a temporary
        folder with links to the other files.
        """
        if not (self.adapter and self.adapter.lies_beside_base):
            return self.location
        links = Path(mkdtemp(prefix="layerscope-base-"))
        atexit.register(shutil.rmtree, links, ignore_errors=True)
        for file in model_files(Path(self.location)):
            if file.name not in (ADAPTER_CONFIG, *ADAPTER_WEIGHTS):
                (links / file.name).symlink_to(file.resolve())
        return str(links)

    def _from_pretrained(self, loader: Any, folder: Path | None = None, **options: Any) -> Any:
        """Calls `loader.from_pretrained` on the checkpoint, or on `folder` if that is given."""
        if self.revision and Path(self.location).is_dir():
            raise InputError(
                f"'{self.location}' was pinned as a hub model, and now a folder has that name. "
                f"Rename the folder, or write ./{self.location} to use it."
            )
        try:
            with quiet_transformers(self._messages, progress=bool(self.revision)):
                return loader.from_pretrained(
                    str(folder or self._weights_location),
                    revision=None if folder else self.revision,
                    trust_remote_code=self.trust_remote_code,
                    **options,
                )
        except (*_LOAD_ERRORS, network_error_type()) as error:
            raise _explain_load_error(error, self.location) from None


def _explain_load_error(error: Exception, location: str) -> InputError:
    """Turns an error of `from_pretrained` into one that says what the user can do."""
    if is_out_of_memory(error):
        return InputError(
            f"'{location}' does not fit in memory. Set its `precision` to bfloat16, "
            "or lower `runtime.max_memory` so that more of it is offloaded."
        )
    if "trust_remote_code" in str(error):
        return InputError(
            f"'{location}' runs code of its own. Read it, then set `trust_remote_code: true`."
        )
    return InputError(f"The model '{location}' could not be loaded: {describe_failure(error)}")


def _require_usable_tokenizer(tokenizer: Any, location: str) -> None:
    """Refuses a tokenizer that gives no character offsets, or has no vocabulary."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"'{location}' has a {type(tokenizer).__name__}, which gives no character "
            "offsets, so Layerscope cannot run it. Vectors computed elsewhere can stand in "
            "for a model: see docs/models.md."
        )
    # With no tokenizer files, transformers builds one of special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_tokens) + 1:
        raise InputError(
            f"'{location}' has no tokenizer. "
            "Save one beside the weights with `tokenizer.save_pretrained(folder)`."
        )


def _causal_loader(model_type: str) -> Any:
    """Returns the auto class that loads this architecture with its head for next tokens."""
    takes_images = model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    if takes_images and model_type not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _no_pooler_options(model_class: type) -> dict[str, Any]:
    """Returns the options that build a class without its pooler, if it has any.

    A pooler that the checkpoint lacks could not be offloaded.
    """
    if "add_pooling_layer" in inspect.signature(model_class).parameters:
        return {"add_pooling_layer": False}
    return {}


def _text_stack(model: Any) -> Any:
    """Returns the body: the encoder, the text layers of a multimodal model, or the model itself."""
    if hasattr(model, "decoder") and hasattr(model, "encoder"):
        return model.get_encoder()
    return getattr(model, "language_model", model)


def drop_pooler(model: Any) -> None:
    """Removes the pooler. No layer depends on it, and it is random where a checkpoint lacks it."""
    if getattr(model, "pooler", None) is not None:
        model.pooler = None


def copy_backend_tokenizer(tokenizer: Any) -> Tokenizer:
    """Copies the `tokenizers` object inside a transformers tokenizer. It never pads or cuts."""
    backend: Tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_padding()
    backend.no_truncation()
    return backend


def first_position(model: Any) -> int:
    """Returns the position id of the first token. RoBERTa counts from after its padding index."""
    embeddings = getattr(model, "embeddings", None)
    position_embeddings = getattr(embeddings, "position_embeddings", None)
    padding_index = getattr(position_embeddings, "padding_idx", None)
    return 0 if padding_index is None else int(padding_index) + 1
