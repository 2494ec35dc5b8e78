"""Plain text, one sentence a line."""

from collections.abc import Iterator

from pipeline.corpora.cells import holds_numbers
from pipeline.corpora.column_names import is_usual_name
from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.head import Head
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".txt",)
_ENOUGH_LINES = 10


def recognises(name: str, head: list[str]) -> bool:
    return True


def read(source: SourceFile) -> Iterator[Sentence]:
    if source.options.format == "auto" and (sign := _sign_of_columns(Head(source))):
        source.doubt(f"{source.name} is read as plain text, but {sign} Or set `format: text`.")
    for _, line in source.lines():
        if line.strip():
            yield Sentence.from_text(line.strip())


def _sign_of_columns(head: Head) -> str | None:
    rows = [line.split() for line in head]
    if len(rows[0]) > 1 and all(is_usual_name(word.strip('"')) for word in rows[0]):
        return "it starts with a header. Put tabs between its columns."
    if len(rows) >= _ENOUGH_LINES and holds_numbers([words[0] for words in rows]):
        return "each line starts with a number. If that is a label, set `format: label_first`."
    if len(rows) >= _ENOUGH_LINES and holds_numbers([words[-1] for words in rows]):
        ends = {words[-1] for words in rows}
        if len(ends) <= len(rows) / 2 and not any(end.endswith(".") for end in ends):
            return "each line ends in a number. If that is a label, put a tab before it."
    return None
