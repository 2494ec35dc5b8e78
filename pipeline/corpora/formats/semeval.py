"""SemEval-2010 Task 8 (Hendrickx et al. 2010). The entity marks stay in the text."""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence

SUFFIXES = (".txt",)
_RECORD = re.compile(r'\d+\t"(.*<e1>.*</e1>.*<e2>.*</e2>.*)"')
_RELATION = re.compile(r"Other|[\w-]+\((e1,e2|e2,e1)\)")


def recognises(name: str, head: list[str]) -> bool:
    return bool(re.match(r'\d+\t".*<e1>', head[0]))


def read(source: SourceFile) -> Iterator[Sentence]:
    lines = ((number, line.strip()) for number, line in source.lines() if line.strip())
    for number, line in lines:
        if line.startswith("Comment"):
            continue
        record = _RECORD.fullmatch(line)
        if not record:
            raise source.error(
                number, "expected a number and a quoted sentence with <e1> and <e2>."
            )
        number, relation = next(lines, (number + 1, ""))
        if not _RELATION.fullmatch(relation):
            raise source.error(number, "expected a relation such as Cause-Effect(e1,e2) or Other.")
        yield Sentence.from_text(record[1].strip(), labels={"relation": relation})
