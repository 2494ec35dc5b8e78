"""Where stages put things. dvc.yaml spells out the same paths."""

import shutil
from collections.abc import Collection
from pathlib import Path

LINKS = Path("data/links")
PINS = Path("data/pins")
RESULTS = Path("data/results")
SCRATCH = Path("data/.scratch")
REPORTS = Path("reports")


def _of_unit(name: str, unit: str) -> str:
    return f"{name}.words" if unit == "word" else name


def model(name: str) -> Path:
    return Path("data/models", name)


def corpus(name: str) -> Path:
    return Path("data/corpora", name)


def texts(corpus: str, unit: str) -> Path:
    return Path("data/texts", _of_unit(corpus, unit))


def labels(corpus: str, unit: str) -> Path:
    return Path("data/labels", _of_unit(corpus, unit))


def tokens(model: str, corpus: str, unit: str) -> Path:
    return Path("data/tokens", corpus, _of_unit(model, unit))


def embeddings(model: str, corpus: str, unit: str) -> Path:
    return Path("data/embeddings", corpus, _of_unit(model, unit))


def probes(model: str, corpus: str, unit: str) -> Path:
    return RESULTS / "probes" / corpus / _of_unit(model, unit)


def results(stage: str, name: str) -> Path:
    return RESULTS / stage / name


def prune(folder: Path, wanted: Collection[Path]) -> None:
    """Removes what params no longer name, which would alter the folder's hash.

    DVC's cache keeps it.
    """
    for path in sorted(folder.glob("*")):
        if path in wanted:
            continue
        if any(path in kept.parents for kept in wanted):
            prune(path, wanted)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
