"""The base of every package's settings: frozen, and strict about keys."""

from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, field_validator

from pipeline.errors import InputError, half_character, suggest


def as_list(value: Any) -> Any:
    """Lets users write one item where a list is expected."""
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]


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
            return cls.model_validate(values)
        except ValidationError as error:
            problems = [cls._explain(problem, where) for problem in error.errors()]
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
        got = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
        return f"{key}: {message}{got}" if key else f"{message}{got}"

    @classmethod
    def _keys(cls, path: list[str]) -> list[str]:
        if path and path[0] in cls.model_fields:
            annotation = cls.model_fields[path[0]].annotation
            for nested in (annotation, *get_args(annotation)):
                if isinstance(nested, type) and issubclass(nested, Settings):
                    return nested._keys(path[1:])
        return list(cls.model_fields)
