"""CoNLL-U treebanks, and CoNLL-U Plus with whatever columns it declares.

The `conllu` package parses the fields. Lines are split here, since its own reader gives no
line numbers and splits forms on runs of spaces.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from conllu.exceptions import ParseException
from conllu.parser import parse_dict_value, parse_id_value, parse_nullable_value, parse_pair_value

from pipeline.corpora import limits
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence, Span

SUFFIXES = (".conllu", ".conllup", ".cupt", ".conll", ".txt", ".tsv")
FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")
_Row = tuple[int, list[str]]


class Documents:
    """Follows the `# newdoc` comments. A document without an id gets a number."""

    def __init__(self, source: SourceFile) -> None:
        self.current: str | None = None
        self._stem, self._count = source.stem, 0

    def start(self, name: str | None = None) -> None:
        self._count += 1
        self.current = name or f"{self._stem}:{self._count}"

    def follow(self, comment: str) -> None:
        key, value = parse_pair_value(comment[1:])
        if re.match(r"newdoc\b", key):
            self.start(value if key.split() == ["newdoc", "id"] else None)


def recognises(name: str, head: list[str]) -> bool:
    return name.endswith(SUFFIXES[:4]) or has_treebank_columns(head)


def has_treebank_columns(head: list[str]) -> bool:
    """Also where spaces have replaced the tabs, which is an error to name and not prose."""
    first = next((line for line in head if not line.startswith("#")), "")
    return bool(
        any(_DECLARATION.match(line.strip()) for line in head)
        or re.match(r"1(-\d+)?(\t[^\t]+){9}", first)
        or re.fullmatch(r"1(-\d+)?( +\S+){5} +(\d+|_) +\S+ +(_|\d\S*:\S+) +(_|\S+=\S+) *", first)
    )


def read(source: SourceFile, fields: Sequence[str] = FIELDS) -> Iterator[Sentence]:
    rows: list[_Row] = []
    documents = Documents(source)
    for number, line in source.lines():
        line = line.strip()
        # Where the form comes first, it may start with `#`.
        if line and (not line.startswith("#") or (fields[0] != "id" and "\t" in line)):
            rows.append((number, [cell.strip() for cell in line.split("\t")]))
            if len(rows) > limits.MAX_SENTENCE_LINES:
                raise source.long_sentence(rows[0][0])
        elif declared := _DECLARATION.match(line):
            fields = tuple(declared[1].casefold().split())
            if "form" not in fields or len(set(fields)) < len(fields):
                raise source.error(number, "`global.columns` must name FORM, and no column twice.")
        elif line:
            documents.follow(line)
        elif rows:
            yield _sentence(source, rows, fields, documents.current)
            rows = []
    if rows:
        yield _sentence(source, rows, fields, documents.current)


def _sentence(
    source: SourceFile, rows: list[_Row], fields: Sequence[str], document: str | None
) -> Sentence:
    words: list[_Row] = []
    ranges: dict[int, tuple[int, int, list[str]]] = {}
    order = (*FIELDS, *(name for name in fields if name not in FIELDS))
    for number, cells in rows:
        if len(cells) != len(fields):
            raise source.error(
                number, f"expected {len(fields)} tab-separated fields, found {len(cells)}."
            )
        if fields != order:
            given = {"id": str(len(words) + 1)} | dict(zip(fields, cells, strict=True))
            cells = [given.get(name, "_") for name in order]
        identifier = _identifier(cells[0])
        start, joint, last = identifier if isinstance(identifier, tuple) else (identifier, "", 0)
        if joint == ".":
            continue
        if start != len(words) + 1:
            raise source.error(
                number, f"expected word number {len(words) + 1}, found '{cells[0]}'."
            )
        if not cells[1]:
            raise source.error(number, "the word's form is empty.")
        if joint == "-":
            ranges[len(words)] = (number, last, cells)
        else:
            words.append((number, cells))
    for first, (number, end, _) in ranges.items():
        if not first < end <= len(words):
            raise source.error(number, "the range does not fit the sentence's words.")
    if not words:
        raise source.error(rows[0][0], "the sentence has no words.")

    forms = [cells[1] for _, cells in words]
    text = ""
    spans: list[Span] = []
    fused: list[int] = []
    while (first := len(spans)) < len(words):
        _, end, cells = ranges.get(first, (0, first + 1, words[first][1]))
        spans += _spans_in_token(cells[1], forms[first:end], len(text))
        fused += range(first + 1, end)
        text += cells[1] + (" " if _space_after(cells[9]) else "")
    columns = {
        name: [parse_nullable_value(cells[at]) for _, cells in words]
        for at, name in enumerate(order)
        if name in TREEBANK_COLUMNS or name not in FIELDS
    }
    return Sentence(
        text.rstrip(" "),
        forms,
        spans,
        document=document,
        columns={name: values for name, values in columns.items() if any(values)},
        heads=_heads(source, words),
        fused=fused,
    )


@lru_cache(maxsize=4096)
def _identifier(cell: str) -> int | tuple[int, str, int] | None:
    """A word's number, a range or an empty node, or None. Zeros may pad the numbers."""
    try:
        return parse_id_value(re.sub(r"\b0+(?=[0-9])", "", cell))
    except (ParseException, ValueError):
        return None


@lru_cache(maxsize=4096)
def _space_after(misc: str) -> bool:
    return (parse_dict_value(misc) or {}).get("SpaceAfter") != "No"


def _spans_in_token(token: str, forms: list[str], start: int) -> list[Span]:
    if "".join(forms) != token:
        return [(start, start + len(token))] * len(forms)
    spans = []
    for form in forms:
        spans.append((start, start := start + len(form)))
    return spans


def _heads(source: SourceFile, words: list[_Row]) -> list[int] | None:
    if all(cells[6] == "_" for _, cells in words):
        return None
    heads = []
    for number, cells in words:
        head = _identifier(cells[6])
        if not isinstance(head, int) or head > len(words):
            raise source.error(number, f"the head '{cells[6]}' is not a word of this sentence.")
        heads.append(head)
    if heads.count(0) != 1:
        raise source.error(words[0][0], f"the sentence has {heads.count(0)} roots, not one.")
    rooted = {0}
    for word in range(1, len(heads) + 1):
        path = set()
        while word not in rooted:
            if word in path:
                raise source.error(words[word - 1][0], "the heads form a cycle.")
            path.add(word)
            word = heads[word - 1]
        rooted |= path
    return heads
