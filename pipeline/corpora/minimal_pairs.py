"""Reads tables with a good and a bad sentence in each row, as in BLiMP (Warstadt et al. 2020).

Such a table is rewritten as an ordinary one, with a row for each sentence and the label `good` or
`bad`. The pair becomes the document, so that its two sentences stay in one split.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from pipeline.corpora.cells import Row, cell_text
from pipeline.corpora.column_names import (
    LOOSE_PAIRS,
    MINIMAL_PAIRS,
    USUAL_NAMES,
    column_key,
    names_words_or_text,
)
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.header import filled_rows
from pipeline.corpora.sentence import PairInfo, Sentence
from pipeline.corpora.settings import NO_DOCUMENTS, ReadOptions
from pipeline.errors import InputError, suggest

GOOD = "good"
BAD = "bad"
NO_PAIRS = (
    "The source is not a table of minimal pairs. Call its columns sentence_good and "
    "sentence_bad, or name them with `good_column` and `bad_column`. If each two lines of a text "
    "file are a pair, set `pair_lines` to good_first or bad_first."
)
_PARADIGM_KEYS = ("uid", "paradigm")
_NUMBER_KEYS = ("pairid", "pair_id", "pair", "id")
_PHENOMENON_KEYS = ("linguistics_term", "phenomenon")


class PairOptions(ReadOptions):
    """Options for a source that must hold minimal pairs, and of which nothing else is wanted."""


class _PairColumns(NamedTuple):
    """The positions of the good and the bad sentence."""

    good: int
    bad: int


class PairedRows:
    """Gives a table of minimal pairs a row for each sentence. Any other table is unchanged.

    Attributes:
        header: The names of the columns of `rows`.
        rows: The rows, which can be read once.
        pairs: A queue with the pair of each row that has been read. It is empty for other tables.
        names_in_file: For pairs, what the file calls each column of `header`, or None for those
            that were added.
        holds_pairs: Whether the table is one of minimal pairs.
        groups_by_pair: Whether an added column makes each pair a document.
    """

    def __init__(self, source: SourceFile, header: list[str], rows: Iterable[Row]) -> None:
        self.header = header
        self.rows = rows
        self.pairs: deque[PairInfo] = deque()
        self.names_in_file: dict[str, str | None] = {}
        self.groups_by_pair = False
        self._source = source
        self._keys = [column_key(name) for name in header]
        self._only_pairs = isinstance(source.options, PairOptions)

        columns = self._find_pair_columns()
        self.holds_pairs = columns is not None
        if columns is None:
            if self._only_pairs:
                raise source.error(None, NO_PAIRS)
            return
        source.note(
            f"Each row is a minimal pair: {header[columns.good]} is good, and "
            f"{header[columns.bad]} is bad."
        )
        others = []
        if not self._only_pairs:
            others = [index for index, key in enumerate(self._keys) if key and index not in columns]
        self._rewrite_header(others)
        self.rows = self._split_rows(self.rows, columns, others)

    def _find_pair_columns(self) -> _PairColumns | None:
        """Finds the good and the bad sentences by the options, or else by their usual names."""
        options = self._source.options
        if options.good_column and options.bad_column:
            good = self._position(options.good_column, "good_column")
            bad = self._position(options.bad_column, "bad_column")
            return _PairColumns(good, bad)

        has_text = options.text_column or options.word_column or names_words_or_text(self.header)
        if has_text and not self._only_pairs:
            return None
        for good_key, bad_key in (*MINIMAL_PAIRS, *LOOSE_PAIRS):
            if good_key not in self._keys or bad_key not in self._keys:
                continue
            columns = _PairColumns(self._keys.index(good_key), self._keys.index(bad_key))
            names_are_clear = (good_key, bad_key) in MINIMAL_PAIRS
            if self._only_pairs or names_are_clear or self._first_row_has_text(columns):
                return columns
        return None

    def _position(self, name: str, option: str) -> int:
        """Returns the position of the column that an option names."""
        if column_key(name) not in self._keys:
            raise self._source.error(
                None, f"{option}: there is no column '{name}'. {suggest(name, self.header)}"
            )
        return self._keys.index(column_key(name))

    def _first_row_has_text(self, columns: _PairColumns) -> bool:
        """Tells whether either column starts with several words. The row stays in `rows`."""
        self.rows = filled_rows(self._source, self.rows)
        first_row = next(self.rows, None)
        if first_row is None:
            return False
        self.rows = chain([first_row], self.rows)
        _, cells = first_row
        texts = [cell_text(cells[position]) for position in columns if position < len(cells)]
        return any(" " in text and any(map(str.isalpha, text)) for text in texts)

    def _rewrite_header(self, others: list[int]) -> None:
        """Makes the header that of the new rows: text, label, the pair's id, and the others."""
        source = self._source
        clashing_keys = ["label", *USUAL_NAMES["text"], *USUAL_NAMES["word"]]
        has_documents = any(self._keys[position] in USUAL_NAMES["document"] for position in others)
        if source.options.document_column == NO_DOCUMENTS:
            # No column groups the pairs then, but the two sentences of each still stay together.
            source.options = source.options.model_copy(update={"document_column": None})
            clashing_keys += USUAL_NAMES["document"]
            has_documents = False

        header = ["text", "label", "pair_id" if has_documents else "document"]
        self.names_in_file = dict.fromkeys(header)
        self.groups_by_pair = not has_documents
        for position in others:
            key = self._keys[position]
            name = f"pair_{key}" if key in clashing_keys else self.header[position]
            header.append(name)
            self.names_in_file[name] = self.header[position]
        self.header = header

    def _split_rows(
        self, rows: Iterable[Row], columns: _PairColumns, others: list[int]
    ) -> Iterator[Row]:
        """Yields a row for the good sentence of each pair, and then one for the bad."""
        keys = self._keys
        # BLiMP's paradigm and number identify a pair. Without them, its good sentence does.
        id_positions = [columns.good]
        if "uid" in keys and "pairid" in keys:
            id_positions = [keys.index("uid"), keys.index("pairid")]
        paradigm_position = _first_position(keys, _PARADIGM_KEYS)
        number_position = _first_position(keys, _NUMBER_KEYS)
        phenomenon_position = _first_position(keys, _PHENOMENON_KEYS)

        pair_counts: Counter[str] = Counter()
        for line, cells in filled_rows(self._source, rows):
            repeats_header = list(map(column_key, cells)) == keys
            if repeats_header:
                continue
            cells = cells + [""] * (len(keys) - len(cells))
            for label, position in ((GOOD, columns.good), (BAD, columns.bad)):
                if not cell_text(cells[position]):
                    raise self._source.error(line, f"the pair's {label} sentence is empty.")

            paradigm = _text_at(cells, paradigm_position) or self._source.stem
            number = _text_at(cells, number_position) or str(pair_counts[paradigm])
            phenomenon = _text_at(cells, phenomenon_position)
            pair = (paradigm, number, phenomenon)
            pair_counts[paradigm] += 1
            self.pairs.extend((pair, pair))

            pair_id = ":".join(cell_text(cells[position]) for position in id_positions)
            # Cells beyond the header are passed on, so that the row is refused as any other is.
            other_cells = [cells[position] for position in others] + cells[len(keys) :]
            yield line, [cells[columns.good], GOOD, pair_id, *other_cells]
            yield line, [cells[columns.bad], BAD, pair_id, *other_cells]


def _first_position(keys: list[str], wanted_keys: Sequence[str]) -> int | None:
    """Returns the position of the first of `wanted_keys` that the table has."""
    for key in wanted_keys:
        if key in keys:
            return keys.index(key)
    return None


def _text_at(cells: list[Any], position: int | None) -> str:
    return "" if position is None else cell_text(cells[position])


def select_pairs(sentences: Iterable[Sentence], options: ReadOptions) -> Iterator[Sentence]:
    """Yields the sentences of the chosen `paradigms`, and of each only the first `max_pairs`.

    Raises:
        InputError: If the corpus holds no minimal pairs, or lacks one of the paradigms.
    """
    sentence_counts: Counter[str] = Counter()
    for sentence in sentences:
        if not sentence.pair:
            raise InputError(NO_PAIRS)
        paradigm, _, _ = sentence.pair
        sentence_counts[paradigm] += 1
        if options.max_pairs and sentence_counts[paradigm] > 2 * options.max_pairs:
            continue
        if paradigm in options.paradigms or "all" in options.paradigms:
            yield sentence
    for name in options.paradigms:
        if name != "all" and name not in sentence_counts:
            raise InputError(f"paradigms: there is no '{name}'. {suggest(name, sentence_counts)}")
