"""Pinning a model: a hub id to a commit, a folder to its files' hashes.

dvc.yaml cannot depend on a `source` that may be a hub id. So each folder's files are linked under
data/links, which `locate` depends on: DVC follows the links and sees changed weights.
"""

import os
from collections.abc import Callable
from pathlib import Path

from pipeline.errors import InputError, warn
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import hub_commit, local_folder, model_files
from pipeline.models.stored import MODEL_LINKS, PINS, Pin, pin_format
from pipeline.store.fingerprint import digest, file_digest


def pin_model(name: str, settings: ModelSettings, watch: Callable[[Path], Path]) -> Pin:
    """`watch` is told of each file before it is read."""
    request = digest(settings.source, settings.revision)
    if folder := local_folder(settings.source):
        if settings.revision:
            raise InputError("`revision` is for hub models, and this is a folder.")
        files = [watch(file) for file in model_files(folder)]
        _link(files, MODEL_LINKS / f"{name}-{request}")
        return Pin(request=request, files={file.name: file_digest(file) for file in files})
    # An earlier pin stands, so that adding one model never moves another to a newer commit.
    if (PINS / pin_format(name).file).exists():
        earlier = pin_format(name).read(PINS)
        if earlier.request == request:
            if earlier.files:
                warn(
                    f"{settings.source} is not on this machine, so '{name}' is the copy "
                    "that DVC holds. If you add that folder, run `dvc repro -f locate`."
                )
            return earlier
    return Pin(request=request, commit=hub_commit(settings.source, settings.revision))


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
