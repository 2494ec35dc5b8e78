"""The files that Layerscope gives a study, and the record that tells them from the user's edits."""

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
# A wheel carries these beside the package; a checkout has them at its root.
TEMPLATE = next(p for p in (PACKAGE.parent / "layerscope_template", PACKAGE.parent) if p.is_dir())
# A study gets these once, and they are then the user's.
STARTER_FILES = (".gitignore", ".gitattributes", ".dvcignore", "data/shared/README.md")


class StudyRecord(NamedTuple):
    version: int
    layerscope: str
    files: dict[str, str]
    """The SHA-256 of each file that `upgrade` manages, as it was given."""


def managed_files() -> dict[str, bytes]:
    """The content of each file that `upgrade` refreshes, by its place in a study."""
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
    return hashlib.sha256(_as_shipped(name, content)).hexdigest()


def _as_shipped(name: str, content: bytes) -> bytes:
    return without_switches(content) if name == PIPELINE.name else content


def write_record(study: Path, files: dict[str, bytes]) -> None:
    hashes = {name: managed_digest(name, content) for name, content in files.items()}
    record = StudyRecord(RECORD_VERSION, __version__, hashes)._asdict()
    replace_file(study / RECORD, (json.dumps(record, indent=1) + "\n").encode())


def read_record(study: Path) -> StudyRecord:
    try:
        fields = json.loads((study / RECORD).read_text(encoding="utf-8"))
        return StudyRecord(*(fields[name] for name in StudyRecord._fields))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{study.resolve()} is not a study: it has no readable {RECORD}."
        ) from None


def version_warning(study: Path) -> str | None:
    if not (study / RECORD).exists():
        return None
    release = read_record(study).layerscope
    if release == __version__:
        return None
    return f"this study runs Layerscope {release}, not {__version__}. See `layerscope upgrade`."


def has_own_code(study: Path) -> bool:
    """Whether this is a study of this release, whose copy of the code is not the one running."""
    code = study / PACKAGE.name
    is_study = (study / RECORD).exists() and (code / "cli.py").exists()
    return is_study and not version_warning(study) and code.resolve() != PACKAGE
