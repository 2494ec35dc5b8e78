"""Lets DVC notice an edit of the user's own probe or measure.

dvc.yaml cannot list a file that the params name as `module:attribute`. So `locate` writes a digest
of each such module to a pin, and the stage that runs the module depends on that pin.
"""

from collections.abc import Iterable

from pipeline.errors import InputError
from pipeline.registry import is_user_name, user_code_digest, user_code_files
from pipeline.runtime.stage import Stage
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

_PINS = DERIVED / "pins"


class CodePin(Record):
    digests: dict[str, str]
    """By `module:attribute`, a digest of the module's source."""


def code_pin_format(stage_name: str) -> Format[CodePin]:
    return Format("code pin", 1, CodePin, f"code.{stage_name}.json")


def pin_user_code(names: Iterable[str]) -> CodePin:
    """Takes the digests of those names that are the user's own. Built-in names have none."""
    return CodePin(digests={name: user_code_digest(name) for name in names if is_user_name(name)})


def watch_user_code(stage: Stage, stage_name: str, names: Iterable[str]) -> None:
    """Makes sure that a stage runs the code that was pinned, from its start to its end.

    Raises:
        InputError: If the code is not as it was when `locate` ran.
    """
    for name, digest in pin_user_code(names).digests.items():
        for file in user_code_files(name):
            stage.watch(file)
        if code_pin_format(stage_name).read(_PINS).digests.get(name) != digest:
            raise InputError(f"{name} has changed since `locate` ran. Run `dvc repro`.")
