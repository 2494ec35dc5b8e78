"""STREUSLE's CoNLL-U-Lex (Schneider and Smith 2015): CoNLL-U and nine lexical columns."""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats import conllu
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".conllulex", ".conllu", ".conll", ".txt", ".tsv")
_LEXICAL = ("smwe", "lexcat", "lexlemma", "ss", "ss2", "wmwe", "wcat", "wlemma", "lextag")
# An unclear meaning, and a possessive that is part of an idiom.
_NO_SUPERSENSE = ("??", "`$")
_FIRST_WORD = re.compile(r"1(-\d+)?(\t[^\t]+){10}\t([A-Z][\w.]*|_)(\t[^\t]+){6}\t([OB]-[^\t]+|_)")


def recognises(name: str, head: list[str]) -> bool:
    first = next((line for line in head if not line.startswith("#")), "")
    return name.endswith(SUFFIXES[0]) or _FIRST_WORD.fullmatch(first.strip()) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    unlabelled = False
    for sentence in conllu.read(source, (*conllu.FIELDS, *_LEXICAL)):
        expressions, senses = sentence.column("smwe"), sentence.column("ss")
        unlabelled |= any(sense in _NO_SUPERSENSE for sense in senses)
        lexcat = sentence.column("lexcat")
        for name in _LEXICAL:
            sentence.columns.pop(name, None)
        sentence.columns |= {"lexcat": lexcat, "supersense": _tags(expressions, senses)}
        yield sentence
    source.notes.append(
        "`supersense` tags single words and strong multiword expressions; one with a gap is "
        "tagged on its first run of words."
    )
    if unlabelled:
        source.notes.append("The labels ?? and `$ are not supersenses, and are read as O.")


def _tags(expressions: list[str | None], senses: list[str | None]) -> list[str | None]:
    """`expressions` holds `2:1`, `2:2`, ... and only an expression's first word has its sense."""
    tags: list[str | None] = []
    running, sense = None, None
    for place, own in zip(expressions, senses, strict=True):
        expression = place and place.partition(":")[0]
        if expression and expression == running:
            tags.append(f"I-{sense}")
        elif own and own not in _NO_SUPERSENSE:
            running, sense = expression, own
            tags.append(f"B-{sense}")
        else:
            running = None
            tags.append("O")
    return tags
