"""The keys of a corpus as flags, for every command that reads a file.

There is one flag for each field of `ReadOptions`, and a test holds the two lists together.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from pipeline.errors import InputError

# Every flag is None when it is not given, so that `ReadOptions` alone holds the defaults.
_TEXT = str | None
_REPEATED = list[str] | None


def _flag(value_type: Any, *names: str, **details: Any) -> Any:
    """Makes the annotation of one flag. `names` and `details` are those of `typer.Option`."""
    option = typer.Option(*names, rich_help_panel="Reading the file", **details)
    return Annotated[value_type, option]


_FLAGS = {
    "format": _flag(_TEXT),
    "encoding": _flag(_TEXT),
    "delimiter": _flag(_TEXT),
    "quoting": _flag(_TEXT, help="auto, csv or none."),
    "sheet": _flag(_TEXT),
    "header": _flag(bool | None, help="Without one, columns go by number, from 0."),
    "trim": _flag(bool | None, help="--no-trim keeps the space at the ends of a table's texts."),
    "text_column": _flag(_TEXT),
    "second_text_column": _flag(_TEXT),
    "prompt_column": _flag(_REPEATED, help="Twice to join two columns; [] to join none."),
    "response_column": _flag(_TEXT, help="The answers to the prompts."),
    "system_column": _flag(_TEXT, help="The system prompts."),
    "prompt_as": _flag(_TEXT, help="message, or text that the answer continues."),
    "target_column": _flag(_REPEATED, help="Twice for two targets."),
    "target_as": _flag(_TEXT, help="text, word, word_from_1 or characters."),
    "label_columns": _flag(_REPEATED, "--label-columns", "--label-column", help="[] for none."),
    "covariate_columns": _flag(_REPEATED, "--covariate-columns", "--covariate-column"),
    "split_column": _flag(_TEXT),
    "document_column": _flag(_TEXT, "--document-column", "--group-column"),
    "word_column": _flag(_TEXT),
    "sentence_column": _flag(_TEXT),
    "order_column": _flag(_TEXT),
    "good_column": _flag(_TEXT),
    "bad_column": _flag(_TEXT),
    "pair_lines": _flag(_TEXT, help="good_first or bad_first, if each two lines are a pair."),
    "paradigms": _flag(_REPEATED, "--paradigms", "--paradigm"),
    "max_pairs": _flag(int | None, help="Of each paradigm."),
    "mean_of": _flag(_REPEATED, metavar="NAME=PATTERN"),
    "empty_labels": _flag(_TEXT, help="refuse or skip."),
    "regression": _flag(_REPEATED),
    "classification": _flag(_REPEATED),
    "language": _flag(_TEXT),
    "positive": _flag(_REPEATED, help="Of two classes, the one that a monitor should catch."),
    "test_only": _flag(bool | None),
    "ordinary": _flag(bool | None, help="Its texts set thresholds, and have no label."),
}


def with_corpus_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's parameter `options` by a flag for each key of a corpus.

    The command is then called with those flags that the user gave, as one dict of params.
    """
    signature = inspect.signature(command)
    parameters = [entry for entry in signature.parameters.values() if entry.name != "options"]
    for name, annotation in _FLAGS.items():
        flag = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )
        parameters.append(flag)

    @wraps(command)
    def run(**arguments: Any) -> None:
        """Takes the flags out of the arguments, and passes them on as `options`."""
        flags = {name: arguments.pop(name) for name in _FLAGS}
        command(**arguments, options=_flags_to_params(flags))

    # Typer reads both of these to learn what a command takes.
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flags_to_params(flags: dict[str, Any]) -> dict[str, Any]:
    """Drops the flags that were not given, and writes the others as params.yaml would."""
    params = {key: value for key, value in flags.items() if value not in (None, (), [])}
    for key in ("label_columns", "prompt_column"):
        if params.get(key) == ["[]"]:
            params[key] = []
    means = params.get("mean_of")
    if means:
        if not all("=" in mean for mean in means):
            raise InputError("--mean-of takes NAME=PATTERN, such as 'complexity=judgement*'.")
        params["mean_of"] = dict(mean.split("=", 1) for mean in means)
    return params
