"""Lets DVC notice an edit of the user's own code, or of a file that an entry may do without.

dvc.yaml can list neither a module that the params name as `module:attribute`, nor an optional file.
So `locate` writes a digest of each to a pin, and the stage that reads them depends on that pin.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.errors import InputError
from pipeline.registry import is_user_name, user_code_digest, user_code_files
from pipeline.runtime.stage import Stage
from pipeline.store.fingerprint import source_digest
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

_PINS = DERIVED / "pins"


class CodePin(Record):
    digests: dict[str, str]
    """By `module:attribute` or by path, a digest of the module's source or of the file."""


def code_pin_format(stage_name: str) -> Format[CodePin]:
    return Format("code pin", 1, CodePin, f"code.{stage_name}.json")


def pin_user_code(names: Iterable[str], files: Iterable[str] = ()) -> CodePin:
    """Takes the digests of the files, and of those names that are the user's own."""
    digests = {name: user_code_digest(name) for name in names if is_user_name(name)}
    return CodePin(digests=digests | {file: source_digest(Path(file)) for file in files})


def watch_user_code(
    stage: Stage, stage_name: str, names: Sequence[str], files: Sequence[str] = ()
) -> None:
    """Makes sure that a stage reads the code and the files that were pinned, from start to end.

    Raises:
        InputError: If they are not as they were when `locate` ran.
    """
    for name, digest in pin_user_code(names, files).digests.items():
        for file in [Path(name)] if name in files else user_code_files(name):
            stage.watch(file)
        if code_pin_format(stage_name).read(_PINS).digests.get(name) != digest:
            raise InputError(f"{name} has changed since `locate` ran. Run `dvc repro`.")
