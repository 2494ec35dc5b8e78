"""Guesses a table's text and labels where no option and no usual name settles them.

A guess is made only where one column alone fits. Otherwise the error names the option to set.
Throughout, `candidates` are the positions of the columns that have no role yet.
"""

import re
from collections.abc import Sequence

from pipeline.corpora.cells import holds_ids, holds_numbers, holds_sentences
from pipeline.corpora.column_lookup import NO_HEADER_ADVICE, ColumnLookup
from pipeline.corpora.column_names import (
    CONVERSATION_NAMES,
    IDENTIFIER,
    LABEL,
    NAMELESS,
    PROMPT_COLUMN,
    USUAL_NAMES,
)
from pipeline.corpora.labels import is_number
from pipeline.corpora.messages import holds_messages
from pipeline.errors import InputError

# A shorter run of 0, 1, 2 and so on may be labels that happen to be in order.
_MIN_COUNTED_ROWS = 10
# The start of a printed object, or of a list of objects or numbers.
_NESTED_VALUE = re.compile(r"""{['"]|\[\s*['"]?([{\[]|-?[\d.]+['"]?[,\s])""")
_OBJECT = re.compile(r"""{\s*('[^']*'|"[^"]*")\s*:""")


def is_never_guessed(lookup: ColumnLookup, position: int) -> bool:
    """Tells whether a column holds ids, row numbers or another text, and so is no candidate."""
    key = lookup.keys[position]
    cells = lookup.sample[position]
    if IDENTIFIER.fullmatch(key) or key in USUAL_NAMES["text"] or key in USUAL_NAMES["document"]:
        return True
    if key == PROMPT_COLUMN:
        return True
    if not lookup.options.header:
        return not cells or _counts_rows(cells)
    if not NAMELESS.fullmatch(key):
        return False
    return len(cells) > 2 and holds_numbers(cells) and holds_ids(cells)


def guess_text(lookup: ColumnLookup, candidates: list[int]) -> int:
    """Returns the one column beside the labels, or else the one that holds sentences.

    Raises:
        InputError: If no column fits, or several do.
    """
    conversations = _conversation_column(lookup, candidates)
    if conversations is not None:
        return conversations

    labels = []
    texts = []
    for position in candidates:
        if lookup.keys[position] in lookup.label_keys or _has_label_name(lookup, position):
            labels.append(position)
        elif _may_be_text(lookup.sample[position]):
            texts.append(position)
    has_header = lookup.options.header
    if len(texts) > 1 or (has_header and not labels):
        texts = [position for position in texts if holds_sentences(lookup.sample[position])]

    advice = "Set `text_column`."
    if len(texts) > 1:
        advice = "Set `text_column`, and `second_text_column` for a pair."
    labels_confirm_header = bool(labels) and _have_real_names(lookup, labels)
    if has_header and not labels_confirm_header:
        advice += f" {NO_HEADER_ADVICE}"
        # A first row of data must not be lost by being taken for a header.
        if not _looks_like_header(lookup, texts):
            texts = []
    if len(texts) != 1:
        raise InputError(f"no column is clearly the text. {lookup.listing} {advice}")
    return texts[0]


def guess_labels(
    lookup: ColumnLookup,
    candidates: list[int],
    has_composed_label: bool,
    has_words: bool,
    doubts: list[str],
) -> dict[str, list[int]]:
    """Chooses the columns that are named like labels, or else those that are left over.

    Args:
        lookup: The table's columns.
        candidates: The positions to choose from.
        has_composed_label: Whether there is a mean or a joint label, so that no other is needed.
        has_words: Whether the table has a column of words. All left-over columns are then labels.
        doubts: It gets a warning for each choice that may be wrong.

    Returns:
        By the name of each label, its position as a list of one.
    """
    candidates = [position for position in candidates if _may_be_label(lookup, position, doubts)]
    positions = [position for position in candidates if _has_label_name(lookup, position)]
    if not positions and not has_composed_label:
        if len(candidates) < 2 or has_words:
            positions = candidates
        else:
            positions = [_guess_label_by_content(lookup, candidates, doubts)]
        for position in positions:
            if _counts_rows(lookup.sample[position]):
                doubts.append(
                    f"'{lookup.header[position]}' is taken for a label, though it seems to count "
                    "the rows. See `label_columns`."
                )

    labels = {}
    for position in positions:
        # `Label` and `label` must give the same task, but a name such as `nFix` keeps its case.
        is_usual = _has_label_name(lookup, position)
        name = lookup.keys[position] if is_usual else lookup.header[position]
        labels[name] = [lookup.position(name, "label_columns")]
    return labels


