"""SentEval's probing files: split, label, any further fields, and the sentence last."""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.split_names import split_named

SUFFIXES = (".txt", ".tsv")
# The labels with which the files mark a sentence that was changed.
ALTERED_LABELS = {"BShift": "I", "SOMO": "C", "CoordInv": "I"}
_TASK_OF_FILE = {
    "sentence_length": "SentLen",
    "word_content": "WC",
    "tree_depth": "TreeDepth",
    "top_constituents": "TopConst",
    "bigram_shift": "BShift",
    "past_present": "Tense",
    "subj_number": "SubjNum",
    "obj_number": "ObjNum",
    "odd_man_out": "SOMO",
    "coordination_inversion": "CoordInv",
}


def recognises(name: str, head: list[str]) -> bool:
    return (
        bool(re.match(r"\s*(tr|va|te) *\t", head[0])) or name.removesuffix(".txt") in _TASK_OF_FILE
    )


def read(source: SourceFile) -> Iterator[Sentence]:
    task = _TASK_OF_FILE.get(source.stem.casefold(), source.stem)
    empty = []
    for number, line in source.lines():
        if not line.strip():
            continue
        cells = [cell.strip() for cell in line.split("\t")]
        while len(cells) > 3 and not cells[-1]:
            cells.pop()
        if len(cells) < 3:
            raise source.error(number, "expected a split, a label and a sentence, between tabs.")
        split = split_named(cells[0])
        if split is None:
            raise source.error(number, f"the split '{cells[0][:40]}' is not tr, va or te.")
        if not cells[1]:
            raise source.error(number, "the label is empty.")
        if cells[-1]:
            yield Sentence.from_text(cells[-1], split=split, labels={task: cells[1]})
        else:
            empty.append(number)
    if empty:
        source.notes.append(
            f"{source.name}: {len(empty)} lines have no sentence and are left out "
            f"(the first is line {empty[0]})."
        )
