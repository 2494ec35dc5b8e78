"""Params under `corpora.<name>`."""

import re
from numbers import Integral
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from pipeline.schema import Settings, as_list

NUMBERED = "column_"
"""Before its number, from 0, in the name of a column that has no header."""
NO_DOCUMENTS = "none"
"""As `document_column`, it says that no column groups the rows."""


def _false_as_none(value: Any) -> Any:
    return NO_DOCUMENTS if value is False or value in ("None", "false", "False") else value


def _number_as_name(value: Any) -> Any:
    return str(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


Column = Annotated[str, BeforeValidator(_number_as_name)]
"""Columns without names go by number."""
ColumnList = Annotated[tuple[Column, ...], BeforeValidator(as_list)]


class ReadOptions(Settings):
    format: str = "auto"
    encoding: str | None = None
    delimiter: str | None = None
    quoting: Literal["auto", "csv", "none"] = "auto"
    sheet: str | None = None
    header: bool = True
    text_column: Column | None = None
    second_text_column: Column | None = None
    target_column: ColumnList = Field(default=(), max_length=2)
    target_as: Literal["auto", "text", "word", "word_from_1", "characters"] = "auto"
    label_columns: ColumnList | None = None
    covariate_columns: ColumnList = ()
    split_column: Column | None = None
    document_column: Annotated[Column | None, BeforeValidator(_false_as_none)] = None
    word_column: Column | None = None
    sentence_column: Column | None = None
    order_column: Column | None = None
    good_column: Column | None = None
    bad_column: Column | None = None
    paradigms: ColumnList = Field(default=("all",), min_length=1)
    max_pairs: PositiveInt | None = None
    mean_of: dict[str, str] = {}
    trim: bool = True
    empty_labels: Literal["refuse", "skip"] = "refuse"
    regression: ColumnList = ()
    classification: ColumnList = ()
    language: str | None = "en"
    test_only: bool = False

    @model_validator(mode="after")
    def _both_halves(self) -> Self:
        halves = {self.good_column, self.bad_column}
        if halves != {None} and (None in halves or len(halves) == 1):
            raise ValueError("`good_column` and `bad_column` must name two different columns")
        return self

    def with_column_names(self) -> Self:
        """Without a header, `3` means `column_3`, and a target's `3:4` two such."""
        if self.header:
            return self

        def named(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(named, value))
            return value and re.sub(r"(?<![^:])(?=\d+(:|$))", NUMBERED, value)

        keys = [key for key in ReadOptions.model_fields if "_column" in key]
        keys += ["regression", "classification"]
        return self.model_copy(update={key: named(getattr(self, key)) for key in keys})


class CorpusSettings(ReadOptions):
    source: str
