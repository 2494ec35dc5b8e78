"""Pinning a model: a hub id to a commit, and a folder to the hashes of its files.

A model's later stages depend on its pin, so they rerun only when the pin changes. While the params
name the same source, an earlier pin is reused for a hub model, and for files that are not on this
machine.
"""

from collections.abc import Callable
from pathlib import Path

from pipeline.errors import InputError, warn
from pipeline.models.adapter import Adapter
from pipeline.models.declarations import pooling_config_file
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import hub_commit, local_file, local_folder, model_files
from pipeline.models.stored import MODELS, PINS, Pin, pin_format, read_in_place
from pipeline.store.fingerprint import digest
from pipeline.store.known_hashes import watched_digest


def pin_model(name: str, settings: ModelSettings) -> Pin:
    """Pins what the entry `models.<name>` stands for today, with the base of an adapter."""
    request = digest(settings.source, settings.revision)
    earlier = _read_earlier_pin(name, request)
    folder = local_folder(settings.source)
    if folder:
        if settings.revision:
            raise InputError("`revision` is for hub models, and this is a folder.")
        pin = _pin_folder(request, folder)
        adapter = Adapter.in_folder(folder)
    elif earlier:
        # The hub is not asked again, so that adding one model never moves another to a new commit.
        return _reuse_pin(earlier, name, settings.source)
    else:
        commit = hub_commit(settings.source, settings.revision)
        pin = Pin(request=request, commit=commit)
        adapter = Adapter.on_hub(settings.source, commit)

    if adapter is None or adapter.lies_beside_base:
        return pin
    earlier_base = earlier.base if earlier else None
    base = _pin_base(name, adapter, earlier_base)
    return pin.model_copy(update={"base": base})


def pin_vectors(name: str, settings: ModelSettings, keys: Callable[[Path, Path], list[str]]) -> Pin:
    """Pins vectors that were computed elsewhere.

    Args:
        name: Their entry under `models`.
        settings: That entry, which names the array and its file of texts.
        keys: From those two files, it returns the key of each row.
    """
    request = digest(settings.source, settings.rows)
    rows_source = settings.rows or ""
    array = local_file(settings.source)
    rows = local_file(rows_source)
    if array and rows:
        return Pin(
            request=request, files={array.name: watched_digest(array)}, rows=keys(array, rows)
        )

    missing_source = rows_source if array else settings.source
    earlier = _read_earlier_pin(name, request)
    if earlier is None:
        raise InputError(f"there is no file '{missing_source}'.")
    return _reuse_pin(earlier, name, missing_source)


def _pin_base(name: str, adapter: Adapter, earlier: Pin | None) -> Pin:
    """Pins an adapter's base by the same rules as a model. `earlier` is the base's last pin."""
    request = digest(adapter.base_name, adapter.base_revision)
    folder = adapter.base_folder()
    with adapter.explain_base_errors():
        if folder:
            return _pin_folder(request, folder)
        if earlier and earlier.request == request:
            return _reuse_pin(earlier, name, adapter.base_name)
        commit = hub_commit(adapter.base_hub_id(), adapter.base_revision)
        return Pin(request=request, commit=commit)


def _pin_folder(request: str, folder: Path) -> Pin:
    """Hashes every file of the folder that can change the model or its pooling."""
    files = model_files(folder)
    pooling_config = pooling_config_file(folder)
    if pooling_config:
        files.append(pooling_config)
    hashes = {file.relative_to(folder).as_posix(): watched_digest(file) for file in files}
    return Pin(request=request, files=hashes)


def _read_earlier_pin(name: str, request: str) -> Pin | None:
    """Returns the model's stored pin, if that was made for the same params."""
    stored_format = pin_format(name)
    if not (PINS / stored_format.file).exists():
        return None
    earlier = stored_format.read(PINS)
    return earlier if earlier.request == request else None


def _reuse_pin(earlier: Pin, name: str, source: str) -> Pin:
    """Returns the earlier pin, with a warning if it is of files that are no longer here."""
    in_place = read_in_place(MODELS / name)
    if earlier.files and earlier.files in (in_place.own, in_place.base):
        warn(f"{source} is not on this machine, so stages that would run '{name}' will stop.")
    elif earlier.files:
        warn(f"{source} is not on this machine, so '{name}' is the copy that DVC holds.")
    return earlier
