"""The results of one entry under `finetune`, as the stage stores them.

The folder holds a manifest, the three tables of a `Predictions` for each target, and the table
`SEEN`. The tuned checkpoint is stored elsewhere.
"""

from dataclasses import dataclass
from pathlib import Path

from pipeline.analyses.finetuning.settings import FinetuneOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS

# This table lists the digests of the sentences that the checkpoint was trained or chosen on.
SEEN = "seen"


@dataclass
class Target:
    """A label that the model is tuned to predict."""

    name: str
    unit: str
    classes: list[str] | None
    """None for a regression."""
    mean: float = 0.0
    scale: float = 1.0
    """A regression head predicts z-scores, by this mean and scale of the training labels."""


class DevChecks(Record):
    """The scores on dev during one run of training."""

    fold: int
    seed: int
    dev: list[tuple[float, float]]
    """The step and the score of each check."""


class TuningManifest(Record):
    """Says which model was tuned, on what, and how."""

    model: ModelCard
    corpus: CorpusInfo
    settings: FinetuneOptions
    targets: list[Target]
    sentences: dict[str, int]
    """The number of sentences in each split of the first fold."""
    checks: list[DevChecks]
    warnings: list[str]
    libraries: dict[str, str]
    lists_seen: bool = True
    """Whether the results have the table `SEEN`."""


TUNING_RESULTS = Format("results/finetune", 2, TuningManifest)


def tuning_folder(name: str) -> Path:
    """Gives the folder of the results of this entry under `finetune`."""
    return RESULTS / "finetune" / name


def target_prefix(index: int) -> str:
    """Gives the prefix of the names of a target's tables, from its position in `targets`."""
    return f"target_{index:02}"
