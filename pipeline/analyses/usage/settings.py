"""Params under `concepts.<name>` and `interventions.<name>`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, StrictInt, model_validator

from pipeline.analyses.surprisal.settings import BehaviourOptions
from pipeline.corpora.settings import Column, CorpusSettings
from pipeline.models.settings import MAX_LAYERS
from pipeline.schema import SEED_RANGE, Names, Settings, as_list, at_most

Layers = Annotated[
    tuple[StrictInt, ...], BeforeValidator(as_list), Field(min_length=1), at_most(MAX_LAYERS)
]


class ConceptSettings(Settings):
    """A probed task of one model."""

    model: str
    corpus: str
    task: str
    unit: Literal["auto", "sentence", "word"] = "auto"
    site: Literal["residual", "attention", "mlp"] = "residual"
    pooling: str | None = None
    layers: Layers | None = None
    mlp: bool = True
    others: Names = ("all",)
    controls: Annotated[int, at_most(1000)] = Field(default=5, ge=3)
    probe: str | None = None
    seed: Annotated[NonNegativeInt, SEED_RANGE] = 0


class InterventionOptions(BehaviourOptions):
    """All but `source`, which may be a path of one machine, and so stays out of results."""

    concept: str
    erase: bool = True
    steer: Annotated[tuple[float, ...], BeforeValidator(as_list), at_most(100)] = ()
    toward: Column | None = None
    layers: Layers | None = None

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.erase and not self.steer:
            raise ValueError("without `erase`, give `steer` some strengths")
        if 0 in self.steer or len(set(self.steer)) < len(self.steer):
            raise ValueError("the strengths under `steer` must differ from 0 and from each other")
        if self.suites and self.max_sentences:
            raise ValueError("suites are read whole, so `max_sentences` does not apply")
        if self.masking != "token" and not (self.pairs or self.suites):
            raise ValueError("`masking` is for pairs and suites")
        return self


class InterventionSettings(InterventionOptions, CorpusSettings):
    pass
