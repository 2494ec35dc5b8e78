"""Params under `generate.<name>` and `grade.<label>`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from pipeline.corpora.settings import Column, PromptOptions
from pipeline.models.settings import Decoding
from pipeline.registry import is_user_name
from pipeline.schema import Settings

_KEYS_OF_ANSWERS = ("response_column", "good_column", "pair_lines", "word_column")


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    return pattern


def _check_function_name(name: str) -> str:
    if not is_user_name(name):
        raise ValueError("write module:attribute, such as my_code:grade for grade in my_code.py")
    return name


class GenerateOptions(Decoding, PromptOptions):
    """The keys that results record. `source` is left out, as it may be a path of one machine.

    Attributes:
        model: The name of a model of the study. Its template and system prompt apply.
    """

    model: str

    @model_validator(mode="after")
    def _refuse_given_answers(self) -> Self:
        for key in _KEYS_OF_ANSWERS:
            if getattr(self, key):
                raise ValueError(f"`{key}` does not apply to prompts, which the model answers")
        return self


class GenerateSettings(GenerateOptions):
    """All keys of one entry under `generate`."""

    source: str


class Grader(Settings):
    """A rule that gives an answer its label.

    Attributes:
        accepted: The column of the prompts that holds the right answer, or a list of them.
        match: Whether an answer must contain an accepted one, or be one.
        separator: What stands between several accepted answers in one cell.
        pattern: A regular expression that is looked for in the answer. Beside `accepted`, it picks
            the part of the answer that is compared.
        function: The user's own, as `module:attribute`. It is given the answer and its row.
    """

    accepted: Column | None = None
    match: Literal["contains", "exact"] = "contains"
    separator: str | None = None
    pattern: Annotated[str, AfterValidator(_check_pattern)] | None = None
    function: Annotated[str, AfterValidator(_check_function_name)] | None = None

    def _ways(self) -> dict[str, object]:
        """Gives the ways to grade, of which exactly one must be set."""
        return {
            "`accepted` or `pattern`": self.accepted or self.pattern,
            "`function`": self.function,
        }

    @model_validator(mode="after")
    def _require_one_way(self) -> Self:
        ways = self._ways()
        if sum(map(bool, ways.values())) != 1:
            raise ValueError(f"give exactly one of these: {'; '.join(ways)}")
        if not self.accepted and (self.separator or self.match != "contains"):
            raise ValueError("`match` and `separator` go with `accepted`")
        return self


class GradeSettings(Grader):
    """An entry under `grade`, whose name is that of the label.

    Attributes:
        answers: The entry under `generate` that it grades. By default it grades them all.
        source: A table of labels that were made elsewhere, with each answer's `id`.
        column: Its column of labels. By default that has the entry's name.
        encoding: That of the table, where it is guessed wrongly.
    """

    answers: str | None = None
    source: str | None = None
    column: Column | None = None
    encoding: str | None = None

    def _ways(self) -> dict[str, object]:
        return super()._ways() | {"`source`": self.source}

    @model_validator(mode="after")
    def _check_file_keys(self) -> Self:
        if (self.column or self.encoding) and not self.source:
            raise ValueError("`column` and `encoding` go with `source`")
        return self
