"""Params under `surprisal.<name>`."""

from pydantic import PositiveInt

from pipeline.corpora.settings import CorpusSettings
from pipeline.schema import Names


class SurprisalSettings(CorpusSettings):
    model: str
    suites: Names = ()
    bos: bool = True
    boundary: bool = False
    context: PositiveInt | None = None
    target: str | None = None
    reading_time: str | None = None
    language: str = "en"
    max_sentences: PositiveInt | None = None
