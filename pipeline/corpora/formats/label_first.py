"""Files in which each line has a label and then its text.

The label is marked as fastText marks it, `__label__NAME`, or it is simply the first word. In the
second case only the file as a whole shows that its first words are labels and not prose.
"""

import re
from collections import Counter
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.head import Head
from pipeline.corpora.label_column import LabelColumn
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".txt", ".ft")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)(?:\s?,)?\s*")
# This matches whole numbers, labels like TREC's `NUM:date`, and the usual names of classes.
_USUAL_LABEL = re.compile(
    r"[-+]?\d{1,3}(\.0)?|[A-Z]+:[a-z]+"
    r"|(?i:pos(itive)?|neg(ative)?|neu(tral)?|spam|ham|true|false|(sub|ob)j(ective)?)"
)
_MAX_CLASSES = 200
_MIN_LINES_PER_CLASS = 2


def recognises(name: str, head: Head) -> bool:
    """Accept a file with fastText's labels, or one whose first words are clearly labels."""
    options = head.source.options
    if options.text_column or options.word_column or options.delimiter or not options.header:
        return False
    if _FASTTEXT_LABEL.match(head[0].lstrip()) or all(map(_FASTTEXT_LABEL.search, head)):
        return True
    if head.tabbed_header():
        return False
    return _first_words_are_labels(head.source)


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield a sentence for each line. The first line decides how all labels are marked."""
    label_column = LabelColumn(source, "label", ())
    wants_labels = source.options.label_columns != ()
    is_fasttext: bool | None = None
    for number, line in source.lines():
        if not line.strip():
            continue
        marked_labels = _FASTTEXT_LABEL.findall(line)
        if is_fasttext is None:
            is_fasttext = bool(marked_labels)
            if not is_fasttext and source.options.format == "auto":
                source.doubt(
                    "The first word of each line is read as its label. `format: text` keeps it in "
                    "the sentence."
                )

        if not is_fasttext:
            label, text = _split_first_word(line)
        elif len(marked_labels) == 1:
            label = marked_labels[0]
            text = _FASTTEXT_LABEL.sub("", line).strip()
        else:
            raise source.error(number, f"the line has {len(marked_labels)} labels, and needs one.")
        if not text:
            raise source.error(number, "the line has a label and no text.")
        value = label_column.value(number, label) if wants_labels else None
        yield Sentence.from_text(text, labels={"label": value} if value else {})


def _first_words_are_labels(source: SourceFile) -> bool:
    """Judge the first words of all lines. The top is not enough, since a file may be sorted."""
    label_counts: Counter[str] = Counter()
    usual_labels = 0
    labels_before_capitals = 0
    successive_numbers = 0
    previous_label = ""
    for _, line in source.lines():
        if not line.strip():
            continue
        label, text = _split_first_word(line)
        label_counts[label] += 1
        if not text or "\t" in text or len(label_counts) > _MAX_CLASSES:
            return False
        if _USUAL_LABEL.fullmatch(label):
            usual_labels += 1
        # Prose does not open in lower case and go on with a capital.
        if label.islower() and label.isidentifier() and text[0].isupper():
            labels_before_capitals += 1
        if _is_next_number(previous_label, label):
            successive_numbers += 1
        previous_label = label

    line_count = label_counts.total()
    class_count = len(label_counts)
    if not 1 < class_count <= line_count / _MIN_LINES_PER_CLASS:
        return False
    if labels_before_capitals > 0.9 * line_count:
        return True
    # Line numbers recur like classes if they start again in each story, as bAbI's do.
    are_line_numbers = (
        "0" not in label_counts and class_count > 5 and successive_numbers > 0.7 * line_count
    )
    return usual_labels == line_count and not are_line_numbers


def _split_first_word(line: str) -> tuple[str, str]:
    """Return a line's first word and the rest of it, which may be empty."""
    first_word, *rest = line.split(maxsplit=1)
    return first_word, "".join(rest).strip()


def _is_next_number(previous: str, label: str) -> bool:
    """Tell whether both labels are small whole numbers, and the second is the first plus one."""
    are_small_numbers = all(value.isdecimal() and len(value) < 4 for value in (previous, label))
    return are_small_numbers and int(label) == int(previous) + 1
