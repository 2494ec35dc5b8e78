"""`layerscope check`: how each corpus is read, and the tasks that it gives."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.corpora.sources import guesses, read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.stages.preflight import check_study
from pipeline.stats.splitting.folds import suited_folds
from pipeline.stats.splitting.splits import SHARES
from pipeline.store.params import read_params
from pipeline.store.sources import require_sources
from pipeline.studies.project import study_params
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task, TaskSet
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks

_SHOWN = 3


def check_sources(paths: list[Path], given: Mapping[str, Any]) -> None:
    """`given` holds keys of a corpus."""
    if paths:
        options = ReadOptions.parse(given)
        for path in paths:
            _show(str(path), path, options, study_params("sample"))
        if given:
            print(f"\nIn params.yaml, beside `source`: {_as_yaml(given)}")
        return
    if given:
        raise InputError("The options need a file. A study's corpora take them in params.yaml.")
    params = read_params()
    check_study(params)
    require_sources(params)
    print("params.yaml is valid.")
    for name, entry in params["corpora"].items():
        corpus = CorpusSettings.parse(entry)
        _show(f"corpora.{name}", Path(corpus.source), corpus, params)
    for name, entry in params["finetune"].items():
        tuning = FinetuneSettings.parse(entry)
        _show(f"finetune.{name}", Path(tuning.source), tuning, None)


def read_whole(path: Path, options: ReadOptions) -> tuple[Spool[Sentence], CorpusInfo]:
    stream, info = read_source(path, options)
    return Spool(Sentence, map(Sentence.fields, stream)), info


def _as_yaml(given: Mapping[str, Any]) -> str:
    pairs = (f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in given.items())
    return ", ".join(pairs)


def _show(title: str, path: Path, options: ReadOptions, params: Mapping[str, Any] | None) -> None:
    sentences, info = read_whole(path, options)
    lengths = [len(sentence.words) for sentence in sentences]
    print(
        f"\n{title}: {len(sentences):,} sentences of {min(lengths)} to {max(lengths)} words, "
        f"read as {', '.join(info.formats)}"
    )
    # Line by line, so that the reading is shown even if the tasks then fail.
    for line in _lines(sentences, info, params):
        print(f"  {line}")


def _lines(
    sentences: Spool[Sentence], info: CorpusInfo, params: Mapping[str, Any] | None
) -> Iterator[str]:
    doubts = guesses(info)
    yield from (f"Warning: {note}" if note in doubts else note for note in info.notes)
    yield from map(_sentence_line, islice(sentences, _SHOWN))
    if columns := list(dict.fromkeys(name for sentence in sentences for name in sentence.columns)):
        yield f"Word columns: {', '.join(columns)}"
    if params is None:
        return
    settings = TaskSettings.parse(params["tasks"])
    if columns:
        yield from _word_lines(sentences, info, WordSettings.parse(params["words"]))
    yield from _task_lines("Task", sentence_tasks(sentences, info, settings))


def _sentence_line(sentence: Sentence) -> str:
    parts = [repr(sentence.text[:80]), sentence.second and f"with {sentence.second[:80]!r}"]
    parts += [f"about {sentence.whole_text[start:end]!r}" for start, end in sentence.targets]
    return " ".join(map(str, filter(None, [*parts, sentence.labels, sentence.split])))


def _word_lines(sentences: Spool[Sentence], info: CorpusInfo, words: WordSettings) -> Iterator[str]:
    sample = choose_sentences(sentences, words, info.test_only)
    if not any(sentence.heads for sentence in sample.sentences):
        words = words.model_copy(update={"structural": False})
    try:
        found = word_tasks(sample, words, info)
    except InputError as error:
        # Without a model for them, the study builds no word task and so runs.
        if words.models:
            raise
        yield f"Warning: {error}"
        return
    yield from _task_lines("Word task", found)
    if found.tasks and not words.models:
        yield "Word tasks are probed for the models under `words.models`."


def _task_lines(title: str, found: TaskSet) -> Iterator[str]:
    yield from (f"{title} {_task_line(task)}" for task in found.tasks)
    yield from (f"Warning: {problem}" for problem in found.problems())


def _task_line(task: Task) -> str:
    splits = Counter(example.split for example in task.examples)
    kind = task.kind
    if task.kind == "classification":
        labels = sorted(Counter(example.label for example in task.examples).items())
        shown = [f"{label} {count}" for label, count in labels[:6]]
        if len(labels) > 6:
            shown.append("...")
        kind = f"{len(labels)} classes ({', '.join(shown)})"
    sizes = ", ".join(f"{splits[split]:,} {split}" for split in SHARES)
    sentences = [f"{task.name}: {kind}; {sizes}.", *task.notes, *task.split_notes]
    if folds := _default_folds(task):
        sentences.append(f"That test split is small, so `probe.folds: auto` takes {folds} folds.")
    return " ".join(sentences)


def _default_folds(task: Task) -> int:
    """What `probe.folds: auto` will come to."""
    if "test" not in task.made_splits:
        return 0
    rows = [(example.split, example.group, example.label) for example in task.examples]
    splits, groups, labels = np.array(rows, object).T
    classes = labels if task.kind == "classification" else None
    return suited_folds(splits, groups, classes, needs_groups=not task.random_groups)
