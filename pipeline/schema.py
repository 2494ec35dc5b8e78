"""The base class of every package's settings, and the validators that they share.

Settings are frozen pydantic models that refuse unknown keys. `Settings.parse` reads what a user
wrote, and turns pydantic's errors into messages that name the key in params.yaml.
"""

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

from pipeline.errors import InputError, describe_lone_surrogate, suggest

# The validation context of `Settings.parse`. Stored settings are validated without it.
_USER_INPUT = "user input"
MAX_SEEDS = 1000
MAX_FOLDS = 1000
MAX_WIDTH = 65_536


def as_list(value: Any) -> Any:
    """Lets users write one item where a list is expected."""
    return value if isinstance(value, list | tuple) else [value]


def at_most(limit: int, *, least: int | None = None) -> AfterValidator:
    """Makes a limit that only `Settings.parse` applies, so that a stored result always opens.

    Args:
        limit: The largest number that a field may hold, or the most items if it holds a list.
        least: The smallest number, where the field's own type allows ones that cannot be used.
    """

    def check_limit(value: Any, info: ValidationInfo) -> Any:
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

    return AfterValidator(check_limit)


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
# The seeds that NumPy, torch and scikit-learn all take.
SEED_RANGE = at_most(2**32 - 1, least=0)


class Settings(BaseModel):
    """A section of the params, or the same options as the arguments of a call."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _check_whole_characters(cls, value: Any) -> Any:
        """Refuses a lone surrogate in a string, a tuple's items or a dict's keys."""
        items = value if isinstance(value, dict | tuple) else [value]
        for item in items:
            cause = describe_lone_surrogate(item) if isinstance(item, str) else None
            if cause:
                raise ValueError(cause)
        return value

    @classmethod
    def parse(cls, values: Any, where: str = "") -> Self:
        """Validates what a user wrote.

        Args:
            values: As a rule, a dict from params.yaml.
            where: The dotted key that errors are reported under, such as `models.bert`.

        Raises:
            InputError: With a line for each distinct problem.
        """
        try:
            return cls.model_validate(values, context=_USER_INPUT)
        except ValidationError as error:
            problems = error.errors()
            causes = [problem for problem in problems if not _is_consequence(problem)]
            lines = [cls._explain_problem(problem, where) for problem in causes or problems]
            raise InputError("\n".join(dict.fromkeys(lines))) from None

    @classmethod
    def _explain_problem(cls, problem: Any, where: str) -> str:
        """Turns one of pydantic's errors into a line that starts with the key at fault."""
        # A location also holds list indices and the members of unions, which are no keys.
        path = [part for part in problem["loc"] if isinstance(part, str) and part.isidentifier()]
        key = ".".join([where, *path] if where else path)
        if problem["type"] == "extra_forbidden":
            suggestion = suggest(str(problem["loc"][-1]), cls._known_keys(path[:-1]))
            return f"{key}: unknown key. {suggestion}"
        if problem["type"] == "missing":
            return f"{key}: this key is required."
        message: str = problem["msg"].removeprefix("Value error, ")
        if not isinstance(problem["input"], dict):
            message += f" (got {_short_repr(problem['input'])})"
        return f"{key}: {message}" if key else message

    @classmethod
    def _known_keys(cls, path: list[str]) -> list[str]:
        """Returns the keys of the innermost settings class that `path` leads to."""
        if path and path[0] in cls.model_fields:
            annotation = cls.model_fields[path[0]].annotation
            for nested in (annotation, *get_args(annotation)):
                if isinstance(nested, type) and issubclass(nested, Settings):
                    return nested._known_keys(path[1:])
        return list(cls.model_fields)


def _is_consequence(problem: Any) -> bool:
    """Tells whether pydantic calls a list too short only because its items were refused."""
    return problem["type"] == "too_short" and bool(problem["input"])


def _short_repr(value: Any) -> str:
    """Shows a value in a message, and cuts a long list short."""
    return reprlib.repr(value) if isinstance(value, list | tuple) else repr(value)
