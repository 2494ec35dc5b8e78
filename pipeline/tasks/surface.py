"""The SentLen and WC tasks (Conneau et al. 2018), whose labels can be read off the text."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import MIN_PER_CLASS, Treebank

# SentLen's first bin starts at the shortest length, and each bin includes its end.
_SHORTEST_LENGTH = 5
_LENGTH_BIN_ENDS = (8, 12, 16, 20, 25, 28)

_MAX_TARGET_WORDS = 1000
_MIN_TARGET_LETTERS = 4
# A sentence with two target words serves neither. So a target must be in half as many sentences
# again as its class needs, and all the targets together in only a limited share of the sentences.
_SPARE_FACTOR = 1.5
_MAX_COVERAGE = 0.3


def sentence_length(treebank: Treebank) -> Task:
    """Build SentLen: in which of six bins is the number of surface tokens?"""
    candidates = _length_candidates(treebank)
    examples = balance(candidates, treebank.settings, max_classes=len(_LENGTH_BIN_ENDS))
    return Task("SentLen", examples)


def _length_candidates(treebank: Treebank) -> Iterator[Candidate]:
    """Yield each sentence that falls in a bin, labelled with the number of that bin."""
    for entry in treebank:
        if _SHORTEST_LENGTH <= entry.length <= _LENGTH_BIN_ENDS[-1]:
            length_bin = bisect_left(_LENGTH_BIN_ENDS, entry.length)
            yield Candidate(entry.text, str(length_bin), entry.group)


def word_content(treebank: Treebank) -> Task:
    """Build WC: which target word does the sentence hold? Each holds exactly one, once."""
    targets = _choose_target_words(treebank)
    candidates = Spool(Candidate)
    for entry in treebank:
        occurrences = [word for word in map(str.lower, entry.slots) if word in targets]
        if len(occurrences) == 1:
            candidates.append(Candidate(entry.text, occurrences[0], entry.group))

    class_sizes = Counter(candidate.label for candidate in candidates)
    in_full_classes = (
        candidate for candidate in candidates if class_sizes[candidate.label] >= MIN_PER_CLASS
    )
    return Task("WC", balance(in_full_classes, treebank.settings))


def _choose_target_words(treebank: Treebank) -> set[str]:
    """Choose the rarest words that can fill a class, among those mostly written in lower case.

    Short words are taken only if no longer word can fill a class.
    """
    sentence_counts: Counter[str] = Counter()
    for entry in treebank:
        distinct_tokens = set(map(str.lower, entry.slots))
        sentence_counts.update(filter(str.isalpha, distinct_tokens))

    max_classes = treebank.limit_classes(_MAX_TARGET_WORDS)
    class_size = max(MIN_PER_CLASS, (treebank.settings.cap or 0) // max_classes)
    eligible = []
    for word, count in sentence_counts.items():
        if count >= _SPARE_FACTOR * class_size and 2 * treebank.word_counts[word] > count:
            eligible.append(word)
    long_words = [word for word in eligible if len(word) >= _MIN_TARGET_LETTERS]
    rarest_first = sorted(long_words or eligible, key=lambda word: (sentence_counts[word], word))

    targets: set[str] = set()
    covered_sentences = 0
    for word in rarest_first[:max_classes]:
        covered_sentences += sentence_counts[word]
        if covered_sentences > _MAX_COVERAGE * len(treebank) and len(targets) >= 2:
            break
        targets.add(word)
    return targets
