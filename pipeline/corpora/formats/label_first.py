"""A label and then its text on each line: bare, or as fastText's `__label__NAME`."""

import re
from collections import Counter
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.head import Head
from pipeline.corpora.label_column import LabelColumn
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".txt", ".ft")
_MARKED = re.compile(r"(?<!\S)__label__([^\s,]+)(?:\s?,)?\s*")
# Whole numbers, the usual classes, and TREC's `NUM:date`.
_BARE = re.compile(
    r"[-+]?\d{1,3}(\.0)?|[A-Z]+:[a-z]+"
    r"|(?i:pos(itive)?|neg(ative)?|neu(tral)?|spam|ham|true|false|(sub|ob)j(ective)?)"
)
_MOST_CLASSES = 200
_LINES_A_CLASS = 2


def recognises(name: str, head: Head) -> bool:
    options = head.source.options
    if options.text_column or options.word_column or options.delimiter or not options.header:
        return False
    if _MARKED.match(head[0].lstrip()) or all(map(_MARKED.search, head)):
        return True
    if head.tabbed_header():
        return False
    # The whole file, which may be sorted by its labels.
    labels: Counter[str] = Counter()
    usual = capitals = rising = 0
    previous = ""
    for _, line in head.source.lines():
        if not line.strip():
            continue
        label, text = _label_and_text(line)
        labels[label] += 1
        if not text or "\t" in text or len(labels) > _MOST_CLASSES:
            return False
        usual += _BARE.fullmatch(label) is not None
        # Prose does not open in lower case and go on with a capital.
        capitals += label.islower() and label.isidentifier() and text[0].isupper()
        rising += _follows(previous, label)
        previous = label
    lines = labels.total()
    if not 1 < len(labels) <= lines / _LINES_A_CLASS:
        return False
    # Line numbers that start again in each story, as bAbI's do.
    numbered = "0" not in labels and len(labels) > 5 and rising > 0.7 * lines
    return (usual == lines and not numbered) or capitals > 0.9 * lines


def read(source: SourceFile) -> Iterator[Sentence]:
    column = LabelColumn(source, "label", ())
    marked: bool | None = None
    for number, line in source.lines():
        if not line.strip():
            continue
        found = _MARKED.findall(line)
        if marked is None:
            marked = bool(found)
            if not marked and source.options.format == "auto":
                source.doubt(
                    "The first word of each line is read as its label. `format: text` keeps it in "
                    "the sentence."
                )
        if marked and len(found) != 1:
            raise source.error(number, f"the line has {len(found)} labels, and needs one.")
        label, text = (found[0], _MARKED.sub("", line).strip()) if marked else _label_and_text(line)
        if not text:
            raise source.error(number, "the line has a label and no text.")
        wanted = source.options.label_columns != ()
        labels = {"label": value} if wanted and (value := column.value(number, label)) else {}
        yield Sentence.from_text(text, labels=labels)


def _label_and_text(line: str) -> tuple[str, str]:
    label, *text = line.split(maxsplit=1)
    return label, "".join(text).strip()


def _follows(previous: str, label: str) -> bool:
    numbers = all(value.isdecimal() and len(value) < 4 for value in (previous, label))
    return numbers and int(label) == int(previous) + 1
