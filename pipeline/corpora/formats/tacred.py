"""Relation examples in TACRED's JSON layout.

A record gives its subject and object as ranges of tokens. They are marked in the text as SemEval
marks them: `<e1>` around the subject, and `<e2>` around the object.
"""

from collections.abc import Iterator
from typing import Any

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.json_rows import read_records
from pipeline.corpora.limits import MAX_TEXT_CHARACTERS, too_long
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".json", ".jsonl")
_MARK_OF_ROLE = {"subj": "e1", "obj": "e2"}


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file whose first lines have TACRED's key for the start of the subject."""
    return any('"subj_start"' in line for line in head)


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield a sentence for each record, labelled with its relation."""
    for number, record in read_records(source):
        try:
            words = _marked_words(source, number, record)
            relation = str(record["relation"])
        except (KeyError, TypeError) as error:
            raise source.error(None, f"record {number}: missing or broken field {error}.") from None
        document = None if record.get("docid") is None else str(record["docid"])
        text_length = sum(map(len, words)) + len(words) - 1
        if text_length > MAX_TEXT_CHARACTERS:
            raise source.error(None, too_long(f"the text of record {number}"))
        source.require_characters(number, " ".join([*words, relation, document or ""]))
        yield Sentence.from_words(words, labels={"relation": relation}, document=document)


def _marked_words(source: SourceFile, number: int, record: dict[str, Any]) -> list[str]:
    """Return a record's tokens with marks around both entities. A range includes its end."""
    words = [str(word) for word in record["token"]]
    for role, mark in _MARK_OF_ROLE.items():
        start = record[f"{role}_start"]
        end = record[f"{role}_end"]
        # `isinstance` would let JSON's true and false pass as integers.
        are_integers = type(start) is int and type(end) is int
        if not (are_integers and 0 <= start <= end < len(words)):
            raise source.error(None, f"record {number}: {role} lies outside the tokens.")
        words[start] = f"<{mark}>{words[start]}"
        words[end] = f"{words[end]}</{mark}>"
    return words
