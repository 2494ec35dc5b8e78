"""Params under `transfer.<tested corpus>`."""

from typing import Literal

from pydantic import Field

from pipeline.schema import Names, Settings


class TransferSettings(Settings):
    trained_on: Names = Field(min_length=1)
    tasks: Names = Field(default=("all",), min_length=1)
    other_classes: Literal["refuse", "wrong"] = "refuse"
