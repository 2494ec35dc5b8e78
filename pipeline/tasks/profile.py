"""The linguistic profile: numbers computed from a sentence's trees, as regression targets."""

from collections.abc import Iterable
from statistics import fmean

from pipeline.stats.splitting.splits import split_groups
from pipeline.tasks.dependencies import base_relations, word_depths
from pipeline.tasks.names import PROFILE_TASKS
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task
from pipeline.tasks.treebank import Entry

_CLAUSAL = ("csubj", "ccomp", "xcomp", "advcl", "acl")
_LEXICAL = ("NOUN", "PROPN", "VERB", "ADJ", "ADV")


def measure(entry: Entry) -> dict[str, float]:
    """The measures that the sentence's annotation allows. Punctuation has no links."""
    sentence = entry.sentence
    words = [at for at in range(len(sentence.words)) if not sentence.is_punctuation(at)]
    values: dict[str, float] = {"length": entry.length}
    upos = sentence.column("upos")
    if "upos" in sentence.columns and words:
        values["lexical_density"] = fmean(upos[at] in _LEXICAL for at in words)
    if heads := sentence.heads:
        relations = base_relations(sentence)
        values["parse_depth"] = max(word_depths(heads))
        if links := [abs(heads[at] - 1 - at) for at in words if heads[at]]:
            values["mean_link"], values["longest_link"] = fmean(links), max(links)
        if "upos" in sentence.columns:
            copular = {heads[at] - 1 for at in words if relations[at] == "cop"}
            values["verbal_heads"] = len(copular | {at for at in words if upos[at] == "VERB"})
        values["subordination"] = sum(relation in _CLAUSAL for relation in relations)
    elif entry.tree:
        values["parse_depth"] = entry.tree.depth() - 1
    return values


def profile_tasks(entries: Iterable[Entry], texts: list[str], seed: int) -> list[Task]:
    splits = split_groups(texts, [0] * len(texts), seed)
    examples = {name: Spool(Example) for name in PROFILE_TASKS}
    for entry, split in zip(entries, splits, strict=True):
        for name, value in measure(entry).items():
            examples[name].append(Example(entry.text, repr(float(value)), entry.group, split))
    return [Task(name, rows, "regression") for name, rows in examples.items() if rows]
