"""What every stage does around its work: check params first, explain errors, and notice edits."""

import importlib
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from pipeline.errors import InputError, is_disk_full, print_any_text
from pipeline.runtime.fingerprint import (
    PACKAGE,
    code_digests,
    computing_code_digest,
    digest,
    numerical_libraries,
)
from pipeline.schema import Settings
from pipeline.stages import layout
from pipeline.stages.params import lineage, read_params

S = TypeVar("S", bound=Settings)


class Stage:
    def __init__(self, name: str) -> None:
        self.name = name
        self._code = code_digests()
        self._params = read_params()
        self._read: set[str] = set()
        self._watched: dict[Path, object] = {}
        self.cleanup = ExitStack()
        self.keeps_shards = False
        importlib.import_module("pipeline.stages.preflight").check_stage(name, self._params)

    def param(self, key: str) -> Any:
        self._read.add(key)
        return _look_up(self._params, key)

    def settings(self, kind: type[S], key: str) -> S:
        return kind.parse(self.param(key) or {}, key)

    def model_names(self) -> list[str]:
        """By name, with every tuned model after its base."""
        tuned = self.param("finetune")
        return sorted([*self.param("models"), *tuned], key=lambda name: len(lineage(tuned, name)))

    def watch(self, path: Path) -> Path:
        """Marks an input of the user's, which must not change while the stage runs."""
        self._watched[path] = _state(path)
        return path

    def scratch(self, *inputs: object) -> Path:
        """A folder for shards, which stays until the stage has written all its outputs.

        A later run finds it if the code, the libraries, the params read so far and `inputs`
        are the same. `inputs` must stand for every file that the work reads.
        """
        from pipeline.runtime.shards import scratch_folder

        params = {key: _look_up(self._params, key) for key in sorted(self._read - {"runtime"})}
        key = digest(computing_code_digest(self._code), numerical_libraries(), params, inputs)
        self.keeps_shards = True
        return self.cleanup.enter_context(scratch_folder(layout.SCRATCH / self.name, key))

    def refuse_edits(self) -> None:
        """DVC hashes dependencies after a stage, and would record edits as if they were used."""
        params, code = read_params(), code_digests()
        loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
        edited = [
            key
            for key in sorted(self._read - {"runtime"})
            if _look_up(params, key) != _look_up(self._params, key)
        ]
        # The report's files include templates, and only the check of params loads any elsewhere.
        edited += [
            f"pipeline/{name}"
            for name, before in self._code.items()
            if code.get(name) != before
            and (
                self.name == "report"
                if name.startswith("report/")
                else str(PACKAGE / name) in loaded
            )
        ]
        edited += [str(path) for path, before in self._watched.items() if _state(path) != before]
        if edited:
            raise InputError(f"{', '.join(edited)} changed while the stage ran. Run it again.")


def _look_up(params: Any, key: str) -> Any:
    for part in key.split("."):
        params = params.get(part) if isinstance(params, dict) else None
    return params


def _state(path: Path) -> object:
    files = sorted(member for member in (path, *path.rglob("*")) if member.is_file())
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def run(name: str, main: Callable[..., None]) -> None:
    """Calls `main` with the stage and the command's arguments."""
    print_any_text()
    arguments = sys.argv[1:]
    name = f"{name}@{'-'.join(arguments)}" if arguments else name
    stage = None
    try:
        stage = Stage(name)
        with stage.cleanup:
            main(stage, *arguments)
        stage.refuse_edits()
    except InputError as error:
        sys.exit(f"Error in {name}: {error}")
    except Exception as error:
        if not is_disk_full(error):
            raise
        kept = " Finished shards are kept." if stage and stage.keeps_shards else ""
        sys.exit(f"Error in {name}: the disk is full. Free some space and run again.{kept}")
    except KeyboardInterrupt:
        sys.exit(130)
