"""The Tense, SubjNum and ObjNum tasks (Conneau et al. 2018), which are about the main clause.

Each finds a target word: the main verb, or the head noun of its subject or object. The label is the
tense (PAST, PRES) or the number (NN, NNS) of that word. A target word occurs in only one split, so
a probe cannot succeed by memorising words. Dependencies are used where a sentence has them, and
Penn constituents otherwise.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pipeline.corpora.sentence import Sentence
from pipeline.corpora.trees import Tree
from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.dependencies import base_relations, dependents
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import Entry, Treebank

_TENSE_OF_FEATURE = {"Past": "PAST", "Imp": "PAST", "Pres": "PRES"}
_TENSE_OF_TAG = {"VBD": "PAST", "VBP": "PRES", "VBZ": "PRES"}
_NUMBER_OF_FEATURE = {"Sing": "NN", "Plur": "NNS"}
_FORMS_OF_BE = {"be", "is", "are", "am", "was", "were", "been", "being", "'s", "'re"}
# These function tags mark a noun phrase as an adjunct or a predicate.
_NON_ARGUMENT_TAGS = {"TMP", "ADV", "PRD", "LOC", "VOC", "EXT"}
# No word may fill more than this share of its class, or else "is" would be most of a split.
_MAX_WORD_SHARE = 0.03
# In a small corpus, a word may be used this often whatever its share.
_USES_ALWAYS_ALLOWED = 3

# The main verb, or the dependency relation of one of its arguments.
_Role = Literal["verb", "nsubj", "obj"]


class _Target(NamedTuple):
    """The word that a sentence's label is about."""

    position: int
    label: str


def tense(treebank: Treebank) -> Task:
    """Build Tense: is the main verb in the past or in the present?"""
    return _build("Tense", treebank, "verb")


def subject_number(treebank: Treebank) -> Task:
    """Build SubjNum: is the subject of the main clause singular or plural?"""
    return _build("SubjNum", treebank, "nsubj")


def object_number(treebank: Treebank) -> Task:
    """Build ObjNum: is the direct object of the main clause singular or plural?"""
    return _build("ObjNum", treebank, "obj")


def _build(name: str, treebank: Treebank, role: _Role) -> Task:
    """Build the task about the word with this role."""
    treebank.require_trees()
    return Task(name, balance(_candidates(treebank, role), treebank.settings, disjoint=True))


def _candidates(treebank: Treebank, role: _Role) -> Iterator[Candidate]:
    """Yield the sentences that have a target, grouped by that word and limited for each word."""
    candidates = Spool(Candidate)
    for entry in treebank:
        target = _find_target(entry, role)
        if target:
            word = entry.sentence.words[target.position].casefold()
            candidates.append(Candidate(entry.text, target.label, word))

    class_sizes = Counter(candidate.label for candidate in candidates)
    word_uses: Counter[str] = Counter()
    for candidate in candidates:
        word_uses[candidate.group] += 1
        max_uses = max(_USES_ALWAYS_ALLOWED, _MAX_WORD_SHARE * class_sizes[candidate.label])
        if word_uses[candidate.group] <= max_uses:
            yield candidate


def _find_target(entry: Entry, role: _Role) -> _Target | None:
    """Find the word with this role, or return None if the sentence has no clear one."""
    sentence = entry.sentence
    if sentence.heads:
        if role == "verb":
            return _verb_from_dependencies(sentence, sentence.heads)
        return _noun_from_dependencies(sentence, sentence.heads, role)
    if entry.tree:
        return _target_from_constituents(entry.tree.children[0], role)
    return None


def _verb_from_dependencies(sentence: Sentence, heads: list[int]) -> _Target | None:
    """Take the root if it is a finite verb. Without features, its Penn tag gives the tense."""
    root = heads.index(0)
    if "feats" in sentence.columns:
        form = sentence.feature("VerbForm", root)
        is_finite = form == "Fin" or (form is None and sentence.feature("Mood", root) is not None)
        if sentence.column("upos")[root] != "VERB" or not is_finite:
            return None
        label = _TENSE_OF_FEATURE.get(sentence.feature("Tense", root) or "")
    else:
        label = _TENSE_OF_TAG.get(sentence.column("xpos")[root] or "")
    return _Target(root, label) if label else None


