"""What the probe stage stores for one model, corpus and unit.

Its folder holds a `ProbeManifest`. Each task has its test predictions (see `stats/stored.py`), its
saved probes, and a table of the rows that those have seen. This file also holds the names that
computing, scoring and the report must agree on.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.corpora.stored import CorpusInfo
from pipeline.models.site_kinds import RESIDUAL
from pipeline.store.folder import of_unit
from pipeline.store.manifest import Format, Record
from pipeline.store.results import RESULTS
from pipeline.tasks.stored import TaskSummary
from pipeline.vectors.stored import DumpManifest, View

if TYPE_CHECKING:
    import pandas as pd

# The name of the linear probe that is solved exactly, where the plain one is trained by Adam.
EXACT = "exact_linear"
# The table of examples on their first two principal components, by task and layer.
POINTS = "points"
POINT_COLUMNS = "task layer example label first second first_share second_share".split()
# The most examples of a task that it holds.
MAX_POINTS = 300
# The most test examples of a regression that predictions.csv holds for one model and view.
MAX_PREDICTIONS = 1000
MEAN_ABSOLUTE_ERROR = "mean_absolute_error"
# The kinds of task that the structural probe answers.
TREE_KINDS = ("distance", "depth")
# It stands between the words of a sentence in trees.csv.
WORD_SEPARATOR = " | "
# The columns of comparisons.csv that say which two sides a row compares.
PAIR_COLUMNS = (
    "comparison",
    "corpus",
    "unit",
    "model_a",
    "site_a",
    "pooling_a",
    "model_b",
    "site_b",
    "pooling_b",
)
# What the findings, the warnings and the API say of a score below chance.
LEAK = (
    "The answers are wrong more often than guesses would be, on average over layers. That is a "
    "sign of a leak: similar texts with different labels may lie on both sides of the split."
)


class ProbeInfo(Record):
    """All that scoring and the report know of a kind of probe."""

    name: str
    """What the tables call it."""
    kind: str
    title: str
    """What a sentence of the report calls it."""
    compared_with: str | None
    """The name of the probe that it is tested against. The plain probe has None."""
    description: str
    """Its sentences for the methods text."""


@dataclass(frozen=True)
class Nmi:
    """How well clusters of the test vectors match their labels, as normalised mutual information.

    The vectors are clustered as they are, after the trained MLP, and after an untrained one. The
    `adjusted_` values are corrected for chance, since even noise has a high NMI where classes are
    many and small.
    """

    without_mlp: float
    with_mlp: float
    untrained_mlp: float
    adjusted_without_mlp: float | None = None
    adjusted_with_mlp: float | None = None
    adjusted_untrained_mlp: float | None = None


class Checks(Record):
    """What probing found out about a task, beside its predictions."""

    constant_layers: list[int] = []
    """The layers that give all examples the same vector, as BERT's layer 0 does under `cls`.

    A probe that always answers alike is not at fault there.
    """
    control_by_type: bool = False
    """Whether the control task gives each word type a label. Otherwise it permutes the labels."""
    chance: float | None = None
    """The test accuracy of always giving the commonest class of the training rows."""
    training_means: list[list[float]] | None = None
    """For a regression, the mean label of the training rows, by fold and then by column."""
    metric: str | None = None
    """What the task is judged by, where its kind leaves a choice."""
    positive: str | None = None
    """Of two classes, the one that is to be caught."""
    choice: Literal["cross-validated loss", "dev loss", "dev score"] = "dev score"
    """What chose the plain probe's layer."""
    code_length: list[float] | None = None
    """The online code length of the training labels at each layer, in bits."""
    uniform_code_length: float | None = None
    """Their length in a code that takes all classes to be equally likely."""
    prior_code_length: float | None = None
    """Their length in a code that knows how common each class is, but sees no vectors."""
    nmi: Nmi | None = None


class ProbedTask(Checks, TaskSummary):
    """A task as it was probed at one site and pooling. The names of its files begin with `file`."""

    pooling: str
    site: str = RESIDUAL
    kept: dict[str, list[int]] = {}
    """By the name of a probe, the layers at which it is saved."""
    folds: int = 0
    """How many folds tested it, or 0 if its test split did."""

    @property
    def applicable_notes(self) -> list[str]:
        """Its notes, with those on the splits unless folds have replaced the splits."""
        return self.notes if self.folds else [*self.notes, *self.split_notes]

    @property
    def view(self) -> View:
        """Its site and pooling."""
        return View(self.site, self.pooling)


class FamilyNmi(Record):
    """How well clusters tell apart the tasks of one family, such as SentEval's syntactic tasks."""

    group: str
    """The name of the family."""
    pooling: str
    site: str = RESIDUAL
    nmi: Nmi


class ProbeManifest(Record):
    """What a folder of probe results holds, and how it was computed."""

    dump: DumpManifest
    """That of the vectors that were probed."""
    corpus: CorpusInfo | None
    settings: ProbeSettings
    probes: list[ProbeInfo]
    tasks: list[ProbedTask]
    skipped: dict[str, str]
    """By the name of a task, why it was not probed."""
    group_nmi: list[FamilyNmi]


PROBES = RESULTS / "probes"
PROBE_RESULTS = Format("results/probes", 3, ProbeManifest)


def probes_folder(model: str, corpus: str, unit: str) -> Path:
    """Return the folder of one model's results for a corpus's sentences or words."""
    return PROBES / corpus / of_unit(model, unit)


def probe_file(prefix: str, probe: str) -> str:
    """Name the file of a saved probe. `prefix` is its task's `file`."""
    return f"{prefix}_{probe}.safetensors"


def seen_table(prefix: str) -> str:
    """Name the table of the rows that a task's saved probes were trained and chosen on."""
    return f"{prefix}_seen"


def negatives_table(prefix: str) -> str:
    """Name the table of held-out negatives, which a task has if it has a `positive` class.

    Its columns are `probe`, `layer`, `fold`, `group` and `score`.
    """
    return f"{prefix}_negatives"


def transcripts_table(prefix: str) -> str:
    """Name the table of texts with their tokens' scores, if a task has a token probe."""
    return f"{prefix}_transcripts"


def overall_comparisons(comparisons: "pd.DataFrame") -> "pd.DataFrame":
    """Select one row of comparisons.csv for each task and pair of sides.

    It is the mean over layers. A pair that has no mean gets its row at the chosen layers.
    """
    summaries = comparisons[comparisons["scope"] != "layer"]
    # A pair's row of the scope `mean` follows that of the scope `best`.
    return summaries.drop_duplicates([*PAIR_COLUMNS, "task"], keep="last")
