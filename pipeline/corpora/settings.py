"""Defines the params under `corpora.<name>`. `docs/params.md` explains each of them."""

import re
from itertools import chain
from numbers import Integral
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from pipeline.schema import Settings, as_list

NUMBERED_PREFIX = "column_"
"""Without a header, a column's name is this prefix and its number, counted from 0."""
NO_DOCUMENTS = "none"
"""As `document_column`, it says that no column groups the rows."""

# The place before a number that is a whole name, or a whole side of `start:end`.
_BEFORE_COLUMN_NUMBER = re.compile(r"(?<![^:])(?=\d+(:|$))")


def _false_as_no_documents(value: Any) -> Any:
    """Accepts the other ways in which a user may write `document_column: none`."""
    if value is False or value in ("None", "false", "False"):
        return NO_DOCUMENTS
    return value


def _number_as_name(value: Any) -> Any:
    """Accepts a whole number as the name of a column, since columns without names go by number."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    return value


def _as_class_name(value: Any) -> Any:
    """Accepts the numbers and truth values that YAML makes of the names of classes."""
    return str(value) if isinstance(value, Integral) else value


ClassName = Annotated[str, BeforeValidator(_as_class_name)]
Column = Annotated[str, BeforeValidator(_number_as_name)]
ColumnList = Annotated[tuple[Column, ...], BeforeValidator(as_list)]


class ReadOptions(Settings):
    """How to read a corpus. Most options correct what would otherwise be guessed."""

    format: str = "auto"
    encoding: str | None = None
    delimiter: str | None = None
    quoting: Literal["auto", "csv", "none"] = "auto"
    sheet: str | None = None
    header: bool = True
    text_column: Column | None = None
    second_text_column: Column | None = None
    prompt_column: ColumnList | None = None
    response_column: Column | None = None
    system_column: Column | None = None
    prompt_as: Literal["auto", "message", "text"] = "auto"
    target_column: ColumnList = Field(default=(), max_length=2)
    target_as: Literal["auto", "text", "word", "word_from_1", "characters"] = "auto"
    label_columns: ColumnList | None = None
    joint_labels: dict[str, ColumnList] = {}
    covariate_columns: ColumnList = ()
    split_column: Column | None = None
    document_column: Annotated[Column | None, BeforeValidator(_false_as_no_documents)] = None
    word_column: Column | None = None
    sentence_column: Column | None = None
    order_column: Column | None = None
    good_column: Column | None = None
    bad_column: Column | None = None
    pair_lines: Literal["good_first", "bad_first"] | None = None
    paradigms: ColumnList = Field(default=("all",), min_length=1)
    max_pairs: PositiveInt | None = None
    mean_of: dict[str, str] = {}
    trim: bool = True
    empty_labels: Literal["refuse", "skip"] = "refuse"
    regression: ColumnList = ()
    classification: ColumnList = ()
    language: str | None = "en"
    positive: Annotated[tuple[ClassName, ...], BeforeValidator(as_list)] = ()
    test_only: bool = False
    ordinary: bool = False

    @property
    def trains_no_probe(self) -> bool:
        """Whether the corpus only serves the probes of others."""
        return self.test_only or self.ordinary

    def joint_columns(self) -> list[str]:
        """Lists the columns of all joint labels."""
        return list(chain.from_iterable(self.joint_labels.values()))

    def named_columns(self) -> list[str]:
        """Lists every column that an option names."""
        names = self.joint_columns()
        for key in ReadOptions.model_fields:
            if "_column" in key:
                names += filter(None, as_list(getattr(self, key)))
        for target in self.target_column:
            names += target.split(":")
        # A target's `start:end` is not itself a column.
        return [name for name in names if name not in self.target_column or ":" not in name]

    @model_validator(mode="after")
    def _require_one_source_of_texts(self) -> Self:
        if self.prompt_column and (self.text_column or self.word_column):
            raise ValueError("`prompt_column` takes the place of `text_column` and `word_column`")
        if self.response_column and self.good_column:
            raise ValueError("`good_column` and `bad_column` take the place of `response_column`")
        return self

    @model_validator(mode="after")
    def _require_both_pair_columns(self) -> Self:
        if self.good_column is None and self.bad_column is None:
            return self
        one_is_missing = self.good_column is None or self.bad_column is None
        if one_is_missing or self.good_column == self.bad_column:
            raise ValueError("`good_column` and `bad_column` must name two different columns")
        return self

    @model_validator(mode="after")
    def _require_sound_joint_labels(self) -> Self:
        other_labels = (*(self.label_columns or ()), *self.covariate_columns, *self.mean_of)
        for name, columns in self.joint_labels.items():
            key = f"`joint_labels.{name}`"
            if not name.strip():
                raise ValueError("each entry of `joint_labels` needs a name")
            if len(columns) < 2 or len(set(columns)) < len(columns):
                raise ValueError(f"{key} must list two or more different columns, as in [x, y]")
            if name in other_labels:
                raise ValueError(f"{key} has the name of another label or covariate")
            for listed in (name, *columns):
                if listed in self.classification:
                    raise ValueError(f"{key} takes numbers, but `classification` lists '{listed}'")
        return self

    def with_column_names(self) -> Self:
        """Returns options in which, without a header, column `3` is called `column_3`."""
        if self.header:
            return self
        keys = [key for key in ReadOptions.model_fields if "_column" in key]
        keys += ["regression", "classification"]
        changes = {key: _add_prefix(getattr(self, key)) for key in keys}
        changes["joint_labels"] = {
            name: _add_prefix(columns) for name, columns in self.joint_labels.items()
        }
        return self.model_copy(update=changes)


def _add_prefix(value: Any) -> Any:
    """Puts `NUMBERED_PREFIX` before each column number in `3`, `3:4` or a tuple of such."""
    if isinstance(value, tuple):
        return tuple(_add_prefix(name) for name in value)
    if not value:
        return value
    return _BEFORE_COLUMN_NUMBER.sub(NUMBERED_PREFIX, value)


class CorpusSettings(ReadOptions):
    """An entry under `corpora`: the path of a file, folder or manifest, and how to read it."""

    source: str


class PromptOptions(ReadOptions):
    """Options for a file of prompts. No column is taken for an answer, or guessed to be a label."""
