"""Params under `corpora.<name>`."""

from numbers import Integral
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pipeline.schema import Settings, as_list


def _number_as_name(value: Any) -> Any:
    return str(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


Column = Annotated[str, BeforeValidator(_number_as_name)]
"""Columns without names go by number."""
ColumnList = Annotated[tuple[Column, ...], BeforeValidator(as_list)]


class ReadOptions(Settings):
    format: str = "auto"
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    text_column: Column | None = None
    second_text_column: Column | None = None
    target_column: ColumnList = Field(default=(), max_length=2)
    target_as: Literal["auto", "text", "word", "word_from_1", "characters"] = "auto"
    label_columns: ColumnList | None = None
    covariate_columns: ColumnList = ()
    split_column: Column | None = None
    document_column: Column | None = None
    word_column: Column | None = None
    sentence_column: Column | None = None
    order_column: Column | None = None
    mean_of: dict[str, str] = {}
    empty_labels: Literal["refuse", "skip"] = "refuse"
    regression: ColumnList = ()
    classification: ColumnList = ()
    language: str | None = "en"
    test_only: bool = False


class CorpusSettings(ReadOptions):
    source: str
