"""SOMO: was a noun or verb replaced by another with like bigram frequencies?"""

import math
from collections import Counter, defaultdict
from itertools import pairwise

from pipeline.corpora.splits import seeded_rank
from pipeline.tasks.task import Task, Unsupported
from pipeline.tasks.treebank import Candidate, Entry, Treebank, spaced

# A word trades places only within its bucket, and a bucket stays in one split.
_BUCKETS = 10
_COMMONEST_EXCLUDED = 20
_TRIES = 30


def odd_man_out(treebank: Treebank) -> Task:
    counts = treebank.word_counts
    bigrams = Counter(pair for entry in treebank.entries for pair in pairwise(entry.sentence.words))
    vague = {word for word, _ in counts.most_common(_COMMONEST_EXCLUDED)}
    slots = {entry: _content_slots(entry, treebank, vague) for entry in treebank.entries}
    # A word is listed once for each use, so replacements are as frequent as the originals.
    stock: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for entry, places in slots.items():
        for at, kind in places:
            stock[kind].append(entry.sentence.words[at])
    if not stock:
        raise Unsupported("the corpus has no words tagged as nouns or verbs")

    def similar(a: int, b: int) -> bool:
        return abs(math.log2((a + 1) / (b + 1))) <= 1

    candidates = []
    for entry, places in slots.items():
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
                candidates.append(Candidate(text, label, str(kind[0])))
                break
    return Task("SOMO", treebank.balance(candidates, disjoint=True))


def _content_slots(
    entry: Entry, treebank: Treebank, vague: set[str]
) -> list[tuple[int, tuple[object, ...]]]:
    """Inner nouns and verbs, each with what a replacement must share."""
    sentence = entry.sentence
    upos, xpos, feats = (sentence.column(name) for name in ("upos", "xpos", "feats"))
    places: list[tuple[int, tuple[object, ...]]] = []
    for at, word in enumerate(sentence.words[1:-1], start=1):
        tag = upos[at] or xpos[at] or ""
        content = tag in ("NOUN", "VERB", "NN", "NNS") or tag.startswith("VB")
        plain = word.isalpha() and word == word.lower() and sentence.is_whole_token(at)
        if content and plain and word not in vague and treebank.word_counts[word] > 1:
            bucket = seeded_rank(word, treebank.settings.seed) % _BUCKETS
            # The same kind of first letter keeps `a`/`an` and `le`/`l'` right.
            places.append((at, (bucket, tag, xpos[at], feats[at], word[0] in "aeiouéèêâîô")))
    return places
