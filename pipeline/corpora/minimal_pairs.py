"""Tables with a good and a bad sentence in each row, as in BLiMP (Warstadt et al. 2020)."""

from collections.abc import Iterable, Iterator

from pipeline.corpora.cells import Row, cell_text
from pipeline.corpora.column_names import MINIMAL_PAIRS, USUAL, column_key, names_words_or_text
from pipeline.corpora.decoding import SourceFile


def unpaired(
    source: SourceFile, header: list[str], rows: Iterable[Row]
) -> tuple[list[str], Iterable[Row]]:
    """A row for each sentence, with its pair as the document. Any other table is unchanged."""
    options, keys = source.options, list(map(column_key, header))
    pair = next((names for names in MINIMAL_PAIRS if set(names) <= set(keys)), None)
    if not pair or options.text_column or options.word_column or names_words_or_text(header):
        return header, rows
    good, bad = map(keys.index, pair)
    ids = [keys.index(key) for key in ("uid", "pairid") if key in keys]
    naming = ids if len(ids) == 2 else [good]
    others = [at for at in range(len(header)) if at not in (good, bad)]
    grouped = any(key in USUAL["document"] for key in keys)
    source.note(f"Each row is a minimal pair: {header[good]} is good, and {header[bad]} is bad.")

    def halves() -> Iterator[Row]:
        for line, cells in rows:
            if not any(map(cell_text, cells)) or list(map(column_key, cells)) == keys:
                continue
            cells = cells + [""] * (len(header) - len(cells))
            name = ":".join(cell_text(cells[at]) for at in naming)
            rest = [*(cells[at] for at in others), *cells[len(header) :]]
            yield line, [cells[good], "good", name, *rest]
            yield line, [cells[bad], "bad", name, *rest]

    names = [f"pair_{keys[at]}" if keys[at] == "label" else header[at] for at in others]
    return ["text", "label", "pair_id" if grouped else "document", *names], halves()
