"""Pins every model: a hub id to a commit, a folder to its files' hashes.

Every other stage waits for this one, so its check of the params comes before DVC clears any output.

dvc.yaml cannot depend on a `source` that may be a hub id. So this stage links each folder's
files under data/links, which it depends on: DVC follows the links and sees changed weights.
"""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.errors import InputError, warn
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import hub_commit, local_folder, model_files
from pipeline.runtime.fingerprint import digest, file_digest
from pipeline.stages import layout
from pipeline.stages.params import DATA_GROUPS
from pipeline.stages.runner import Stage, run
from pipeline.store.pins import pin_format
from pipeline.store.written import publish


def main(stage: Stage) -> None:
    models = {
        name: stage.settings(ModelSettings, f"models.{name}") for name in stage.param("models")
    }
    if layout.MODEL_LINKS.exists():
        shutil.rmtree(layout.MODEL_LINKS)
    pins = {}
    for name, settings in models.items():
        try:
            pins[name] = _pin(stage, name, settings)
        except InputError as error:
            raise InputError(f"models.{name}.source: {error}") from None
    # The run cache is blind to a key named `size` or `nfiles` at any depth, but not to its digest.
    for group in DATA_GROUPS:
        for name, entry in stage.param(group).items():
            pins[f"{group}.{name}"] = {"request": digest(entry)}
    with TemporaryDirectory() as finished:
        for name, pin in pins.items():
            pin_format(name).write(Path(finished), pin)
        publish(Path(finished), layout.PINS)


def _pin(stage: Stage, name: str, settings: ModelSettings) -> dict[str, Any]:
    request = digest(settings.source, settings.revision)
    if folder := local_folder(settings.source):
        if settings.revision:
            raise InputError("`revision` is for hub models, and this is a folder.")
        files = [stage.watch(file) for file in model_files(folder)]
        _link(files, layout.MODEL_LINKS / f"{name}-{request}")
        return {"request": request, "files": {file.name: file_digest(file) for file in files}}
    # An earlier pin stands, so that adding one model never moves another to a newer commit.
    if (layout.PINS / f"{name}.json").exists():
        earlier = pin_format(name).read(layout.PINS)
        if earlier["request"] == request:
            if "files" in earlier:
                warn(
                    f"{settings.source} is not on this machine, so '{name}' is the copy "
                    "that DVC holds. If you add that folder, run `dvc repro -f locate`."
                )
            return earlier
    return {"request": request, "commit": hub_commit(settings.source, settings.revision)}


def _link(files: list[Path], folder: Path) -> None:
    """A relative source gets relative links, so that a copy of the study watches its own files."""
    folder.mkdir(parents=True)
    study = Path(os.path.relpath(Path.cwd(), folder.resolve()))
    try:
        for file in files:
            (folder / file.name).symlink_to(study / file)
        # DVC skips a link to a folder. A copy that turns links into files, as `scp -r` does,
        # gains files here, so that this stage reruns and makes links again.
        (folder / "canary").symlink_to(study / "pipeline/runtime", target_is_directory=True)
    except OSError as error:
        raise InputError(
            f"DVC watches a folder through symbolic links, which fail here: {error}"
        ) from None


if __name__ == "__main__":
    run("locate", main)
