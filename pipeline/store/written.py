"""The record of which files Layerscope wrote, without which it deletes nothing.

A record names its own folder, so that a user's copy of a folder is the user's. Release 0.1.0
kept no record, so for its outputs DVC's own stands in.
"""

import filecmp
import json
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ruamel.yaml import YAML

from pipeline.errors import InputError, warn
from pipeline.store.dvc_cache import cache_folder, cached_file, file_md5
from pipeline.store.fingerprint import file_digest
from pipeline.store.folder import fresh, remove
from pipeline.store.manifest import MANIFEST, Format, Record


class Claim(Record):
    folder: str
    files: dict[str, str]
    """With their SHA-256."""


WRITTEN = Format("written", 1, Claim, ".layerscope-files.json")
_OWN_STAGE = re.compile(
    r"python -m pipeline\.stages\."
    r"(locate|model|finetune|embed|probe|similarity|surprisal|report|paper)\b"
)


def record(folder: Path, names: Collection[str] | None = None) -> None:
    """Claims the files with these names, or else all that are in the folder."""
    if names is None:
        names = {path.name for path in folder.iterdir() if path.is_file()} - {WRITTEN.file}
    files = {name: file_digest(folder / name) for name in sorted(names)}
    WRITTEN.write(folder, Claim(folder=folder.as_posix(), files=files))


def is_own(folder: Path) -> bool:
    """Whether a stage wrote this folder, in this place."""
    return bool(_claimed(folder) if (folder / WRITTEN.file).exists() else _dvc_listing(folder))


def own_files(folder: Path) -> list[Path]:
    """Those that are still as Layerscope wrote them."""
    files = [path for path in sorted(folder.glob("*")) if path.is_file()]
    if folder / WRITTEN.file in files:
        hashes, hash_of = _claimed(folder), file_digest
    else:
        hashes, hash_of = _recorded_by_dvc(folder) if files else {}, file_md5
    return [path for path in files if path.name in hashes and hashes[path.name] == hash_of(path)]


def publish(finished: Path, folder: Path) -> None:
    """Replaces Layerscope's files in `folder` by those in `finished`. All others survive."""
    own, names = own_files(folder), sorted(path.name for path in finished.glob("*"))
    _remove_outdated(folder, [path for path in own if path.name not in names])
    for name in names:
        new, target = finished / name, folder / name
        if target.exists() and target not in own and not filecmp.cmp(new, target, shallow=False):
            warn(f"{target} is not as Layerscope wrote it, so it is kept as {set_aside(target)}.")
        shutil.copyfile(new, fresh(target))
    record(folder, names)


def replace_output(path: Path, content: bytes) -> None:
    """For an output that is one file among the user's. An edited or foreign one survives."""
    if path.exists() and path.read_bytes() != content and file_md5(path) != _dvc_listing(path):
        warn(f"{path} is not as Layerscope wrote it, so it is kept as {set_aside(path)}.")
    fresh(path).write_bytes(content)


def prune(folder: Path, wanted: Collection[Path]) -> None:
    """Removes the outputs below `folder` that params no longer name, which would alter its hash."""
    for path in sorted(folder.glob("*")):
        if path in wanted or path.is_symlink() or not path.is_dir():
            continue
        held = any(path.iterdir())
        if (path / MANIFEST).exists() and (own := own_files(path)):
            _remove_outdated(path, own)
            remove(path / WRITTEN.file)
        prune(path, wanted)
        if held:
            with suppress(OSError):
                path.rmdir()


def set_aside(path: Path) -> Path:
    """Renames a file of the user's to the first free NAME.orig."""
    backup = path
    while backup.exists():
        backup = backup.with_name(f"{backup.name}.orig")
    return path.rename(backup)


def _remove_outdated(folder: Path, files: list[Path]) -> None:
    for path in files:
        remove(path)
    if files:
        names = ", ".join(path.name for path in files)
        print(f"Removed from {folder}, as the params no longer ask for them: {names}.")


def _claimed(folder: Path) -> dict[str, str]:
    try:
        claim = WRITTEN.read(folder)
    except InputError:
        return {}
    return claim.files if claim.folder == folder.as_posix() else {}


def _dvc_listing(folder: Path) -> str | None:
    """Its hash in dvc.lock, if it is the output of one of our stages."""
    lock = Path("dvc.lock")
    for stage in YAML(typ="safe").load(lock)["stages"].values() if lock.exists() else ():
        for output in stage.get("outs", ()) if _OWN_STAGE.match(str(stage["cmd"])) else ():
            if output["path"] == folder.as_posix():
                return str(output["md5"])
    return None


def _recorded_by_dvc(folder: Path) -> dict[str, str]:
    """The MD5 of each file, from the listing in DVC's cache."""
    if not (listing := _dvc_listing(folder)) or not (cache := cache_folder()):
        return {}
    path = cached_file(cache, listing)
    entries = json.loads(path.read_bytes()) if path.exists() else []
    return {entry["relpath"]: entry["md5"] for entry in entries}
