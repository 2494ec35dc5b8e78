"""The results of one entry under `finetune`."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.analyses.finetuning.settings import FinetuneOptions
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.card import ModelCard
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS


@dataclass
class Target:
    name: str
    unit: str
    classes: list[str] | None
    mean: float = 0.0
    scale: float = 1.0
    """A regression head works in z-scores of train."""


class DevChecks(Record):
    fold: int
    seed: int
    dev: list[tuple[float, float]]
    """Each check's step and score."""


class TuningManifest(Record):
    model: ModelCard
    corpus: CorpusInfo
    settings: FinetuneOptions
    targets: list[Target]
    sentences: dict[str, int]
    """By split, in the first fold."""
    checks: list[DevChecks]
    warnings: list[str]
    libraries: dict[str, str]
    lists_seen: bool = True
    """Whether the results have the table `SEEN`."""


# The digests of the sentences that the checkpoint was trained or chosen on.
SEEN = "seen"
TUNING_RESULTS = Format("results/finetune", 2, TuningManifest)


def tuning_folder(name: str) -> Path:
    return RESULTS / "finetune" / name


def target_prefix(index: int) -> str:
    """What begins the names of a target's three tables."""
    return f"target_{index:02}"
