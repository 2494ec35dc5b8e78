"""Params under `transfer.<tested corpus>`."""

from typing import Literal

from pydantic import Field, field_validator

from pipeline.schema import Names, Settings


class TransferSettings(Settings):
    """Which probes are tested on a corpus.

    Attributes:
        trained_on: The corpora whose probes are tested, or "all".
        tasks: The tasks to test, by their names in either corpus, or "all".
        probe_for: For a task of this corpus, the task whose probes are tested on it, where the two
            differ in name. If the training corpora name it differently, it is a list.
        other_classes: Whether a test row of a class that a probe lacks is refused, or counts as
            wrong.
    """

    trained_on: Names = Field(min_length=1)
    tasks: Names = Field(default=("all",), min_length=1)
    probe_for: dict[str, Names] = {}
    other_classes: Literal["refuse", "wrong"] = "refuse"

    @field_validator("probe_for")
    @classmethod
    def _check_probe_for(cls, probe_for: dict[str, Names]) -> dict[str, Names]:
        """Requires a probe for each task, and lets a probe be tested on only one."""
        names = [name for names in probe_for.values() for name in names]
        if not all(probe_for.values()):
            raise ValueError("name a task of the training corpus after each task of this one")
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"'{name}' is named twice, and its probe is tested on one task")
        return probe_for
