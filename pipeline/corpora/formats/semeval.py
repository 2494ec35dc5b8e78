"""SemEval-2010 Task 8 (Hendrickx et al. 2010).

An example is a numbered, quoted sentence, then a line with its relation, and perhaps a comment.
The marks `<e1>` and `<e2>` around the two entities stay in the text.
"""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".txt",)
_SENTENCE_LINE = re.compile(r'\d+\t"(?P<text>.*<e1>.*</e1>.*<e2>.*</e2>.*)"')
_RELATION_LINE = re.compile(r"Other|[\w-]+\((e1,e2|e2,e1)\)")


def recognises(name: str, head: list[str]) -> bool:
    """Accept a file that starts with a numbered, quoted sentence that marks an entity."""
    return re.match(r'\d+\t".*<e1>', head[0]) is not None


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield each sentence, labelled with the relation on the line after it."""
    lines = ((number, line.strip()) for number, line in source.lines() if line.strip())
    for number, line in lines:
        if line.startswith("Comment"):
            continue
        sentence = _SENTENCE_LINE.fullmatch(line)
        if not sentence:
            raise source.error(
                number, "expected a number and a quoted sentence with <e1> and <e2>."
            )
        number, relation = next(lines, (number + 1, ""))
        if not _RELATION_LINE.fullmatch(relation):
            raise source.error(number, "expected a relation such as Cause-Effect(e1,e2) or Other.")
        yield Sentence.from_text(sentence["text"].strip(), labels={"relation": relation})
