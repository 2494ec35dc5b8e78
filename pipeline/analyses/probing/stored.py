"""The probes' results for one model, corpus and unit."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.corpora.stored import CorpusInfo
from pipeline.store.folder import of_unit
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS
from pipeline.tasks.stored import TaskSummary
from pipeline.vectors.stored import RESIDUAL, DumpManifest, View

if TYPE_CHECKING:
    import pandas as pd


class ProbeInfo(Record):
    """All that scoring and the report know of a kind of probe."""

    name: str
    kind: str
    title: str
    compared_with: str | None
    """Another probe's name. None for the plain probe."""
    description: str


@dataclass(frozen=True)
class Nmi:
    without_mlp: float
    with_mlp: float
    untrained_mlp: float
    adjusted_without_mlp: float | None = None
    adjusted_with_mlp: float | None = None
    adjusted_untrained_mlp: float | None = None
    """Adjusted for chance: NMI is high for noise where classes are many and small."""


class Checks(Record):
    constant_layers: list[int] = []
    """Such as BERT's layer 0 under `cls`, where a probe that always answers alike is no fault."""
    control_by_type: bool = False
    chance: float | None = None
    metric: str | None = None
    """What the task is judged by, where its kind leaves a choice."""
    choice: Literal["cross-validated loss", "dev loss", "dev score"] = "dev score"
    """What chose the plain probe's layer."""
    code_length: list[float] | None = None
    uniform_code_length: float | None = None
    prior_code_length: float | None = None
    nmi: Nmi | None = None


class ProbedTask(Checks, TaskSummary):
    """`file` begins the names of its files."""

    pooling: str
    site: str = RESIDUAL
    kept: dict[str, list[int]] = {}
    """By probe, the layers at which it is saved."""
    folds: int = 0
    """How many folds tested it, or 0 if its test split did."""

    @property
    def true_notes(self) -> list[str]:
        """Its notes, without those on splits that folds have replaced."""
        return self.notes if self.folds else [*self.notes, *self.split_notes]

    @property
    def view(self) -> View:
        return View(self.site, self.pooling)


class FamilyNmi(Record):
    group: str
    pooling: str
    site: str = RESIDUAL
    nmi: Nmi


class ProbeManifest(Record):
    dump: DumpManifest
    corpus: CorpusInfo | None
    settings: ProbeSettings
    probes: list[ProbeInfo]
    tasks: list[ProbedTask]
    skipped: dict[str, str]
    group_nmi: list[FamilyNmi]


# The name of the linear probe that is solved exactly, where the plain one is trained by Adam.
EXACT = "exact_linear"
# A condition of conditional probing is one of the first two, then what is given.
ALONE, BESIDE, COVARIATES = "only_", "beside_", "covariates"


class Tuning(Record):
    """Whether a study tunes a model. Folds would test that model on rows that it was tuned on."""

    has_tuned_models: bool


TUNING_PIN = Format("tuning pin", 1, Tuning, "study.tuning.json")
PROBES = RESULTS / "probes"
PROBE_RESULTS = Format("results/probes", 3, ProbeManifest)


def probe_file(prefix: str, probe: str) -> str:
    return f"{prefix}_{probe}.safetensors"


def seen_table(prefix: str) -> str:
    """It identifies the rows that the saved probes were trained and chosen on."""
    return f"{prefix}_seen"


def probes_folder(model: str, corpus: str, unit: str) -> Path:
    return PROBES / corpus / of_unit(model, unit)


# Between the words of a sentence in trees.csv.
WORD_SEPARATOR = " | "
# What the findings, the warnings and the API say of a score below chance.
LEAK = (
    "The answers are wrong more often than guesses would be, on average over layers. That is a "
    "sign of a leak: similar texts with different labels may lie on both sides of the split."
)


def overall(comparisons: "pd.DataFrame") -> "pd.DataFrame":
    """A row a task and pair: the mean over layers, or where there is none, at the chosen ones."""
    pair = "comparison corpus unit task model_a site_a pooling_a model_b site_b pooling_b".split()
    pair = [column for column in pair if column in comparisons]
    return comparisons[comparisons["scope"] != "layer"].drop_duplicates(pair, keep="last")
