"""OneStopEnglish (Vajjala and Lučić 2018), where a file is one article at one reading level.

The files give their level away. Intermediate ones open with the word `Intermediate`, and have lost
every character outside ASCII. This reader drops that word. From all levels it removes those
characters, and every apostrophe, quote and dash, so that typography cannot tell the levels apart.
"""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".txt",)
_FILE_NAME = re.compile(r"(?P<article>.+)-(?P<level>ele|int|adv)\.txt", re.IGNORECASE)
_LEVELS = {"ele": "elementary", "int": "intermediate", "adv": "advanced"}
_TYPOGRAPHY = re.compile(r"[^\x20-\x7e\t]|['\"`]|(?<= )-+(?= )")
# The space between a stop and a capital, unless the stop ends an initial or a title.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St)\.)(?<!Mrs\.) (?=[A-Z])")


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file whose name ends in one of the three levels."""
    return _FILE_NAME.fullmatch(name) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield the article's sentences. All levels of an article are one document."""
    file_name = _FILE_NAME.fullmatch(source.name)
    if not file_name:
        raise source.error(None, "expected a name ending in -ele.txt, -int.txt or -adv.txt.")
    article = re.sub(r"\W+", "", file_name["article"].casefold())
    level = _LEVELS[file_name["level"].casefold()]
    source.notes.append(
        "The level header and the typography that gives the level away are removed."
    )
    for number, line in source.lines():
        if number == 1:
            line = re.sub(r"^\s*Intermediate\b", "", line)
        words = _TYPOGRAPHY.sub("", line).split()
        for text in _SENTENCE_END.split(" ".join(words)):
            if any(character.isalpha() for character in text):
                yield Sentence.from_text(text, document=article, labels={"level": level})
