"""Params under `transfer.<tested corpus>`."""

from typing import Literal

from pydantic import Field

from pipeline.schema import Names, Settings


class TransferSettings(Settings):
    """Which probes are tested on a corpus.

    Attributes:
        trained_on: The corpora whose probes are tested, or "all".
        tasks: The tasks to test, by their names in either corpus, or "all".
        other_classes: Whether a test row of a class that a probe lacks is refused, or counts as
            wrong.
    """

    trained_on: Names = Field(min_length=1)
    tasks: Names = Field(default=("all",), min_length=1)
    other_classes: Literal["refuse", "wrong"] = "refuse"
