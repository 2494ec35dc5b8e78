"""Making a study."""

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
    return sorted(path.stem for path in _STUDIES.glob("*.yaml"))


def study_params(name: str) -> Any:
    """The sample's params, under the keys that the study changes."""
    if name not in study_names():
        raise InputError(f"There is no study '{name}'. {suggest(name, study_names())}")
    params, changes = (YAML().load(_STUDIES / f"{stem}.yaml") for stem in ("sample", name))
    for section, values in changes.items():
        if section in ("version", "models", "corpora", *analysis_groups()):
            params[section] = values
        else:
            params[section].update(values)
    return params


def _has_local_model(params: Any, copies: Mapping[Path, Path]) -> bool:
    sources = [Path(entry["source"]) for entry in params["models"].values()]
    return any(source.is_absolute() or source in copies for source in sources)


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
        files = managed_files()
        starters = {place: (TEMPLATE / place).read_bytes() for place in STARTER_FILES}
        for place, content in (files | starters).items():
            fresh(folder / place).write_bytes(content)
        for target, data in copies.items():
            if data.is_dir():
                shutil.copytree(data, folder / target, copy_function=shutil.copyfile)
            else:
                shutil.copyfile(data, fresh(folder / target))
        PRIVATE_STUDY.turn(any(target.is_relative_to(PRIVATE) for target in copies), folder)
        LOCAL_MODEL.turn(_has_local_model(params, copies), folder)
        write_record(folder, files)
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
