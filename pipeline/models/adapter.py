"""A peft adapter's files, and the base model that they name. Nothing here imports torch."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pipeline.errors import InputError
from pipeline.models.sources import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    CONFIG,
    hub_adapter_folder,
    is_hub_id,
    local_folder,
)
from pipeline.store.fingerprint import digest, file_digest

# By peft's name for each kind that is tested, its usual one.
KINDS = {"LORA": "LoRA", "ADALORA": "AdaLoRA", "LOHA": "LoHa", "LOKR": "LoKr", "IA3": "IA3"}
# Where a study's copy of an adapter keeps a base that is not on the hub.
STORED_BASE = "layerscope_base"
_BASE_KEY = "base_model_name_or_path"
# These need peft's own wrapper around the model, or change its number of layers.
_UNSUPPORTED_OPTIONS = ("alora_invocation_tokens", "layer_replication", "arrow_config")
_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json")


@dataclass(frozen=True)
class Adapter:
    """`hub_id` and `commit` are set where `folder` lies in the hub's cache."""

    folder: Path
    hub_id: str | None = None
    commit: str | None = None

    @classmethod
    def in_folder(cls, folder: Path) -> Self | None:
        return cls(folder) if (folder / ADAPTER_CONFIG).is_file() else None

    @classmethod
    def on_hub(cls, hub_id: str, commit: str) -> Self | None:
        folder = hub_adapter_folder(hub_id, commit)
        return cls(folder, hub_id, commit) if folder else None

    @property
    def name(self) -> str:
        return self.hub_id or str(self.folder)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Its adapter_config.json, if Layerscope can apply what that describes."""
        try:
            settings = dict(json.loads((self.folder / ADAPTER_CONFIG).read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"The {ADAPTER_CONFIG} of '{self.name}' is damaged: {error}") from None
        kind = str(settings.get("peft_type"))
        if kind not in KINDS:
            raise InputError(
                f"'{self.name}' is an adapter of the kind {kind}. Layerscope can apply only "
                f"{', '.join(KINDS.values())}. If peft can merge it, save the model that "
                "`merge_and_unload()` gives, and name that."
            )
        for option in _UNSUPPORTED_OPTIONS:
            if settings.get(option):
                raise InputError(f"Layerscope cannot apply the `{option}` of '{self.name}'.")
        return settings

    @property
    def kind(self) -> str:
        return KINDS[self.settings["peft_type"]]

    @property
    def weights_file(self) -> Path:
        for name in ADAPTER_WEIGHTS:
            if (self.folder / name).is_file():
                return self.folder / name
        raise InputError(f"The adapter '{self.name}' has no {' or '.join(ADAPTER_WEIGHTS)}.")

    @property
    def has_tokenizer(self) -> bool:
        return any((self.folder / name).is_file() for name in _TOKENIZER_FILES)

    @property
    def lies_beside_base(self) -> bool:
        """As in transformers, full weights in an adapter's folder are its base; on the hub, not."""
        has_weights = any(self.folder.glob("model*.safetensors")) or any(
            self.folder.glob("pytorch_model*.bin")
        )
        return not self.hub_id and has_weights and (self.folder / CONFIG).is_file()

    @property
    def base_name(self) -> str:
        return str(self.settings.get(_BASE_KEY) or "")

    @property
    def base_revision(self) -> str | None:
        return self.settings.get("revision")

    def base_folder(self) -> Path | None:
        """None if the base is on the hub, or nowhere. An adapter from the hub names no folder."""
        if self.lies_beside_base:
            return self.folder
        if self.hub_id or not self.base_name:
            return None
        candidates = [self.folder / STORED_BASE, local_folder(self.base_name)]
        if "/" in self.base_name:
            # A trainer records the path from where it ran, which is as a rule above the adapter.
            candidates += [above / self.base_name for above in self.folder.resolve().parents]
        return next((path for path in candidates if path and (path / CONFIG).is_file()), None)

    def base_error(self, cause: object) -> InputError:
        edit = "download the adapter and set" if self.hub_id else "set"
        return InputError(
            f"'{self.name}' is a {self.kind} adapter, and its base cannot be used. {cause} To name "
            f"another base, {edit} `{_BASE_KEY}` in its {ADAPTER_CONFIG}."
        )

    @contextmanager
    def base_errors_explained(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.base_error(error) from None

    def base_hub_id(self) -> str:
        if not self.base_name:
            raise InputError("It names none.")
        if not is_hub_id(self.base_name):
            raise InputError(f"There is no model in '{self.base_name}'.")
        return self.base_name

    def digest(self) -> str:
        """Of all that it does to a base, wherever that lies."""
        others = sorted(item for item in self.settings.items() if item[0] != _BASE_KEY)
        return digest(others, file_digest(self.weights_file))
