"""Params under `components.<corpus>`."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from pipeline.schema import Names, Settings, as_list, at_most

_Sizes = Annotated[
    tuple[Annotated[PositiveInt, at_most(4096)], ...],
    BeforeValidator(as_list),
    Field(min_length=1),
    at_most(50),
    AfterValidator(lambda sizes: tuple(sorted(set(sizes)))),
]


class ComponentSettings(Settings):
    """Which of a corpus's probed tasks are probed again, by head and by a few neurons.

    Attributes:
        tasks: `all` is every task of sentences. A task of words must be named.
        pooling: By default, each model's first.
        k: The numbers of neurons that the sparse probes get.
        top: How many heads and neurons the report lists.
    """

    models: Names = ("all",)
    tasks: Names = ("all",)
    pooling: str | None = None
    k: _Sizes = (1, 2, 4, 8, 16, 32, 64)
    top: Annotated[int, at_most(100)] = Field(default=5, ge=1)
