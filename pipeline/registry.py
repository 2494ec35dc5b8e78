"""Tables of the things that a param can name, such as kinds of probe.

A built-in entry has a plain name, such as `mlp`. Some tables also take the user's own code, named
as `module:attribute`. That module lies in the study's folder, or is installed.

Nothing is imported until an entry is used. So params can be checked without torch, and reading a
stored name runs nobody's code.
"""

import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, TypeVar

from pipeline.errors import InputError, suggest
from pipeline.store.fingerprint import digest, file_digest

T = TypeVar("T")
_USER_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*:[A-Za-z]\w*", re.ASCII)
_START_OF_WORD = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# By top-level module, the digest of its source when this process first loaded it.
_LOADED_DIGESTS: dict[str, str] = {}


class Registry(Mapping[str, T]):
    """A mapping from names to objects that are imported on first use.

    Iterating gives the built-in names alone. The user's own names are accepted only if
    `subclass_of` or `instance_of` is given.

    Args:
        package: The package that holds the built-in entries.
        entries: From each built-in name to `module` or `module:attribute` inside `package`.
        subclass_of: The class that a user's entry must extend, written as the entries are.
        instance_of: The class of which a user's entry must be an instance, written likewise.
        reserved: Further names that mean something else in the results.
    """

    def __init__(
        self,
        package: str,
        entries: Mapping[str, str],
        *,
        subclass_of: str | None = None,
        instance_of: str | None = None,
        reserved: Collection[str] = (),
    ) -> None:
        self.entries = {name: f"{package}.{entry}" for name, entry in entries.items()}
        self._package = package
        self._user_type = subclass_of or instance_of
        self._takes_classes = subclass_of is not None
        self._reserved = {*entries, *reserved}

    def __getitem__(self, name: str) -> T:
        entry: T
        if self._user_type and is_user_name(name):
            entry = self._load_user_entry(name)
        else:
            entry = resolve_name(self.entries[name])
        return entry

    def __contains__(self, name: Any) -> bool:
        if self._user_type and is_user_name(name):
            return True
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def known(self, name: str) -> str:
        """Validate a name in settings, and return it.

        A user's module need not exist, since stored settings are also read where it does not.
        """
        if name not in self:
            if self._user_type and re.search(r"[:./]", name):
                raise InputError(
                    "no such name. Name your own as module:attribute, such as my_code:MyName for "
                    "MyName in my_code.py."
                )
            raise InputError(f"no such name. {suggest(name, self)}")
        if is_user_name(name) and short_name(name) in self._reserved:
            raise InputError(
                f"{name} would be called '{short_name(name)}' in the results, and Layerscope "
                "uses that name. Rename it."
            )
        return name

    def distinct(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Validate that no two of these names share a `short_name`, and return them."""
        first_names: dict[str, str] = {}
        for name in names:
            first = first_names.setdefault(short_name(name), name)
            if first != name:
                raise InputError(
                    f"{first} and {name} would both be called '{short_name(name)}' in the "
                    "results. Rename one."
                )
        return names

    def check_user_entries(self, names: Iterable[str]) -> None:
        """Import those of the names that are the user's, and raise `InputError` for a fault."""
        for name in filter(is_user_name, names):
            self._load_user_entry(name)

    def _load_user_entry(self, name: str) -> Any:
        """Import the user's module, and return its attribute if that has the right type."""
        expected = resolve_name(f"{self._package}.{self._user_type}")
        entry = user_attribute(name, lambda member: self._fits(member, expected))
        if not self._fits(entry, expected):
            relation = "a subclass" if self._takes_classes else "an instance"
            actual = f"an object of type {type(entry).__name__}"
            if isinstance(entry, type):
                actual = f"the class {entry.__name__}"
            raise InputError(
                f"{name} must be {relation} of layerscope.{expected.__name__}, and is {actual}."
            )
        return entry

    def _fits(self, entry: object, expected: type) -> bool:
        """Tell whether a user's object can be an entry."""
        if not self._takes_classes:
            return isinstance(entry, expected)
        return isinstance(entry, type) and issubclass(entry, expected) and entry is not expected


def is_user_name(name: object) -> bool:
    """Tell whether a name has the form `module:attribute`."""
    return isinstance(name, str) and _USER_NAME.fullmatch(name) is not None


def user_attribute(name: str, fits: Callable[[Any], bool]) -> Any:
    """Import the user's `module:attribute`. If it is missing, suggest a member that `fits`."""
    module = _import_user_module(name)
    attribute = name.partition(":")[2]
    # `getattr` could make a lazy package import further modules.
    members = vars(module)
    if attribute not in members:
        candidates = [key for key, value in members.items() if fits(value)]
        raise InputError(
            f"{name}: {module.__name__} has no '{attribute}'. {suggest(attribute, candidates)}"
        )
    return members[attribute]


def user_function(name: str) -> Callable[..., Any]:
    """Import the user's `module:attribute`, and refuse one that cannot be called."""
    function: Callable[..., Any] = user_attribute(name, callable)
    if not callable(function):
        raise InputError(f"{name} must be a function, and is a {type(function).__name__}.")
    return function


def short_name(name: str) -> str:
    """Return what an entry is called in tables and file names.

    `my_probes:LeastSquares` is called `least_squares`. A built-in name stays as it is.
    """
    if not is_user_name(name):
        return name
    return _START_OF_WORD.sub("_", name.partition(":")[2]).lower()


def module_name(name: str) -> str:
    """Return the `module` of `module:attribute`."""
    return name.partition(":")[0]


def user_code_files(name: str) -> list[Path]:
    """List the source of a user's entry, without importing it.

    Returns:
        Absolute paths in a fixed order: the module's file, or every file of its top-level
        package. There are none for a built-in name, or for code that was typed into a notebook.

    Raises:
        InputError: If there is no such module.
    """
    if not is_user_name(name):
        return []
    spec = _find_top_module(name)
    if spec.submodule_search_locations is None:
        files: Iterable[Path] = [Path(spec.origin)] if spec.origin else []
        return [file.absolute() for file in files if file.is_file()]
    # A folder without an __init__.py may hold anything, so only its Python files count.
    pattern = "*" if spec.origin else "*.py"
    package_files = []
    for location in dict.fromkeys(spec.submodule_search_locations):
        folder = Path(location).absolute()
        for path in sorted(folder.rglob(pattern)):
            if path.is_file() and not _is_litter(path.relative_to(folder)):
                package_files.append(path)
    return package_files


def user_code_digest(name: str) -> str:
    """Return a digest of `user_code_files` as they are on disk, wherever they lie."""
    return digest([(file.name, file_digest(file)) for file in user_code_files(name)])


def loaded_code_digest(name: str) -> str | None:
    """Return the `user_code_digest` of the code that this process runs for a loaded entry.

    A cache key needs this one, since the file may have been edited after it was imported. It is
    None for a built-in name.
    """
    if not is_user_name(name):
        return None
    return _LOADED_DIGESTS.get(_top_module_name(name))


def _top_module_name(name: str) -> str:
    """Return `a` for `a.b:C`."""
    return module_name(name).partition(".")[0]


def _is_litter(path: Path) -> bool:
    """Tell whether Python, git or an editor left this path in a package."""
    return any(part == "__pycache__" or part[0] in ".#" or part[-1] == "~" for part in path.parts)


def _find_top_module(name: str) -> ModuleSpec:
    """Find a name's top-level module on Python's path, or else in the current folder."""
    top_name = _top_module_name(name)
    module = sys.modules.get(top_name)
    if module is not None:
        # A script or a notebook has no spec.
        origin = getattr(module, "__file__", None)
        return module.__spec__ or ModuleSpec(top_name, None, origin=origin)
    # The file may be newer than Python's listing of its folder.
    invalidate_caches()
    spec = find_spec(top_name) or PathFinder.find_spec(top_name, [str(Path.cwd())])
    if spec is None:
        raise InputError(
            f"{name}: there is no module '{top_name}'. Put {top_name}.py in the study's folder, "
            "or install it."
        )
    return spec


def _import_user_module(name: str) -> ModuleType:
    """Import the module of a user's entry, and note the digest of its source."""
    top_name = _top_module_name(name)
    if top_name not in sys.modules or top_name not in _LOADED_DIGESTS:
        _LOADED_DIGESTS[top_name] = user_code_digest(name)
    if module_name(name) in sys.modules:
        return sys.modules[module_name(name)]

    if top_name not in sys.modules and find_spec(top_name) is None:
        sys.path.append(str(Path.cwd()))
    # Python would take stored bytecode for a file that was edited within the same second.
    was_set = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        return import_module(module_name(name))
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{name}: importing {module_name(name)} failed{place_in_user_code(error, name)}. "
            f"{type(error).__name__}: {error}"
        ) from error
    finally:
        sys.dont_write_bytecode = was_set


def place_in_user_code(error: BaseException, name: str) -> str:
    """Say at which line of the user's code an error arose, if it arose in that code."""
    files = user_code_files(name)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).absolute() in files:
            return f" at line {frame.lineno} of {Path(frame.filename).name}"
    return ""
