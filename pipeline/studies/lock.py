"""Rewriting dvc.lock for today's stages and folders.

dvc.lock gives the hash of each output, under the stage that wrote it. The hashes stay as they are,
so a checkout, a push or a pull finds the same files as before the upgrade. Only their paths and
their stages change. The stages that a user added are left alone.
"""

import hashlib
import io
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pipeline.errors import InputError
from pipeline.report.stored import PAGE
from pipeline.store.dvc_cache import cached_file, listing_md5
from pipeline.store.folder import replace_file
from pipeline.store.layout import GENERATED
from pipeline.store.migrations import FORMER_COMMAND, FORMER_STAGES, FormerStage, current_place
from pipeline.store.scores import SCORES_FOLDER
from pipeline.store.shared_sources import COPIES

LockedStage = dict[str, Any]
"""A stage's part of dvc.lock: its `cmd`, and its `deps`, `params` and `outs` if it has any."""

_LOCK = Path("dvc.lock")
# No stage has this command, so DVC runs any stage for which the lock gives it.
_NOT_YET_RUN = "not yet run"
_EMPTY_FOLDER_MD5 = listing_md5({})
_EMPTY_FILE_MD5 = hashlib.md5(usedforsecurity=False).hexdigest()


class Lock:
    """The dvc.lock of the study in the current folder. Changes stay in memory until `save`."""

    def __init__(self) -> None:
        try:
            document = YAML().load(_LOCK) if _LOCK.exists() else None
        except YAMLError as error:
            raise InputError(f"{_LOCK} is not valid YAML. Is a merge unfinished? {error}") from None
        self._document = document or {}
        self._stages: dict[str, LockedStage] = self._document.get("stages") or {}
        self._has_changed = False

    def released_stages(self) -> dict[str, LockedStage]:
        """Gives the stages that an earlier release may have run, by name."""
        stages = {}
        for name, stage in self._stages.items():
            if str(stage.get("cmd")).startswith(FORMER_COMMAND):
                stages[name] = stage
        return stages

    def retired_outputs(self) -> list[str]:
        """Lists the paths of the outputs that no stage of today writes or reads."""
        paths = []
        for name, former in self._former_stages().items():
            if former.successor is None:
                paths += [output["path"] for output in self._stages[name].get("outs", ())]
        return paths

    def _former_stages(self) -> dict[str, FormerStage]:
        """Finds the stages that dvc.yaml no longer has, by name."""
        former_stages = {}
        for name, stage in self._stages.items():
            former = FORMER_STAGES.get(name.partition("@")[0])
            if former and _has_command_of(stage, former):
                former_stages[name] = former
        return former_stages

    def use_current_places(self) -> None:
        """Replaces each path of releases up to 0.2.0 with today's."""
        for stage in self.released_stages().values():
            for entry in (*stage.get("deps", ()), *stage.get("outs", ())):
                entry["path"] = current_place(entry["path"])
        self._has_changed = True

    def merge_former_stages(self) -> None:
        """Removes each former stage, and gives its outputs to its successor if it has one."""
        for name, former in self._former_stages().items():
            stage = self._stages.pop(name)
            self._has_changed = True
            if former.successor is None:
                continue
            _, separator, corpus = name.partition("@")
            for output in stage.get("outs", ()):
                self._add_output(former.successor + separator + corpus, output)

    def forget_report(self) -> None:
        """Records the report as empty, so that a push does not send the texts that it quotes.

        The scores belong to the same stage and keep their hash. A private study never pushes them.
        """
        if "report" not in self._stages:
            return
        outputs = []
        for output in self._stages["report"].get("outs", ()):
            path = Path(output["path"])
            if path == PAGE:
                outputs.append(_entry(path, _EMPTY_FILE_MD5))
            elif path.is_relative_to(GENERATED):
                outputs.append(_entry(path, _EMPTY_FOLDER_MD5))
            else:
                outputs.append(output)
        self._stages["report"] = {"cmd": _NOT_YET_RUN, "outs": outputs}
        self._has_changed = True

    def add_missing_outputs(self, cache: Path | None) -> None:
        """Adds, as empty folders, the outputs that releases up to 0.2.0 did not all have.

        A checkout or a pull fails on any output of dvc.yaml that the lock or the cache lacks.

        Args:
            cache: DVC's cache, which gets the empty folder and the empty file.
        """
        folders = {"locate": COPIES}
        if "report" in self._stages:
            folders["report"] = SCORES_FOLDER
        for name, folder in folders.items():
            if self._add_output(name, _entry(folder, _EMPTY_FOLDER_MD5)):
                folder.mkdir(parents=True, exist_ok=True)
        for md5, content in ((_EMPTY_FOLDER_MD5, b"[]"), (_EMPTY_FILE_MD5, b"")):
            if cache and not cached_file(cache, md5).exists():
                replace_file(cached_file(cache, md5), content)

    def _add_output(self, name: str, output: dict[str, Any]) -> bool:
        """Gives a stage an output, unless it has one at that path. Returns whether it was added."""
        stage = self._stages.setdefault(name, {"cmd": _NOT_YET_RUN})
        outputs = stage.setdefault("outs", [])
        if any(other["path"] == output["path"] for other in outputs):
            return False
        outputs.append(output)
        self._has_changed = True
        return True

    def save(self) -> None:
        """Replaces dvc.lock in one step, if anything in it has changed."""
        if not self._has_changed:
            return
        content = io.BytesIO()
        YAML().dump(self._document, content)
        replace_file(_LOCK, content.getvalue())


def _has_command_of(stage: LockedStage, former: FormerStage) -> bool:
    """Tells a former stage from a stage of the user's that has the same name."""
    command = str(stage.get("cmd"))
    if command.startswith(FORMER_COMMAND):
        module = command.removeprefix(FORMER_COMMAND).partition(" ")[0]
        return module in former.modules
    return command == _NOT_YET_RUN


def _entry(path: Path, md5: str) -> dict[str, Any]:
    """Describes an output as dvc.lock does."""
    return {"path": path.as_posix(), "hash": "md5", "md5": md5}
