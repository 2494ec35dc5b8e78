"""Tables with a good and a bad sentence in each row, as in BLiMP (Warstadt et al. 2020)."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from pipeline.corpora.cells import Row, cell_text
from pipeline.corpora.column_names import (
    LOOSE_PAIRS,
    MINIMAL_PAIRS,
    USUAL,
    column_key,
    names_words_or_text,
)
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.header import filled_rows
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import NO_DOCUMENTS, ReadOptions
from pipeline.errors import InputError, suggest

GOOD, BAD = "good", "bad"
NO_PAIRS = (
    "The source is not a table of minimal pairs. Call its columns sentence_good and "
    "sentence_bad, or name them with `good_column` and `bad_column`."
)
_PARADIGM = ("uid", "paradigm")
_NUMBER = ("pairid", "pair_id", "pair", "id")
_PHENOMENON = ("linguistics_term", "phenomenon")


class PairOptions(ReadOptions):
    """For a source that must hold pairs, and of which nothing else is wanted."""


class PairedRows:
    """A row for each sentence, with its pair as the document. Any other table is unchanged."""

    def __init__(self, source: SourceFile, header: list[str], rows: Iterable[Row]) -> None:
        self.source, self.header, self.rows = source, header, rows
        self.pairs: deque[tuple[str, str, str]] = deque()
        """For each of `rows` that has been read, its paradigm, number and phenomenon."""
        self.file_names: dict[str, str | None] = {}
        """For pairs, what the file calls each column of `header`. It lacks those with None."""
        self._keys = keys = list(map(column_key, header))
        self._is_sure = isinstance(source.options, PairOptions)
        if not (columns := self._columns()):
            if self._is_sure:
                raise source.error(None, NO_PAIRS)
            return
        good, bad = columns
        source.note(
            f"Each row is a minimal pair: {header[good]} is good, and {header[bad]} is bad."
        )
        others = [at for at in range(len(header)) if at not in columns]
        others = [] if self._is_sure else [at for at in others if keys[at]]
        taken = ("label", *USUAL["text"], *USUAL["word"])
        grouped = any(keys[at] in USUAL["document"] for at in others)
        if source.options.document_column == NO_DOCUMENTS:
            # No column groups the pairs then, but the halves of each still stay together.
            source.options = source.options.model_copy(update={"document_column": None})
            taken += USUAL["document"]
            grouped = False
        names = [f"pair_{keys[at]}" if keys[at] in taken else header[at] for at in others]
        self.header = ["text", "label", "pair_id" if grouped else "document", *names]
        self.file_names = dict.fromkeys(self.header[:3])
        self.file_names |= zip(names, (header[at] for at in others), strict=True)
        self.rows = self._halves(self.rows, good, bad, others)

    def _columns(self) -> tuple[int, int] | None:
        options, keys = self.source.options, self._keys
        if options.good_column and options.bad_column:
            return self._named("good_column"), self._named("bad_column")
        has_text = options.text_column or options.word_column or names_words_or_text(self.header)
        if has_text and not self._is_sure:
            return None
        for names in (*MINIMAL_PAIRS, *LOOSE_PAIRS):
            if set(names) <= set(keys):
                good, bad = map(keys.index, names)
                if self._is_sure or names in MINIMAL_PAIRS or self._starts_with_text(good, bad):
                    return good, bad
        return None

    def _named(self, option: str) -> int:
        name = getattr(self.source.options, option)
        if column_key(name) not in self._keys:
            raise self.source.error(
                None, f"{option}: there is no column '{name}'. {suggest(name, self.header)}"
            )
        return self._keys.index(column_key(name))

    def _starts_with_text(self, *columns: int) -> bool:
        rows = filled_rows(self.source, self.rows)
        first = next(rows, None)
        self.rows = chain([first] if first else [], rows)
        cells = [
            cell_text(cell) for at, cell in enumerate(first[1] if first else ()) if at in columns
        ]
        return any(" " in cell and any(map(str.isalpha, cell)) for cell in cells)

    def _halves(self, rows: Iterable[Row], good: int, bad: int, others: list[int]) -> Iterator[Row]:
        keys = self._keys
        ids = [keys.index(key) for key in ("uid", "pairid") if key in keys]
        naming = ids if len(ids) == 2 else [good]
        facts = [_first(keys, names) for names in (_PARADIGM, _NUMBER, _PHENOMENON)]
        counts: Counter[str] = Counter()
        for line, cells in filled_rows(self.source, rows):
            if list(map(column_key, cells)) == keys:
                continue
            cells = cells + [""] * (len(keys) - len(cells))
            for side, at in ((GOOD, good), (BAD, bad)):
                if not cell_text(cells[at]):
                    raise self.source.error(line, f"the pair's {side} sentence is empty.")
            paradigm, number, phenomenon = (
                "" if at is None else cell_text(cells[at]) for at in facts
            )
            paradigm = paradigm or self.source.stem
            self.pairs += [(paradigm, number or str(counts[paradigm]), phenomenon)] * 2
            counts[paradigm] += 1
            name = ":".join(cell_text(cells[at]) for at in naming)
            rest = [*(cells[at] for at in others), *cells[len(keys) :]]
            yield line, [cells[good], GOOD, name, *rest]
            yield line, [cells[bad], BAD, name, *rest]


def _first(keys: list[str], names: Sequence[str]) -> int | None:
    return next((keys.index(name) for name in names if name in keys), None)


def chosen_pairs(sentences: Iterable[Sentence], options: ReadOptions) -> Iterator[Sentence]:
    """Those of `paradigms`, and of each paradigm the first `max_pairs`."""
    counts: Counter[str] = Counter()
    for sentence in sentences:
        if not sentence.pair:
            raise InputError(NO_PAIRS)
        paradigm = sentence.pair[0]
        counts[paradigm] += 1
        is_early = not options.max_pairs or counts[paradigm] <= 2 * options.max_pairs
        if is_early and {paradigm, "all"} & {*options.paradigms}:
            yield sentence
    for name in options.paradigms:
        if name not in (*counts, "all"):
            raise InputError(f"paradigms: there is no '{name}'. {suggest(name, counts)}")
