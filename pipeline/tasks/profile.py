"""The linguistic profile: numbers that are computed from a sentence, as regression tasks.

- `length` is the number of surface tokens.
- `parse_depth` is the depth of the dependency tree, or else of the constituent tree.
- `mean_link` and `longest_link` are distances in words from a dependent to its head.
- `verbal_heads` counts the verbs, and the predicates that have a copula.
- `subordination` counts the clausal dependents.
- `lexical_density` is the share of nouns, verbs, adjectives and adverbs.

Punctuation has no link, and does not count towards the density.
"""

from collections.abc import Iterable
from statistics import fmean

from pipeline.corpora.sentence import Sentence
from pipeline.stats.splitting.splits import split_groups
from pipeline.tasks.dependencies import base_relations, word_depths
from pipeline.tasks.names import PROFILE_TASKS
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task
from pipeline.tasks.treebank import Entry

_CLAUSAL_RELATIONS = ("csubj", "ccomp", "xcomp", "advcl", "acl")
_LEXICAL_TAGS = ("NOUN", "PROPN", "VERB", "ADJ", "ADV")


def profile_tasks(entries: Iterable[Entry], texts: list[str], seed: int) -> list[Task]:
    """Build a task for each measure that any sentence has. All the tasks share their splits.

    Args:
        entries: The sentences to measure.
        texts: Their texts, in the same order. The splits are made before the entries are read.
        seed: For the splits.
    """
    splits = split_groups(texts, [0] * len(texts), seed)
    examples_by_task = {name: Spool(Example) for name in PROFILE_TASKS}
    for entry, split in zip(entries, splits, strict=True):
        for name, value in measure(entry).items():
            label = repr(float(value))
            examples_by_task[name].append(Example(entry.text, label, entry.group, split))
    return [
        Task(name, examples, "regression")
        for name, examples in examples_by_task.items()
        if examples
    ]


def measure(entry: Entry) -> dict[str, float]:
    """Compute the measures that the sentence's annotation allows, by the names of their tasks."""
    sentence = entry.sentence
    words = [word for word in range(len(sentence.words)) if not sentence.is_punctuation(word)]
    measures: dict[str, float] = {"length": entry.length}
    if "upos" in sentence.columns and words:
        upos = sentence.column("upos")
        measures["lexical_density"] = fmean(upos[word] in _LEXICAL_TAGS for word in words)
    if sentence.heads:
        measures |= _dependency_measures(sentence, sentence.heads, words)
    elif entry.tree:
        measures["parse_depth"] = entry.tree.depth() - 1
    return measures


def _dependency_measures(
    sentence: Sentence, heads: list[int], words: list[int]
) -> dict[str, float]:
    """Measure a dependency tree. `words` are the positions of all but the punctuation."""
    relations = base_relations(sentence)
    measures: dict[str, float] = {
        "parse_depth": max(word_depths(heads)),
        "subordination": sum(relation in _CLAUSAL_RELATIONS for relation in relations),
    }
    link_lengths = [abs(heads[word] - 1 - word) for word in words if heads[word]]
    if link_lengths:
        measures["mean_link"] = fmean(link_lengths)
        measures["longest_link"] = max(link_lengths)
    if "upos" in sentence.columns:
        upos = sentence.column("upos")
        verbs = {word for word in words if upos[word] == "VERB"}
        copular_predicates = {heads[word] - 1 for word in words if relations[word] == "cop"}
        measures["verbal_heads"] = len(verbs | copular_predicates)
    return measures
