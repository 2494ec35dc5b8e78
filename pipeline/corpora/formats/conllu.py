"""CoNLL-U treebanks, and CoNLL-U Plus with whatever columns it declares.

Each word has a line of tab-separated fields, and a blank line ends a sentence. A line with an id
such as `3-4` is a multiword token: it gives the written form of words 3 and 4. A line with an id
such as `3.1` is an empty node, and is skipped.

The `conllu` package parses the fields. The lines are split here, because the package's reader
gives no line numbers, and splits a form that contains several spaces in a row.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from conllu.exceptions import ParseException
from conllu.parser import parse_dict_value, parse_id_value, parse_nullable_value, parse_pair_value

from pipeline.corpora import limits
from pipeline.corpora.cells import Row
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence, Span

_TREEBANK_SUFFIXES = (".conllu", ".conllup", ".cupt", ".conll")
SUFFIXES = (*_TREEBANK_SUFFIXES, ".txt", ".tsv")
FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_ID = FIELDS.index("id")
_FORM = FIELDS.index("form")
_HEAD = FIELDS.index("head")
_MISC = FIELDS.index("misc")

_COLUMN_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")
_FIRST_WORD_WITH_TABS = re.compile(r"1(-\d+)?(\t[^\t]+){9}")
_FIRST_WORD_WITH_SPACES = re.compile(
    r"1(-\d+)?( +\S+){5} +(\d+|_) +\S+ +(_|\d\S*:\S+) +(_|\S+=\S+) *"
)


class DocumentTracker:
    """A tracker knows which document the lines being read belong to.

    Attributes:
        current: The document's name, or None until the file starts one.
    """

    def __init__(self, source: SourceFile) -> None:
        self.current: str | None = None
        self._file_stem = source.stem
        self._count = 0

    def start(self, name: str | None = None) -> None:
        """Start a document. One without a name is named after the file and its number."""
        self._count += 1
        self.current = name or f"{self._file_stem}:{self._count}"

    def read_comment(self, comment: str) -> None:
        """Start a document if the comment is `# newdoc` or `# newdoc id = NAME`."""
        key, value = parse_pair_value(comment[1:])
        if re.match(r"newdoc\b", key):
            self.start(value if key.split() == ["newdoc", "id"] else None)


class _MultiwordToken(NamedTuple):
    """A multiword token stands for several words, as French `du` does for `de le`."""

    line_number: int
    end: int
    """The index after its last word, where words count from 0."""
    cells: list[str]


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file with a treebank's suffix or a treebank's columns."""
    return name.endswith(_TREEBANK_SUFFIXES) or has_treebank_columns(head)


def has_treebank_columns(head: list[str]) -> bool:
    """Tell whether the lines declare their columns, or start with a word of ten fields.

    Fields with spaces between them count too. Such a file should get an error that names the
    missing tabs, and not be read as prose.
    """
    if any(_COLUMN_DECLARATION.match(line.strip()) for line in head):
        return True
    line = first_word_line(head)
    return bool(_FIRST_WORD_WITH_TABS.match(line) or _FIRST_WORD_WITH_SPACES.fullmatch(line))


def first_word_line(head: list[str]) -> str:
    """Return the first line that is not a comment, or an empty string."""
    return next((line for line in head if not line.startswith("#")), "")


def read(source: SourceFile, fields: Sequence[str] = FIELDS) -> Iterator[Sentence]:
    """Yield the sentences of a treebank.

    Args:
        source: The treebank's file.
        fields: The names of its columns. A `# global.columns` comment in the file replaces them.
    """
    rows: list[Row] = []
    documents = DocumentTracker(source)
    for number, line in source.lines():
        line = line.strip()
        if not line:
            if rows:
                yield _build_sentence(source, rows, fields, documents.current)
                rows = []
        # Where the id is not the first field, a word's line may start with `#` too.
        elif not line.startswith("#") or (fields[0] != "id" and "\t" in line):
            rows.append((number, [cell.strip() for cell in line.split("\t")]))
            if len(rows) > limits.MAX_SENTENCE_LINES:
                raise source.long_sentence_error(rows[0][0])
        elif _COLUMN_DECLARATION.match(line):
            fields = _declared_fields(source, number, line)
        else:
            documents.read_comment(line)
    if rows:
        yield _build_sentence(source, rows, fields, documents.current)


def _declared_fields(source: SourceFile, number: int, declaration: str) -> tuple[str, ...]:
    """Return the column names that a `# global.columns` comment lists, in lower case."""
    fields = tuple(declaration.partition("=")[2].casefold().split())
    if "form" not in fields or len(set(fields)) < len(fields):
        raise source.error(number, "`global.columns` must name FORM, and no column twice.")
    return fields


def _build_sentence(
    source: SourceFile, rows: list[Row], fields: Sequence[str], document: str | None
) -> Sentence:
    """Turn the rows of one sentence into its text, its columns and its dependency tree."""
    standard_order = (*FIELDS, *(name for name in fields if name not in FIELDS))
    words, multiword_tokens = _separate_rows(source, rows, fields, standard_order)
    forms = [cells[_FORM] for _, cells in words]

    text = ""
    spans: list[Span] = []
    fused: list[int] = []
    first = 0
    while first < len(words):
        if first in multiword_tokens:
            end = multiword_tokens[first].end
            cells = multiword_tokens[first].cells
        else:
            end = first + 1
            cells = words[first][1]
        spans += _spans_in_token(cells[_FORM], forms[first:end], len(text))
        fused += range(first + 1, end)
        text += cells[_FORM]
        if _has_space_after(cells[_MISC]):
            text += " "
        first = end

    return Sentence(
        text.rstrip(" "),
        forms,
        spans,
        document=document,
        columns=_word_columns(words, standard_order),
        heads=_dependency_heads(source, words),
        fused=fused,
    )


