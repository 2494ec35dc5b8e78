"""Params under `corpora.<name>`."""

from typing import Literal

from pydantic import Field

from pipeline.schema import Names, Settings


class ReadOptions(Settings):
    format: str = "auto"
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    text_column: str | None = None
    second_text_column: str | None = None
    target_column: Names = Field(default=(), max_length=2)
    target_as: Literal["auto", "text", "word", "word_from_1", "characters"] = "auto"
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
    test_only: bool = False


class CorpusSettings(ReadOptions):
    source: str
