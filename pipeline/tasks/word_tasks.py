"""Word-level tasks: tags, features, the user's own columns, and the structural probes' trees."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import suggest
from pipeline.evaluation.partition import partition, shared_documents
from pipeline.evaluation.splits import SHARES, seeded_rank
from pipeline.evaluation.vetting import Unsupported
from pipeline.tasks.dependencies import base_relations
from pipeline.tasks.settings import WordSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task, TaskSet, pointing_at
from pipeline.tasks.word_registry import WORD_BUILDERS

_STRUCTURAL = ("tree_distance", "word_depth")


class _Entry(NamedTuple):
    """What choosing needs of a sentence. Its annotation, many times larger, waits on disk."""

    rank: int
    at: int
    text: str
    words: int
    document: str | None
    split: str | None


def choose_sentences(
    sentences: Iterable[Sentence], settings: WordSettings, stable: bool = False
) -> list[Sentence]:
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
    # Stable splits come before the cap and with every duplicate, as they do for fine-tuning.
    offered = _placed(sorted(entries()), settings.seed, True) if stable else entries()
    distinct: dict[str, _Entry] = {}
    for entry in heapq.nsmallest(cap, offered) if cap else sorted(offered):
        distinct.setdefault(entry.text.casefold(), entry)
    pool = list(distinct.values())
    chosen = []
    used: Counter[str] = Counter()
    for entry in pool if stable else _placed(pool, settings.seed, False):
        split = str(entry.split)
        if not cap or used[split] + entry.words <= cap * SHARES[split]:
            used[split] += entry.words
            chosen.append(replace(spool[entry.at], split=split))
    return sorted(chosen, key=lambda sentence: (len(sentence.text), sentence.text))


def _placed(entries: list[_Entry], seed: int, stable: bool) -> list[_Entry]:
    texts, documents = [e.text for e in entries], [e.document for e in entries]
    made = partition(texts, documents, [e.split for e in entries], [0] * len(entries), seed, stable)
    return [entry._replace(split=split) for entry, split in zip(entries, made.splits, strict=True)]


def word_tasks(sentences: list[Sentence], settings: WordSettings, corpus: CorpusInfo) -> TaskSet:
    present = dict.fromkeys(name for sentence in sentences for name in sentence.columns)
    columns = [name for name in present if name not in corpus.covariates]
    usual = [name for name in ("upos", "deprel") if name in columns] or columns[:1]
    own = [name for name in columns if name not in TREEBANK_COLUMNS]
    everything = list(dict.fromkeys(usual + own))
    names = [
        name for asked in settings.tasks for name in (everything if asked == "all" else [asked])
    ]
    by_text = {sentence.text: sentence for sentence in sentences}
    found = TaskSet(unlabelled=list(by_text), sentences=by_text)
    if settings.structural:
        names += _STRUCTURAL
    shared = shared_documents([s.document for s in sentences], [s.split for s in sentences])
    for name in dict.fromkeys(names):
        try:
            if name in WORD_BUILDERS and name not in columns:
                task = WORD_BUILDERS[name](sentences)
            else:
                task = _column_task(sentences, name, corpus)
            found.add(replace(task, warnings=task.warnings + shared))
        except Unsupported as reason:
            found.skipped[name] = str(reason)
    return found


def _column_task(sentences: list[Sentence], name: str, corpus: CorpusInfo) -> Task:
    covariates, examples = [other for other in corpus.covariates if other != name], []
    for sentence in sentences:
        columns = [_values(sentence, other) for other in covariates]
        whole = [sentence.labels.get(other, "") for other in covariates]
        for at, value in enumerate(_values(sentence, name)):
            if value:
                known = tuple(own[at] or shared for own, shared in zip(columns, whole, strict=True))
                example = pointing_at(sentence, value, (at, at + 1))
                examples.append(example._replace(covariates=known))
    if not examples:
        raise Unsupported(f"no word has it. {suggest(name, _available(sentences))[:-1]}")
    values = (example.label for example in examples)
    tags = name.startswith("feats.") or name in TREEBANK_COLUMNS
    numeric = not tags and is_regression(name, values, corpus.regression, corpus.classification)
    kind = "regression" if numeric else "classification"
    return Task(name, examples, kind, covariates=covariates)


def _values(sentence: Sentence, name: str) -> list[str | None]:
    column, _, key = name.partition(".")
    if key and column in ("feats", "misc"):
        return [sentence.feature(key, at, column) for at in range(len(sentence.words))]
    return list(base_relations(sentence)) if name == "deprel" else sentence.column(name)


def _available(sentences: list[Sentence]) -> list[str]:
    names = {name for sentence in sentences for name in sentence.columns}
    for column in names & {"feats", "misc"}:
        cells = {cell for sentence in sentences for cell in sentence.column(column) if cell}
        names |= {f"{column}.{pair.partition('=')[0]}" for c in cells for pair in c.split("|")}
    return sorted(names - {"feats", "misc"})
