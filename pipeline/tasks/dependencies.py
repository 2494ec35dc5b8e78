"""Walks a dependency tree.

A tree is given as `heads`, with one number for each word. As in CoNLL-U, heads count from 1, and
the root has the head 0. The positions of words, in arguments and results, count from 0.
"""

from collections.abc import Sequence

from pipeline.corpora.sentence import Sentence


def word_depths(heads: Sequence[int]) -> list[int]:
    """Count the links from each word up to the root, whose depth is 0."""
    # The keys count from 1, as heads do.
    depths = {0: -1}
    for word in range(1, len(heads) + 1):
        # Climb to the nearest ancestor whose depth is known, then number the words on the way.
        path = []
        ancestor = word
        while ancestor not in depths:
            path.append(ancestor)
            ancestor = heads[ancestor - 1]
        for steps, descendant in enumerate(reversed(path), start=1):
            depths[descendant] = depths[ancestor] + steps
    return [depths[word] for word in range(1, len(heads) + 1)]


def base_relations(sentence: Sentence) -> list[str]:
    """Return each word's relation without its subtype, so that `nsubj:pass` gives `nsubj`."""
    return [(relation or "").partition(":")[0] for relation in sentence.column("deprel")]


def dependents(heads: Sequence[int], word: int) -> list[int]:
    """Return the positions of the words whose head is `word`."""
    return [position for position, head in enumerate(heads) if head == word + 1]


def subtree(heads: Sequence[int], word: int) -> set[int]:
    """Return the positions of `word` and of all the words below it."""
    members = {word}
    unvisited = [word]
    while unvisited:
        children = dependents(heads, unvisited.pop())
        members.update(children)
        unvisited += children
    return members
