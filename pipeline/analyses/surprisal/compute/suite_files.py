"""Finding SyntaxGym suites by name in a file, a folder or a manifest of downloads."""

from collections.abc import Collection, Sequence
from pathlib import Path

from pipeline.analyses.surprisal.compute.suites import Suite, read_suite
from pipeline.corpora.download import fetch
from pipeline.corpora.folders import data_files
from pipeline.corpora.manifest import is_manifest, read_manifest
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError, suggest


def find_suites(source: Path, names: Sequence[str]) -> tuple[list[Suite], CorpusInfo]:
    """Read the named suites, and describe their source.

    Args:
        source: A suite, a folder of suites or a manifest. Only the named suites are downloaded.
        names: File names without their suffix, or "all".
    """
    if is_manifest(source):
        manifest = read_manifest(source)
        downloads = {Path(file.path).stem: file for file in manifest.files}
        corpus = CorpusInfo(manifest.title or source.stem, manifest.licence, manifest.citation)
        chosen = _choose_names(names, downloads, source)
        return [read_suite(fetch(manifest, downloads[name])) for name in chosen], corpus

    if source.is_dir():
        paths = {path.stem: path for path in data_files(source) if path.suffix == ".json"}
    else:
        paths = {source.stem: source}
    chosen = _choose_names(names, paths, source)
    return [read_suite(paths[name]) for name in chosen], CorpusInfo(source.resolve().name)


def _choose_names(names: Sequence[str], available: Collection[str], source: Path) -> list[str]:
    """Expand "all", and refuse a name that the source lacks."""
    if not available:
        raise InputError(f"{source} holds no suite.")
    if "all" in names:
        return list(available)
    for name in names:
        if name not in available:
            raise InputError(f"suites: {source} has no suite '{name}'. {suggest(name, available)}")
    return list(names)
