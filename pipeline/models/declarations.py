"""Reading the pooling that a model declares, in a folder or on the hub.

A sentence-transformers model lists its modules in `modules.json`, and the config of its `Pooling`
module names the mode. A model that Layerscope tuned names the pooling of its heads instead.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.models.auto_pooling import Declaration
from pipeline.models.sources import CONFIG, HubOutOfReach, optional_hub_file
from pipeline.models.stored import HEADS_FILE, MODEL

_MODULES = "modules.json"
# From the modes of sentence-transformers to ours. Its last token may be a special one, as in `end`.
_POOLINGS = {"cls": "cls", "mean": "mean", "max": "max", "lasttoken": "end"}
# Its older configs have a flag for each mode, where newer ones have `pooling_mode`.
_MODE_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_MALFORMED_JSON_ERRORS = (ValueError, TypeError, KeyError, AttributeError)

# From a file's name within a model to its place on this machine, or None if there is no such file.
_FileFinder = Callable[[str], Path | None]


def folder_declaration(folder: Path) -> Declaration:
    """Reads the pooling of a head that Layerscope tuned, or else that of sentence-transformers."""
    head_pooling = _read_head_pooling(folder)
    if head_pooling:
        return Declaration(head_pooling, by_head=True)
    if not (folder / _MODULES).is_file() and (folder / MODEL.file).is_file():
        # A study's random twin or tuned model has only its card to say what its source declared.
        return MODEL.read(folder).declaration
    return _read_declaration(partial(_find_in_folder, folder))


def hub_declaration(hub_id: str, commit: str) -> Declaration:
    """Reads the pooling of a hub model. With the hub out of reach, it is marked as unchecked."""
    try:
        return _read_declaration(partial(optional_hub_file, hub_id, commit))
    except HubOutOfReach:
        return Declaration(is_checked=False)


def pooling_config_file(folder: Path) -> Path | None:
    """Finds the config of the `Pooling` module, the only file that we read from a subfolder."""
    find_file = partial(_find_in_folder, folder)
    with suppress(*_MALFORMED_JSON_ERRORS):
        module_folders = _read_module_folders(find_file)
        if "Pooling" in module_folders:
            return find_file(_config_name(module_folders["Pooling"]))
    return None


def _find_in_folder(folder: Path, name: str) -> Path | None:
    path = folder / name
    return path if path.is_file() else None


def _read_head_pooling(folder: Path) -> str | None:
    """Returns None unless Layerscope tuned the model with a head for whole sentences."""
    with suppress(FileNotFoundError, *_MALFORMED_JSON_ERRORS):
        heads = json.loads((folder / HEADS_FILE).read_bytes())
        if any(target["unit"] == "sentence" for target in heads["targets"]):
            return str(heads["pooling"])
    return None


def _read_declaration(find_file: _FileFinder) -> Declaration:
    """Translates the declared modes into one of our poolings, or says why that cannot be done."""
    try:
        modes = _read_modes(find_file)
    except _MALFORMED_JSON_ERRORS:
        return Declaration(obstacle=f"has a {_MODULES} whose pooling cannot be read")
    if not modes:
        return Declaration()
    if len(modes) == 1 and modes[0] in _POOLINGS:
        return Declaration(_POOLINGS[modes[0]])
    return Declaration(
        obstacle=f"declares the pooling {' + '.join(modes)!r}, which Layerscope lacks"
    )


def _read_modes(find_file: _FileFinder) -> list[str]:
    """Returns the modes as sentence-transformers names them. It concatenates several."""
    module_folders = _read_module_folders(find_file)
    if "Pooling" not in module_folders:
        # The model may pool with another class, such as SpladePooling.
        return [name for name in module_folders if name.endswith("Pooling")]
    file = find_file(_config_name(module_folders["Pooling"]))
    if file is None:
        raise ValueError("the pooling has no config")
    config = json.loads(file.read_bytes())
    modes = config.get("pooling_mode")
    if modes is None:
        modes = [mode for flag, mode in _MODE_FLAGS.items() if config.get(flag)]
    if isinstance(modes, str):
        return [modes]
    # With no mode set, sentence-transformers takes the mean.
    return [str(mode) for mode in modes] or ["mean"]


def _read_module_folders(find_file: _FileFinder) -> dict[str, str]:
    """Maps the class of each module to its subfolder."""
    file = find_file(_MODULES)
    if file is None:
        return {}
    modules: list[dict[str, Any]] = json.loads(file.read_bytes())
    # A class's package differs between versions of sentence-transformers, so it is left off.
    return {module["type"].rpartition(".")[2]: module["path"] for module in modules}


def _config_name(module_folder: str) -> str:
    """Returns the path of a module's config within the model."""
    path = PurePosixPath(module_folder.replace("\\", "/"))
    # The file is copied with the model, so it must lie inside the model's folder.
    if path.is_absolute() or ".." in path.parts:
        raise ValueError("the module lies outside the model")
    return str(path / CONFIG)
