"""Where stages put things. dvc.yaml spells out the same paths."""

from pathlib import Path

MODEL_LINKS = Path("data/links/delete-this-folder-if-a-model-has-moved")
PINS = Path("data/pins")
EMBEDDINGS = Path("data/embeddings")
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
    return EMBEDDINGS / corpus / _of_unit(model, unit)


def probes(model: str, corpus: str, unit: str) -> Path:
    return RESULTS / "probes" / corpus / _of_unit(model, unit)


def results(stage: str, name: str) -> Path:
    return RESULTS / stage / name
