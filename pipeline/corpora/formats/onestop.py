"""OneStopEnglish (Vajjala and Lučić 2018): one article at one reading level a file.

The files give their level away. Intermediate ones open with the word `Intermediate` and have
lost every character outside ASCII. The word is dropped, and all levels lose those characters,
with every apostrophe, quote and dash, so that no level can be told by its typography.
"""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".txt",)
_NAME = re.compile(r"(.+)-(ele|int|adv)\.txt", re.IGNORECASE)
_LEVELS = {"ele": "elementary", "int": "intermediate", "adv": "advanced"}
_TYPOGRAPHY = re.compile(r"[^\x20-\x7e\t]|['\"`]|(?<= )-+(?= )")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St)\.)(?<!Mrs\.) (?=[A-Z])")


def recognises(name: str, head: list[str]) -> bool:
    return _NAME.fullmatch(name) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    name = _NAME.fullmatch(source.name)
    if not name:
        raise source.error(None, "expected a name ending in -ele.txt, -int.txt or -adv.txt.")
    article = re.sub(r"\W+", "", name[1].casefold())
    source.notes.append(
        "The level header and the typography that gives the level away are removed."
    )
    for number, line in source.lines():
        if number == 1:
            line = re.sub(r"^\s*Intermediate\b", "", line)
        for text in _SENTENCE_END.split(" ".join(_TYPOGRAPHY.sub("", line).split())):
            if any(character.isalpha() for character in text):
                labels = {"level": _LEVELS[name[2].casefold()]}
                yield Sentence.from_text(text, document=article, labels=labels)
