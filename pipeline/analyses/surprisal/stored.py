"""The results of one entry under `surprisal`, as the stage stores them.

Which tables stand beside the manifest depends on what the entry reads: running text, test suites or
minimal pairs. With `lens: true`, tables whose names begin with `lens_` hold the same by layer.
"""

from pathlib import Path

from pipeline.analyses.surprisal.settings import SurprisalOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS


class SurprisalManifest(Record):
    """Says which model read what, and holds the results that are single numbers."""

    model: ModelCard
    corpus: CorpusInfo
    settings: SurprisalOptions
    libraries: dict[str, str]
    warnings: list[str]
    precision: str = "float32"
    suites: dict[str, list[str]] | None = None
    """For each suite, the formulas of its predictions, as they were written."""
    perplexity: float | None = None
    tokens: int | None = None
    """The number of tokens that `perplexity` was measured on."""
    time_per_bit: float | None = None
    """The reading time that a bit of surprisal adds. None unless reading times were fitted."""
    human: dict[str, float] = {}
    """For each paradigm of minimal pairs, how often people agreed with its labels."""
    counts_tokens: bool = True
    """Whether pairs have their token counts, and the reading-time baseline knew the subwords."""


SURPRISAL_RESULTS = Format("results/surprisal", 2, SurprisalManifest)


def surprisal_folder(name: str) -> Path:
    """Gives the folder of the results of this entry under `surprisal`."""
    return RESULTS / "surprisal" / name
