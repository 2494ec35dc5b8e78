"""What every stage does around its work: check params first, explain errors, and notice edits."""

import atexit
import gc
import importlib
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML

from pipeline.errors import InputError, is_disk_full, is_out_of_memory, print_any_text
from pipeline.runtime import experiment
from pipeline.runtime.settings import RuntimeSettings
from pipeline.schema import Settings
from pipeline.store.cache import Cache, cache_folder, forget_since, trim
from pipeline.store.fingerprint import PACKAGE, code_digests, digest, numerical_libraries
from pipeline.store.params import PARAMS, Params, look_up, read_params
from pipeline.store.shards import scratch_folder
from pipeline.store.sources import private_sources
from pipeline.store.switches import PRIVATE_STUDY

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
        self.private = self._guard_private_sources()
        """Whether the study's data stays on this machine."""

    def _guard_private_sources(self) -> bool:
        """Every stage does this before it writes, since `dvc repro -s` runs one alone.

        Only the user switches privacy off, as dvc.lock may still name outputs of private data.
        """
        sources = private_sources(self._params)
        if sources and PRIVATE_STUDY.turn(True):
            print(
                f"{sources[0].written} is private, so `dvc push` now sends only the report, which "
                "quotes no text. Commit dvc.yaml together with dvc.lock."
            )
        is_switched_on = PRIVATE_STUDY.is_on()
        if is_switched_on and not sources and self.name == "locate":
            print(
                "No source lies in data/private/, but dvc.yaml keeps the study private. To share "
                "its data, finish this run, and then set the two flags at its top to true."
            )
        return is_switched_on or bool(sources)

    def param(self, key: str) -> Any:
        self._read.add(key)
        return look_up(self._params, key)

    def params(self, *keys: str) -> Params:
        """The params, of which the stage reads only these keys."""
        self._read.update(keys)
        return self._params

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
        params = {key: look_up(self._params, key) for key in sorted(self._read)}
        key = digest(self._code, numerical_libraries(), params, inputs)
        self.keeps_shards = True
        return self.cleanup.enter_context(scratch_folder(self.name, key))

    @cached_property
    def cache(self) -> Cache:
        """The work that this code kept under this runtime."""
        code = self._code | code_digests(["pipeline/runtime", "pipeline/store"])
        kept = (
            Cache(cache_folder(), limit=self.runtime.max_kept) if self.runtime.max_kept else Cache()
        )
        self.cleanup.callback(self._tidy_kept, time.time() - _CLOCK_SLACK)
        return kept.under(code, numerical_libraries(), self.runtime.rounding())

    def _tidy_kept(self, since: float) -> None:
        # A module that was imported after an edit did not do what the keys say.
        if code_digests(self._listed) != self._code:
            forget_since(cache_folder(), since)
        trim(cache_folder(), self.runtime.max_kept)

    def report_reuse(self) -> None:
        if "cache" in vars(self) and (summary := self.cache.summary()):
            print(f"{self.name}: reused {summary}.")

    def edited_params(self) -> list[str]:
        """The keys whose new value DVC would record as if it had been used."""
        before, keys = self._params, self._read
        now = read_params()
        if experiment.in_experiment():
            # An experiment commits all of params.yaml, with the keys of stages that are over.
            before = experiment.starting_params() or before
            keys = {*before, *now}
        return [key for key in sorted(keys) if look_up(now, key) != look_up(before, key)]

    def edited_files(self) -> list[str]:
        """The code and the inputs that changed while the stage ran."""
        code = code_digests(self._listed)
        edited = [name for name in code | self._code if code.get(name) != self._code.get(name)]
        edited += [str(path) for path, before in self._watched.items() if _state(path) != before]
        return edited

    def refuse_edits(self, edited_files: list[str]) -> None:
        """DVC looks at params and dependencies after a stage, and would record the edits."""
        edited = [f"`{key}` in {PARAMS}" for key in self.edited_params()]
        edited += edited_files
        running = "the stage"
        if experiment.in_experiment():
            edited += experiment.code_edited_since_start()
            running = "the experiment"
        if edited:
            names = ", ".join(dict.fromkeys(edited))
            raise InputError(f"{names} changed while {running} ran. Run it again.")


def listed_code(name: str) -> list[str]:
    """The code that can change a stage's result, as dvc.yaml lists it."""
    stage = YAML(typ="safe").load(PACKAGE.parent / "dvc.yaml")["stages"][name]
    return [dep for dep in stage.get("do", stage)["deps"] if dep.startswith("pipeline/")]


def _state(path: Path) -> object:
    files = sorted(member for member in (path, *path.rglob("*")) if member.is_file())
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _names_in_stage() -> list[str]:
    """The names that DVC fans a stage out over: bert and main for `embed@bert-main`."""
    names = os.environ.get("DVC_STAGE", "").partition("@")[2]
    return names.split("-") if names else []


def run(name: str, main: Callable[..., None]) -> None:
    """Calls `main` with the stage, the names that it is for, and the command's arguments."""
    print_any_text()
    # At exit Python would search all of torch and transformers for garbage, which takes seconds.
    atexit.register(gc.freeze)
    # Imports and corpora make millions of objects, and hardly any cycles.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    arguments = [*_names_in_stage(), *sys.argv[1:]]
    name = f"{name}@{'-'.join(arguments)}" if arguments else name
    stage = None
    try:
        stage = Stage(name)
        with stage.cleanup:
            stage.refuse_edits([])
            main(stage, *arguments)
            edited_files = stage.edited_files()
            if not edited_files:
                # The shards are sound, and an error here keeps them for the next run.
                stage.refuse_edits([])
        if edited_files:
            stage.refuse_edits(edited_files)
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
