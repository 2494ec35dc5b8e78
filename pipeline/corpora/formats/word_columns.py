"""A word a line with its tags, and blank lines between sentences, as in CoNLL-2003."""

import re
from collections.abc import Iterator
from itertools import islice

from pipeline.corpora import limits
from pipeline.corpora.cells import Row
from pipeline.corpora.column_names import column_key, groups_words, is_usual_name
from pipeline.corpora.decoding import Guess, SourceFile
from pipeline.corpora.formats.conllu import Documents, has_treebank_columns
from pipeline.corpora.formats.head import Head
from pipeline.corpora.formats.word_layout import (
    DOCUMENT_START,
    Layout,
    is_row,
    is_span_tag,
    separation,
    split_cells,
)
from pipeline.corpora.label_column import LabelColumn
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import NUMBERED

_OWN_SUFFIXES = (".iob2", ".iob", ".bio", ".bioes", ".bmes")
SUFFIXES = (*_OWN_SUFFIXES, ".conll", ".conllu", ".txt", ".tsv", ".tab", ".csv")
TAGS = "tags"
_TAG_LIKE = re.compile(r"[A-Z]([A-Z$][\w$+|=:-]*)?|[-+]?\d*\.?\d+")
_SAMPLE_LINES = 1000
_LONG_SENTENCE = 500


def recognises(name: str, head: Head) -> bool:
    options = head.source.options
    if options.text_column or options.sentence_column or options.delimiter:
        return False
    if name.endswith(_OWN_SUFFIXES) or head[0].lstrip().startswith(DOCUMENT_START):
        return True
    lines = list(filter(is_row, head))
    if not lines or has_treebank_columns(head):
        return False
    tabs, width = separation(lines)
    rows = [cells for line in lines if len(cells := split_cells(line, tabs)) == width]
    if width < 2 or len(rows) <= len(lines) / 2 or head[0].lstrip().startswith(("{", '["')):
        return False
    if any(sum(" " in cell for cell in cells) > len(rows) / 4 for cells in zip(*rows, strict=True)):
        return False
    if _is_table(head, rows):
        return False
    layout = Layout.of(lines, tabs, width)
    sentences = sum(any(map(is_row, block)) for block in head.blocks)
    if layout.header and (groups_words(layout.header) or sentences == 1):
        return False
    if layout.span_columns or name.endswith(".conll"):
        return True
    if name.endswith(".conllu") or not 1 < sentences < len(lines) or len(rows) < 0.9 * len(lines):
        return False
    if len({cells[layout.word] for cells in rows}) < 3:  # The bullets of a list.
        return False
    # Made-up sentences may all have as many words, so between spaces the tags must look like tags.
    words, *others = (
        sum(_TAG_LIKE.fullmatch(cell) is not None for cell in cells) > len(rows) / 2
        and len(set(cells)) > 1
        for cells in list(zip(*rows, strict=True))[layout.word :]
    )
    return tabs or (any(others[-2:]) and not words and width <= 6)


def _is_table(head: Head, rows: list[list[str]]) -> bool:
    """With spaces after its commas, or with a header, maybe under a title, that has an id."""
    if sum(cells[0].endswith((",", ";", "|")) or cells[1] == "|" for cells in rows) > len(rows) / 2:
        return True
    header = head.tabbed_header()
    names = {column_key(cell) for cell in header if is_usual_name(cell)}
    return groups_words(header) and len(names) > 1 and not any(map(is_span_tag, header))


def read(source: SourceFile) -> Iterator[Sentence]:
    sample = list(islice((line for _, line in source.lines() if is_row(line)), _SAMPLE_LINES))
    if not sample:
        return
    layout = Layout.of(_lines(source), *separation(sample))
    word, kept = _choose(source, layout)
    marking = [at for at in kept.values() if at in layout.span_columns]
    labels = {name: LabelColumn(source, name, layout.values[at]) for name, at in kept.items()}
    stray: tuple[int, str] | None = None
    longest = (0, 0)
    for rows, document in _blocks(source, layout):
        if not source.options.word_column:
            _check_first_column(source, layout, rows)
        for line, cells in rows:
            if not cells[word]:
                raise source.error(line, "the word is empty.")
            for at in marking:
                if not stray and cells[at] and not is_span_tag(cells[at]):
                    stray = (line, cells[at])
        longest = max(longest, (len(rows), rows[0][0]))
        columns = {
            name: [labels[name].value(line, cells[at]) for line, cells in rows]
            for name, at in kept.items()
        }
        words = [cells[word] for _, cells in rows]
        yield Sentence.from_words(words, columns=columns, document=document)
    if stray:
        source.doubt(
            f"{source.name}, line {stray[0]}: {stray[1]!r} is no BIO tag, though most are. "
            "Until it is mended, the tags are classes of words and mark no spans."
        )
    if longest[0] > _LONG_SENTENCE:
        source.doubt(
            f"{source.name}, line {longest[1]}: a sentence of {longest[0]:,} words starts "
            "here. Only a blank line ends a sentence."
        )


