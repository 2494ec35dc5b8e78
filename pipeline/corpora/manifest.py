"""Reads manifests, which are small YAML files that say where a corpus comes from.

A manifest names files to download, a Hugging Face dataset or the generator of the sample corpus.
"""

from pathlib import Path, PureWindowsPath
from typing import Annotated, Self

from pydantic import AfterValidator, PositiveInt, model_validator
from ruamel.yaml import YAML, YAMLError

from pipeline.errors import InputError
from pipeline.schema import Settings, at_most

FORMAT_VERSION = 1


def _require_inner_path(path: str) -> str:
    """Refuses a path that could lead out of the folder to which it is joined."""
    # Windows' rules are the stricter ones: they take both kinds of slash, and know of drives.
    windows_path = PureWindowsPath(path)
    if windows_path.anchor or ".." in windows_path.parts:
        raise ValueError("must be a relative path without '..'")
    return path


InnerPath = Annotated[str, AfterValidator(_require_inner_path)]


class Member(Settings):
    """A file within an archive. Without a split of its own, it has the archive's."""

    path: InnerPath
    split: str | None = None


class RemoteFile(Settings):
    """A file to download.

    Attributes:
        path: Its place under the manifest's `url`.
        sha256: Its checksum, if it is to be checked.
        git_blob: The id that git gives its content, which serves as a checksum too.
        mirror: Its place in the mirror, where that differs from `path`.
        split: The split of those of its sentences that name none.
        members: If there are any, the file is a zip or tar archive, and they are what is read.
    """

    path: InnerPath
    sha256: str | None = None
    git_blob: str | None = None
    mirror: InnerPath | None = None
    split: str | None = None
    members: tuple[Member, ...] = ()


class Generator(Settings):
    """How many sentences to generate for the sample corpus, and from which seed."""

    sentences: Annotated[PositiveInt, at_most(10_000_000)]
    seed: int = 0


class HubDataset(Settings):
    """A Hugging Face dataset, given by the arguments of `datasets.load_dataset`."""

    path: str
    name: str | None = None
    revision: str | None = None


class Manifest(Settings):
    """Where a corpus comes from: exactly one of `files`, `generator` and `dataset`.

    Attributes:
        options: Defaults for `ReadOptions`, which the user's own options override.
        url: The address that `files` lie under.
        mirror: The folder within a mirror that they lie under.
        agreement: A table of each paradigm of minimal pairs, and how often people agreed with its
            labels.
    """

    version: int = FORMAT_VERSION
    title: str = ""
    licence: str = ""
    citation: str = ""
    options: dict[str, object] = {}
    url: str = ""
    mirror: InnerPath = ""
    files: tuple[RemoteFile, ...] = ()
    agreement: RemoteFile | None = None
    generator: Generator | None = None
    dataset: HubDataset | None = None

    @model_validator(mode="after")
    def _require_one_origin(self) -> Self:
        origins = [origin for origin in (self.files, self.generator, self.dataset) if origin]
        if len(origins) != 1:
            raise ValueError("a manifest needs exactly one of `files`, `generator` and `dataset`")
        if self.files and not self.url:
            raise ValueError("`files` needs the `url` that they lie under")
        return self


def is_manifest(path: Path) -> bool:
    return path.suffix.casefold() in (".yaml", ".yml")


def read_manifest(path: Path) -> Manifest:
    """Reads and checks a manifest. Any `InputError` names the file."""
    try:
        values = YAML(typ="safe").load(path)
        # The version is checked first, because a newer manifest may have keys that are unknown.
        version = values.get("version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(f"manifest version {version} needs a newer Layerscope.")
        return Manifest.parse(values)
    except (YAMLError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
