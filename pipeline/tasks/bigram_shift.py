"""The BShift task (Conneau et al. 2018): were two neighbouring words swapped?

The label is O for an original sentence and I for an inverted one.
"""

from collections.abc import Iterator

from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import Entry, Treebank, join_slots

_QUOTES = ('"', "``", "''", "“", "”", "«", "»", "„")


def bigram_shift(treebank: Treebank) -> Task:
    """Build BShift from the sentences that have no quotation marks."""
    return Task("BShift", balance(_candidates(treebank), treebank.settings, max_classes=2))


def _candidates(treebank: Treebank) -> Iterator[Candidate]:
    """Yield each sentence that allows a swap, either as it is or with one swap, at random."""
    for entry in treebank:
        if any(quote in entry.text for quote in _QUOTES):
            continue
        positions = _swappable_positions(entry)
        if not positions:
            continue

        random = treebank.random_for("BShift", entry)
        position = random.choice(positions)
        slots = list(entry.slots)
        slots[position] = entry.slots[position + 1]
        slots[position + 1] = entry.slots[position]
        altered = join_slots(slots)
        if not treebank.has_text(altered):
            text, label = random.choice([(entry.text, "O"), (altered, "I")])
            yield Candidate(text, label, entry.group)


def _swappable_positions(entry: Entry) -> list[int]:
    """Find the words that can trade places with the next word.

    Punctuation never moves. Nor does the opening word, whose capital would give the swap away.
    """
    sentence = entry.sentence
    opening = 0
    for position, word in enumerate(sentence.words):
        if any(map(str.isalpha, word)):
            opening = position
            break

    positions = []
    previous_can_move = False
    for position, word in enumerate(sentence.words):
        can_move = (
            position > opening
            and sentence.is_whole_token(position)
            and word[0].isalnum()
            and word[-1].isalnum()
            and not sentence.is_punctuation(position)
        )
        if (
            previous_can_move
            and can_move
            and entry.slots[position - 1].lower() != entry.slots[position].lower()
        ):
            positions.append(position - 1)
        previous_can_move = can_move
    return positions
