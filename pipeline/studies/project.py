"""Making a study, and bringing its copy of the code up to date."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from pipeline.errors import InputError, suggest
from pipeline.store.fingerprint import PACKAGE, file_digest
from pipeline.version import __version__

RECORD = ".layerscope.json"
_RECORD_VERSION = 1
_STUDIES = Path(__file__).parent
# A wheel carries these beside the package; a checkout has them at its root.
_TEMPLATE = next(p for p in (PACKAGE.parent / "layerscope_template", PACKAGE.parent) if p.is_dir())
_USERS_OWN = (".gitignore", ".gitattributes", ".dvcignore")
_DVC_CONFIG = (
    '[core]\n    analytics = false\n    check_update = false\n[cache]\n    type = "hardlink,copy"\n'
)
# Links to the files of local models. DVC stops on one whose file has moved.
_LINKS_OF_0_2 = "data/links/delete-this-folder-if-a-model-has-moved"
_GROUPS = ("models", "corpora", "finetune", "surprisal", "concepts", "interventions")


class _StudyRecord(NamedTuple):
    version: int
    layerscope: str
    files: dict[str, str]
    """The SHA-256 of each file that `upgrade` manages, as it was given."""


def study_names() -> list[str]:
    return sorted(path.stem for path in _STUDIES.glob("*.yaml"))


def study_params(name: str) -> Any:
    """The sample's params, under the keys that the study changes."""
    if name not in study_names():
        raise InputError(f"There is no study '{name}'. {suggest(name, study_names())}")
    params, changes = (YAML().load(_STUDIES / f"{stem}.yaml") for stem in ("sample", name))
    for section, values in changes.items():
        if section in _GROUPS:
            params[section] = values
        else:
            params[section].update(values)
    return params


def _managed_files() -> dict[str, Path]:
    code = [p for p in PACKAGE.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    others = [
        _TEMPLATE / "dvc.yaml",
        _TEMPLATE / "data/links/README.md",
        _TEMPLATE / "data/.dvcignore",
        _TEMPLATE / "reports/.dvcignore",
        *_TEMPLATE.glob("data/sources/*.yaml"),
    ]
    files = {path.relative_to(PACKAGE.parent).as_posix(): path for path in code}
    return dict(
        sorted((files | {path.relative_to(_TEMPLATE).as_posix(): path for path in others}).items())
    )


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _write_record(folder: Path, files: dict[str, Path]) -> None:
    hashes = {name: file_digest(path) for name, path in files.items()}
    record = _StudyRecord(_RECORD_VERSION, __version__, hashes)._asdict()
    (folder / RECORD).write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def _read_record(folder: Path) -> _StudyRecord:
    try:
        fields = json.loads((folder / RECORD).read_text(encoding="utf-8"))
        return _StudyRecord(*(fields[name] for name in _StudyRecord._fields))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder.resolve()} is not a study: it has no readable {RECORD}."
        ) from None


def _run(folder: Path, *command: str) -> None:
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")


def create_study(
    folder: Path, name: str, params: Any = None, copies: Mapping[Path, Path] | None = None
) -> None:
    """`copies` are the user's files and folders, by their place in the study."""
    params, copies = params or study_params(name), copies or {}
    for data in copies.values():
        if folder.resolve().is_relative_to(data.resolve()):
            raise InputError(
                f"The study would lie within its own data, {data}. Name another place."
            )
    if not shutil.which("git"):
        raise InputError("A study is a git repository, and git is not installed.")
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new one.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _run(folder, "git", "init", "-q")
        _run(folder, sys.executable, "-m", "dvc", "init", "-q")
        (folder / ".dvc/config").write_text(_DVC_CONFIG, encoding="utf-8")
        files = _managed_files()
        for target, source in (files | {own: _TEMPLATE / own for own in _USERS_OWN}).items():
            _copy(source, folder / target)
        for place, data in copies.items():
            if data.is_dir():
                shutil.copytree(data, folder / place)
            else:
                _copy(data, folder / place)
        _write_record(folder, files)
        YAML().dump(params, folder / "params.yaml")
        _run(folder, "git", "add", "-A")
        known = (
            subprocess.run(
                ["git", "var", "GIT_AUTHOR_IDENT"], cwd=folder, capture_output=True
            ).returncode
            == 0
        )
        identity = (
            [] if known else ["-c", "user.name=Layerscope", "-c", "user.email=layerscope@localhost"]
        )
        _run(folder, "git", *identity, "commit", "-qm", f"Start the {name} study")
    except BaseException:
        shutil.rmtree(folder)
        if existed:
            folder.mkdir()
        raise


def version_warning(folder: Path) -> str | None:
    if not (folder / RECORD).exists() or (theirs := _read_record(folder).layerscope) == __version__:
        return None
    return f"this study runs Layerscope {theirs}, not {__version__}. See `layerscope upgrade`."


def has_own_code(folder: Path) -> bool:
    """Whether this is a study of this release, whose copy of the code is not the one running."""
    own = folder / PACKAGE.name
    is_study = (folder / RECORD).exists() and (own / "cli.py").exists()
    return is_study and not version_warning(folder) and own.resolve() != PACKAGE


def upgrade_study(folder: Path, force: bool) -> list[str]:
    """Returns the files that changed. Nothing is touched if an edit of the user's is in the way."""
    # Here, so that the other commands start without pyarrow.
    from pipeline.store.written import set_aside

    record, files = _read_record(folder), _managed_files()
    if record.version > _RECORD_VERSION or _release(record.layerscope) > _release(__version__):
        raise InputError(
            f"The study runs Layerscope {record.layerscope}, newer than this {__version__}."
        )
    changed, edited = [], []
    for name in sorted({*files, *record.files}):
        present = file_digest(folder / name) if (folder / name).is_file() else None
        before, wanted = (
            record.files.get(name),
            file_digest(files[name]) if name in files else None,
        )
        # An edit to a file that the new release leaves alone stays, unless it is forced out.
        if present != wanted and (before != wanted or present is None or force):
            changed.append(name)
            if present not in (None, before):
                edited.append(name)
    if edited and not force:
        raise InputError(
            f"You edited {', '.join(edited)}, which the upgrade would replace. Nothing was "
            "changed. `--force` replaces them and keeps yours as NAME.orig."
        )
    for name in changed:
        if name in edited:
            set_aside(folder / name)
        if name in files:
            _copy(files[name], folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / _LINKS_OF_0_2, ignore_errors=True)
    _write_record(folder, files)
    return changed


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]
