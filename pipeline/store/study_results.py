"""The stored results of a whole study, as scoring and the report read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pipeline.store.manifest import Format
from pipeline.store.results import Results

if TYPE_CHECKING:
    from pipeline.corpora.stored import CorpusInfo
    from pipeline.models.card import ModelCard

Manifest = TypeVar("Manifest")


class SeriesStep(NamedTuple):
    """A model's place in a series of models, such as the checkpoints of one training."""

    series: str
    step: int


@dataclass
class StudyResults:
    """Every analysis's results, in the order in which tables and legends show them.

    Index it by a stored format: `study[PROBE_RESULTS]` gives the probes' results by their place.
    """

    results: dict[str, Mapping[Any, Results[Any]]] = field(default_factory=dict)
    """By the name of their format."""
    cards: dict[str, "ModelCard"] = field(default_factory=dict)
    """The models, by their names in the params."""
    sources: list[tuple[str, "CorpusInfo"]] = field(default_factory=list)
    """The name of each corpus or entry, with how its data was read and whose it is."""
    libraries: list[Mapping[str, str]] = field(default_factory=list)
    """For each result, the versions of the libraries that computed it."""
    series: dict[str, SeriesStep] = field(default_factory=dict)
    """By model, for those that belong to a series."""
    private: bool = False
    """Whether the report must quote none of the study's text."""

    def __getitem__(self, result_format: Format[Manifest]) -> Mapping[Any, Results[Manifest]]:
        return self.results.get(result_format.name, {})
