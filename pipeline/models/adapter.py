"""A peft adapter's files, and the base model that they name.

Nothing here imports torch, so a light stage can pin an adapter. `adapting.py` applies it.
"""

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
from pipeline.models.stored import STORED_BASE
from pipeline.store.fingerprint import digest, file_digest

# The kinds of adapter that are tested. Each maps peft's name to the usual one.
KINDS = {"LORA": "LoRA", "ADALORA": "AdaLoRA", "LOHA": "LoHa", "LOKR": "LoKr", "IA3": "IA3"}
_BASE_KEY = "base_model_name_or_path"
# These options need peft's wrapper around the model, or change its number of layers.
_UNSUPPORTED_OPTIONS = ("alora_invocation_tokens", "layer_replication", "arrow_config")
_TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json")
_FULL_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


@dataclass(frozen=True)
class Adapter:
    """An adapter's folder. `hub_id` and `commit` are set where that lies in the hub's cache."""

    folder: Path
    hub_id: str | None = None
    commit: str | None = None

    @classmethod
    def in_folder(cls, folder: Path) -> Self | None:
        """Returns the adapter in a folder, or None if the folder holds none."""
        return cls(folder) if (folder / ADAPTER_CONFIG).is_file() else None

    @classmethod
    def on_hub(cls, hub_id: str, commit: str) -> Self | None:
        """Fetches the adapter in a repository, or returns None if the repository holds none."""
        folder = hub_adapter_folder(hub_id, commit)
        return cls(folder, hub_id, commit) if folder else None

    @property
    def name(self) -> str:
        """What messages call the adapter."""
        return self.hub_id or str(self.folder)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The contents of adapter_config.json.

        Raises:
            InputError: If the file is damaged, or describes what Layerscope cannot apply.
        """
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
        """The usual name of its method, such as LoRA."""
        return KINDS[self.settings["peft_type"]]

    @property
    def weights_file(self) -> Path:
        """The file of its weights. Of two, it is the safetensors one."""
        for name in ADAPTER_WEIGHTS:
            if (self.folder / name).is_file():
                return self.folder / name
        raise InputError(f"The adapter '{self.name}' has no {' or '.join(ADAPTER_WEIGHTS)}.")

    @property
    def has_tokenizer(self) -> bool:
        """Whether a tokenizer was saved with the adapter."""
        return any((self.folder / name).is_file() for name in _TOKENIZER_FILES)

    @property
    def lies_beside_base(self) -> bool:
        """Whether the adapter's folder also holds its base.

        As in transformers, full weights beside an adapter are its base only in a local folder.
        """
        if self.hub_id:
            return False
        has_full_weights = any(any(self.folder.glob(pattern)) for pattern in _FULL_WEIGHTS)
        return has_full_weights and (self.folder / CONFIG).is_file()

    @property
    def base_name(self) -> str:
        """The path or hub id of the base, as the trainer recorded it. It may be empty."""
        return str(self.settings.get(_BASE_KEY) or "")

    @property
    def base_revision(self) -> str | None:
        """The base's branch, tag or commit on the hub, if the trainer recorded one."""
        return self.settings.get("revision")

    def base_folder(self) -> Path | None:
        """Finds the base on this machine, or returns None if it is on the hub or nowhere."""
        if self.lies_beside_base:
            return self.folder
        # An adapter from the hub never names a folder on this machine.
        if self.hub_id or not self.base_name:
            return None
        candidates = [self.folder / STORED_BASE, local_folder(self.base_name)]
        if "/" in self.base_name:
            # A trainer records the path from where it ran, which is usually above the adapter.
            candidates += [parent / self.base_name for parent in self.folder.resolve().parents]
        for candidate in candidates:
            if candidate and (candidate / CONFIG).is_file():
                return candidate
        return None

    def base_hub_id(self) -> str:
        """Returns the hub id of a base that is in no folder. Use it in `explain_base_errors`."""
        if not self.base_name:
            raise InputError("It names none.")
        if not is_hub_id(self.base_name):
            raise InputError(f"There is no model in '{self.base_name}'.")
        return self.base_name

    def base_error(self, cause: object) -> InputError:
        """Returns an error that says why the base cannot be used, and how to name another."""
        remedy = "download the adapter and set" if self.hub_id else "set"
        return InputError(
            f"'{self.name}' is a {self.kind} adapter, and its base cannot be used. {cause} To name "
            f"another base, {remedy} `{_BASE_KEY}` in its {ADAPTER_CONFIG}."
        )

    @contextmanager
    def explain_base_errors(self) -> Iterator[None]:
        """Turns any `InputError` that is raised inside into a `base_error`."""
        try:
            yield
        except InputError as error:
            raise self.base_error(error) from None

    def digest(self) -> str:
        """Hashes the adapter's weights and settings, but not the place of its base."""
        settings = sorted((key, value) for key, value in self.settings.items() if key != _BASE_KEY)
        return digest(settings, file_digest(self.weights_file))
