"""What the stage `components` stores for one corpus.

Each probed task has test predictions (see `stats/stored.py`). Their column `layer` holds the number
of a head, counted through all layers, or the k of a sparse probe. A sparse probe has two more
tables, whose rows are `RankedNeuron` and `FiringText`.
"""

from pathlib import Path
from typing import NamedTuple

from pipeline.analyses.components.settings import ComponentSettings
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

TASK_KEYS = ["model", "corpus", "task", "unit", "pooling"]
"""The first columns of each table of scores."""
RESAMPLES = 100
"""How often the neurons are ranked again, on a bootstrap of the training rows."""


class RankedNeuron(NamedTuple):
    """One of the neurons that the first round chose."""

    rank: int
    """From 1."""
    layer: int
    neuron: int
    marks: str
    """The class that it sets apart from the others. It is empty for a label of numbers."""
    difference: float
    """That class's mean less the others', or the covariance with the standardised label."""
    stability: float
    """The share of resamples in which it is among the `among` first."""
    among: int
    """The smallest k whose probe has it, or else its rank."""


class FiringText(NamedTuple):
    """An example on which a chosen neuron is most active."""

    rank: int
    activation: float
    label: str
    text: str


class ComponentTask(Record):
    """One task of one model at one site. The names of its tables begin with `file`."""

    model: str
    unit: str
    task: str
    site: str
    pooling: str
    file: str
    layers: list[int]
    per_layer: int
    """The number of heads, or of neurons, in a layer."""
    overlaps: dict[int, float] = {}
    """By k, the mean share of the chosen neurons that a resample chooses too."""


class ComponentsManifest(Record):
    settings: ComponentSettings
    tasks: list[ComponentTask]
    warnings: list[str]


COMPONENT_RESULTS = Format("results/components", 1, ComponentsManifest)


def components_folder(corpus: str) -> Path:
    return RESULTS / "components" / corpus