def _separate_rows(
    source: SourceFile, rows: list[Row], fields: Sequence[str], standard_order: Sequence[str]
) -> tuple[list[Row], dict[int, _MultiwordToken]]:
    """Check a sentence's rows, and divide them into words and multiword tokens.

    Args:
        source: The file, which errors name.
        rows: The sentence's lines, without comments.
        fields: The names of the cells, in the file's order.
        standard_order: CoNLL-U's ten fields, and then the file's others.

    Returns:
        The words, and the multiword tokens by the index of their first word. The cells of both are
        in the standard order.
    """
    words: list[Row] = []
    multiword_tokens: dict[int, _MultiwordToken] = {}
    needs_reordering = fields != standard_order
    for number, cells in rows:
        if len(cells) != len(fields):
            raise source.error(
                number, f"expected {len(fields)} tab-separated fields, found {len(cells)}."
            )
        expected_id = len(words) + 1
        if needs_reordering:
            cell_of_field = dict(zip(fields, cells, strict=True))
            cell_of_field.setdefault("id", str(expected_id))
            cells = [cell_of_field.get(name, "_") for name in standard_order]

        parsed_id = _parse_id(cells[_ID])
        first_id: int | None
        last_id = None
        if isinstance(parsed_id, tuple):
            first_id, separator, last_id = parsed_id
            if separator == ".":
                continue
        else:
            first_id = parsed_id
        if first_id != expected_id:
            raise source.error(number, f"expected word number {expected_id}, found '{cells[_ID]}'.")
        if not cells[_FORM]:
            raise source.error(number, "the word's form is empty.")
        if last_id is None:
            words.append((number, cells))
        else:
            multiword_tokens[len(words)] = _MultiwordToken(number, last_id, cells)

    for first, token in multiword_tokens.items():
        if not first < token.end <= len(words):
            raise source.error(token.line_number, "the range does not fit the sentence's words.")
    if not words:
        raise source.error(rows[0][0], "the sentence has no words.")
    return words, multiword_tokens


@lru_cache(maxsize=4096)
def _parse_id(cell: str) -> int | tuple[int, str, int] | None:
    """Parse an id, whose numbers may have leading zeros.

    Returns:
        A word's number, `(3, "-", 4)` for a multiword token, `(3, ".", 1)` for an empty node, or
        None if the cell is none of these.
    """
    try:
        return parse_id_value(re.sub(r"\b0+(?=[0-9])", "", cell))
    except (ParseException, ValueError):
        return None


@lru_cache(maxsize=4096)
def _has_space_after(misc: str) -> bool:
    attributes = parse_dict_value(misc) or {}
    return attributes.get("SpaceAfter") != "No"


def _spans_in_token(token: str, forms: list[str], start: int) -> list[Span]:
    """Locate the words of a token that begins at the character `start` of the text.

    Words that spell the token, as `do` and `n't` spell `don't`, each get their own characters.
    Otherwise, as with `de` and `le` in `du`, each gets the whole token.
    """
    if "".join(forms) != token:
        return [(start, start + len(token))] * len(forms)
    spans = []
    for form in forms:
        end = start + len(form)
        spans.append((start, end))
        start = end
    return spans


def _word_columns(words: list[Row], fields: Sequence[str]) -> dict[str, list[str | None]]:
    """Collect the fields that can label a word, and leave out those that are empty throughout."""
    columns = {}
    for index, name in enumerate(fields):
        if name in TREEBANK_COLUMNS or name not in FIELDS:
            values = [parse_nullable_value(cells[index]) for _, cells in words]
            if any(values):
                columns[name] = values
    return columns


def _dependency_heads(source: SourceFile, words: list[Row]) -> list[int] | None:
    """Return each word's head, counted from 1 with 0 for the root, or None if none is given.

    Raises:
        InputError: If the heads do not form one tree.
    """
    if all(cells[_HEAD] == "_" for _, cells in words):
        return None
    heads = []
    for number, cells in words:
        head = _parse_id(cells[_HEAD])
        if not isinstance(head, int) or head > len(words):
            raise source.error(number, f"the head '{cells[_HEAD]}' is not a word of this sentence.")
        heads.append(head)
    if heads.count(0) != 1:
        raise source.error(words[0][0], f"the sentence has {heads.count(0)} roots, not one.")
    word_in_cycle = _find_cycle(heads)
    if word_in_cycle is not None:
        raise source.error(words[word_in_cycle - 1][0], "the heads form a cycle.")
    return heads


def _find_cycle(heads: list[int]) -> int | None:
    """Return a word on a cycle of heads, counted from 1, or None if all words reach the root."""
    reaches_root = {0}
    for word in range(1, len(heads) + 1):
        path = set()
        while word not in reaches_root:
            if word in path:
                return word
            path.add(word)
            word = heads[word - 1]
        reaches_root |= path
    return None
