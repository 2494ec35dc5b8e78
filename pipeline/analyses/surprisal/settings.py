"""Params under `surprisal.<name>`."""

from typing import Annotated, Literal, Self

from pydantic import PositiveInt, model_validator

from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.schema import Names, at_most


class BehaviourOptions(ReadOptions):
    """What a model reads, and how it is scored.

    Attributes:
        suites: The SyntaxGym suites to read from the source, or "all".
        pairs: Whether the source holds minimal pairs. With neither `suites` nor `pairs`, it is a
            corpus, which is read word by word.
        bos: Whether a causal model sees a BOS token first, so that the first word has a surprisal.
        boundary: Whether each word boundary is charged to the word that it ends.
        masking: Whether a masked model hides a token alone, or with the rest of its word.
        context: The most tokens that the model sees at once.
        max_sentences: The most sentences of a corpus that are scored.
    """

    suites: Names = ()
    pairs: bool = False
    bos: bool = True
    boundary: bool = False
    masking: Literal["token", "word_l2r"] = "token"
    context: PositiveInt | None = None
    max_sentences: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_behaviour(self) -> Self:
        """Refuse keys that do not go with minimal pairs."""
        if self.pairs and self.suites:
            raise ValueError("an entry takes `suites` or `pairs`, not both")
        if self.pairs and self.max_sentences:
            raise ValueError("pairs are capped by `max_pairs`, not `max_sentences`")
        return self


class SurprisalOptions(BehaviourOptions):
    """The keys that results record. `source` is left out, as it may be a path of one machine.

    Attributes:
        model: The name of a model of the study.
        target: A tuned model's numeric word-level target, which is measured in place of surprisal.
        reading_time: The column of the corpus to which the measure is fitted.
        lens: Whether every layer is measured too, through the logit lens.
        show: Sentences for which each layer's likeliest tokens are listed.
    """

    model: str
    target: str | None = None
    reading_time: str | None = None
    lens: bool = False
    show: Annotated[Names, at_most(1000)] = ()

    @model_validator(mode="after")
    def _check_measure(self) -> Self:
        """Refuse keys that contradict each other, and an empty sentence under `show`."""
        if self.target and (self.lens or self.show or self.pairs):
            raise ValueError("`lens`, `show` and `pairs` need word prediction, not a `target`")
        if self.pairs and self.reading_time:
            raise ValueError("minimal pairs have no `reading_time`")
        if not all(sentence.strip() for sentence in self.show):
            raise ValueError("a sentence under `show` is empty")
        return self


class SurprisalSettings(SurprisalOptions, CorpusSettings):
    """All keys of one entry, with its `source`."""
