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
_FILE = "Reading the file (where a guess is wrong)"
_TEXTS = "Finding the texts"
_LABELS = "Finding the labels"
_SPLITS = "Splitting the rows"
_WORDS = "Tables with a row for each word"
_PAIRS = "Minimal pairs"


def _flag(heading: str, value_type: Any, metavar: str, description: str, *names: str) -> Any:
    """Makes the annotation of one flag. Without `names`, the flag is named after its key."""
    if value_type is _REPEATED:
        description += " May be repeated."
    option = typer.Option(*names, metavar=metavar, help=description, rich_help_panel=heading)
    return Annotated[value_type, option]


def _switch(heading: str, description: str) -> Any:
    """Makes the annotation of a flag that has an opposite, as --header has --no-header."""
    return Annotated[bool | None, typer.Option(help=description, rich_help_panel=heading)]


# The help lists them in this order.
_FLAGS = {
    "text_column": _flag(_TEXTS, _TEXT, "NAME", "The column of the texts."),
    "second_text_column": _flag(_TEXTS, _TEXT, "NAME", "The second text of each pair."),
    "prompt_column": _flag(
        _TEXTS, _REPEATED, "NAME", "The prompts. Several columns are joined, and [] joins none."
    ),
    "response_column": _flag(_TEXTS, _TEXT, "NAME", "The answers to the prompts."),
    "system_column": _flag(_TEXTS, _TEXT, "NAME", "The system prompts."),
    "prompt_as": _flag(
        _TEXTS,
        _TEXT,
        "KIND",
        "message joins a prompt and its answer into a conversation, and text into a plain text.",
    ),
    "target_column": _flag(_TEXTS, _REPEATED, "NAME", "The word or phrase that a label is about."),
    "target_as": _flag(
        _TEXTS,
        _TEXT,
        "KIND",
        "What the targets' cells hold: text, word (numbers from 0), word_from_1 or characters.",
    ),
    "language": _flag(
        _TEXTS, _TEXT, "CODE", "The texts' language, for word frequencies. The default is en."
    ),
    "label_columns": _flag(
        _LABELS,
        _REPEATED,
        "NAME",
        "A column that becomes a task, or [] for none.",
        "--label-columns",
        "--label-column",
    ),
    "joint_labels": _flag(
        _LABELS,
        _REPEATED,
        "NAME=A,B",
        "Columns of numbers that one probe predicts together, as in location=latitude,longitude.",
    ),
    "mean_of": _flag(
        _LABELS,
        _REPEATED,
        "NAME=PATTERN",
        "A new label that is the mean of some columns, as in 'complexity=judgement*'.",
    ),
    "regression": _flag(_LABELS, _REPEATED, "NAME", "A label to treat as numbers."),
    "classification": _flag(_LABELS, _REPEATED, "NAME", "A label to treat as classes."),
    "positive": _flag(
        _LABELS, _REPEATED, "CLASS", "Of two classes, the one that a monitor should catch."
    ),
    "empty_labels": _flag(
        _LABELS, _TEXT, "ACTION", "What to do with an empty label: refuse (the default) or skip."
    ),
    "covariate_columns": _flag(
        _LABELS,
        _REPEATED,
        "NAME",
        "Ask what each layer adds beyond this column.",
        "--covariate-columns",
        "--covariate-column",
    ),
    "split_column": _flag(_SPLITS, _TEXT, "NAME", "The column that says train, dev or test."),
    "document_column": _flag(
        _SPLITS,
        _TEXT,
        "NAME",
        "Rows that share this column's value stay in one split. Write none for no such column.",
        "--document-column",
        "--group-column",
    ),
    "test_only": _switch(_SPLITS, "Every row is a test row, for the probes of another corpus."),
    "ordinary": _switch(_SPLITS, "The texts need no label, and only set monitors' thresholds."),
    "word_column": _flag(_WORDS, _TEXT, "NAME", "The column of the words."),
    "sentence_column": _flag(_WORDS, _TEXT, "NAME", "The id of each word's sentence."),
    "order_column": _flag(_WORDS, _TEXT, "NAME", "Each word's position in its sentence."),
    "good_column": _flag(_PAIRS, _TEXT, "NAME", "The acceptable sentence of each pair."),
    "bad_column": _flag(_PAIRS, _TEXT, "NAME", "The unacceptable sentence of each pair."),
    "pair_lines": _flag(
        _PAIRS, _TEXT, "ORDER", "good_first or bad_first, if each two lines are a pair."
    ),
    "paradigms": _flag(
        _PAIRS, _REPEATED, "NAME", "Read only this paradigm.", "--paradigms", "--paradigm"
    ),
    "max_pairs": _flag(_PAIRS, int | None, "N", "Read only the first N pairs of each paradigm."),
    "format": _flag(
        _FILE, _TEXT, "NAME", "The file's format, such as csv, xlsx, json, text or conllu."
    ),
    "encoding": _flag(_FILE, _TEXT, "NAME", "The file's encoding, such as cp1252."),
    "delimiter": _flag(_FILE, _TEXT, "CHARACTER", "What stands between the cells of a row."),
    "quoting": _flag(
        _FILE, _TEXT, "KIND", "csv if quotes enclose cells, or none if they are part of the text."
    ),
    "sheet": _flag(_FILE, _TEXT, "NAME", "The sheet of an Excel file."),
    "header": _switch(
        _FILE, "Whether the first row names the columns. If not, they go by number, from 0."
    ),
    "trim": _switch(_FILE, "Whether a table's texts lose the space at their ends, as is usual."),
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
    if "joint_labels" in params:
        params["joint_labels"] = _joint_labels(params["joint_labels"])
    return params


def _joint_labels(flags: list[str]) -> dict[str, list[str]]:
    """Reads values such as location=latitude,longitude."""
    labels = {}
    for flag in flags:
        name, _, columns = flag.partition("=")
        if "," not in columns:
            raise InputError(
                "--joint-labels takes a name and two or more columns, such as "
                "location=latitude,longitude."
            )
        if name in labels:
            raise InputError(f"--joint-labels gives the name '{name}' twice.")
        labels[name] = [column.strip() for column in columns.split(",")]
    return labels
