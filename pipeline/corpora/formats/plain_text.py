"""Plain text, one sentence a line."""

from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".txt",)


def recognises(name: str, head: list[str]) -> bool:
    return True


def read(source: SourceFile) -> Iterator[Sentence]:
    for _, line in source.lines():
        if line.strip():
            yield Sentence.from_text(line.strip())
