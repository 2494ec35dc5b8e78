"""What every stage does around its own work.

A stage's module calls `run` with its `main`. Before `main`, the params are checked. `main` gets a
`Stage`, through which it reads params and reaches the cache. Afterwards the run fails if code,
params or inputs were edited meanwhile, because DVC would record the edits as if they had been used.
Errors that the user can mend end in a few lines, without a traceback.
"""

import atexit
import gc
import importlib
import os
import sys
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from ruamel.yaml import YAML

from pipeline.errors import InputError, is_disk_full, is_out_of_memory, print_any_text
from pipeline.runtime import experiment
from pipeline.runtime.settings import RuntimeSettings
from pipeline.schema import Settings
from pipeline.store import known_hashes
from pipeline.store.cache import Cache, cache_folder, content_key, forget_since, trim
from pipeline.store.fingerprint import PACKAGE, code_digests, numerical_libraries
from pipeline.store.holds import hold, release_orphans
from pipeline.store.params import PARAMS, Params, look_up, read_params
from pipeline.store.sources import private_sources
from pipeline.store.switches import PRIVATE_STUDY

S = TypeVar("S", bound=Settings)

# A file server's clock may lag behind this machine's.
_CLOCK_SLACK_SECONDS = 60
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# No stage lists this code in dvc.yaml, but it writes and reads the cache's entries.
_CACHING_CODE = ("pipeline/runtime", "pipeline/store")


class Stage:
    """One run of a stage, which records what it reads so that edits can be noticed.

    Attributes:
        name: As DVC shows it, such as `embed@bert-main`.
        runtime: The params under `runtime`.
        private: Whether the study's data stays on this machine.
        cleanup: Closes once the stage has written all its outputs, or has failed.
        holds_shards: Whether a failure leaves work from which the next run resumes.
        closing_text: What is printed last, and only if the stage has succeeded.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._code_paths = listed_code(name.partition("@")[0])
        self._code = code_digests(self._code_paths)
        self._params = read_params()
        self._keys_read: set[str] = set()
        self._watched_states: dict[Path, object] = {}
        known_hashes.forget_watched()
        self.cleanup = ExitStack()
        self.holds_shards = False
        self.closing_text = ""
        # The checks know every analysis, so they lie above this package and are found by name.
        importlib.import_module("pipeline.stages.preflight").check_stage(name, self._params)
        self.runtime = RuntimeSettings.parse(self._params.get("runtime") or {}, "runtime")
        self.private = self._guard_private_sources()

    def _guard_private_sources(self) -> bool:
        """Makes the study private if a source is, and returns whether the study is private.

        Every stage does this before it writes, since `dvc repro -s` runs one alone. Only the user
        switches privacy off, as dvc.lock may still name outputs of private data.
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
        """Returns the value under a dotted key, such as `words.subword`."""
        self._keys_read.add(key)
        return look_up(self._params, key)

    def params(self, *keys: str) -> Params:
        """Returns all the params, of which the caller promises to read only these keys."""
        self._keys_read.update(keys)
        return self._params

    def settings(self, kind: type[S], key: str) -> S:
        """Parses the section of the params under `key`."""
        return kind.parse(self.param(key) or {}, key)

    def models_by_unit(self) -> dict[str, list[str]]:
        """Returns the names of the models that embed sentences, and of those that embed words."""
        names = [*self.param("models"), *self.param("finetune")]
        return {"sentence": names, "word": self.param("words.models")}

    def watch(self, path: Path) -> Path:
        """Marks an input of the user's, which must not change while the stage runs."""
        self._watched_states[path] = _file_states(path)
        return path

    @cached_property
    def cache(self) -> Cache:
        """The cache, keyed by the stage's code, the libraries and the runtime, but by no param."""
        return self._cache_of_runtime.under(self._code)

    def cache_for(self, code: Collection[str] | Callable[[str], bool]) -> Cache:
        """Returns `cache` for one step of the stage, keyed by only a part of the stage's code.

        Args:
            code: All the code that can change the step's result. Either files and folders among
                or within those that dvc.yaml lists, such as `["pipeline/corpora"]`, or a test of
                each listed file's path.
        """
        if callable(code):
            digests = {path: digest for path, digest in self._code.items() if code(path)}
        else:
            digests = _digests_within(self._code, code)
        return self._cache_of_runtime.under(digests)

    @cached_property
    def _cache_of_runtime(self) -> Cache:
        """What all of the stage's keys start from. They share its tally."""
        self.cleanup.callback(self._tidy_cache, time.time() - _CLOCK_SLACK_SECONDS)
        if not self.runtime.max_kept:
            return Cache()
        cache = Cache(cache_folder(), limit=self.runtime.max_kept)
        code = code_digests(_CACHING_CODE)
        return cache.under(code, numerical_libraries(), self.runtime.rounding())

    def hold(self, *inputs: object) -> Cache:
        """Returns a cache for shards, which stay until the stage has written all its outputs.

        A later run resumes from them if its code, the libraries, the params read so far and
        `inputs` are the same. It may have another `runtime`.

        Args:
            inputs: Values that stand for every file that the work reads, such as their digests.
        """
        params = {key: look_up(self._params, key) for key in sorted(self._keys_read)}
        key = content_key(self._code, numerical_libraries(), params, *inputs)
        self.holds_shards = True
        return self.cleanup.enter_context(hold(cache_folder(), self.name, key))

    def _tidy_cache(self, started: float) -> None:
        """Trims the cache at the end of a stage that began to use it at the time `started`."""
        folder = cache_folder()
        # Code or an input that was read after an edit is not what the keys say.
        if self.edited_files():
            forget_since(folder, started)
        release_orphans(folder)
        trim(folder, self.runtime.max_kept)

    def report_reuse(self) -> None:
        """Prints how much work came from the cache, if any did."""
        if "_cache_of_runtime" not in vars(self):
            return
        cache = self._cache_of_runtime
        if any(count > 0 for (_, was_reused), count in cache.tally.items() if was_reused):
            print(f"{self.name}: reused {cache.summary()}.")

    def edited_params(self) -> list[str]:
        """Returns the keys whose new value DVC would record as if it had been used."""
        before = self._params
        keys = self._keys_read
        now = read_params()
        if experiment.in_experiment():
            # An experiment commits all of params.yaml, with the keys of stages that are over.
            before = experiment.starting_params() or before
            keys = {*before, *now}
        return [key for key in sorted(keys) if look_up(now, key) != look_up(before, key)]

    def edited_files(self) -> list[str]:
        """Returns the code and the watched inputs that changed while the stage ran."""
        code = code_digests(self._code_paths)
        edited = [path for path in code | self._code if code.get(path) != self._code.get(path)]
        for path, state in self._watched_states.items():
            if _file_states(path) != state:
                edited.append(str(path))
        return edited + [str(path) for path in known_hashes.edited_files()]

    def refuse_edits(self, edited_files: list[str]) -> None:
        """Fails if these files, any params that were read or an experiment's code were edited."""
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
    """Returns the code that can change a stage's result, as dvc.yaml lists it."""
    stage = YAML(typ="safe").load(PACKAGE.parent / "dvc.yaml")["stages"][name]
    # A `foreach` stage has its definition under `do`.
    dependencies = stage.get("do", stage)["deps"]
    return [path for path in dependencies if path.startswith("pipeline/")]


