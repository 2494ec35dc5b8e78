"""TreeDepth and TopConst."""

from collections import Counter

from pipeline.tasks.balancing import Candidate, balance
from pipeline.tasks.dependencies import base_relations, dependents, word_depths
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task
from pipeline.tasks.treebank import MIN_PER_CLASS, Entry, Treebank

_MAX_DEPTHS = 8
_MAX_SEQUENCES = 20
_FROM_DEPENDENCIES = "Built from dependency trees, as the corpus has no constituents."
_INNER_PUNCTUATION = {",", ":", "``", "''", "-LRB-", "-RRB-", "HYPH", "NFP"}


def tree_depth(treebank: Treebank) -> Task:
    """Every sentence length holds each depth equally often, so length says nothing."""
    treebank.require_trees()
    found = Spool(Candidate)
    counts: Counter[tuple[int, int]] = Counter()
    for entry in treebank:
        if depth := _depth(entry, treebank.has_constituents):
            found.append(Candidate(entry.text, str(depth), entry.group, entry.length))
            counts[depth, entry.length] += 1
    lengths = {length for _, length in counts}

    def supply(window: range) -> int:
        return len(window) * sum(min(counts[depth, n] for depth in window) for n in lengths)

    present = sorted({depth for depth, _ in counts})
    windows = [range(low, low + width) for low in present for width in range(2, _MAX_DEPTHS + 1)]
    # More depths mean fewer matched sentences: take the most that keep half of what is possible.
    best = max(map(supply, windows), default=0)
    enough = min(best, treebank.settings.cap or best) / 2
    window = max(
        (w for w in windows if supply(w) >= enough),
        key=lambda w: (len(w), supply(w)),
        default=range(0),
    )
    candidates = (candidate for candidate in found if int(candidate.label) in window)
    return Task(
        "TreeDepth",
        balance(candidates, treebank.settings, most_classes=len(window)),
        notes=_notes(treebank),
    )


def top_constituents(treebank: Treebank) -> Task:
    treebank.require_trees()
    found = Spool(Candidate)
    counts: Counter[str] = Counter()
    for entry in treebank:
        if sequence := _top_sequence(entry, treebank.has_constituents):
            found.append(Candidate(entry.text, sequence, entry.group))
            counts[sequence] += 1
    common = counts.most_common(treebank.most_classes(_MAX_SEQUENCES) - 1)
    kept = {sequence for sequence, count in common if count >= 1.5 * MIN_PER_CLASS}
    with_other = len(found) - sum(counts[sequence] for sequence in kept) >= MIN_PER_CLASS
    candidates = (
        candidate if candidate.label in kept else candidate._replace(label="OTHER")
        for candidate in found
        if with_other or candidate.label in kept
    )
    return Task(
        "TopConst",
        balance(candidates, treebank.settings, most_classes=len(kept) + with_other),
        notes=_notes(treebank),
    )


def _notes(treebank: Treebank) -> list[str]:
    return [] if treebank.has_constituents else [_FROM_DEPENDENCIES]


def _depth(entry: Entry, constituents: bool) -> int | None:
    if constituents:
        return entry.tree.depth() - 1 if entry.tree else None
    return max(word_depths(entry.sentence.heads)) if entry.sentence.heads else None


def _top_sequence(entry: Entry, constituents: bool) -> str | None:
    if constituents:
        if not entry.tree:
            return None
        top = entry.tree.children[0] if len(entry.tree.children) == 1 else entry.tree
        labels = [child.category for child in top.children]
        return "_".join(label for label in labels if label not in _INNER_PUNCTUATION)
    if not (heads := entry.sentence.heads):
        return None
    root, relations = heads.index(0), base_relations(entry.sentence)
    members = sorted([root, *dependents(heads, root)])
    return "_".join(relations[word] for word in members if relations[word] != "punct")
