"""The SOMO task (Conneau et al. 2018): was a noun or a verb replaced by another?

The label is O for an original sentence and C for a changed one. A replacement has the same tags as
the word that it replaces, and forms about as frequent bigrams with both neighbours. So only the
meaning should give it away.

The vocabulary is divided into random buckets. A word is replaced only from its own bucket, and a
bucket stays in one split, so no replacement from train is met again in test.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from random import Random
from sys import intern

from pipeline.stats.splitting.splits import seeded_rank
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import Entry, Treebank, join_slots

_BUCKETS = 10
# The commonest words mean too little to be odd anywhere.
_COMMONEST_EXCLUDED = 20
_TRIES_PER_SENTENCE = 30
_VOWELS = "aeiouéèêâîô"

# What a replacement must share with the original: the bucket, the coarse tag, the fine tag, the
# features, and whether it begins with a vowel. One is made for every word, so it is a plain tuple.
_WordClass = tuple[int, str, str | None, str | None, bool]


def odd_man_out(treebank: Treebank) -> Task:
    """Build SOMO. The group of an example is the bucket of its word."""
    examples = balance(_candidates(treebank), treebank.settings, disjoint=True)
    return Task("SOMO", examples, random_groups=True)


def _candidates(treebank: Treebank) -> Iterator[Candidate]:
    """Yield each sentence that allows a replacement, either as it is or changed, at random."""
    replacer = _Replacer(treebank)
    for entry in treebank:
        candidate = replacer.candidate(entry, treebank.random_for("SOMO", entry))
        if candidate:
            yield candidate


class _Replacer:
    """The counts of a treebank that are needed to find a fitting replacement for a word."""

    def __init__(self, treebank: Treebank) -> None:
        self._treebank = treebank
        self._buckets = _assign_buckets(treebank)
        self._bigram_counts: Counter[tuple[str, str]] = Counter()
        # A word is listed once for each use, so that replacements are as frequent as originals.
        self._words_by_class: dict[_WordClass, list[str]] = defaultdict(list)
        for entry in treebank:
            words = list(map(intern, entry.sentence.words))
            self._bigram_counts.update(pairwise(words))
            for position, word_class in _replaceable_words(entry, self._buckets):
                self._words_by_class[word_class].append(words[position])
        if not self._words_by_class:
            raise Unsupported("the corpus has no words tagged as nouns or verbs")

    def candidate(self, entry: Entry, random: Random) -> Candidate | None:
        """Draw words and replacements until a pair fits, or return None if none does."""
        replaceable = _replaceable_words(entry, self._buckets)
        if not replaceable:
            return None
        words = entry.sentence.words
        counts = self._bigram_counts
        for _ in range(_TRIES_PER_SENTENCE):
            position, word_class = random.choice(replaceable)
            before, original, after = words[position - 1 : position + 2]
            replacement = random.choice(self._words_by_class[word_class])
            # The original's bigrams count one less, because this very sentence is among them.
            fits = (
                replacement not in words
                and _are_similar(counts[before, original] - 1, counts[before, replacement])
                and _are_similar(counts[original, after] - 1, counts[replacement, after])
            )
            if not fits:
                continue

            slots = list(entry.slots)
            slots[position] = replacement
            altered = join_slots(slots)
            if not self._treebank.has_text(altered):
                text, label = random.choice([(entry.text, "O"), (altered, "C")])
                bucket = word_class[0]
                return Candidate(text, label, str(bucket))
        return None


def _assign_buckets(treebank: Treebank) -> dict[str, int]:
    """Give a bucket to each lower-case word that recurs and is not among the commonest."""
    commonest = {word for word, _ in treebank.word_counts.most_common(_COMMONEST_EXCLUDED)}
    buckets = {}
    for word, count in treebank.word_counts.items():
        if count > 1 and word.isalpha() and word == word.lower() and word not in commonest:
            buckets[word] = seeded_rank(word, treebank.settings.seed) % _BUCKETS
    return buckets


def _replaceable_words(entry: Entry, buckets: dict[str, int]) -> list[tuple[int, _WordClass]]:
    """Find the nouns and verbs that have a bucket and two neighbours, by position and class."""
    sentence = entry.sentence
    upos = sentence.column("upos")
    xpos = sentence.column("xpos")
    features = sentence.column("feats")
    replaceable = []
    for position, word in enumerate(sentence.words[1:-1], start=1):
        tag = upos[position] or xpos[position] or ""
        is_noun_or_verb = tag in ("NOUN", "VERB", "NN", "NNS") or tag.startswith("VB")
        if is_noun_or_verb and word in buckets and sentence.is_whole_token(position):
            # The same kind of first letter keeps "a" and "an", or "le" and "l'", right.
            has_initial_vowel = word[0] in _VOWELS
            word_class = (buckets[word], tag, xpos[position], features[position], has_initial_vowel)
            replaceable.append((position, word_class))
    return replaceable


def _are_similar(first_count: int, second_count: int) -> bool:
    """Tell whether two counts are within a factor of two, after adding one to each."""
    return abs(math.log2((first_count + 1) / (second_count + 1))) <= 1
