"""Word-level tasks: tags, features, the user's own columns, and the structural probes' trees."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.errors import suggest
from pipeline.evaluation.splits import SHARES, complete_splits, seeded_rank, splitting_groups
from pipeline.tasks.dependencies import base_relations
from pipeline.tasks.names import DEPTH_TASK, DISTANCE_TASK
from pipeline.tasks.settings import WordSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Example, Task, TaskSet


class _Entry(NamedTuple):
    """What choosing needs of a sentence. Its annotation, many times larger, waits on disk."""

    rank: int
    at: int
    text: str
    words: int
    document: str | None
    split: str | None


def choose_sentences(sentences: Iterable[Sentence], settings: WordSettings) -> list[Sentence]:
    """Distinct sentences with their splits, within the cap. The tasks asked for play no part."""
    longest = settings.max_length or float("inf")
    fitting = (s for s in sentences if settings.min_length <= len(s.words) <= longest)
    spool = Spool(Sentence)

    def entries() -> Iterator[_Entry]:
        for at, s in enumerate(fitting):
            spool.append(s.fields())
            rank = seeded_rank(s.text.casefold(), settings.seed)
            yield _Entry(rank, at, s.text, len(s.words), s.document, s.split)

    cap = settings.max_words
    distinct: dict[str, _Entry] = {}
    for entry in heapq.nsmallest(cap, entries()) if cap else sorted(entries()):
        distinct.setdefault(entry.text.casefold(), entry)
    pool = list(distinct.values())
    groups = splitting_groups([s.text for s in pool], [s.document for s in pool])
    splits, _ = complete_splits([s.split for s in pool], groups, [0] * len(pool), settings.seed)
    chosen = []
    used: Counter[str] = Counter()
    for entry, split in zip(pool, splits, strict=True):
        if not cap or used[split] + entry.words <= cap * SHARES[split]:
            used[split] += entry.words
            chosen.append(replace(spool[entry.at], split=split))
    return sorted(chosen, key=lambda sentence: (len(sentence.text), sentence.text))


def word_tasks(
    sentences: list[Sentence],
    settings: WordSettings,
    regression: Collection[str] = (),
    classification: Collection[str] = (),
) -> TaskSet:
    columns = list(dict.fromkeys(name for sentence in sentences for name in sentence.columns))
    usual = [name for name in ("upos", "deprel") if name in columns] or columns[:1]
    own = [name for name in columns if name not in TREEBANK_COLUMNS]
    everything = list(dict.fromkeys(usual + own))
    names = [
        name for asked in settings.tasks for name in (everything if asked == "all" else [asked])
    ]
    by_text = {sentence.text: sentence for sentence in sentences}
    found = TaskSet(unlabelled=list(by_text), sentences=by_text)
    for name in dict.fromkeys(names):
        examples = _examples(sentences, [_values(sentence, name) for sentence in sentences])
        if not examples:
            found.skipped[name] = f"no word has it. {suggest(name, _available(sentences))[:-1]}"
            continue
        values = (example.label for example in examples)
        tags = name.startswith("feats.") or name in TREEBANK_COLUMNS
        numeric = not tags and is_regression(name, values, regression, classification)
        found.add(Task(name, examples, "regression" if numeric else "classification"))
    if not settings.structural:
        return found
    heads: list[list[str | None]] = [[str(head) for head in s.heads or ()] for s in sentences]
    for name, kind in ((DISTANCE_TASK, "distance"), (DEPTH_TASK, "depth")):
        if any(heads):
            found.add(Task(name, _examples(sentences, heads), kind))
        else:
            found.skipped[name] = "the corpus has no dependency trees"
    return found


def _values(sentence: Sentence, name: str) -> list[str | None]:
    column, _, key = name.partition(".")
    if key and column in ("feats", "misc"):
        return [sentence.feature(key, at, column) for at in range(len(sentence.words))]
    return list(base_relations(sentence)) if name == "deprel" else sentence.column(name)


def _examples(sentences: list[Sentence], values: list[list[str | None]]) -> list[Example]:
    return [
        Example(
            sentence.text,
            value,
            sentence.document or sentence.text,
            sentence.split or "",
            ((at, at + 1),),
        )
        for sentence, row in zip(sentences, values, strict=True)
        for at, value in enumerate(row)
        if value
    ]


def _available(sentences: list[Sentence]) -> list[str]:
    names = {name for sentence in sentences for name in sentence.columns}
    for column in names & {"feats", "misc"}:
        cells = {cell for sentence in sentences for cell in sentence.column(column) if cell}
        names |= {f"{column}.{pair.partition('=')[0]}" for c in cells for pair in c.split("|")}
    return sorted(names - {"feats", "misc"})
