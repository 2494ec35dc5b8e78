"""TACRED-style JSON, with the subject and object marked as in SemEval."""

from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.formats.json_rows import records
from pipeline.corpora.limits import MAX_TEXT_CHARACTERS, too_long
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".json", ".jsonl")


def recognises(name: str, head: list[str]) -> bool:
    return any('"subj_start"' in line for line in head)


def read(source: SourceFile) -> Iterator[Sentence]:
    for number, record in records(source):
        try:
            words = [str(word) for word in record["token"]]
            for role, mark in (("subj", "e1"), ("obj", "e2")):
                start, end = record[f"{role}_start"], record[f"{role}_end"]
                if not (type(start) is type(end) is int and 0 <= start <= end < len(words)):
                    raise source.error(
                        None,
                        f"record {number}: {role} lies outside the tokens.",
                    )
                words[start] = f"<{mark}>{words[start]}"
                words[end] = f"{words[end]}</{mark}>"
            labels = {"relation": str(record["relation"])}
        except (KeyError, TypeError) as error:
            raise source.error(None, f"record {number}: missing or broken field {error}.") from None
        document = None if record.get("docid") is None else str(record["docid"])
        if sum(map(len, words)) + len(words) - 1 > MAX_TEXT_CHARACTERS:
            raise source.error(None, too_long(f"the text of record {number}"))
        source.require_characters(number, " ".join([*words, labels["relation"], document or ""]))
        yield Sentence.from_words(words, labels=labels, document=document)
