"""The keys of a corpus as flags, for every command that reads a file."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from pipeline.errors import InputError

_WORDS, _LISTS = str | None, list[str] | None


def _flag(kind: Any, *names: str, **details: Any) -> Any:
    return Annotated[kind, typer.Option(*names, rich_help_panel="Reading the file", **details)]


_FLAGS = {
    "format": _flag(_WORDS),
    "encoding": _flag(_WORDS),
    "delimiter": _flag(_WORDS),
    "quoting": _flag(_WORDS, help="auto, csv or none."),
    "sheet": _flag(_WORDS),
    "header": _flag(bool | None, help="Without one, columns go by number, from 0."),
    "trim": _flag(bool | None, help="--no-trim keeps the space at the ends of a table's texts."),
    "text_column": _flag(_WORDS),
    "second_text_column": _flag(_WORDS),
    "target_column": _flag(_LISTS, help="Twice for two targets."),
    "target_as": _flag(_WORDS, help="text, word, word_from_1 or characters."),
    "label_columns": _flag(_LISTS, "--label-columns", "--label-column", help="[] for none."),
    "covariate_columns": _flag(_LISTS, "--covariate-columns", "--covariate-column"),
    "split_column": _flag(_WORDS),
    "document_column": _flag(_WORDS, "--document-column", "--group-column"),
    "word_column": _flag(_WORDS),
    "sentence_column": _flag(_WORDS),
    "order_column": _flag(_WORDS),
    "good_column": _flag(_WORDS),
    "bad_column": _flag(_WORDS),
    "paradigms": _flag(_LISTS, "--paradigms", "--paradigm"),
    "max_pairs": _flag(int | None, help="Of each paradigm."),
    "mean_of": _flag(_LISTS, metavar="NAME=PATTERN"),
    "empty_labels": _flag(_WORDS, help="refuse or skip."),
    "regression": _flag(_LISTS),
    "classification": _flag(_LISTS),
    "language": _flag(_WORDS),
    "test_only": _flag(bool | None),
}


def with_corpus_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The command's `options` become flags. It gets those that were given, as params."""
    signature = inspect.signature(command)
    own = [parameter for name, parameter in signature.parameters.items() if name != "options"]
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _FLAGS.items()
    ]

    @wraps(command)
    def run(**arguments: Any) -> None:
        options = _as_params({name: arguments.pop(name) for name in _FLAGS})
        command(**arguments, options=options)

    run.__signature__ = signature.replace(parameters=own + flags)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + flags}
    return run


def _as_params(flags: dict[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in flags.items() if value not in (None, (), [])}
    if given.get("label_columns") == ["[]"]:
        given["label_columns"] = []
    if means := given.get("mean_of"):
        if not all("=" in mean for mean in means):
            raise InputError("--mean-of takes NAME=PATTERN, such as 'complexity=judgement*'.")
        given["mean_of"] = dict(mean.split("=", 1) for mean in means)
    return given
