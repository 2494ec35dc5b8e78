"""Pins every model: a hub id to a commit, a folder to its files' hashes.

dvc.yaml cannot depend on a `source` that may be a hub id. So this stage links each folder's
files under data/links, which it depends on: DVC follows the links and sees changed weights.
"""

from pathlib import Path
from typing import Any

from pipeline.errors import InputError
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import hub_commit, local_folder, model_files
from pipeline.runtime.fingerprint import digest, file_digest
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run, warn
from pipeline.store.folder import Format

_LINKS = layout.LINKS / "delete-this-folder-if-a-model-has-moved"


def pin_format(name: str) -> Format:
    return Format("pin", 1, f"{name}.json")


def main(stage: Stage) -> None:
    models = {
        name: stage.settings(ModelSettings, f"models.{name}") for name in stage.param("models")
    }
    layout.prune(_LINKS, ())
    for name, settings in models.items():
        try:
            pin = _pin(stage, name, settings)
        except InputError as error:
            raise InputError(f"models.{name}.source: {error}") from None
        pin_format(name).write(layout.PINS, pin)
    layout.prune(layout.PINS, [layout.PINS / f"{name}.json" for name in models])


def _pin(stage: Stage, name: str, settings: ModelSettings) -> dict[str, Any]:
    request = digest(settings.source, settings.revision)
    if folder := local_folder(settings.source):
        if settings.revision:
            raise InputError("`revision` is for hub models, and this is a folder.")
        files = [stage.watch(file) for file in model_files(folder)]
        _link(files, _LINKS / f"{name}-{request}")
        return {"request": request, "files": {file.name: file_digest(file) for file in files}}
    # An earlier pin stands, so that adding one model never moves another to a newer commit.
    if (layout.PINS / f"{name}.json").exists():
        earlier = pin_format(name).read(layout.PINS)
        if earlier["request"] == request:
            if "files" in earlier:
                warn(
                    f"{settings.source} is not on this machine, so '{name}' is the copy "
                    "that DVC holds."
                )
            return earlier
    return {"request": request, "commit": hub_commit(settings.source, settings.revision)}


def _link(files: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    try:
        for file in files:
            (folder / file.name).symlink_to(file.absolute())
    except OSError as error:
        raise InputError(
            f"DVC watches a folder through symbolic links, which fail here: {error}"
        ) from None


if __name__ == "__main__":
    run("locate", main)
