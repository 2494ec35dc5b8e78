"""Params under `tasks` and `words`."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from pipeline.schema import MAX_WIDTH, Names, Settings, at_most

_USUAL_CAP = 1200


class TaskSettings(Settings):
    build: Names = ("all",)
    max_examples: Annotated[int, Field(ge=20)] | Literal["auto"] | None = "auto"
    min_words: PositiveInt = 5
    max_words: PositiveInt = 28
    seed: int = 0

    @property
    def cap(self) -> int | None:
        """On built tasks and SentEval's."""
        return _USUAL_CAP if self.max_examples == "auto" else self.max_examples

    @property
    def own_cap(self) -> int | None:
        """On the user's own labels."""
        return None if self.max_examples == "auto" else self.max_examples


class WordSettings(Settings):
    models: Names = ()
    tasks: Names = ("all",)
    structural: bool = True
    structural_rank: Annotated[PositiveInt, at_most(MAX_WIDTH)] = 128
    mlp: bool = False
    kinds: Names = ()
    subword: Literal["mean", "first", "last"] = "mean"
    max_words: int | None = Field(default=30_000, ge=100)
    min_length: PositiveInt = 1
    max_length: PositiveInt | None = None
    seed: int = 0
