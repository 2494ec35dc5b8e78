"""Which column of a table plays which part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain

from pipeline.corpora.cells import holds_ids, holds_numbers, holds_sentences
from pipeline.corpora.column_names import IDENTIFIER, LABEL, NAMELESS, RATER, USUAL, column_key
from pipeline.corpora.labels import is_number
from pipeline.corpora.messages import holds_messages
from pipeline.corpora.settings import NO_DOCUMENTS, ReadOptions
from pipeline.corpora.split_names import split_named
from pipeline.errors import InputError, suggest

_NO_HEADER = "If the first row is no header, set `header: false`."
_LONG_COUNT = 10
_CONVERSATION = ("messages", "conversation", "conversations", "chat", "dialogue")
# Objects, and lists of objects or numbers.
_NESTED = re.compile(r"""{['"]|\[\s*['"]?([{\[]|-?[\d.]+['"]?[,\s])""")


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
    doubts: list[str]


def choose_columns(
    header: Sequence[str], sample: Sequence[Sequence[str]], options: ReadOptions
) -> Columns:
    """By name or, where names fail, by `sample`: the top cells of each column."""
    return _Chooser(header, sample, options).choose()


class _Chooser:
    def __init__(
        self, header: Sequence[str], sample: Sequence[Sequence[str]], options: ReadOptions
    ) -> None:
        self.header, self.sample, self.options = header, sample, options
        self.keys = [column_key(name) for name in header]
        self.reserved = {column_key(name) for name in options.label_columns or ()}
        self.doubts: list[str] = []
        shown = [name[:40] for name in header if name]
        if not options.header:
            shown = [
                f"{at} ({', '.join(cell[:20] for cell in cells[:2])})"
                for at, cells in enumerate(sample)
            ]
        self.listing = f"The columns are: {', '.join(shown)}."
        self.second = None
        if options.second_text_column:
            self.second = self.named(options.second_text_column, "second_text_column")
        self.targets = [
            [
                self.named(part, "target_column")
                for part in ([name] if column_key(name) in self.keys else name.split(":", 1))
            ]
            for name in options.target_column
        ]
        self.pointing = {self.second, *chain.from_iterable(self.targets)}

    def choose(self) -> Columns:
        options = self.options
        text, word, sentence, order = self._text_or_words()
        split = self._split()
        document = None if options.document_column == NO_DOCUMENTS else self.find("document")
        covariates = {
            name: [self.named(name, "covariate_columns")] for name in options.covariate_columns
        }
        if both := [name for name in covariates if column_key(name) in self.reserved]:
            raise InputError(f"'{both[0]}' is under both `label_columns` and `covariate_columns`.")
        means = self._means()
        taken = {text, word, sentence, order, split, document, *self.pointing}
        taken |= set(chain(*covariates.values(), *means.values()))
        rest = [at for at in range(len(self.keys)) if at not in taken and not self._is_aside(at)]
        if text is None and word is None:
            rest.remove(text := self._text_among(rest))
        if options.label_columns is not None:
            labels = {name: [self.named(name, "label_columns")] for name in options.label_columns}
        else:
            labels = self._labels_among(rest, bool(means), word is not None)
        unused = [self.header[at] for at in rest if [at] not in labels.values()]
        read = labels | means | covariates
        places = (text, word, sentence, order, split, document)
        return Columns(
            *places, read, frozenset(means), unused, self.second, self.targets, self.doubts
        )

    def named(self, name: str, param: str) -> int:
        if column_key(name) not in self.keys:
            by_number = name.isdecimal() and self.options.header
            advice = _NO_HEADER if by_number else suggest(name, self.header)
            raise InputError(f"`{param}` names no column '{name}'. {advice} {self.listing}")
        if self.keys.count(column_key(name)) > 1:
            raise InputError(f"two columns are called '{name}'. Rename one.")
        return self.keys.index(column_key(name))

    def find(self, part: str) -> int | None:
        param = f"{part}_column"
        if chosen := getattr(self.options, param):
            return self.named(chosen, param)
        found = [name for name in USUAL[part] if name in self.keys and name not in self.reserved]
        found = [name for name in found if self.keys.index(name) not in self.pointing]
        if part == "text" and len(found) > 1:
            raise InputError(f"{' and '.join(found)} could each be the text. Set `{param}`.")
        return self.named(found[0], param) if found else None

    def _text_or_words(self) -> tuple[int | None, int | None, int | None, int | None]:
        text = None if self.options.word_column else self.find("text")
        if text is not None:
            has_lists = bool({"words", "tokens"} & set(self.keys))
            # `sentence` may number the sentences of a table with a row a word.
            is_id = holds_numbers(self.sample[text]) and bool({*USUAL["word"]} & {*self.keys})
            if self.options.text_column or not (has_lists or is_id):
                return text, None, None, None
        if (word := self.find("word")) is None:
            return None, None, None, None
        return None, word, self.find("sentence"), self.find("order")

    def _split(self) -> int | None:
        if self.options.header or self.options.split_column:
            return self.find("split")
        naming = (
            at
            for at, cells in enumerate(self.sample)
            if cells and all(map(split_named, cells)) and self.keys[at] not in self.reserved
        )
        return next(naming, None)

    def _means(self) -> dict[str, list[int]]:
        means = {}
        for name, pattern in self.options.mean_of.items():
            means[name] = [
                at for at, key in enumerate(self.keys) if fnmatchcase(key, column_key(pattern))
            ]
            if not means[name]:
                raise InputError(f"`mean_of.{name}`: '{pattern}' matches no column. {self.listing}")
        raters = [at for at, key in enumerate(self.keys) if RATER.fullmatch(key)]
        if not means and self.options.label_columns is None and len(raters) > 1:
            means["mean_rating"] = raters
        return means

    def _is_aside(self, at: int) -> bool:
        """Ids, row numbers and other texts, which are never taken for labels."""
        key, cells = self.keys[at], self.sample[at]
        if IDENTIFIER.fullmatch(key) or key in (*USUAL["text"], *USUAL["document"]):
            return True
        if not self.options.header:
            return not cells or _counts_rows(cells)
        nameless = NAMELESS.fullmatch(key) is not None
        return nameless and len(cells) > 2 and holds_numbers(cells) and holds_ids(cells)

    def _text_among(self, rest: list[int]) -> int:
        """The one column beside the labels, or else the one that holds sentences."""
        labels = [at for at in rest if self.keys[at] in self.reserved or self._is_label(at)]
        talks = [at for at in rest if self.sample[at] and holds_messages(self.sample[at][0])]
        if len(talks) == 1 and self.keys[talks[0]] in _CONVERSATION:
            return talks[0]
        found = [at for at in rest if at not in labels and _may_be_text(self.sample[at])]
        if len(found) > 1 or (self.options.header and not labels):
            found = [at for at in found if holds_sentences(self.sample[at])]
        advice = "Set `text_column`" + (
            ", and `second_text_column` for a pair." if len(found) > 1 else "."
        )
        if self.options.header and not (labels and self._has_names(labels)):
            advice += f" {_NO_HEADER}"
            # A first row of data must not be lost as a header.
            plain = [at for at in found if re.fullmatch(r"\w+", self.header[at])]
            found = plain if self._has_names(range(len(self.keys))) and plain == found else []
        if len(found) != 1:
            raise InputError(f"no column is clearly the text. {self.listing} {advice}")
        return found[0]

    def _is_label(self, at: int) -> bool:
        return LABEL.fullmatch(self.keys[at]) is not None

    def _has_names(self, positions: Sequence[int]) -> bool:
        names = [(self.header[at], self.sample[at]) for at in positions]
        return not any(is_number(name) or name in cells for name, cells in names)

    def _labels_among(self, rest: list[int], means: bool, by_word: bool) -> dict[str, list[int]]:
        found = list(filter(self._is_label, rest))
        if not found and not means:
            found = rest if len(rest) < 2 or by_word else [self._label_by_content(rest)]
            for at in found:
                if _counts_rows(self.sample[at]):
                    self.doubts.append(
                        f"'{self.header[at]}' is taken for a label, though it seems to count the "
                        "rows. See `label_columns`."
                    )
        # A header's case must not rename a task, but `nFix` should stay legible.
        names = [self.keys[at] if self._is_label(at) else self.header[at] for at in found]
        return {name: [self.named(name, "label_columns")] for name in names}

    def _label_by_content(self, rest: list[int]) -> int:
        """Without a header: the one column that is no id, or else the one that holds numbers."""
        found = [at for at in rest if not holds_ids(self.sample[at])]
        if len(found) > 1:
            found = [at for at in found if holds_numbers(self.sample[at])]
        if self.options.header or len(found) != 1:
            raise InputError(
                f"no column is clearly the label. {self.listing} Set `label_columns` ([] for none)."
            )
        self.doubts.append(
            f"Column {found[0]} is taken for the label. {self.listing} See `label_columns`."
        )
        return found[0]


def _may_be_text(cells: Sequence[str]) -> bool:
    nested = all(map(_NESTED.match, cells)) and not any(map(holds_messages, cells))
    return not holds_numbers(cells) and not nested


def _counts_rows(cells: Sequence[str]) -> bool:
    counts = ([str(n) for n in range(start, start + len(cells))] for start in (0, 1))
    return len(cells) >= _LONG_COUNT and list(cells) in counts
