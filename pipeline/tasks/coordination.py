"""The CoordInv task (Conneau et al. 2018): were two coordinated clauses swapped?

The label is O for an original sentence and I for an inverted one. So that the surface does not give
a swap away, the capitals are mended, and the classes are balanced by which clause is longer and by
which opens with a pronoun.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.corpora.sentence import Sentence
from pipeline.corpora.trees import Tree
from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.dependencies import base_relations, dependents, subtree
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import Entry, Treebank, join_slots

_SUBJECT_RELATIONS = ("nsubj", "csubj", "expl")
_CONJUNCTION_TAGS = ("CCONJ", "CC")
_PROPER_NOUN_TAGS = ("PROPN", "NNP", "NNPS")
# A swap could part an opening mark from its closing one.
_PAIRED_MARKS = '"()“”«»'


class _Coordination(NamedTuple):
    """The slots of a sentence, cut into four consecutive parts."""

    first_clause: list[str]
    link: list[str]
    """The conjunction, with any punctuation before it."""
    second_clause: list[str]
    ending: list[str]
    """The final punctuation."""


def coordination_inversion(treebank: Treebank) -> Task:
    """Build CoordInv from the sentences that consist of two coordinated clauses."""
    treebank.require_trees()
    return Task("CoordInv", balance(_candidates(treebank), treebank.settings, max_classes=2))


def _candidates(treebank: Treebank) -> Iterator[Candidate]:
    """Yield each sentence of two clauses, either as it is or inverted, at random."""
    inner_word_counts = treebank.word_counts - treebank.opener_counts
    for entry in treebank:
        conjunction = _clause_conjunction(entry)
        if conjunction is None or any(mark in entry.text for mark in _PAIRED_MARKS):
            continue
        parts = _cut_at_conjunction(entry, conjunction)
        altered = _invert(entry.sentence, parts, inner_word_counts)
        if altered is None or treebank.has_text(altered):
            continue

        stratum = _surface_stratum(entry.sentence, parts, conjunction)
        original = Candidate(entry.text, "O", entry.group, stratum)
        inverted = Candidate(altered, "I", entry.group, -stratum)
        yield treebank.random_for("CoordInv", entry).choice([original, inverted])


def _cut_at_conjunction(entry: Entry, conjunction: int) -> _Coordination:
    """Cut a sentence into its clauses, and leave the punctuation that ends each outside it."""
    slots = entry.slots
    first_end = conjunction
    while first_end and entry.sentence.is_punctuation(first_end - 1):
        first_end -= 1
    second_start = conjunction + 1
    second_end = len(slots)
    while second_end > second_start and entry.sentence.is_punctuation(second_end - 1):
        second_end -= 1
    return _Coordination(
        first_clause=slots[:first_end],
        link=slots[first_end:second_start],
        second_clause=slots[second_start:second_end],
        ending=slots[second_end:],
    )


def _invert(
    sentence: Sentence, parts: _Coordination, inner_word_counts: Counter[str]
) -> str | None:
    """Return the text with its clauses swapped, or None if its capitals cannot be mended."""
    first = list(parts.first_clause)
    second = list(parts.second_clause)
    if not (first and second):
        return None
    first_initial = first[0][:1]
    second_initial = second[0][:1]
    if not (first_initial.isalpha() and second_initial.isalpha()):
        return None

    if first_initial.isupper():
        second[0] = second_initial.upper() + second[0][1:]
        if not _opener_keeps_capital(sentence, inner_word_counts):
            first[0] = first_initial.lower() + first[0][1:]
    elif second_initial.isupper():
        return None
    return join_slots([*second, *parts.link, *first, *parts.ending])


def _opener_keeps_capital(sentence: Sentence, inner_word_counts: Counter[str]) -> bool:
    """Tell whether the first word has its capital inside a sentence too, as "I" and names do."""
    opener = sentence.words[0]
    tag = sentence.column("upos")[0] or sentence.column("xpos")[0]
    return (
        tag in _PROPER_NOUN_TAGS
        or opener[1:] != opener[1:].lower()
        or inner_word_counts[opener] > inner_word_counts[opener.lower()]
    )


def _surface_stratum(sentence: Sentence, parts: _Coordination, conjunction: int) -> int:
    """Number the nine ways in which the clauses can compare, so that a swap negates the number.

    They are compared by length, and by whether they open with a pronoun. A pronoun mostly follows
    its noun, so the first word alone would otherwise give the order away.
    """
    first_length = len(parts.first_clause) - parts.first_clause.count("")
    second_length = len(parts.second_clause) - parts.second_clause.count("")
    by_length = _compare(first_length, second_length)
    by_pronoun = _compare(_is_pronoun(sentence, 0), _is_pronoun(sentence, conjunction + 1))
    return by_length + 3 * by_pronoun


def _compare(first: int, second: int) -> int:
    """Return 1 if the first is greater, −1 if the second is, and 0 if they are equal."""
    if first == second:
        return 0
    return 1 if first > second else -1


def _is_pronoun(sentence: Sentence, position: int) -> bool:
    """Tell whether a word is a pronoun. Possessives such as "his" are not, where tags mark them."""
    xpos = sentence.column("xpos")[position]
    if xpos == "PRP$" or sentence.feature("Poss", position):
        return False
    return sentence.column("upos")[position] == "PRON" or xpos == "PRP"


def _clause_conjunction(entry: Entry) -> int | None:
    """Find the sentence's only conjunction, if it has exactly one clause on each side."""
    sentence = entry.sentence
    conjunctions = []
    tags = zip(sentence.column("upos"), sentence.column("xpos"), strict=True)
    for position, (upos, xpos) in enumerate(tags):
        if (upos or xpos) in _CONJUNCTION_TAGS:
            conjunctions.append(position)
    if len(conjunctions) != 1:
        return None
    conjunction = conjunctions[0]
    if not sentence.is_whole_token(conjunction):
        return None

    if sentence.heads:
        if _joins_dependency_clauses(sentence, sentence.heads, conjunction):
            return conjunction
    elif entry.tree and _has_two_constituent_clauses(sentence, entry.tree):
        return conjunction
    return None


def _joins_dependency_clauses(sentence: Sentence, heads: list[int], conjunction: int) -> bool:
    """Tell whether the conjunction opens the root's only conjunct, and both have a subject."""
    relations = base_relations(sentence)
    root = heads.index(0)
    second_verb = heads[conjunction] - 1
    conjuncts = [word for word in dependents(heads, root) if relations[word] == "conj"]
    if conjuncts != [second_verb]:
        return False
    for verb in (root, second_verb):
        if not any(relations[word] in _SUBJECT_RELATIONS for word in dependents(heads, verb)):
            return False

    # Punctuation aside, the second clause must be exactly the words from the conjunction on.
    second_clause = subtree(heads, second_verb)
    for word in range(len(heads)):
        if not sentence.is_punctuation(word) and (word in second_clause) != (word >= conjunction):
            return False
    return True


def _has_two_constituent_clauses(sentence: Sentence, tree: Tree) -> bool:
    """Tell whether the top constituents are S, CC and S, apart from punctuation."""
    categories = []
    for child in tree.children[0].children:
        if child.word is None or not sentence.is_punctuation(child.position):
            categories.append(child.category)
    return categories == ["S", "CC", "S"]
