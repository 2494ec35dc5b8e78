"""What every stage does around its work: check params first, explain errors, and notice edits."""

import errno
import importlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from pipeline.errors import InputError, print_any_text
from pipeline.runtime.fingerprint import PACKAGE, code_digests, computing_code_digest, digest
from pipeline.schema import Settings
from pipeline.stages import layout
from pipeline.stages.params import read_params

S = TypeVar("S", bound=Settings)


class Stage:
    def __init__(self, name: str) -> None:
        self.name = name
        self._code = code_digests()
        self._params = read_params()
        self._read: set[str] = set()
        self._watched: dict[Path, object] = {}
        prepared = name.startswith(("tasks", "tokenize", "embed", "probe"))
        importlib.import_module("pipeline.stages.preflight").check_params(self._params, prepared)

    def param(self, key: str) -> Any:
        self._read.add(key)
        return _look_up(self._params, key)

    def settings(self, kind: type[S], key: str) -> S:
        return kind.parse(self.param(key) or {}, key)

    def model_names(self) -> list[str]:
        return [*self.param("models"), *self.param("finetune")]

    def watch(self, path: Path) -> Path:
        """Marks an input of the user's, which must not change while the stage runs."""
        self._watched[path] = _state(path)
        return path

    def scratch(self, *inputs: object) -> AbstractContextManager[Path]:
        """A folder that survives a kill, for as long as the code and `inputs` stay the same."""
        from pipeline.runtime.shards import scratch_folder

        return scratch_folder(layout.SCRATCH / self.name, digest(computing_code_digest(), inputs))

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


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def run(name: str, main: Callable[..., None]) -> None:
    """Calls `main` with the stage and the command's arguments."""
    print_any_text()
    arguments = sys.argv[1:]
    name = f"{name}@{'-'.join(arguments)}" if arguments else name
    try:
        stage = Stage(name)
        main(stage, *arguments)
        stage.refuse_edits()
    except InputError as error:
        sys.exit(f"Error in {name}: {error}")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        sys.exit(
            f"Error in {name}: the disk is full. Free some space and run again; finished "
            "shards are kept."
        )
    except KeyboardInterrupt:
        sys.exit(130)
