"""Measures of a dependency tree. Heads count from 1, with 0 for the root; words from 0."""

from collections.abc import Sequence

from pipeline.corpora.sentence import Sentence


def word_depths(heads: Sequence[int]) -> list[int]:
    """Links from each word up to the root."""
    depths = {0: -1}
    for word in range(1, len(heads) + 1):
        path = []
        while word not in depths:
            path.append(word)
            word = heads[word - 1]
        for steps, below in enumerate(reversed(path), start=1):
            depths[below] = depths[word] + steps
    return [depths[word] for word in range(1, len(heads) + 1)]


def base_relations(sentence: Sentence) -> list[str]:
    """Relations without their subtypes: `nsubj:pass` gives `nsubj`."""
    return [(relation or "").partition(":")[0] for relation in sentence.column("deprel")]


def dependents(heads: Sequence[int], word: int) -> list[int]:
    return [index for index, head in enumerate(heads) if head == word + 1]


def subtree(heads: Sequence[int], word: int) -> set[int]:
    members, frontier = {word}, [word]
    while frontier:
        below = dependents(heads, frontier.pop())
        members.update(below)
        frontier += below
    return members
