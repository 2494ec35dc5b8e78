"""Pinning a model: a hub id to a commit, and a folder to its files' hashes."""

from collections.abc import Callable
from pathlib import Path

from pipeline.errors import InputError, warn
from pipeline.models.adapter import Adapter
from pipeline.models.declarations import pooling_config_file
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import hub_commit, local_file, local_folder, model_files
from pipeline.models.stored import PINS, Pin, pin_format
from pipeline.store.fingerprint import digest

_Hasher = Callable[[Path], str]


def pin_model(name: str, settings: ModelSettings, hash_of: _Hasher) -> Pin:
    """What the entry `models.<name>` stands for today. `hash_of` gives a file's SHA-256."""
    request = digest(settings.source, settings.revision)
    earlier = _earlier_pin(name, request)
    folder = local_folder(settings.source)
    if folder:
        if settings.revision:
            raise InputError("`revision` is for hub models, and this is a folder.")
        pin = _pin_folder(request, folder, hash_of)
        adapter = Adapter.in_folder(folder)
    elif earlier:
        # It stands, so that adding one model never moves another to a newer commit.
        return _standing(earlier, name, settings.source)
    else:
        commit = hub_commit(settings.source, settings.revision)
        pin = Pin(request=request, commit=commit)
        adapter = Adapter.on_hub(settings.source, commit)
    if adapter is None or adapter.lies_beside_base:
        return pin
    base = _pin_base(name, adapter, earlier.base if earlier else None, hash_of)
    return pin.model_copy(update={"base": base})


def pin_vectors(
    name: str, settings: ModelSettings, hash_of: _Hasher, keys: Callable[[Path, Path], list[str]]
) -> Pin:
    """`keys` says, from the array and the file of texts, what each row is."""
    request = digest(settings.source, settings.rows)
    array, rows = local_file(settings.source), local_file(settings.rows or "")
    if array and rows:
        return Pin(request=request, files={array.name: hash_of(array)}, rows=keys(array, rows))
    missing = (settings.rows or "") if array else settings.source
    earlier = _earlier_pin(name, request)
    if earlier is None:
        raise InputError(f"there is no file '{missing}'.")
    return _standing(earlier, name, missing)


def _pin_base(name: str, adapter: Adapter, earlier: Pin | None, hash_of: _Hasher) -> Pin:
    request = digest(adapter.base_name, adapter.base_revision)
    folder = adapter.base_folder()
    with adapter.base_errors_explained():
        if folder:
            return _pin_folder(request, folder, hash_of)
        if earlier and earlier.request == request:
            return _standing(earlier, name, adapter.base_name)
        return Pin(request=request, commit=hub_commit(adapter.base_hub_id(), adapter.base_revision))


def _pin_folder(request: str, folder: Path, hash_of: _Hasher) -> Pin:
    files = model_files(folder)
    pooling_config = pooling_config_file(folder)
    if pooling_config:
        files.append(pooling_config)
    hashes = {file.relative_to(folder).as_posix(): hash_of(file) for file in files}
    return Pin(request=request, files=hashes)


def _earlier_pin(name: str, request: str) -> Pin | None:
    if not (PINS / pin_format(name).file).exists():
        return None
    earlier = pin_format(name).read(PINS)
    return earlier if earlier.request == request else None


def _standing(earlier: Pin, name: str, source: str) -> Pin:
    if earlier.files:
        warn(f"{source} is not on this machine, so '{name}' is the copy that DVC holds.")
    return earlier