def _choose(source: SourceFile, layout: Layout) -> tuple[int, dict[str, int]]:
    """The words' column, and those that are kept, by name."""
    options = source.options

    def numbered(name: str, param: str) -> int:
        name = name.removeprefix(NUMBERED)
        if name not in map(str, range(layout.width)):
            raise source.error(
                None, f"`{param}`: '{name}' is none of the columns 0 to {layout.width - 1}."
            )
        return int(name)

    word = numbered(options.word_column, "word_column") if options.word_column else layout.word
    if word >= layout.width:
        raise source.error(None, "its one column holds no words. See `format`.")
    covariates = {name: numbered(name, "covariate_columns") for name in options.covariate_columns}
    rest = [
        at
        for at in range(layout.numbered, layout.width)
        if at != word and at not in covariates.values()
    ]
    guessed = options.label_columns in (None, (TAGS,))
    if guessed:
        chosen = ([at for at in rest if at in layout.span_columns] or rest)[-1:]
    else:
        chosen = [numbered(name, "label_columns") for name in options.label_columns or ()]
    kept = {TAGS if len(chosen) == 1 else f"{TAGS}_{at}": at for at in chosen}

    def shown(at: int) -> str:
        return f"{at} ({', '.join(value for value, _ in layout.values[at].most_common(3))})"

    roles = [f"words: {word}", *(f"{name}: {at}" for name, at in kept.items())]
    note = f"Columns, counted from 0, read as {'; '.join(roles)}."
    if others := [at for at in rest if at not in chosen]:
        note += f" Not used: {', '.join(map(shown, others))}. See `label_columns`."
    unsure = guessed and others and not set(chosen) & set(layout.span_columns)
    source.notes.append(Guess(note) if unsure else note)
    if layout.header:
        source.doubt(f"The first line, {' '.join(layout.header)!r}, is taken for a header.")
    return word, kept | covariates


def _lines(source: SourceFile) -> Iterator[str]:
    """For the first pass over the file, so that a sentence without an end is refused early."""
    last_break = 0
    for number, line in source.lines():
        if not line.strip() or DOCUMENT_START in line:
            last_break = number
        elif number - last_break > limits.MAX_SENTENCE_LINES:
            raise source.long_sentence(last_break + 1)
        yield line


def _blocks(source: SourceFile, layout: Layout) -> Iterator[tuple[list[Row], str | None]]:
    rows: list[Row] = []
    documents, header = Documents(source), layout.header
    for number, line in source.lines():
        starts_document = line.lstrip().startswith(DOCUMENT_START)
        if starts_document or not line.strip():
            if rows:
                yield rows, documents.current
            rows = []
            if starts_document:
                documents.start()
        elif layout.is_comment(line, bool(rows)):
            documents.follow(line.strip())
        elif (cells := split_cells(line, layout.tabs)) == header:
            header = None
        else:
            if line.rstrip(" ").endswith("\t") and line.count("\t") >= layout.width - 1:
                cells += [""] * (layout.width - len(cells))
            if len(cells) != layout.width:
                raise source.error(
                    number, f"most lines have {layout.width} columns, but this has {len(cells)}."
                )
            rows.append((number, cells))
    if rows:
        yield rows, documents.current


def _check_first_column(source: SourceFile, layout: Layout, rows: list[Row]) -> None:
    """It may hold the id of a sentence or a document, which must not pass for words."""
    advice = "If another column holds the words, set `word_column` to its number, from 0."
    if layout.numbered:
        start = rows[0][1][0]
        for expected, (line, cells) in enumerate(rows, int(start) if start.isdecimal() else 1):
            if not cells[0].isdecimal() or int(cells[0]) != expected:
                raise source.error(
                    line,
                    f"expected word number {expected}, found '{cells[0]}'. Is a blank line "
                    f"missing? {advice}",
                )
    words = {cells[layout.word] for _, cells in rows}
    if len(rows) > 3 and len(words) == 1 and layout.width > layout.word + 2:
        (word,) = words
        if any(map(str.isdigit, word)) or len(layout.values[layout.word]) == 1:
            raise source.error(rows[0][0], f"every word of this sentence is '{word}'. {advice}")
