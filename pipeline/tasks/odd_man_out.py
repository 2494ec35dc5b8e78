"""SOMO: was a noun or verb replaced by another with like bigram frequencies?"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from sys import intern

from pipeline.stats.splitting.splits import seeded_rank
from pipeline.stats.splitting.vetting import Unsupported
from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import Entry, Treebank, spaced

# A word trades places only within its bucket, and a bucket stays in one split.
_BUCKETS = 10
_COMMONEST_EXCLUDED = 20
_TRIES = 30


def odd_man_out(treebank: Treebank) -> Task:
    examples = balance(_candidates(treebank), treebank.settings, disjoint=True)
    return Task("SOMO", examples, random_groups=True)


def _candidates(treebank: Treebank) -> Iterator[Candidate]:
    vague = {word for word, _ in treebank.word_counts.most_common(_COMMONEST_EXCLUDED)}
    buckets = {
        word: seeded_rank(word, treebank.settings.seed) % _BUCKETS
        for word, count in treebank.word_counts.items()
        if count > 1 and word.isalpha() and word == word.lower() and word not in vague
    }
    bigrams: Counter[tuple[str, str]] = Counter()
    # A word is listed once for each use, so replacements are as frequent as the originals.
    stock: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for entry in treebank:
        words = list(map(intern, entry.sentence.words))
        bigrams.update(pairwise(words))
        for at, kind in _content_slots(entry, buckets):
            stock[kind].append(words[at])
    if not stock:
        raise Unsupported("the corpus has no words tagged as nouns or verbs")

    def similar(a: int, b: int) -> bool:
        return abs(math.log2((a + 1) / (b + 1))) <= 1

    for entry in treebank:
        places = _content_slots(entry, buckets)
        random, words = treebank.random("SOMO", entry), entry.sentence.words
        for _ in range(_TRIES if places else 0):
            at, kind = random.choice(places)
            before, old, after = words[at - 1 : at + 2]
            new = random.choice(stock[kind])
            # Less one, since the original's counts include this very sentence.
            if (
                new not in words
                and similar(bigrams[before, old] - 1, bigrams[before, new])
                and similar(bigrams[old, after] - 1, bigrams[new, after])
                and not treebank.holds(
                    altered := spaced([*entry.slots[:at], new, *entry.slots[at + 1 :]])
                )
            ):
                text, label = random.choice([(entry.text, "O"), (altered, "C")])
                yield Candidate(text, label, str(kind[0]))
                break


def _content_slots(entry: Entry, buckets: dict[str, int]) -> list[tuple[int, tuple[object, ...]]]:
    """Inner nouns and verbs, each with what a replacement must share."""
    sentence = entry.sentence
    upos, xpos, feats = (sentence.column(name) for name in ("upos", "xpos", "feats"))
    places: list[tuple[int, tuple[object, ...]]] = []
    for at, word in enumerate(sentence.words[1:-1], start=1):
        tag = upos[at] or xpos[at] or ""
        content = tag in ("NOUN", "VERB", "NN", "NNS") or tag.startswith("VB")
        if content and word in buckets and sentence.is_whole_token(at):
            # The same kind of first letter keeps `a`/`an` and `le`/`l'` right.
            vowel = word[0] in "aeiouéèêâîô"
            places.append((at, (buckets[word], tag, xpos[at], feats[at], vowel)))
    return places
