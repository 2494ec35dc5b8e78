"""Tags that mark spans: BIO in either form, and BIOES or BILOU."""

import re
from collections.abc import Collection, Sequence

_TAG = re.compile(r"O|[BIESLU](-.+)?")


def is_bio(tags: Collection[str]) -> bool:
    """Whether these distinct tags are of such a scheme."""
    marks_spans = any("-" in tag for tag in tags) or set(tags) == set("BIO")
    return marks_spans and all(map(_TAG.fullmatch, tags))


def opens(previous: str, tag: str) -> bool:
    """Whether a span starts at `tag`. As in conlleval, a stray I starts one."""
    if tag == "O":
        return False
    return tag[0] in "BSU" or previous[0] in "OESLU" or previous[1:] != tag[1:]


def bio_spans(tags: Sequence[str | None]) -> list[tuple[int, int, str]]:
    """Each span's first word, the word after its last, and its type."""
    spans: list[tuple[int, int, str]] = []
    previous = "O"
    for at, tag in enumerate(tag or "O" for tag in tags):
        if opens(previous, tag):
            spans.append((at, at + 1, tag[2:]))
        elif tag != "O":
            spans[-1] = (spans[-1][0], at + 1, tag[2:])
        previous = tag
    return spans
