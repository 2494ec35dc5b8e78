"""BShift: were two neighbouring words swapped?"""

from collections.abc import Iterator

from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import Entry, Treebank, spaced

_QUOTES = ('"', "``", "''", "“", "”", "«", "»", "„")


def bigram_shift(treebank: Treebank) -> Task:
    return Task("BShift", balance(_candidates(treebank), treebank.settings, most_classes=2))


def _candidates(treebank: Treebank) -> Iterator[Candidate]:
    for entry in treebank:
        places = [] if any(quote in entry.text for quote in _QUOTES) else _swappable(entry)
        if not places:
            continue
        random = treebank.random("BShift", entry)
        at, slots = random.choice(places), list(entry.slots)
        slots[at], slots[at + 1] = slots[at + 1], slots[at]
        if not treebank.holds(altered := spaced(slots)):
            text, label = random.choice([(entry.text, "O"), (altered, "I")])
            yield Candidate(text, label, entry.group)


def _swappable(entry: Entry) -> list[int]:
    """Never the opening word, whose capital would give the swap away, nor punctuation."""
    sentence = entry.sentence
    opening = next((at for at, word in enumerate(sentence.words) if any(map(str.isalpha, word))), 0)
    movable = [
        at > opening
        and sentence.is_whole_token(at)
        and word[0].isalnum()
        and word[-1].isalnum()
        and not sentence.is_punctuation(at)
        for at, word in enumerate(sentence.words)
    ]
    return [
        at
        for at in range(len(movable) - 1)
        if movable[at]
        and movable[at + 1]
        and entry.slots[at].lower() != entry.slots[at + 1].lower()
    ]
