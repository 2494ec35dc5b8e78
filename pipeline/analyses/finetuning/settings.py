"""Params under `finetune.<name>`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.models.settings import Pooling
from pipeline.schema import MAX_FOLDS, MAX_SEEDS, SEED_RANGE, Names, as_list, at_most


class FinetuneOptions(ReadOptions):
    """All but `source`, which may be a path of one machine, and so stays out of results."""

    base: str
    targets: Names = ("all",)
    sum_words: bool = False
    max_examples: int | None = Field(default=None, ge=20)
    too_long: Literal["refuse", "drop"] = "refuse"
    pooling: Pooling = "auto"
    mlp: bool = False
    dropout: float = Field(default=0.1, ge=0, lt=1)
    rate: PositiveFloat = 2e-5
    head_rate: PositiveFloat = 1e-3
    weight_decay: float = Field(default=0.01, ge=0)
    warmup: float = Field(default=0.1, ge=0, le=1)
    batch: Annotated[PositiveInt, at_most(1_000_000)] = 16
    epochs: Annotated[PositiveInt, at_most(10_000)] = 3
    checks_per_epoch: PositiveInt = 2
    patience: PositiveInt = 3
    seeds: Annotated[
        tuple[Annotated[NonNegativeInt, SEED_RANGE], ...],
        BeforeValidator(as_list),
        Field(min_length=1),
        at_most(MAX_SEEDS),
    ] = (0,)
    split_seed: int = 0
    folds: Annotated[NonNegativeInt, at_most(MAX_FOLDS)] = 0
    mixed_precision: bool = True


class FinetuneSettings(FinetuneOptions, CorpusSettings):
    pass


def seed_warnings(seeds: object) -> list[str]:
    """For `seeds` as the user wrote it."""
    if not isinstance(seeds, int) or not seeds:
        return []
    return [
        f"`seeds: {seeds}` is the one seed {seeds} here, though under `probe` it is a count. "
        f"Write [{seeds}] to say so, or list each seed, as in [0, 1, 2]."
    ]
