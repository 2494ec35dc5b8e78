"""SentEval's probing files.

Each line has a split, a label, any further fields and last the sentence, with tabs between them.
"""

import re
from collections.abc import Iterator

from pipeline.corpora.decoding import SourceFile
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.split_names import split_from_name

SUFFIXES = (".txt", ".tsv")
# The split, the label and the sentence.
_REQUIRED_FIELDS = 3
# For each task that alters sentences, the label of an altered one.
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
    """Accept a file that starts with one of SentEval's splits, or has one of its file names."""
    if re.match(r"\s*(tr|va|te) *\t", head[0]):
        return True
    return name.removesuffix(".txt") in _TASK_OF_FILE


def read(source: SourceFile) -> Iterator[Sentence]:
    """Yield a sentence for each line. The file's name gives the name of the task."""
    task = _TASK_OF_FILE.get(source.stem.casefold(), source.stem)
    lines_without_text = []
    for number, cells in _split_lines(source):
        split = split_from_name(cells[0])
        label = cells[1]
        text = cells[-1]
        if split is None:
            raise source.error(number, f"the split '{cells[0][:40]}' is not tr, va or te.")
        if not label:
            raise source.error(number, "the label is empty.")
        if text:
            yield Sentence.from_text(text, split=split, labels={task: label})
        else:
            lines_without_text.append(number)
    if lines_without_text:
        source.notes.append(
            f"{source.name}: {len(lines_without_text)} lines have no sentence and are left out "
            f"(the first is line {lines_without_text[0]})."
        )


def _split_lines(source: SourceFile) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and fields, without the empty ones that a spreadsheet adds.

    Raises:
        InputError: If a line ends in a tab and is shorter than another. Its sentence may be
            missing, and the field before it would then be taken for the sentence.
    """
    most_fields = 0
    # For each number of fields, the first line that was cut down to it.
    padded_lines: dict[int, int] = {}
    for number, line in source.lines():
        if not line.strip():
            continue
        cells = [cell.strip() for cell in line.split("\t")]
        if len(cells) < _REQUIRED_FIELDS:
            raise source.error(number, "expected a split, a label and a sentence, between tabs.")
        is_padded = not cells[-1]
        while len(cells) > _REQUIRED_FIELDS and not cells[-1]:
            cells.pop()
        if is_padded and cells[-1]:
            padded_lines.setdefault(len(cells), number)
        most_fields = max(most_fields, len(cells))
        fewest_fields = min(padded_lines, default=most_fields)
        if fewest_fields < most_fields:
            raise source.error(
                padded_lines[fewest_fields],
                "its last field is empty, where other lines have their sentence. Add the "
                "sentence, or remove the tabs at the end of the line.",
            )
        yield number, cells
