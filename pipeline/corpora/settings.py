"""Params under `corpora.<name>`."""

from typing import Literal

from pipeline.schema import Names, Settings


class ReadOptions(Settings):
    format: str = "auto"
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    text_column: str | None = None
    label_columns: Names | None = None
    covariate_columns: Names = ()
    split_column: str | None = None
    document_column: str | None = None
    word_column: str | None = None
    sentence_column: str | None = None
    order_column: str | None = None
    mean_of: dict[str, str] = {}
    empty_labels: Literal["refuse", "skip"] = "refuse"
    regression: Names = ()
    classification: Names = ()
    language: str | None = "en"


class CorpusSettings(ReadOptions):
    source: str
