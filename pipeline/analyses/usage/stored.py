"""What the stages `erase` and `intervene` store.

An entry under `concepts` has a file of erasers and directions for each layer, and the predictions
of the probes that were fitted again after erasure. An entry under `interventions` has the model's
behaviour under each variant, which is one alteration of one layer, or none.
"""

from pathlib import Path

from pipeline.analyses.probing.stored import ProbedTask
from pipeline.analyses.usage.settings import ConceptSettings, InterventionOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS
from pipeline.vectors.stored import DumpManifest

# The conditions of a probe. It reads the vectors as they are, or without the concept, or without a
# random label.
BEFORE = "before"
ERASED = "erased"
RANDOM = "random"
# This probe reads them without the concept too, but only on rows that the eraser never saw.
FRESH = "fresh"

# The actions of a variant.
NONE = "none"
ERASE = "erase"
STEER = "steer"
# The `draw` of a variant that alters the concept itself, and so is not a random control.
REAL = -1


class WholeModel(Record):
    """Identifies what decides a model's behaviour. A dump leaves out the head and the config."""

    digest: str
    precision: str


class ConceptManifest(Record):
    """Says what was erased from which layers, and which probes were fitted again."""

    settings: ConceptSettings
    model: WholeModel
    dump: DumpManifest
    tasks: list[ProbedTask]
    """The tasks that were probed again, as probing describes them. The first is the erased one."""
    ranks: dict[int, int]
    """For each layer, how many directions the eraser removes."""
    label_unit: str | None
    """What tends to share a label, such as "word type". It shares the controls' labels as much."""
    has_fresh_probe: bool
    """Whether enough rows were held out to train one."""
    classes: list[str] | None
    steerable: list[int]
    """The layers that have the directions of a saved probe."""
    unsteerable: str
    """The reason why the other layers have none."""
    warnings: list[str]

    @property
    def spares_special_tokens(self) -> bool:
        """Whether special tokens are left alone.

        An eraser that was fitted on other tokens would throw their states far off.
        """
        return self.tasks[0].pooling != "cls"


class InterventionManifest(Record):
    """Says which behaviour was measured under the interventions, and on what."""

    settings: InterventionOptions
    corpus: CorpusInfo
    behaviour: str
    """`words`, `pairs` or `suites`."""
    toward: str | None
    """The class that a positive strength steers toward, if there is one."""
    libraries: dict[str, str]
    warnings: list[str]


CONCEPT_RESULTS = Format("results/concepts", 2, ConceptManifest)
INTERVENTION_RESULTS = Format("results/interventions", 1, InterventionManifest)


def concept_folder(name: str) -> Path:
    """Gives the folder of the results of this entry under `concepts`."""
    return RESULTS / "concepts" / name


def intervention_folder(name: str) -> Path:
    """Gives the folder of the results of this entry under `interventions`."""
    return RESULTS / "interventions" / name


def layer_file(layer: int) -> str:
    """Names the file, in a concept's folder, with the erasers and directions of one layer."""
    return f"layer_{layer:02}.safetensors"