def _noun_from_dependencies(sentence: Sentence, heads: list[int], relation: str) -> _Target | None:
    """Take the root's only dependent with this relation, if it is a common noun."""
    relations = base_relations(sentence)
    root = heads.index(0)
    arguments = [word for word in dependents(heads, root) if relations[word] == relation]
    if len(arguments) != 1:
        return None
    noun = arguments[0]
    if sentence.column("upos")[noun] != "NOUN":
        return None
    # "The cat and the dog" has a singular head and a plural meaning.
    if any(relations[word] == "conj" for word in dependents(heads, noun)):
        return None

    if "feats" in sentence.columns:
        label = _NUMBER_OF_FEATURE.get(sentence.feature("Number", noun) or "")
    else:
        tag = sentence.column("xpos")[noun]
        label = tag if tag in ("NN", "NNS") else None
    return _Target(noun, label) if label else None


def _target_from_constituents(clause: Tree, role: _Role) -> _Target | None:
    """Find the word with this role in an S that has exactly one VP."""
    predicates = _children_of_category(clause, "VP")
    if clause.category != "S" or len(predicates) != 1:
        return None
    predicate = predicates[0]
    if role == "verb":
        return _verb_of_predicate(predicate)
    if role == "obj":
        return _object_of_predicate(predicate)
    before_predicate = clause.children[: clause.children.index(predicate)]
    return _head_noun(_argument_phrases(before_predicate))


def _verb_of_predicate(predicate: Tree) -> _Target | None:
    """Take the only tensed verb of a VP, unless a VP inside shows that it is an auxiliary."""
    verbs = [child for child in predicate.children if child.label in _TENSE_OF_TAG]
    if len(verbs) != 1 or _children_of_category(predicate, "VP"):
        return None
    return _Target(verbs[0].position, _TENSE_OF_TAG[verbs[0].label])


def _object_of_predicate(predicate: Tree) -> _Target | None:
    """Take the object of the innermost VP. What follows a form of "be" is not an object."""
    inner_phrases = _children_of_category(predicate, "VP")
    while len(inner_phrases) == 1:
        predicate = inner_phrases[0]
        inner_phrases = _children_of_category(predicate, "VP")
    words = {(child.word or "").casefold() for child in predicate.children}
    if words & _FORMS_OF_BE:
        return None
    return _head_noun(_argument_phrases(predicate.children))


def _argument_phrases(nodes: list[Tree]) -> list[Tree]:
    """Select the noun phrases that no function tag marks as an adjunct or a predicate."""
    phrases = []
    for node in nodes:
        if node.category == "NP" and _NON_ARGUMENT_TAGS.isdisjoint(node.label.split("-")):
            phrases.append(node)
    return phrases


def _head_noun(phrases: list[Tree]) -> _Target | None:
    """Take the head of the only phrase, unless it is coordinated or a proper noun.

    The head is the phrase's last noun. A phrase without a noun has the head of its first inner NP.
    """
    if len(phrases) != 1:
        return None
    phrase = phrases[0]
    while not _children_of_category(phrase, "CC"):
        nouns = [child for child in phrase.children if child.label.startswith("NN")]
        if nouns:
            head = nouns[-1]
            is_proper_noun = "P" in head.label
            return None if is_proper_noun else _Target(head.position, head.label)
        inner_phrases = _children_of_category(phrase, "NP")
        if not inner_phrases:
            break
        phrase = inner_phrases[0]
    return None


def _children_of_category(node: Tree, category: str) -> list[Tree]:
    """Select the children with this category, whatever their function tags."""
    return [child for child in node.children if child.category == category]
