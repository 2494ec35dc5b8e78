"""SentLen and WC."""

from bisect import bisect_left
from collections import Counter

from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import MIN_PER_CLASS, Treebank

_SHORTEST = 5
_BIN_ENDS = (8, 12, 16, 20, 25, 28)
_MAX_WORDS = 1000
_MIN_LETTERS = 4


def sentence_length(treebank: Treebank) -> Task:
    candidates = (
        Candidate(entry.text, str(bisect_left(_BIN_ENDS, entry.length)), entry.group)
        for entry in treebank
        if _SHORTEST <= entry.length <= _BIN_ENDS[-1]
    )
    return Task("SentLen", balance(candidates, treebank.settings, most_classes=len(_BIN_ENDS)))


def word_content(treebank: Treebank) -> Task:
    """Each sentence holds one target word once.

    Targets are the rarest words that can fill a class.
    """
    counts: Counter[str] = Counter()
    for entry in treebank:
        counts.update(filter(str.isalpha, set(map(str.lower, entry.slots))))
    classes = treebank.most_classes(_MAX_WORDS)
    per_class = max(MIN_PER_CLASS, (treebank.settings.cap or 0) // classes)
    # Half as many again, since a sentence with two targets serves neither.
    frequent = [word for word, count in counts.items() if count >= 1.5 * per_class]
    lower_case = [word for word in frequent if 2 * treebank.word_counts[word] > counts[word]]
    usable = [word for word in lower_case if len(word) >= _MIN_LETTERS] or lower_case

    targets: set[str] = set()
    covered = 0
    for word in sorted(usable, key=lambda word: (counts[word], word))[:classes]:
        covered += counts[word]
        if covered > 0.3 * len(treebank) and len(targets) >= 2:
            break
        targets.add(word)
    found = Spool(Candidate)
    for entry in treebank:
        held = [word for word in map(str.lower, entry.slots) if word in targets]
        if len(held) == 1:
            found.append(Candidate(entry.text, held[0], entry.group))
    sizes = Counter(candidate.label for candidate in found)
    candidates = (candidate for candidate in found if sizes[candidate.label] >= MIN_PER_CLASS)
    return Task("WC", balance(candidates, treebank.settings))
