"""Params under `concepts.<name>` and `interventions.<name>`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, StrictInt, model_validator

from pipeline.analyses.surprisal.settings import BehaviourOptions
from pipeline.corpora.settings import Column, CorpusSettings
from pipeline.models.settings import MAX_LAYERS, SiteName
from pipeline.models.site_kinds import RESIDUAL
from pipeline.schema import SEED_RANGE, Names, Settings, as_list, at_most

Layers = Annotated[
    tuple[StrictInt, ...], BeforeValidator(as_list), Field(min_length=1), at_most(MAX_LAYERS)
]


class ConceptSettings(Settings):
    """A probed task of one model, from which erasers and steering directions are made.

    Attributes:
        model: The name of a model of the study.
        corpus: The corpus on which it was probed.
        task: The task whose label is erased.
        unit: Settles which task is meant, if sentences and words both have one of that name.
        site: The part of each block from which the vectors come.
        pooling: Which of the task's poolings is erased. By default it is mean, or else the first.
        layers: By default, all that were embedded.
        mlp: Whether an MLP probe also looks for the label after erasure.
        others: The other tasks that are probed after erasure, to show what else was lost.
        controls: How many erasers of random labels each layer gets.
        probe: The saved probe whose directions steer. By default it is the first.
        seed: Seeds the controls.
    """

    model: str
    corpus: str
    task: str
    unit: Literal["auto", "sentence", "word"] = "auto"
    site: SiteName = RESIDUAL
    pooling: str | None = None
    layers: Layers | None = None
    mlp: bool = True
    others: Names = ("all",)
    controls: Annotated[int, at_most(1000)] = Field(default=5, ge=3)
    probe: str | None = None
    seed: Annotated[NonNegativeInt, SEED_RANGE] = 0


class InterventionOptions(BehaviourOptions):
    """The keys that results record. `source` is left out, as it may be a path of one machine.

    Attributes:
        concept: The name of an entry under `concepts`.
        erase: Whether the concept is erased.
        steer: The strengths of steering, in standard deviations along the probe's direction.
        toward: The class toward which to steer. Of two classes, the default is the second.
        layers: The layers that are altered, one at a time. By default, all of the concept's.
    """

    concept: str
    erase: bool = True
    steer: Annotated[tuple[float, ...], BeforeValidator(as_list), at_most(100)] = ()
    toward: Column | None = None
    layers: Layers | None = None

    @model_validator(mode="after")
    def _check_intervention(self) -> Self:
        """Refuse an entry that does nothing, or has a key that would have no effect."""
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
    """All keys of one entry under `interventions`, with its `source`."""
