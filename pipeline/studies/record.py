"""The files that Layerscope gives a study, and the record that tells them from the user's edits.

A study has its own copy of the code, of dvc.yaml and of the shipped manifests. These are the
managed files. The record holds the digest that each had when it was given, so `upgrade` knows which
of them it may replace.
"""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import InputError
from pipeline.store.fingerprint import PACKAGE
from pipeline.store.folder import replace_file
from pipeline.store.layout import OWNED_ROOTS
from pipeline.store.switches import PIPELINE, without_switches
from pipeline.version import __version__

RECORD = ".layerscope.json"
RECORD_VERSION = 1
# A wheel has a study's other files in a folder beside the package. A checkout has them at its root.
_WHEEL_TEMPLATE = PACKAGE.parent / "layerscope_template"
TEMPLATE = _WHEEL_TEMPLATE if _WHEEL_TEMPLATE.is_dir() else PACKAGE.parent
# A study gets these once, and they are then the user's.
STARTER_FILES = (".gitignore", ".gitattributes", ".dvcignore", "data/shared/README.md")


class StudyRecord(NamedTuple):
    """The content of a study's record.

    Attributes:
        version: That of the record's format.
        layerscope: The release whose code the study runs.
        files: The SHA-256 of each managed file as it was given, by its place in the study.
    """

    version: int
    layerscope: str
    files: dict[str, str]


def managed_files() -> dict[str, bytes]:
    """Gives this release's content of each managed file, by its place in a study."""
    files = {}
    for path in PACKAGE.rglob("*"):
        if path.is_file() and "__pycache__" not in path.parts:
            files[path.relative_to(PACKAGE.parent).as_posix()] = path.read_bytes()
    readmes = [TEMPLATE / root / "README.md" for root in OWNED_ROOTS]
    for path in (TEMPLATE / PIPELINE, *readmes, *TEMPLATE.glob("data/sources/*.yaml")):
        name = path.relative_to(TEMPLATE).as_posix()
        files[name] = _as_shipped(name, path.read_bytes())
    return dict(sorted(files.items()))


def managed_digest(name: str, content: bytes) -> str:
    """Returns the digest that the record has for a managed file with this content."""
    return hashlib.sha256(_as_shipped(name, content)).hexdigest()


def _as_shipped(name: str, content: bytes) -> bytes:
    """Turns off the switches in dvc.yaml. Layerscope sets them, so they are no edit."""
    return without_switches(content) if name == PIPELINE.name else content


def write_record(study: Path, files: dict[str, bytes]) -> None:
    """Records that the study runs this release, and was given these `managed_files`."""
    digests = {name: managed_digest(name, content) for name, content in files.items()}
    record = StudyRecord(RECORD_VERSION, __version__, digests)
    text = json.dumps(record._asdict(), indent=1) + "\n"
    replace_file(study / RECORD, text.encode())


def read_record(study: Path) -> StudyRecord:
    """Reads the study's record, and raises `InputError` if it is missing or damaged."""
    try:
        fields = json.loads((study / RECORD).read_text(encoding="utf-8"))
        return StudyRecord(fields["version"], fields["layerscope"], fields["files"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{study.resolve()} is not a study: it has no readable {RECORD}."
        ) from None


def version_warning(study: Path) -> str | None:
    """Returns a warning if the folder is a study that runs another release than this one."""
    if not (study / RECORD).exists():
        return None
    release = read_record(study).layerscope
    if release == __version__:
        return None
    return f"this study runs Layerscope {release}, not {__version__}. See `layerscope upgrade`."


def has_own_code(study: Path) -> bool:
    """Says whether this is a study of this release, whose own code is not the one running."""
    code = study / PACKAGE.name
    is_study = (study / RECORD).exists() and (code / "cli.py").exists()
    return is_study and not version_warning(study) and code.resolve() != PACKAGE
