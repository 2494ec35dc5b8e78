"""What every stage does around its work: check params first, explain errors, and notice edits."""

import atexit
import gc
import importlib
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML

from pipeline.errors import InputError, is_disk_full, is_out_of_memory, print_any_text
from pipeline.runtime.settings import RuntimeSettings
from pipeline.schema import Settings
from pipeline.stages.params import read_params
from pipeline.store.fingerprint import PACKAGE, code_digests, digest, numerical_libraries
from pipeline.store.kept import Kept, forget_since, kept_folder, trim
from pipeline.store.shards import scratch_folder

S = TypeVar("S", bound=Settings)
# Seconds by which a file server's clock may lag.
_CLOCK_SLACK = 60
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Stage:
    def __init__(self, name: str) -> None:
        self.name = name
        self._listed = listed_code(name.partition("@")[0])
        self._code = code_digests(self._listed)
        self._params = read_params()
        self._read: set[str] = set()
        self._watched: dict[Path, object] = {}
        self.cleanup = ExitStack()
        self.keeps_shards = False
        importlib.import_module("pipeline.stages.preflight").check_stage(name, self._params)
        self.runtime = RuntimeSettings.parse(self._params.get("runtime") or {}, "runtime")

    def param(self, key: str) -> Any:
        self._read.add(key)
        return _look_up(self._params, key)

    def settings(self, kind: type[S], key: str) -> S:
        return kind.parse(self.param(key) or {}, key)

    def models_by_unit(self) -> dict[str, list[str]]:
        names = [*self.param("models"), *self.param("finetune")]
        return {"sentence": names, "word": self.param("words.models")}

    def watch(self, path: Path) -> Path:
        """Marks an input of the user's, which must not change while the stage runs."""
        self._watched[path] = _state(path)
        return path

    def scratch(self, *inputs: object) -> Path:
        """A folder for shards, which stays until the stage has written all its outputs.

        A later run finds it if its code, the libraries, the params read so far and `inputs`
        are the same. `inputs` must stand for every file that the work reads.
        """
        params = {key: _look_up(self._params, key) for key in sorted(self._read)}
        key = digest(self._code, numerical_libraries(), params, inputs)
        self.keeps_shards = True
        return self.cleanup.enter_context(scratch_folder(self.name, key))

    @cached_property
    def kept(self) -> Kept:
        """The work that this code kept under this runtime."""
        code = self._code | code_digests(["pipeline/runtime", "pipeline/store"])
        kept = Kept(kept_folder(), limit=self.runtime.max_kept) if self.runtime.max_kept else Kept()
        self.cleanup.callback(self._tidy_kept, time.time() - _CLOCK_SLACK)
        return kept.under(code, numerical_libraries(), self.runtime.rounding())

    def _tidy_kept(self, since: float) -> None:
        # A module that was imported after an edit did not do what the keys say.
        if code_digests(self._listed) != self._code:
            forget_since(kept_folder(), since)
        trim(kept_folder(), self.runtime.max_kept)

    def report_reuse(self) -> None:
        if "kept" in vars(self) and (summary := self.kept.summary()):
            print(f"{self.name}: reused {summary}.")

    def refuse_edits(self) -> None:
        """DVC hashes dependencies after a stage, and would record edits as if they were used."""
        params, code = read_params(), code_digests(self._listed)
        edited = [
            key
            for key in sorted(self._read)
            if _look_up(params, key) != _look_up(self._params, key)
        ]
        edited += [name for name in code | self._code if code.get(name) != self._code.get(name)]
        edited += [str(path) for path, before in self._watched.items() if _state(path) != before]
        if edited:
            raise InputError(f"{', '.join(edited)} changed while the stage ran. Run it again.")


def listed_code(name: str) -> list[str]:
    """The code that can change a stage's result, as dvc.yaml lists it."""
    stage = YAML(typ="safe").load(PACKAGE.parent / "dvc.yaml")["stages"][name]
    return [dep for dep in stage.get("do", stage)["deps"] if dep.startswith("pipeline/")]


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
    # At exit Python would search all of torch and transformers for garbage, which takes seconds.
    atexit.register(gc.freeze)
    # Imports and corpora make millions of objects, and hardly any cycles.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Flags are params that dvc.yaml puts in a command, only so that DVC sees them change.
    arguments = list(takewhile(lambda word: not word.startswith("--"), sys.argv[1:]))
    name = f"{name}@{'-'.join(arguments)}" if arguments else name
    stage = None
    try:
        stage = Stage(name)
        with stage.cleanup:
            main(stage, *arguments)
        stage.refuse_edits()
        stage.report_reuse()
    except InputError as error:
        sys.exit(f"Error in {name}: {error}")
    except Exception as error:
        kept = " Finished shards are kept." if stage and stage.keeps_shards else ""
        if is_out_of_memory(error):
            sys.exit(f"Error in {name}: out of memory. docs/scale.md says what needs less.{kept}")
        if not is_disk_full(error):
            raise
        sys.exit(f"Error in {name}: the disk is full. Free some space and run again.{kept}")
    except KeyboardInterrupt:
        sys.exit(130)
