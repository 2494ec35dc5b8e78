"""Params under `steer.<name>`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, model_validator

from pipeline.analyses.generation.settings import GenerateOptions, Grader
from pipeline.corpora.settings import ClassName
from pipeline.models.settings import MAX_LAYERS
from pipeline.schema import as_list, at_most

_ONE_OR_LIST = BeforeValidator(as_list)
_LayersAtOnce = Annotated[
    tuple[StrictInt, ...], _ONE_OR_LIST, Field(min_length=1), at_most(MAX_LAYERS)
]


class SteerOptions(GenerateOptions):
    """The keys that results record. The paths are left out, as they may be those of one machine.

    Attributes:
        corpus: The corpus from whose vectors the direction comes.
        task: Its label of classes.
        toward: The class to which the direction points. Of two, the default is the second.
        direction: Whether it is the difference of the means, or lies along the linear probe.
        pooling: By default it is mean, or else the first that is probed.
        layers: The candidates. One that is a list has its layers steered at once.
        strengths: Multiples of the direction's own length.
        tokens: Whether the prompt's tokens are steered too.
        ablate: Whether the direction is also removed from the whole model.
        behaviour: Grades each answer with true or false, or with a number.
        aim: Whether steering is meant to give more of the behaviour, or less.
        ask: An instruction that asks for the same in words. It goes before each prompt, or around
            it if it holds {text}. With None, steering is not compared with asking.
        controls: How many random directions stand beside the real one.
        max_perplexity: A choice may multiply the perplexity of neutral text by at most this.
        max_repetition: It may add at most this to the share of repeated trigrams in the answers.
    """

    corpus: str
    task: str
    toward: ClassName | None = None
    direction: Literal["means", "probe"] = "means"
    pooling: str | None = None
    layers: Annotated[tuple[_LayersAtOnce, ...], _ONE_OR_LIST, at_most(1000)] = ()
    strengths: Annotated[tuple[float, ...], _ONE_OR_LIST, at_most(100)] = (0.5, 1, 2, 4, 8)
    tokens: Literal["all", "generated"] = "all"
    ablate: bool = False
    behaviour: Grader
    aim: Literal["more", "less"] = "more"
    ask: str | None = Field(min_length=1)
    controls: Annotated[int, at_most(1000)] = Field(default=5, ge=3)
    max_perplexity: float = Field(default=1.5, gt=1)
    max_repetition: float = Field(default=0.1, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _explain_slips(cls, values: Any) -> Any:
        """Says what the two keys that have no default are for."""
        if not isinstance(values, dict):
            return values
        if isinstance(values.get("behaviour"), str):
            raise ValueError("`behaviour` holds a grader, such as {pattern: 'good|great'}")
        if "ask" not in values:
            raise ValueError(
                "give `ask`, an instruction that requests the behaviour in words, to compare "
                "steering with. To do without, write `ask: null`"
            )
        return values

    @model_validator(mode="after")
    def _check_strengths(self) -> Self:
        if not self.strengths and not self.ablate:
            raise ValueError("without `ablate`, give some `strengths`")
        if 0 in self.strengths or len(set(self.strengths)) < len(self.strengths):
            raise ValueError("the `strengths` must differ from 0 and from each other")
        if self.tokens == "generated" and self.max_new_tokens == 1:
            raise ValueError(
                "the first token comes from the prompt, so one token needs `tokens: all`"
            )
        return self


class SteerSettings(SteerOptions):
    """All keys of one entry.

    Attributes:
        source: The prompts.
        neutral: Ordinary texts, on which damage is measured. By default they are English ones.
    """

    source: str
    neutral: str | None = None
