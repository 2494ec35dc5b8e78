"""The results of one entry under `surprisal`."""

from pathlib import Path

from pipeline.analyses.surprisal.settings import SurprisalOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS


class SurprisalManifest(Record):
    model: ModelCard
    corpus: CorpusInfo
    settings: SurprisalOptions
    libraries: dict[str, str]
    warnings: list[str]
    precision: str = "float32"
    suites: dict[str, list[str]] | None = None
    """Each suite's predictions, as written."""
    perplexity: float | None = None
    tokens: int | None = None
    time_per_bit: float | None = None
    """Set if reading times were fitted."""
    human: dict[str, float] = {}
    """By paradigm of minimal pairs, how often people agreed with its labels."""
    counts_tokens: bool = True
    """Whether pairs have their token counts, and the reading-time baseline knew the subwords."""


SURPRISAL_RESULTS = Format("results/surprisal", 2, SurprisalManifest)


def surprisal_folder(name: str) -> Path:
    return RESULTS / "surprisal" / name
