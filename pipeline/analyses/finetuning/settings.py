"""Params under `finetune.<name>`."""

from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.models.settings import Pooling
from pipeline.schema import MAX_FOLDS, MAX_SEEDS, SEED_RANGE, Names, as_list, at_most


class FinetuneOptions(ReadOptions):
    """The keys that results record. `source` is left out, as it may be a path of one machine.

    Attributes:
        base: The name of the model that is tuned.
        targets: The labels to learn, or "all". Each gets a head.
        sum_words: Whether each label of words is summed into a label of its sentence.
        max_examples: The most sentences that are used, over all splits.
        too_long: What becomes of a sentence that does not fit the model.
        pooling: How a sentence's tokens become one vector.
        mlp: Whether a residual MLP block comes before the heads.
        dropout: The rate of dropout on the heads' input.
        rate: The peak learning rate of the body.
        head_rate: The peak learning rate of the heads.
        weight_decay: The optimiser's weight decay.
        warmup: The share of the steps over which the learning rates rise.
        batch: The number of sentences in a step.
        epochs: The most passes over train.
        checks_per_epoch: How often dev is scored.
        patience: Training stops after this many checks without a better dev score.
        seeds: Each seed is one run. The first gives the tuned model.
        split_seed: Seeds the splits and the choice of sentences under `max_examples`.
        folds: The number of folds of cross-validation, or 0 for a single split.
        mixed_precision: Whether to train in mixed precision, on a device that has it.
    """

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

    @model_validator(mode="after")
    def _refuse_joint_labels(self) -> Self:
        if self.joint_labels:
            raise ValueError(
                "fine-tuning takes no `joint_labels`. List the columns under `label_columns`: one "
                "model then learns them all, with a head for each"
            )
        return self


class FinetuneSettings(FinetuneOptions, CorpusSettings):
    """All keys of one entry, with its `source`."""


def seed_warnings(seeds: object) -> list[str]:
    """Warn if `seeds`, as the user wrote it, is a bare number that could be taken for a count."""
    if not isinstance(seeds, int) or not seeds:
        return []
    return [
        f"`seeds: {seeds}` is the one seed {seeds} here, though under `probe` it is a count. "
        f"Write [{seeds}] to say so, or list each seed, as in [0, 1, 2]."
    ]