def _may_be_label(lookup: ColumnLookup, position: int, doubts: list[str]) -> bool:
    """Rules out a column of objects or an empty one, with a doubt if it is named like a label."""
    name = lookup.header[position]
    cells = lookup.sample[position]
    if not cells and lookup.options.empty_labels == "refuse":
        doubt = f"'{name}' is empty in the first rows, so it is no label. See `label_columns`."
    elif cells and all(map(_OBJECT.match, cells)):
        doubt = (
            f"'{name}' holds objects, so it is no label. An option can name a field of them, as in "
            f"`target_column: {name}.FIELD`."
        )
    else:
        return True
    is_named = any(option.startswith(f"{name}.") for option in lookup.options.named_columns())
    if _has_label_name(lookup, position) and not is_named:
        doubts.append(doubt)
    return False


def _guess_label_by_content(lookup: ColumnLookup, candidates: list[int], doubts: list[str]) -> int:
    """Returns the one column that is no id, or else the one that holds numbers.

    Raises:
        InputError: If no single column fits, or if the table has a header to name the label by.
    """
    labels = [position for position in candidates if not holds_ids(lookup.sample[position])]
    if len(labels) > 1:
        labels = [position for position in labels if holds_numbers(lookup.sample[position])]
    if lookup.options.header or len(labels) != 1:
        raise InputError(
            f"no column is clearly the label. {lookup.listing} Set `label_columns` ([] for none)."
        )
    doubts.append(
        f"Column {labels[0]} is taken for the label. {lookup.listing} See `label_columns`."
    )
    return labels[0]


def _conversation_column(lookup: ColumnLookup, candidates: list[int]) -> int | None:
    """Returns the only column that holds messages, if it is also named like a conversation."""
    positions = []
    for position in candidates:
        cells = lookup.sample[position]
        if cells and holds_messages(cells[0]):
            positions.append(position)
    if len(positions) == 1 and lookup.keys[positions[0]] in CONVERSATION_NAMES:
        return positions[0]
    return None


def _has_label_name(lookup: ColumnLookup, position: int) -> bool:
    return LABEL.fullmatch(lookup.keys[position]) is not None


def _have_real_names(lookup: ColumnLookup, positions: Sequence[int]) -> bool:
    """Tells whether none of these columns is headed by a number or by one of its cells."""
    for position in positions:
        name = lookup.header[position]
        if is_number(name) or name in lookup.sample[position]:
            return False
    return True


def _looks_like_header(lookup: ColumnLookup, text_positions: Sequence[int]) -> bool:
    """Tells whether all columns have real names, and those of the texts are single words."""
    if not _have_real_names(lookup, range(len(lookup.header))):
        return False
    return all(re.fullmatch(r"\w+", lookup.header[position]) for position in text_positions)


def _may_be_text(cells: Sequence[str]) -> bool:
    """Tells whether the cells are neither numbers nor nested values, other than messages."""
    are_nested = all(map(_NESTED_VALUE.match, cells)) and not any(map(holds_messages, cells))
    return not holds_numbers(cells) and not are_nested


def _counts_rows(cells: Sequence[str]) -> bool:
    """Tells whether the cells count up from 0 or from 1."""
    if len(cells) < _MIN_COUNTED_ROWS:
        return False
    numbers = [str(number) for number in range(len(cells) + 1)]
    return list(cells) in (numbers[:-1], numbers[1:])
