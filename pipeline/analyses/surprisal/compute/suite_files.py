"""Finding suites in a file, a folder or a manifest."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pipeline.analyses.surprisal.compute.suites import Suite, read_suite
from pipeline.corpora.download import fetch
from pipeline.corpora.folders import data_files
from pipeline.corpora.manifest import is_manifest, read_manifest
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError, suggest


def find_suites(source: Path, names: Sequence[str]) -> tuple[list[Suite], CorpusInfo]:
    """Only the suites that are named are downloaded."""
    found: dict[str, Callable[[], Path]]
    if is_manifest(source):
        manifest = read_manifest(source)
        found = {Path(file.path).stem: partial(fetch, manifest, file) for file in manifest.files}
        info = CorpusInfo(manifest.title or source.stem, manifest.licence, manifest.citation)
    else:
        files = [source]
        if source.is_dir():
            files = [file for file in data_files(source) if file.suffix == ".json"]
        found = {file.stem: partial(Path, file) for file in files}
        info = CorpusInfo(source.resolve().name)
    if not found:
        raise InputError(f"{source} holds no suite.")
    chosen = list(found) if "all" in names else names
    for name in chosen:
        if name not in found:
            raise InputError(f"suites: {source} has no suite '{name}'. {suggest(name, found)}")
    return [read_suite(found[name]()) for name in chosen], info
