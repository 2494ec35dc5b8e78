"""Params under `surprisal.<name>`."""

from typing import Annotated, Literal, Self

from pydantic import PositiveInt, model_validator

from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.schema import Names, at_most


class BehaviourOptions(ReadOptions):
    """What a model reads, and how: suites, minimal pairs, or else a corpus word by word."""

    suites: Names = ()
    pairs: bool = False
    bos: bool = True
    boundary: bool = False
    masking: Literal["token", "word_l2r"] = "token"
    context: PositiveInt | None = None
    max_sentences: PositiveInt | None = None

    @model_validator(mode="after")
    def _one_behaviour(self) -> Self:
        if self.pairs and self.suites:
            raise ValueError("an entry takes `suites` or `pairs`, not both")
        if self.pairs and self.max_sentences:
            raise ValueError("pairs are capped by `max_pairs`, not `max_sentences`")
        return self


class SurprisalOptions(BehaviourOptions):
    """All but `source`, which may be a path of one machine, and so stays out of results."""

    model: str
    target: str | None = None
    reading_time: str | None = None
    lens: bool = False
    show: Annotated[Names, at_most(1000)] = ()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.target and (self.lens or self.show or self.pairs):
            raise ValueError("`lens`, `show` and `pairs` need word prediction, not a `target`")
        if self.pairs and self.reading_time:
            raise ValueError("minimal pairs have no `reading_time`")
        if not all(map(str.strip, self.show)):
            raise ValueError("a sentence under `show` is empty")
        return self


class SurprisalSettings(SurprisalOptions, CorpusSettings):
    pass
