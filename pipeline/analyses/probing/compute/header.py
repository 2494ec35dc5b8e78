"""All that a saved probe holds beside its tensors."""

from typing import Literal

from pydantic import Field

from pipeline.analyses.probing.compute.user_kinds import UserKind
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.store.manifest import Record
from pipeline.vectors.stored import Origin


class Provenance(Record):
    """Where in a study a probe was fitted, and so how new text must be read for it."""

    model: str
    corpus: str
    task: str
    target_columns: list[str] = []
    target_as: str = "auto"
    second_text_column: str | None = None
    of_spans: bool = False
    """Its examples were phrases that tags or trees marked, so it cannot go word by word."""
    of_conversations: bool | None = None
    """Whether its texts were conversations, if that is known."""


class Threshold(Record):
    """The scores above which a probe of two classes flags a text."""

    fpr: float
    """The rate of false positives that they were set for."""
    source: str
    """Where the negatives that set them came from."""
    negatives: int
    """How many those were."""
    values: list[float] | None
    """One for each of the probe's layers, or None if the negatives were too few."""


class ProbeHeader(Record):
    """The metadata of a probe's file."""

    version: Literal[1] = 1
    # A colon is refused, since `make_kind` would import the module that a file named before it.
    kind: str = Field(pattern=r"^[^:]*$")
    """A built-in kind, one of `STRUCTURAL`, or the short name of the `user_kind`."""
    settings: ProbeSettings
    layers: list[int]
    chosen_layer: int | None = None
    classes: list[str] | None
    """None for regression and for trees."""
    class_type: Literal["str", "int", "float", "bool"] = "str"
    positive: str | None = None
    """Of two classes, the one that is to be caught."""
    threshold: Threshold | None = None
    columns: list[str] | None = None
    """The names of a joint label's columns."""
    target_mean: float | list[float] = 0.0
    target_spread: float | list[float] = 1.0
    """A regression probe works in z-scores of train. A joint label has these for each column."""
    origin: Origin | None = None
    """Which model, site and pooling made the vectors, if that is known."""
    stack_layers: int | None = None
    """Without an origin, how many layers it was fitted on."""
    study: Provenance | None = None
    user_kind: UserKind | None = None
