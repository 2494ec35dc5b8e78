"""Which column of a table plays which part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

from pipeline.corpora.settings import ReadOptions
from pipeline.errors import InputError, suggest

_USUAL = {
    "text": ("text", "sentence", "sentences", "sent", "utterance", "review", "tweet", "content"),
    "word": ("words", "tokens", "word", "token", "form"),
    "sentence": ("sentence_id", "sent_id", "sentence", "sent", "item"),
    "order": ("word_id", "token_id", "position", "zone"),
    "split": ("split", "partition", "set", "subset"),
    "document": ("document", "doc", "document_id", "doc_id", "article_id", "article"),
}
_LABEL = re.compile(
    r"(.*_)?(label|class|target|tag)s?(_?\d+)?|label_.*"
    r"|category|gold|y|sentiment|topic|rating|score|level"
)
_IDENTIFIER = re.compile(r"(.*_)?id|idx|index|no|nr|row|unnamed:?_\d+|#|")
_RATER = re.compile(r"(judge?ment|rater|rating|annotator)_?\d+")


@dataclass(frozen=True)
class Columns:
    """Positions in a row. `labels` holds the covariates too, and for a mean several positions."""

    text: int | None
    word: int | None
    sentence: int | None
    order: int | None
    split: int | None
    document: int | None
    labels: dict[str, list[int]]
    means: frozenset[str]
    unused: list[str]
    second: int | None
    targets: list[list[int]]
    """For each target its column, or those of its start and its end."""


def column_key(name: Any) -> str:
    return re.sub(r"[\s_-]+", "_", "" if name is None else str(name).strip().casefold())


def names_words_or_text(cells: Sequence[Any]) -> bool:
    return any(column_key(cell) in (*_USUAL["text"], *_USUAL["word"]) for cell in cells)


def groups_words(header: Sequence[str]) -> bool:
    """Whether a column holds the sentences, or says which words make one."""
    return any(column_key(name) in (*_USUAL["text"], *_USUAL["sentence"]) for name in header)


def find_header(rows: Sequence[tuple[int, Sequence[Any]]], options: ReadOptions) -> int | None:
    """The first of the top rows that names a text or word column; those above it are titles."""
    chosen = [column_key(name) for name in (options.text_column, options.word_column) if name]
    wanted = set(chosen or (*_USUAL["text"], *_USUAL["word"]))
    for at, (_, cells) in enumerate(rows[:30]):
        if wanted & {column_key(cell) for cell in cells}:
            return at
    return None


def choose_columns(header: Sequence[str], options: ReadOptions) -> Columns:
    keys = [column_key(name) for name in header]
    listing = f"The columns are: {', '.join(name[:40] for name in header if name)}."

    def named(name: str, param: str) -> int:
        if column_key(name) not in keys:
            raise InputError(
                f"`{param}` names no column '{name}'. {suggest(name, header)} {listing}"
            )
        if keys.count(column_key(name)) > 1:
            raise InputError(f"two columns are called '{name}'. Rename one.")
        return keys.index(column_key(name))

    second = None
    if options.second_text_column:
        second = named(options.second_text_column, "second_text_column")
    targets = [
        [
            named(part, "target_column")
            for part in ([name] if column_key(name) in keys else name.split(":", 1))
        ]
        for name in options.target_column
    ]
    pointing = {at for at in (second, *chain.from_iterable(targets)) if at is not None}
    reserved = {column_key(name) for name in options.label_columns or ()}

    def find(part: str) -> int | None:
        param = f"{part}_column"
        if chosen := getattr(options, param):
            return named(chosen, param)
        found = [name for name in _USUAL[part] if name in keys and name not in reserved]
        found = [name for name in found if keys.index(name) not in pointing]
        if part == "text" and len(found) > 1:
            raise InputError(f"{' and '.join(found)} could each be the text. Set `{param}`.")
        return named(found[0], param) if found else None

    text, word, sentence, order = None, None, None, None
    if not options.word_column:
        text = find("text")
    if text is None or (not options.text_column and {"words", "tokens"} & set(keys)):
        text, word, sentence, order = None, find("word"), find("sentence"), find("order")
    if text is None and word is None:
        raise InputError(f"no column is clearly the text. {listing} Set `text_column`.")
    split, document = find("split"), find("document")
    covariates = {name: [named(name, "covariate_columns")] for name in options.covariate_columns}
    if both := [name for name in covariates if column_key(name) in reserved]:
        raise InputError(f"'{both[0]}' is under both `label_columns` and `covariate_columns`.")
    taken = {text, word, sentence, order, split, document, *(at for (at,) in covariates.values())}

    means = {}
    for name, pattern in options.mean_of.items():
        means[name] = [at for at, key in enumerate(keys) if fnmatchcase(key, column_key(pattern))]
        if not means[name]:
            raise InputError(f"`mean_of.{name}`: '{pattern}' matches no column. {listing}")
    raters = [at for at, key in enumerate(keys) if _RATER.fullmatch(key)]
    if not means and options.label_columns is None and len(raters) > 1:
        means["mean_rating"] = raters
    taken |= {at for positions in means.values() for at in positions} | pointing

    described = (*_USUAL["text"], *_USUAL["document"])
    rest = [
        at
        for at, key in enumerate(keys)
        if at not in taken and not _IDENTIFIER.fullmatch(key) and key not in described
    ]
    if options.label_columns is not None:
        labels = {name: [named(name, "label_columns")] for name in options.label_columns}
    else:
        obvious = [at for at in rest if _LABEL.fullmatch(keys[at])]
        if not obvious and not means:
            if len(rest) > 1 and word is None:
                raise InputError(
                    f"no column is clearly the label. {listing} Set `label_columns` ([] for none)."
                )
            obvious = rest
        # A header's case must not rename a task, but `nFix` should stay legible.
        names = {at: keys[at] if _LABEL.fullmatch(keys[at]) else header[at] for at in obvious}
        labels = {name: [named(name, "label_columns")] for name in names.values()}
    unused = [header[at] for at in rest if [at] not in labels.values()]
    read = labels | means | covariates
    places = (text, word, sentence, order, split, document)
    return Columns(*places, read, frozenset(means), unused, second, targets)
