"""The base of every package's settings: frozen, and strict about keys."""

import reprlib
from collections.abc import Sized
from typing import Annotated, Any, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from pipeline.errors import InputError, half_character, suggest

# The validation context of `Settings.parse`. Stored settings are validated without it.
_USER_INPUT = "user input"
MAX_SEEDS = 1000
MAX_FOLDS = 1000
MAX_WIDTH = 65_536


def as_list(value: Any) -> Any:
    """Lets users write one item where a list is expected."""
    return value if isinstance(value, list | tuple) else [value]


def at_most(limit: int, *, least: int | None = None) -> AfterValidator:
    """A limit that only `Settings.parse` applies, so that a stored result always opens.

    Args:
        limit: The largest number that a field may hold, or the most items if it holds a list.
        least: The smallest number, where the field's own type allows ones that cannot be used.
    """

    def check(value: Any, info: ValidationInfo) -> Any:
        if info.context != _USER_INPUT or value is None:
            return value
        if isinstance(value, Sized):
            if len(value) > limit:
                raise ValueError(f"the limit is {limit:,} items")
        elif value > limit:
            raise ValueError(f"the limit is {limit:,}")
        elif least is not None and value < least:
            raise ValueError(f"it must be {least:,} or more")
        return value

    return AfterValidator(check)


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
# The seeds that NumPy, torch and scikit-learn all take.
SEED_RANGE = at_most(2**32 - 1, least=0)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _whole_characters(cls, value: Any) -> Any:
        for text in value if isinstance(value, dict | tuple) else [value]:
            if isinstance(text, str) and (cause := half_character(text)):
                raise ValueError(cause)
        return value

    @classmethod
    def parse(cls, values: Any, where: str = "") -> Self:
        """Validates `values`; `where` is the dotted key that errors are reported under."""
        try:
            return cls.model_validate(values, context=_USER_INPUT)
        except ValidationError as error:
            # pydantic also calls a list too short if its only items were refused.
            causes = [
                problem
                for problem in error.errors()
                if problem["type"] != "too_short" or not problem["input"]
            ]
            problems = [cls._explain(problem, where) for problem in causes or error.errors()]
            raise InputError("\n".join(dict.fromkeys(problems))) from None

    @classmethod
    def _explain(cls, problem: Any, where: str) -> str:
        path = [part for part in problem["loc"] if isinstance(part, str) and part.isidentifier()]
        key = ".".join(filter(None, [where, *path]))
        if problem["type"] == "extra_forbidden":
            return f"{key}: unknown key. {suggest(str(problem['loc'][-1]), cls._keys(path[:-1]))}"
        if problem["type"] == "missing":
            return f"{key}: this key is required."
        message = problem["msg"].removeprefix("Value error, ")
        got = "" if isinstance(problem["input"], dict) else f" (got {_shown(problem['input'])})"
        return f"{key}: {message}{got}" if key else f"{message}{got}"

    @classmethod
    def _keys(cls, path: list[str]) -> list[str]:
        if path and path[0] in cls.model_fields:
            annotation = cls.model_fields[path[0]].annotation
            for nested in (annotation, *get_args(annotation)):
                if isinstance(nested, type) and issubclass(nested, Settings):
                    return nested._keys(path[1:])
        return list(cls.model_fields)


def _shown(value: Any) -> str:
    """A value for a message, in which a long list is cut short."""
    return reprlib.repr(value) if isinstance(value, list | tuple) else repr(value)