def run(name: str, main: Callable[..., None]) -> None:
    """Runs a stage as a program, and exits with a short message on a fault that the user can mend.

    Args:
        name: The stage's name in dvc.yaml.
        main: Is given the `Stage`, the names that DVC fanned it out over, and the command's
            arguments.
    """
    print_any_text()
    # At exit Python would search all of torch and transformers for garbage, which takes seconds.
    atexit.register(gc.freeze)
    collect_garbage_rarely()
    arguments = [*_fanned_out_names(), *sys.argv[1:]]
    if arguments:
        name = f"{name}@{'-'.join(arguments)}"
    stage = None
    try:
        stage = Stage(name)
        _run_and_check(stage, main, arguments)
    except InputError as error:
        sys.exit(f"Error in {name}: {error}")
    except Exception as error:
        note = " Finished shards are kept." if stage and stage.holds_shards else ""
        if is_out_of_memory(error):
            advice = "docs/how-to/scale.md says what needs less."
            sys.exit(f"Error in {name}: out of memory. {advice}{note}")
        if not is_disk_full(error):
            raise
        sys.exit(f"Error in {name}: the disk is full. Free some space and run again.{note}")
    except KeyboardInterrupt:
        sys.exit(130)


def collect_garbage_rarely() -> None:
    """Suits Python to imports and corpora, which make millions of objects and hardly any cycles."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _run_and_check(stage: Stage, main: Callable[..., None], arguments: list[str]) -> None:
    """Calls `main`, and fails if anything that it used was edited meanwhile.

    An error within `stage.cleanup` keeps the shards for the next run. That is right after an edit
    of params, which were read once. After an edit of files the shards may be wrong, so that error
    is raised outside.
    """
    with stage.cleanup:
        stage.refuse_edits([])
        main(stage, *arguments)
        edited_files = stage.edited_files()
        if not edited_files:
            stage.refuse_edits([])
    if edited_files:
        stage.refuse_edits(edited_files)
    stage.report_reuse()
    if stage.closing_text:
        print(f"\n{stage.closing_text}\n")


def _fanned_out_names() -> list[str]:
    """Returns the names that DVC fans a stage out over: bert and main for `embed@bert-main`."""
    names = os.environ.get("DVC_STAGE", "").partition("@")[2]
    return names.split("-") if names else []


def _digests_within(digests: Mapping[str, str], places: Collection[str]) -> dict[str, str]:
    """Selects the digests of the code in these files and folders."""
    selected = {}
    for place in places:
        paths = [path for path in digests if Path(path).is_relative_to(place)]
        # A misspelt place would otherwise leave its code out of the key.
        assert paths, f"dvc.yaml does not list {place} for this stage"
        for path in paths:
            selected[path] = digests[path]
    return dict(sorted(selected.items()))


def _file_states(path: Path) -> object:
    """Returns a value that changes when this file does, or any file below this folder."""
    files = sorted(member for member in (path, *path.rglob("*")) if member.is_file())
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
