"""Params under `surprisal.<name>`."""

from pydantic import PositiveInt

from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.schema import Names


class SurprisalOptions(ReadOptions):
    """All but `source`, which may be a path of one machine, and so stays out of results."""

    model: str
    suites: Names = ()
    bos: bool = True
    boundary: bool = False
    context: PositiveInt | None = None
    target: str | None = None
    reading_time: str | None = None
    max_sentences: PositiveInt | None = None


class SurprisalSettings(SurprisalOptions, CorpusSettings):
    pass
