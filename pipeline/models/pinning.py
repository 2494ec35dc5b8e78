"""Pinning a model: a hub id to a commit, a folder to its files' hashes.

dvc.yaml cannot depend on a `source` that may be a hub id. So each folder's files are linked under
data/links, which `locate` depends on: DVC follows the links and sees changed weights.
"""

import os
from collections.abc import Callable
from pathlib import Path

from pipeline.errors import InputError, warn
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import hub_commit, local_file, local_folder, model_files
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
    earlier = _earlier_pin(name, settings.source, request)
    return earlier or Pin(request=request, commit=hub_commit(settings.source, settings.revision))


def pin_vectors(
    name: str,
    settings: ModelSettings,
    watch: Callable[[Path], Path],
    keys: Callable[[Path, Path], list[str]],
) -> Pin:
    """`keys` says, from the array and the file of texts, what each row is."""
    request = digest(settings.source, settings.rows)
    array, rows = local_file(settings.source), local_file(settings.rows or "")
    if array and rows:
        _link([watch(array), watch(rows)], MODEL_LINKS / f"{name}-{request}")
        return Pin(request=request, files={array.name: file_digest(array)}, rows=keys(array, rows))
    missing = (settings.rows or "") if array else settings.source
    if earlier := _earlier_pin(name, missing, request):
        return earlier
    raise InputError(f"there is no file '{missing}'.")


def _earlier_pin(name: str, source: str, request: str) -> Pin | None:
    if not (PINS / pin_format(name).file).exists():
        return None
    if (earlier := pin_format(name).read(PINS)).request != request:
        return None
    if earlier.files:
        warn(
            f"{source} is not on this machine, so '{name}' is the copy that DVC holds. If you "
            "add it, run `dvc repro -f locate`."
        )
    return earlier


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
