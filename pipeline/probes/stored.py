"""The probes' results for one model, corpus and unit."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.corpora.stored import CorpusInfo
from pipeline.probes.settings import ProbeSettings
from pipeline.store.folder import of_unit
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS
from pipeline.tasks.stored import TaskSummary
from pipeline.vectors.stored import RESIDUAL, DumpManifest, View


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
    """What chose the layer, where the kind of task leaves a choice."""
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


# A condition of conditional probing is one of the first two, then what is given.
ALONE, BESIDE, COVARIATES = "only_", "beside_", "covariates"
PROBES = RESULTS / "probes"
PROBE_RESULTS = Format("results/probes", 2, ProbeManifest)


def probe_file(prefix: str, probe: str) -> str:
    return f"{prefix}_{probe}.safetensors"


def seen_table(prefix: str) -> str:
    """It identifies the rows that the saved probes were trained and chosen on."""
    return f"{prefix}_seen"


def probes_folder(model: str, corpus: str, unit: str) -> Path:
    return PROBES / corpus / of_unit(model, unit)
