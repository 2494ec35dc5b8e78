"""Params under `tasks` and `words`."""

from typing import Literal

from pydantic import Field, PositiveInt

from pipeline.schema import Names, Settings


class TaskSettings(Settings):
    build: Names = ("all",)
    max_examples: int | None = Field(default=1200, ge=20)
    min_words: PositiveInt = 5
    max_words: PositiveInt = 28
    seed: int = 0


class WordSettings(Settings):
    models: Names = ()
    tasks: Names = ("all",)
    structural: bool = True
    structural_rank: PositiveInt = 128
    mlp: bool = False
    kinds: Names = ()
    subword: Literal["mean", "first", "last"] = "mean"
    max_words: int | None = Field(default=30_000, ge=100)
    min_length: PositiveInt = 1
    max_length: PositiveInt | None = None
    seed: int = 0
