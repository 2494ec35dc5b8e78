"""STREUSLE's CoNLL-U-Lex (Schneider and Smith 2015), which adds nine lexical columns to CoNLL-U.

Two columns come out of the nine: `lexcat` as it is, and `supersense` as BIO tags.
"""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats import conllu
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".conllulex", ".conllu", ".conll", ".txt", ".tsv")
_LEXICAL_FIELDS = ("smwe", "lexcat", "lexlemma", "ss", "ss2", "wmwe", "wcat", "wlemma", "lextag")
# These labels mark an unclear meaning, and a possessive that is part of an idiom.
_NOT_SUPERSENSES = ("??", "`$")
_FIRST_WORD = re.compile(r"1(-\d+)?(\t[^\t]+){10}\t([A-Z][\w.]*|_)(\t[^\t]+){6}\t([OB]-[^\t]+|_)")


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file with this format's suffix, or whose first word has the nineteen columns."""
    if name.endswith(".conllulex"):
        return True
    return _FIRST_WORD.fullmatch(conllu.first_word_line(head).strip()) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield the treebank's sentences, with the columns `lexcat` and `supersense` added."""
    has_other_labels = False
    for sentence in conllu.read(source, (*conllu.FIELDS, *_LEXICAL_FIELDS)):
        expression_places = sentence.column("smwe")
        senses = sentence.column("ss")
        categories = sentence.column("lexcat")
        has_other_labels |= any(sense in _NOT_SUPERSENSES for sense in senses)
        for name in _LEXICAL_FIELDS:
            sentence.columns.pop(name, None)
        sentence.columns["lexcat"] = categories
        sentence.columns["supersense"] = _supersense_tags(expression_places, senses)
        yield sentence
    source.notes.append(
        "The task supersense tags single words and strong multiword expressions; one with a gap is "
        "tagged on its first run of words."
    )
    if has_other_labels:
        source.notes.append("The labels ?? and `$ are not supersenses, and are read as O.")


def _supersense_tags(
    expression_places: list[str | None], senses: list[str | None]
) -> list[str | None]:
    """Give each word a BIO tag, so that a supersense spans its whole multiword expression.

    Args:
        expression_places: Each word's place in a strong multiword expression, or None. `2:1` is
            the first word of the sentence's second expression.
        senses: Each word's supersense, or None. In an expression only the first word has one.
    """
    tags: list[str | None] = []
    open_expression = None
    open_sense = None
    for place, sense in zip(expression_places, senses, strict=True):
        expression = place.partition(":")[0] if place else None
        if expression and expression == open_expression:
            tags.append(f"I-{open_sense}")
        elif sense and sense not in _NOT_SUPERSENSES:
            open_expression = expression
            open_sense = sense
            tags.append(f"B-{sense}")
        else:
            open_expression = None
            tags.append("O")
    return tags
