"""The params under `probe`. This module needs no torch, so that params are checked quickly."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pipeline.analyses.probing.registry import KINDS
from pipeline.schema import (
    MAX_FOLDS,
    MAX_SEEDS,
    MAX_WIDTH,
    SEED_RANGE,
    Names,
    Settings,
    as_list,
    at_most,
)

Baseline = Literal["majority", "length", "lexical", "surface"]
KindName = Annotated[str, AfterValidator(KINDS.known)]
# These read each token's vector, so naming one has the tokens dumped.
TOKEN_KINDS = ("token_mean", "token_max", "attention")
Rate = Annotated[float, Field(gt=0, lt=1)]
_MAX_EPOCHS = 100_000
_MAX_PENALTIES = 100
AUTO_PENALTIES = (10, 1, 0.1, 0.01, 0.001, 0.0001)
# Ridge has no temperature to make up for a coarse grid, and its penalties cost little to try.
AUTO_RIDGE_PENALTIES = tuple(10 ** (step / 3) for step in range(9, -13, -1))
_Penalties = Annotated[
    tuple[PositiveFloat, ...],
    BeforeValidator(as_list),
    Field(min_length=1),
    at_most(_MAX_PENALTIES),
]


def resolve_layer(layers: Sequence[int], asked: int | None) -> int | None:
    """Return the layer that a param names, or None if `layers` lacks it. -1 is their last."""
    if asked is not None and -len(layers) <= asked < 0:
        return layers[asked]
    return asked if asked in layers else None


class AdamSettings(Settings):
    """How the probes that Adam trains are built and trained."""

    width: Annotated[PositiveInt, at_most(MAX_WIDTH)] = 128
    activation: Literal["relu", "gelu", "tanh"] = "relu"
    dropout: float = Field(default=0.1, ge=0, lt=1)
    head_width: Annotated[NonNegativeInt, at_most(MAX_WIDTH)] = 0
    rate: PositiveFloat = 1e-3
    batch: Annotated[PositiveInt, at_most(1_000_000_000)] = 64
    max_epochs: Annotated[PositiveInt, at_most(_MAX_EPOCHS)] = 100
    check_every: Annotated[PositiveFloat, at_most(_MAX_EPOCHS)] = 1
    patience: PositiveInt = 3
    l2: Annotated[
        tuple[Annotated[float, Field(ge=0)], ...],
        BeforeValidator(as_list),
        Field(min_length=1),
        at_most(_MAX_PENALTIES),
    ] = (0.001, 0.1)
    stop_on: Literal["loss", "score"] = "loss"
    shared_batches: bool = False

    @model_validator(mode="before")
    @classmethod
    def _auto_means_unset(cls, values: Any) -> Any:
        """Drop each `auto`, so that the protocol fills it in. Unknown keys stay, to be refused."""
        if not isinstance(values, dict):
            return values
        return {
            key: value
            for key, value in values.items()
            if value != "auto" or key not in cls.model_fields
        }


PAPER_ADAM = AdamSettings(
    width=768,
    dropout=0.5,
    rate=5e-5,
    max_epochs=4,
    check_every=0.25,
    patience=5,
    l2=(0,),
    stop_on="score",
)
PAPER_SEEDS = 5
# An MLP that starts at zero gets worse on dev for some epochs, before it finds what there is.
_BRANCH_ADAM = AdamSettings(patience=10)


class ProbeSettings(Settings):
    """Which tasks are probed, by which kinds of probe, and with which controls and checks."""

    tasks: Names = ("all",)
    profile: bool = False
    mlp: bool = False
    kinds: Annotated[
        tuple[KindName, ...], BeforeValidator(as_list), AfterValidator(KINDS.distinct)
    ] = ()
    seeds: Annotated[
        tuple[Annotated[NonNegativeInt, SEED_RANGE], ...], Field(min_length=1), at_most(MAX_SEEDS)
    ] = (0, 1, 2)
    protocol: Literal["default", "paper"] = "default"
    l2: Literal["auto"] | _Penalties = "auto"
    training: AdamSettings = AdamSettings()
    metric: Literal["auto", "accuracy", "macro_f1", "auroc"] = "auto"
    fpr: Rate = 0.01
    window: Annotated[PositiveInt, at_most(1_000_000)] = 1
    beyond_layer: int | None = None
    keep: Literal["chosen", "all", "none"] | tuple[int, ...] = "chosen"
    folds: Literal["auto"] | Annotated[NonNegativeInt, at_most(MAX_FOLDS)] = "auto"
    baselines: Annotated[tuple[Baseline, ...], BeforeValidator(as_list)] = (
        "majority",
        "length",
        "lexical",
        "surface",
    )
    controls: bool = True
    code_length: bool = False
    clustering: bool = False
    cluster_layer: int = -1

    @model_validator(mode="before")
    @classmethod
    def _auto_seeds(cls, values: Any) -> Any:
        """Give the protocol's number of seeds where none are set."""
        if not isinstance(values, dict) or str(values.get("seeds", "auto")) != "auto":
            return values
        return values | {"seeds": PAPER_SEEDS if values.get("protocol") == "paper" else 3}

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_means_range(cls, seeds: Any) -> Any:
        """Read a number n as the seeds 0 to n − 1, and refuse repeats."""
        if type(seeds) is int:
            seeds = range(seeds)
        if isinstance(seeds, Iterable) and not isinstance(seeds, list | tuple | str | bytes | dict):
            # A huge range is refused before its list is built. Stored settings always hold a list.
            seeds = list(islice(seeds, MAX_SEEDS + 1))
            if len(seeds) > MAX_SEEDS:
                raise ValueError(f"the limit is {MAX_SEEDS:,} seeds")
        if isinstance(seeds, list | tuple) and len(set(map(str, seeds))) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds

    @field_validator("keep", mode="before")
    @classmethod
    def _keep_as_list(cls, keep: Any) -> Any:
        """Read a single layer as a list of one."""
        if keep in ("chosen", "all", "none"):
            return keep
        if not all(type(layer) is int for layer in as_list(keep)):
            raise ValueError("use chosen, all, none or a list of layers")
        return as_list(keep)

    @field_validator("folds")
    @classmethod
    def _not_one_fold(cls, folds: int | str) -> int | str:
        """Refuse one fold, which would leave no rows to train on."""
        if folds == 1:
            raise ValueError("use auto, 0 for the fixed splits, or 2 or more for cross-validation")
        return folds

    @model_validator(mode="after")
    def _check_token_kinds(self) -> Self:
        """Refuse a token probe where the linear probe, which it is compared with, is not exact."""
        for kind in self.kinds:
            if kind in TOKEN_KINDS and not self.exact:
                raise ValueError(f"{kind} needs the default `protocol`, and no `head_width`")
        return self

    @property
    def adam(self) -> AdamSettings:
        """The protocol's training settings, overridden by whatever the user set."""
        if self.protocol == "paper":
            base = PAPER_ADAM
        elif self.training.head_width:
            base = AdamSettings()
        else:
            base = _BRANCH_ADAM
        return base.model_copy(update=self.training.model_dump(exclude_unset=True))

    @property
    def exact(self) -> bool:
        """Whether the plain probe is solved, rather than trained by Adam."""
        return self.protocol == "default" and not self.adam.head_width

    def penalties(self, classes: int | None) -> Sequence[float]:
        """Return the penalties that the exact probe tries. `classes` is None for regression."""
        if self.l2 != "auto":
            return self.l2
        return AUTO_PENALTIES if classes else AUTO_RIDGE_PENALTIES

    def departures(self) -> list[str]:
        """List the params that differ from the paper's protocol."""
        changed = [name for name, value in self.adam if value != getattr(PAPER_ADAM, name)]
        if len(self.seeds) != PAPER_SEEDS:
            changed.append("seeds")
        return changed

    def resolved(self) -> Self:
        """Return a copy with `training` written out, so that stored settings need no defaults."""
        return self.model_copy(update={"training": self.adam})

    def kept_layers(self, layers: Sequence[int]) -> list[int]:
        """List those of `layers` whose probes are saved beside the chosen layer's."""
        if isinstance(self.keep, tuple):
            named = (resolve_layer(layers, layer) for layer in self.keep)
            return [layer for layer in named if layer is not None]
        return list(layers) if self.keep == "all" else []

    def wants_task(self, task: str, in_profile: bool) -> bool:
        """Tell whether a task is probed. `all` does not include the tasks of the profile."""
        if task in self.tasks:
            return True
        return self.profile if in_profile else "all" in self.tasks
