"""A concept's erasers and probes, and a model's behaviour under them."""

from pathlib import Path

from pipeline.analyses.probing.stored import ProbedTask
from pipeline.analyses.usage.settings import ConceptSettings, InterventionOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS
from pipeline.vectors.stored import DumpManifest

# The conditions of a probe, and the actions of a variant.
BEFORE, ERASED, RANDOM = "before", "erased", "random"
# Erased too, but trained and tested on rows that the eraser never saw.
FRESH = "fresh"
NONE, ERASE, STEER = "none", "erase", "steer"
# The `draw` of a variant that is no control.
REAL = -1


class WholeModel(Record):
    """What decides a model's behaviour. A dump's record leaves out the head and the config."""

    digest: str
    precision: str


class ConceptManifest(Record):
    settings: ConceptSettings
    model: WholeModel
    dump: DumpManifest
    tasks: list[ProbedTask]
    """Those that were probed again, as the probes' results name them. The first is erased."""
    ranks: dict[int, int]
    """By layer, how many directions the eraser removes."""
    label_unit: str | None
    """The rows that tend to share a label, and so a control's label too, such as "word type"."""
    has_fresh_probe: bool
    """Whether enough rows were held out for one."""
    classes: list[str] | None
    steerable: list[int]
    """The layers that have a kept probe's directions."""
    unsteerable: str
    """Why any other layer has none."""
    warnings: list[str]

    @property
    def spares(self) -> bool:
        """Whether special tokens are left alone. What was fitted on others throws them far off."""
        return self.tasks[0].pooling != "cls"


class InterventionManifest(Record):
    settings: InterventionOptions
    corpus: CorpusInfo
    behaviour: str
    """words, pairs or suites."""
    toward: str | None
    libraries: dict[str, str]
    warnings: list[str]


CONCEPT_RESULTS = Format("results/concepts", 2, ConceptManifest)
INTERVENTION_RESULTS = Format("results/interventions", 1, InterventionManifest)


def concept_folder(name: str) -> Path:
    return RESULTS / "concepts" / name


def intervention_folder(name: str) -> Path:
    return RESULTS / "interventions" / name


def layer_file(layer: int) -> str:
    return f"layer_{layer:02}.safetensors"
