"""Making a study: a git and DVC repository with params and its own copy of the code.

Each YAML file beside this one is a ready study. sample.yaml has every key, and the others have only
what they change.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pipeline.analyses.study import analysis_groups
from pipeline.errors import InputError, suggest
from pipeline.store.folder import fresh
from pipeline.store.layout import PRIVATE
from pipeline.store.switches import LOCAL_MODEL, PRIVATE_STUDY
from pipeline.studies.record import STARTER_FILES, TEMPLATE, managed_files, write_record

_STUDIES = Path(__file__).parent
_DVC_CONFIG = (
    '[core]\n    analytics = false\n    check_update = false\n[cache]\n    type = "hardlink,copy"\n'
)


def study_names() -> list[str]:
    """Lists the ready studies."""
    return sorted(path.stem for path in _STUDIES.glob("*.yaml"))


def study_params(name: str) -> Any:
    """Gives the whole params of a ready study, as a mapping that keeps their comments."""
    if name not in study_names():
        raise InputError(f"There is no study '{name}'. {suggest(name, study_names())}")
    params = YAML().load(_STUDIES / "sample.yaml")
    changes = YAML().load(_STUDIES / f"{name}.yaml")
    # A study's named entries replace the sample's, while its settings are laid over the sample's.
    replaced_whole = ("version", "models", "corpora", *analysis_groups())
    for section, values in changes.items():
        if section in replaced_whole:
            params[section] = values
        else:
            params[section].update(values)
    return params


def create_study(
    folder: Path, name: str, params: Any = None, copies: Mapping[Path, Path] | None = None
) -> None:
    """Makes a study and its first commit. If that fails, the folder is left as it was.

    Args:
        folder: A new or empty folder.
        name: The study's name in the commit. Without `params`, it names a ready study.
        params: The content of params.yaml.
        copies: The user's files and folders to copy in, by their place in the study.
    """
    params = params or study_params(name)
    copies = copies or {}
    _check_can_create(folder, copies)
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _start_repository(folder)
        _write_files(folder, params, copies)
        _commit(folder, f"Start the {name} study")
    except BaseException:
        shutil.rmtree(folder)
        if existed:
            folder.mkdir()
        raise


def _check_can_create(folder: Path, copies: Mapping[Path, Path]) -> None:
    """Refuses a folder that is in use or lies within the data, and a machine without git."""
    for data in copies.values():
        if folder.resolve().is_relative_to(data.resolve()):
            raise InputError(
                f"The study would lie within its own data, {data}. Name another place."
            )
    if not shutil.which("git"):
        raise InputError("A study is a git repository, and git is not installed.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new one.")


def _start_repository(folder: Path) -> None:
    """Sets up git, and DVC with hard links into its cache."""
    _run(folder, "git", "init", "-q")
    _run(folder, sys.executable, "-m", "dvc", "init", "-q")
    (folder / ".dvc/config").write_text(_DVC_CONFIG, encoding="utf-8")


def _write_files(folder: Path, params: Any, copies: Mapping[Path, Path]) -> None:
    """Writes the code, the user's data, the record and the params."""
    files = managed_files()
    starters = {place: (TEMPLATE / place).read_bytes() for place in STARTER_FILES}
    for place, content in (files | starters).items():
        fresh(folder / place).write_bytes(content)
    for target, data in copies.items():
        if data.is_dir():
            shutil.copytree(data, folder / target, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(data, fresh(folder / target))
    is_private = any(target.is_relative_to(PRIVATE) for target in copies)
    PRIVATE_STUDY.turn(is_private, folder)
    LOCAL_MODEL.turn(_has_local_model(params, copies), folder)
    write_record(folder, files)
    YAML().dump(params, folder / "params.yaml")


def _has_local_model(params: Any, copies: Mapping[Path, Path]) -> bool:
    """Says whether any model of a new study is a file or a folder, and not a hub id."""
    sources = [Path(entry["source"]) for entry in params["models"].values()]
    return any(source.is_absolute() or source in copies for source in sources)


def _commit(folder: Path, message: str) -> None:
    """Commits every file, in Layerscope's name if git does not know the user's."""
    _run(folder, "git", "add", "-A")
    author = subprocess.run(["git", "var", "GIT_AUTHOR_IDENT"], cwd=folder, capture_output=True)
    identity = []
    if author.returncode:
        identity = ["-c", "user.name=Layerscope", "-c", "user.email=layerscope@localhost"]
    _run(folder, "git", *identity, "commit", "-qm", message)


def _run(folder: Path, *command: str) -> None:
    """Runs a command in the folder, and raises `InputError` with its message if it fails."""
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if process.returncode:
        raise InputError(f"`{' '.join(command)}` failed: {process.stderr.strip()}")
