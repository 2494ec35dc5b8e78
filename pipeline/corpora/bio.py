"""Reads tags that mark spans of words: BIO in either form, and BIOES or BILOU.

A tag is `O`, for a word outside any span, or a letter and a type, as in `B-PER`. The letter says
whether the word begins its span (B), is inside it (I), ends it (E or L) or is all of it (S or U).
"""

import re
from collections.abc import Collection, Sequence

_TAG = re.compile(r"O|[BIESLU](-.+)?")


def is_bio(tags: Collection[str]) -> bool:
    """Tells whether the distinct tags of a column belong to one of these schemes."""
    has_types = any("-" in tag for tag in tags)
    if not has_types and set(tags) != {"B", "I", "O"}:
        return False
    return all(_TAG.fullmatch(tag) for tag in tags)


def opens_span(previous: str, tag: str) -> bool:
    """Tells whether a span starts at `tag`. As in conlleval, a stray I starts one."""
    if tag == "O":
        return False
    return tag[0] in "BSU" or previous[0] in "OESLU" or previous[1:] != tag[1:]


def bio_spans(tags: Sequence[str | None]) -> list[tuple[int, int, str]]:
    """Finds the spans that the tags of one sentence mark.

    Args:
        tags: One for each word. A missing tag counts as `O`.

    Returns:
        For each span its first word, the word after its last, and its type.
    """
    spans: list[tuple[int, int, str]] = []
    previous = "O"
    for index, tag in enumerate(tags):
        tag = tag or "O"
        if opens_span(previous, tag):
            spans.append((index, index + 1, tag[2:]))
        elif tag != "O":
            start = spans[-1][0]
            spans[-1] = (start, index + 1, tag[2:])
        previous = tag
    return spans
