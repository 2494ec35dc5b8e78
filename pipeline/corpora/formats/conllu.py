"""CoNLL-U treebanks.

Parsed here rather than by the `conllu` package, which gives no line numbers and splits
forms on runs of spaces. The tests compare the two on real treebanks.
"""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence, Span

SUFFIXES = (".conllu", ".conll", ".txt", ".tsv")
_COLUMNS = {"lemma": 2, "upos": 3, "xpos": 4, "feats": 5, "deprel": 7, "misc": 9}
_ID = re.compile(r"([0-9]{1,6})(?:([-.])([0-9]{1,6}))?")
_Row = tuple[int, list[str]]


def recognises(name: str, head: list[str]) -> bool:
    first = next((line for line in head if not line.startswith("#")), "")
    return name.endswith((".conllu", ".conll")) or bool(re.match(r"1(-\d+)?(\t[^\t]+){9}", first))


def read(source: SourceFile) -> Iterator[Sentence]:
    rows: list[_Row] = []
    document, documents = None, 0
    for number, line in source.lines():
        line = line.strip()
        if line and not line.startswith("#"):
            rows.append((number, [cell.strip() for cell in line.split("\t")]))
            continue
        if rows and not line:
            yield _sentence(source, rows, document)
            rows = []
        if start := re.match(r"#\s*newdoc\b(?:\s+id\s*=\s*(.*))?", line):
            documents += 1
            document = start.group(1) or f"{source.path.stem}:{documents}"
    if rows:
        yield _sentence(source, rows, document)


def _sentence(source: SourceFile, rows: list[_Row], document: str | None) -> Sentence:
    words: list[_Row] = []
    ranges: dict[int, tuple[int, int, list[str]]] = {}
    for number, cells in rows:
        if len(cells) != 10:
            raise source.error(number, f"expected 10 tab-separated fields, found {len(cells)}.")
        identifier = _ID.fullmatch(cells[0])
        if identifier and identifier[2] == ".":
            continue
        if not identifier or int(identifier[1]) != len(words) + 1:
            raise source.error(
                number, f"expected word number {len(words) + 1}, found '{cells[0]}'."
            )
        if not cells[1]:
            raise source.error(number, "the word's form is empty.")
        if identifier[2]:
            ranges[len(words)] = (number, int(identifier[3]), cells)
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
        text += cells[1] + ("" if "SpaceAfter=No" in cells[9] else " ")
    columns = {
        name: [None if cells[at] == "_" else cells[at] for _, cells in words]
        for name, at in _COLUMNS.items()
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
        if not re.fullmatch(r"[0-9]{1,6}", cells[6]) or int(cells[6]) > len(words):
            raise source.error(number, f"the head '{cells[6]}' is not a word of this sentence.")
        heads.append(int(cells[6]))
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
