"""Tense, SubjNum and ObjNum, from dependencies where there are any, else from constituents."""

from collections import Counter
from collections.abc import Iterator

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
# No word may fill more than this share of its class: `is` would be most of a split.
_MAX_WORD_SHARE = 0.03
_Target = tuple[int, str] | None


def tense(treebank: Treebank) -> Task:
    return _task("Tense", treebank, "verb")


def subject_number(treebank: Treebank) -> Task:
    return _task("SubjNum", treebank, "nsubj")


def object_number(treebank: Treebank) -> Task:
    return _task("ObjNum", treebank, "obj")


def _task(name: str, treebank: Treebank, role: str) -> Task:
    treebank.require_trees()
    return Task(name, balance(_candidates(treebank, role), treebank.settings, disjoint=True))


def _candidates(treebank: Treebank, role: str) -> Iterator[Candidate]:
    found = Spool(Candidate)
    for entry in treebank:
        if target := _target(entry, role):
            found.append(
                Candidate(entry.text, target[1], entry.sentence.words[target[0]].casefold())
            )
    class_sizes = Counter(candidate.label for candidate in found)
    uses: Counter[str] = Counter()
    for candidate in found:
        uses[candidate.group] += 1
        if uses[candidate.group] <= max(3, _MAX_WORD_SHARE * class_sizes[candidate.label]):
            yield candidate


def _target(entry: Entry, role: str) -> _Target:
    if entry.sentence.heads:
        return _from_dependencies(entry.sentence, entry.sentence.heads, role)
    return _from_constituents(entry.tree.children[0], role) if entry.tree else None


def _labelled(word: int, label: str | None) -> _Target:
    return (word, label) if label else None


def _from_dependencies(sentence: Sentence, heads: list[int], role: str) -> _Target:
    root, relations = heads.index(0), base_relations(sentence)
    upos, xpos = sentence.column("upos"), sentence.column("xpos")
    featureless = "feats" not in sentence.columns
    if role == "verb":
        if featureless:
            return _labelled(root, _TENSE_OF_TAG.get(xpos[root] or ""))
        form = sentence.feature("VerbForm", root)
        finite = form == "Fin" or (form is None and sentence.feature("Mood", root) is not None)
        if upos[root] != "VERB" or not finite:
            return None
        return _labelled(root, _TENSE_OF_FEATURE.get(sentence.feature("Tense", root) or ""))
    nouns = [word for word in dependents(heads, root) if relations[word] == role]
    if len(nouns) != 1 or upos[noun := nouns[0]] != "NOUN":
        return None
    # "The cat and the dog" has a singular head and a plural meaning.
    if any(relations[word] == "conj" for word in dependents(heads, noun)):
        return None
    if featureless:
        return _labelled(noun, xpos[noun] if xpos[noun] in ("NN", "NNS") else None)
    return _labelled(noun, _NUMBER_OF_FEATURE.get(sentence.feature("Number", noun) or ""))


def _of_category(node: Tree, category: str) -> list[Tree]:
    return [child for child in node.children if child.category == category]


def _from_constituents(clause: Tree, role: str) -> _Target:
    predicates = _of_category(clause, "VP")
    if clause.category != "S" or len(predicates) != 1:
        return None
    predicate = predicates[0]
    if role == "nsubj":
        return _head_noun(_arguments(clause.children[: clause.children.index(predicate)]))
    if role == "verb":
        verbs = [child for child in predicate.children if child.label in _TENSE_OF_TAG]
        if len(verbs) != 1 or _of_category(predicate, "VP"):
            return None
        return verbs[0].position, _TENSE_OF_TAG[verbs[0].label]
    while len(inner := _of_category(predicate, "VP")) == 1:
        predicate = inner[0]
    words = {(child.word or "").casefold() for child in predicate.children}
    if words & {"be", "is", "are", "am", "was", "were", "been", "being", "'s", "'re"}:
        return None
    return _head_noun(_arguments(predicate.children))


def _arguments(nodes: list[Tree]) -> list[Tree]:
    """Noun phrases that no function tag marks as an adjunct or a predicate."""
    return [
        node
        for node in nodes
        if node.category == "NP"
        and not {"TMP", "ADV", "PRD", "LOC", "VOC", "EXT"} & set(node.label.split("-"))
    ]


def _head_noun(phrases: list[Tree]) -> _Target:
    if len(phrases) != 1:
        return None
    node = phrases[0]
    while not _of_category(node, "CC"):
        nouns = [child for child in node.children if child.label.startswith("NN")]
        if nouns:
            return _labelled(
                nouns[-1].position, nouns[-1].label if "P" not in nouns[-1].label else None
            )
        if not (inner := _of_category(node, "NP")):
            break
        node = inner[0]
    return None
