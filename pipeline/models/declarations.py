"""Reading the pooling that a model declares, in a folder or on the hub."""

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
# By sentence-transformers' name. Its last token counts the special ones, as our `end` does.
_POOLINGS = {"cls": "cls", "mean": "mean", "max": "max", "lasttoken": "end"}
# Its older configs have a flag for each mode, where newer ones have `pooling_mode`.
_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_DAMAGE = (ValueError, TypeError, KeyError, AttributeError)

# From a file's name within a model to its place on this machine, or None if there is none.
_Finder = Callable[[str], Path | None]


def folder_declaration(folder: Path) -> Declaration:
    """That of a head which Layerscope tuned, or else that of sentence-transformers."""
    head_pooling = _head_pooling(folder)
    if head_pooling:
        return Declaration(head_pooling, by_head=True)
    if not (folder / _MODULES).is_file() and (folder / MODEL.file).is_file():
        # A study's random twin or tuned model has only its card to say what its source declared.
        return MODEL.read(folder).declaration
    return _declaration(partial(_folder_file, folder))


def hub_declaration(hub_id: str, commit: str) -> Declaration:
    try:
        return _declaration(partial(optional_hub_file, hub_id, commit))
    except HubOutOfReach:
        return Declaration(is_checked=False)


def pooling_config_file(folder: Path) -> Path | None:
    """The one file of a declaration that lies in a subfolder, if the folder has it."""
    find = partial(_folder_file, folder)
    with suppress(*_DAMAGE):
        modules = _module_folders(find)
        if "Pooling" in modules:
            return find(_config_name(modules["Pooling"]))
    return None


def _folder_file(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _head_pooling(folder: Path) -> str | None:
    """None unless Layerscope tuned the model with a head for whole sentences."""
    with suppress(FileNotFoundError, *_DAMAGE):
        heads = json.loads((folder / HEADS_FILE).read_bytes())
        if any(target["unit"] == "sentence" for target in heads["targets"]):
            return str(heads["pooling"])
    return None


def _declaration(find: _Finder) -> Declaration:
    try:
        modes = _declared_modes(find)
    except _DAMAGE:
        return Declaration(obstacle=f"has a {_MODULES} whose pooling cannot be read")
    if not modes:
        return Declaration()
    if len(modes) == 1 and modes[0] in _POOLINGS:
        return Declaration(_POOLINGS[modes[0]])
    return Declaration(
        obstacle=f"declares the pooling {' + '.join(modes)!r}, which Layerscope lacks"
    )


def _declared_modes(find: _Finder) -> list[str]:
    """By sentence-transformers' names. It joins the vectors of several modes end to end."""
    modules = _module_folders(find)
    if "Pooling" not in modules:
        # Such as SpladePooling.
        return [name for name in modules if name.endswith("Pooling")]
    file = find(_config_name(modules["Pooling"]))
    if file is None:
        raise ValueError("the pooling has no config")
    config = json.loads(file.read_bytes())
    modes = config.get("pooling_mode")
    if modes is None:
        modes = [mode for flag, mode in _FLAGS.items() if config.get(flag)]
    if isinstance(modes, str):
        return [modes]
    # With no mode set, sentence-transformers takes the mean.
    return [str(mode) for mode in modes] or ["mean"]


def _module_folders(find: _Finder) -> dict[str, str]:
    """By the class of each module, whose package differs between versions."""
    file = find(_MODULES)
    modules: list[dict[str, Any]] = json.loads(file.read_bytes()) if file else []
    return {module["type"].rpartition(".")[2]: module["path"] for module in modules}


def _config_name(module_folder: str) -> str:
    path = PurePosixPath(module_folder.replace("\\", "/"))
    # The file is copied with the model, so it must be one of the model's own.
    if path.is_absolute() or ".." in path.parts:
        raise ValueError("the module lies outside the model")
    return str(path / CONFIG)
