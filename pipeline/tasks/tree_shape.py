"""The TreeDepth and TopConst tasks (Conneau et al. 2018), which are about the shape of the tree.

Both use constituent trees. In a corpus without any, they use dependency trees and say so in a note.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.dependencies import base_relations, dependents, word_depths
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import MIN_PER_CLASS, Entry, Treebank

_MAX_DEPTH_CLASSES = 8
_MAX_SEQUENCE_CLASSES = 20
# A rarer sequence of top constituents gets no class of its own.
_MIN_SEQUENCE_COUNT = 1.5 * MIN_PER_CLASS
_INNER_PUNCTUATION = {",", ":", "``", "''", "-LRB-", "-RRB-", "HYPH", "NFP"}
_DEPENDENCIES_NOTE = "Built from dependency trees, as the corpus has no constituents."


def tree_depth(treebank: Treebank) -> Task:
    """Build TreeDepth: how deep is the tree?

    Each sentence length is a stratum that holds every depth equally often, so the length says
    nothing about the label.
    """
    treebank.require_trees()
    candidates = Spool(Candidate)
    counts: Counter[tuple[int, int]] = Counter()
    for entry in treebank:
        depth = _depth(entry, treebank.has_constituents)
        if depth:
            candidates.append(Candidate(entry.text, str(depth), entry.group, entry.length))
            counts[depth, entry.length] += 1

    depths = _choose_depths(counts, treebank.settings.cap)
    in_range = (candidate for candidate in candidates if int(candidate.label) in depths)
    examples = balance(in_range, treebank.settings, max_classes=len(depths))
    return Task("TreeDepth", examples, notes=_notes(treebank))


def _choose_depths(counts: Counter[tuple[int, int]], cap: int | None) -> range:
    """Choose the consecutive depths that become the classes.

    With more depths, fewer sentences can be matched by length. This takes the most depths that
    still give half as many examples as the best choice would, or half the cap if that is less.

    Args:
        counts: The number of sentences, by depth and length.
        cap: The most examples that the task may have.
    """
    lengths = {length for _, length in counts}
    example_counts: dict[range, int] = {}
    for lowest in sorted({depth for depth, _ in counts}):
        for width in range(2, _MAX_DEPTH_CLASSES + 1):
            depths = range(lowest, lowest + width)
            class_size = 0
            for length in lengths:
                class_size += min(counts[depth, length] for depth in depths)
            example_counts[depths] = width * class_size

    most_examples = max(example_counts.values(), default=0)
    enough = min(most_examples, cap or most_examples) / 2
    choices = [depths for depths, count in example_counts.items() if count >= enough]
    return max(choices, key=lambda depths: (len(depths), example_counts[depths]), default=range(0))


def _depth(entry: Entry, use_constituents: bool) -> int | None:
    """Return the depth of the sentence's tree, or None if it lacks that kind of tree."""
    if use_constituents:
        return entry.tree.depth() - 1 if entry.tree else None
    heads = entry.sentence.heads
    return max(word_depths(heads)) if heads else None


def top_constituents(treebank: Treebank) -> Task:
    """Build TopConst: which sequence of constituents lies directly below the sentence's node?

    Each common sequence is a class. The rest form the class OTHER, if they can fill one.
    """
    treebank.require_trees()
    candidates = Spool(Candidate)
    counts: Counter[str] = Counter()
    top_sequence = _top_categories if treebank.has_constituents else _top_relations
    for entry in treebank:
        sequence = top_sequence(entry)
        if sequence:
            candidates.append(Candidate(entry.text, sequence, entry.group))
            counts[sequence] += 1

    # One class is left for OTHER.
    commonest = counts.most_common(treebank.limit_classes(_MAX_SEQUENCE_CLASSES) - 1)
    classes = {sequence for sequence, count in commonest if count >= _MIN_SEQUENCE_COUNT}
    other_count = len(candidates) - sum(counts[sequence] for sequence in classes)
    has_other = other_count >= MIN_PER_CLASS
    class_count = len(classes) + 1 if has_other else len(classes)

    merged = _merge_rare_sequences(candidates, classes, has_other)
    examples = balance(merged, treebank.settings, max_classes=class_count)
    return Task("TopConst", examples, notes=_notes(treebank))


def _merge_rare_sequences(
    candidates: Iterable[Candidate], classes: set[str], has_other: bool
) -> Iterator[Candidate]:
    """Label the candidates outside `classes` as OTHER, or drop them if there is no such class."""
    for candidate in candidates:
        if candidate.label in classes:
            yield candidate
        elif has_other:
            yield candidate._replace(label="OTHER")


def _top_categories(entry: Entry) -> str | None:
    """Join the categories of the top constituents, as in `NP_VP_.`, without inner punctuation."""
    tree = entry.tree
    if not tree:
        return None
    top = tree.children[0] if len(tree.children) == 1 else tree
    categories = [child.category for child in top.children]
    return "_".join(category for category in categories if category not in _INNER_PUNCTUATION)


def _top_relations(entry: Entry) -> str | None:
    """Join the relations of the root and its dependents in word order, as in `nsubj_root_obj`."""
    heads = entry.sentence.heads
    if not heads:
        return None
    root = heads.index(0)
    relations = base_relations(entry.sentence)
    top_words = sorted([root, *dependents(heads, root)])
    return "_".join(relations[word] for word in top_words if relations[word] != "punct")


def _notes(treebank: Treebank) -> list[str]:
    """Say so if a task has to do without constituents."""
    return [] if treebank.has_constituents else [_DEPENDENCIES_NOTE]
