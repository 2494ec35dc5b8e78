"""CoordInv: were two coordinated clauses swapped?"""

from collections.abc import Iterator

from pipeline.corpora.sentence import Sentence
from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.dependencies import base_relations, dependents, subtree
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import Entry, Treebank, spaced

_SUBJECTS = ("nsubj", "csubj", "expl")


def coordination_inversion(treebank: Treebank) -> Task:
    treebank.require_trees()
    return Task("CoordInv", balance(_candidates(treebank), treebank.settings, most_classes=2))


def _candidates(treebank: Treebank) -> Iterator[Candidate]:
    inner_forms = treebank.word_counts - treebank.opener_counts
    for entry in treebank:
        if (at := _clause_conjunction(entry)) is None:
            continue
        slots, sentence = entry.slots, entry.sentence
        left, right = at, len(slots)
        while left and sentence.is_punctuation(left - 1):
            left -= 1
        while right > at + 1 and sentence.is_punctuation(right - 1):
            right -= 1
        first, second = slots[:left], slots[at + 1 : right]
        if not (first and second and first[0][:1].isalpha() and second[0][:1].isalpha()):
            continue
        if any(mark in entry.text for mark in '"()“”«»'):
            continue
        opener, tag = sentence.words[0], sentence.column("upos")[0] or sentence.column("xpos")[0]
        keeps_capital = (
            tag in ("PROPN", "NNP", "NNPS")
            or opener[1:] != opener[1:].lower()
            or inner_forms[opener] > inner_forms[opener.lower()]
        )
        if first[0][0].isupper():
            second = [second[0][0].upper() + second[0][1:], *second[1:]]
            first = first if keeps_capital else [first[0][0].lower() + first[0][1:], *first[1:]]
        elif second[0][0].isupper():
            continue
        altered = spaced([*second, *slots[left : at + 1], *first, *slots[right:]])
        if not treebank.holds(altered):
            lengths = [sum(map(bool, clause)) for clause in (first, second)]
            longer = (lengths[0] > lengths[1]) - (lengths[0] < lengths[1])
            # A pronoun mostly follows its noun, so the first word alone would give the order away.
            pronoun = _is_pronoun(sentence, 0) - _is_pronoun(sentence, at + 1)
            # One number for each way in which the two clauses can differ. A swap negates it.
            cues = longer + 3 * pronoun
            text, label, stratum = treebank.random("CoordInv", entry).choice(
                [(entry.text, "O", cues), (altered, "I", -cues)]
            )
            yield Candidate(text, label, entry.group, stratum)


def _is_pronoun(sentence: Sentence, at: int) -> bool:
    """Possessives such as "his" count as determiners, where the tags tell them apart."""
    if sentence.column("xpos")[at] == "PRP$" or sentence.feature("Poss", at):
        return False
    return sentence.column("upos")[at] == "PRON" or sentence.column("xpos")[at] == "PRP"


def _clause_conjunction(entry: Entry) -> int | None:
    """The sentence's only conjunction, if all before it is one clause and all after another."""
    sentence = entry.sentence
    tags = zip(sentence.column("upos"), sentence.column("xpos"), strict=True)
    found = [at for at, (upos, xpos) in enumerate(tags) if (upos or xpos) in ("CCONJ", "CC")]
    if len(found) != 1 or not sentence.is_whole_token(at := found[0]):
        return None
    if heads := sentence.heads:
        root, second, relations = heads.index(0), heads[at] - 1, base_relations(sentence)
        conjuncts = [word for word in dependents(heads, root) if relations[word] == "conj"]
        if conjuncts != [second] or not all(
            any(relations[word] in _SUBJECTS for word in dependents(heads, verb))
            for verb in (root, second)
        ):
            return None
        inside = subtree(heads, second)
        words = (word for word in range(len(heads)) if not sentence.is_punctuation(word))
        return at if all((word in inside) == (word >= at) for word in words) else None
    if entry.tree:
        parts = [
            child
            for child in entry.tree.children[0].children
            if child.word is None or not sentence.is_punctuation(child.position)
        ]
        if [part.category for part in parts] == ["S", "CC", "S"]:
            return at
    return None
