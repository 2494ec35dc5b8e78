"""Manifests: small YAML files that say where a corpus comes from."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Self

from pydantic import AfterValidator, PositiveInt, model_validator
from ruamel.yaml import YAML, YAMLError

from pipeline.errors import InputError
from pipeline.schema import Settings, at_most

FORMAT_VERSION = 1


def _stays_inside(path: str) -> str:
    # Windows' rules take both kinds of slash, and know of drives.
    if PureWindowsPath(path).anchor or ".." in PureWindowsPath(path).parts:
        raise ValueError("must be a relative path without '..'")
    return path


InnerPath = Annotated[str, AfterValidator(_stays_inside)]


class Member(Settings):
    path: InnerPath
    split: str | None = None


class RemoteFile(Settings):
    path: InnerPath
    sha256: str | None = None
    git_blob: str | None = None
    mirror: InnerPath | None = None
    """The file's place in the mirror, where that differs from `path`."""
    split: str | None = None
    members: tuple[Member, ...] = ()
    """If there are any, the file is a zip or tar archive, and they are what is read."""


class Generator(Settings):
    sentences: Annotated[PositiveInt, at_most(10_000_000)]
    seed: int = 0


class HubDataset(Settings):
    path: str
    name: str | None = None
    revision: str | None = None


class Manifest(Settings):
    version: int = FORMAT_VERSION
    title: str = ""
    licence: str = ""
    citation: str = ""
    options: dict[str, object] = {}
    url: str = ""
    mirror: InnerPath = ""
    files: tuple[RemoteFile, ...] = ()
    agreement: RemoteFile | None = None
    """A table of each paradigm of minimal pairs, and how often people agreed with its labels."""
    generator: Generator | None = None
    dataset: HubDataset | None = None

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.files, self.generator, self.dataset))) != 1:
            raise ValueError("a manifest needs exactly one of `files`, `generator` and `dataset`")
        if self.files and not self.url:
            raise ValueError("`files` needs the `url` that they lie under")
        return self


def is_manifest(path: Path) -> bool:
    return path.suffix.casefold() in (".yaml", ".yml")


def read_manifest(path: Path) -> Manifest:
    try:
        values = YAML(typ="safe").load(path)
        version = values.get("version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"manifest version {version} needs a newer Layerscope.")
        return Manifest.parse(values)
    except (YAMLError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
