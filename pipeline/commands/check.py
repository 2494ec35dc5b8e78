"""`layerscope check`: shows how each corpus is read, and the tasks that it gives.

It runs a study's readers and task builders, but loads no weights and writes nothing.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.analyses.registry import analyses
from pipeline.analyses.study import with_empty_groups
from pipeline.commands.check_models import TextKind, require_fitting_models
from pipeline.commands.check_monitors import (
    require_alike_corpora,
    require_turns,
    too_few_ordinary_texts,
)
from pipeline.commands.check_names import CorpusNames, KnownTask, require_known_names
from pipeline.commands.check_prompts import prompt_lines
from pipeline.commands.check_transfer import require_fitting_transfers
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import CorpusSettings, ReadOptions
from pipeline.corpora.sources import notes_to_warn_of, read_source
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.runtime.terminal import printable
from pipeline.stages.preflight import check_study
from pipeline.stats.splitting.splits import SHARES
from pipeline.stats.thresholds import positive_class
from pipeline.store.conversation import TOOL_CALLS, is_conversation, messages_of
from pipeline.store.params import read_params
from pipeline.store.sources import answers_name, require_sources
from pipeline.studies.project import study_params
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.spool import Spool
from pipeline.tasks.task import Task, TaskSet
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_labels, word_tasks

_SENTENCES_SHOWN = 3
_CHARACTERS_SHOWN = 80
_MESSAGES_SHOWN = 4
_CLASSES_SHOWN = 6


def check_sources(paths: list[Path], options: Mapping[str, Any]) -> None:
    """Prints how some files are read. Without any, it checks the study in the current folder.

    Args:
        paths: The files, which get the tasks of the sample study.
        options: The keys of a corpus that the user gave as flags.
    """
    if paths:
        _check_files(paths, options)
    elif options:
        raise InputError("The options need a file. A study's corpora take them in params.yaml.")
    else:
        _check_current_study()


def spool_corpus(path: Path, options: ReadOptions) -> tuple[Spool[Sentence], CorpusInfo]:
    """Reads a whole corpus into a spool, which can be gone through many times."""
    stream, info = read_source(path, options)
    return Spool(Sentence, map(Sentence.fields, stream)), info


def _check_files(paths: list[Path], options: Mapping[str, Any]) -> None:
    """Prints how each file is read, and then the options as params.yaml would hold them."""
    read_options = ReadOptions.parse(options)
    for path in paths:
        _print_corpus(str(path), path, read_options, study_params("sample"), is_study=False)
    if options:
        entries = [
            f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in options.items()
        ]
        print(f"\nIn params.yaml, beside `source`: {', '.join(entries)}")


def _check_current_study() -> None:
    """Checks the params, and prints how each corpus and each other file is read."""
    params = read_params()
    check_study(params)
    require_sources(params)
    for analysis in analyses():
        analysis.import_user_code(params)
    params = with_empty_groups(params)
    has_conversations = {}
    text_kinds = []
    names_by_corpus = {}
    for name, entry in params["corpora"].items():
        if answers_name(entry):
            print(f"\ncorpora.{name}: the answers of generate.{answers_name(entry)}.")
            has_conversations[name] = True
            continue
        corpus = CorpusSettings.parse(entry)
        sentences, names = _print_corpus(f"corpora.{name}", Path(corpus.source), corpus, params)
        names_by_corpus[name] = names
        text_kinds.append(TextKind.of(sentences))
        has_conversations[name] = any(is_conversation(sentence.text) for sentence in sentences)
        require_turns(name, sentences, params)
        for warning in too_few_ordinary_texts(len(sentences), params) if corpus.ordinary else ():
            print(f"  Warning: {warning}")
    require_alike_corpora(has_conversations, params)
    for name, entry in params["finetune"].items():
        tuning = FinetuneSettings.parse(entry)
        _print_corpus(f"finetune.{name}", Path(tuning.source), tuning, params=None)
    for line in prompt_lines(params):
        print(line)
    require_known_names(params, names_by_corpus)
    require_fitting_transfers(params, names_by_corpus)
    require_fitting_models(params, text_kinds)
    print("\nparams.yaml is valid.")


def _print_corpus(
    title: str,
    path: Path,
    options: ReadOptions,
    params: Mapping[str, Any] | None,
    is_study: bool = True,
) -> tuple[Spool[Sentence], CorpusNames]:
    """Prints how a corpus is read, and returns it with the names of its labels and tasks.

    Args:
        title: What the user calls it.
        path: Its source.
        options: How to read it.
        params: If there are any, the tasks that they ask for are printed too.
        is_study: False if the params only stand in for those that `init` would write.
    """
    sentences, info = spool_corpus(path, options)
    lengths = [len(sentence.words) for sentence in sentences]
    are_chats = is_conversation(next(iter(sentences)).text)
    noun = "conversations that end in messages" if are_chats else "sentences"
    print(
        f"\n{title}: {len(sentences):,} {noun} of {min(lengths)} to {max(lengths)} words, "
        f"read as {', '.join(info.formats)}"
    )
    # Each line is printed as it comes, so that the reading is shown even if the tasks then fail.
    is_paired = any(sentence.second for sentence in sentences)
    names = CorpusNames(labels=list(info.labels), paired=is_paired)
    for line in _corpus_lines(sentences, info, params, names, is_study):
        print(f"  {printable(line)}")
    return sentences, names


def _corpus_lines(
    sentences: Spool[Sentence],
    info: CorpusInfo,
    params: Mapping[str, Any] | None,
    names: CorpusNames,
    is_study: bool,
) -> Iterator[str]:
    """Yields the reader's notes, the first sentences, the word columns, and then the tasks.

    It enters the tasks in `names` as it goes.
    """
    guessed_notes = notes_to_warn_of(info)
    for note in info.notes:
        yield f"Warning: {note}" if note in guessed_notes else note
    for sentence in islice(sentences, _SENTENCES_SHOWN):
        yield _describe_sentence(sentence)
    word_columns = dict.fromkeys(chain.from_iterable(sentence.columns for sentence in sentences))
    if word_columns:
        yield f"Word columns: {', '.join(word_columns)}"
    if params is None:
        return
    task_settings = TaskSettings.parse(params["tasks"])
    word_settings = WordSettings.parse(params["words"])
    if word_columns:
        yield from _word_task_lines(sentences, info, word_settings, names)
    try:
        task_set = sentence_tasks(sentences, info, task_settings)
    except InputError as error:
        if info.labels or not names.word_labels:
            raise
        if is_study:
            advice = "To probe only the labels of its words, set `tasks.build: none`."
            raise InputError(f"{error} {advice}") from None
        # `init` builds no task from the bare text of such a file.
        yield "Only its words have labels, so its study needs `tasks.build: none`. `init` sets it."
        return
    names.add("sentence", task_set)
    yield from _task_lines("Task", task_set, names.tasks["sentence"])
    for task in task_set.tasks if info.labels and not info.test_only else ():
        classes = sorted({example.label for example in task.examples})
        positive = positive_class(classes, info.positive)
        if positive and task.kind == "classification":
            yield f"As a monitor, a probe of {task.name} is to catch '{positive}'. See `positive`."


def _describe_sentence(sentence: Sentence) -> str:
    """Quotes a sentence, with whichever it has of a second text, targets, labels and a split."""
    parts = [repr(sentence.text[:_CHARACTERS_SHOWN])]
    if is_conversation(sentence.text):
        messages = messages_of(sentence.text)
        parts = ["..."] if len(messages) > _MESSAGES_SHOWN else []
        for message in messages[-_MESSAGES_SHOWN:]:
            content = message.content or dict(message.fields).get(TOOL_CALLS, "")
            parts.append(f"{message.role}: {content[:_CHARACTERS_SHOWN]!r}")
    if sentence.second:
        parts.append(f"with {sentence.second[:_CHARACTERS_SHOWN]!r}")
    for start, end in sentence.targets:
        parts.append(f"about {sentence.whole_text[start:end]!r}")
    if sentence.labels:
        parts.append(str(sentence.labels))
    if sentence.split:
        parts.append(sentence.split)
    return " ".join(parts)


def _word_task_lines(
    sentences: Spool[Sentence], info: CorpusInfo, settings: WordSettings, names: CorpusNames
) -> Iterator[str]:
    """Yields a line for each word task, or the reason why they cannot be built."""
    sample = choose_sentences(sentences, settings, info.test_only)
    names.word_labels = word_labels(sample.sentences)
    if not any(sentence.heads for sentence in sample.sentences):
        settings = settings.model_copy(update={"structural": False})
    try:
        task_set = word_tasks(sample, settings, info)
    except InputError as error:
        if settings.models:
            raise
        # Without `words.models` a study builds no word task, so this error would not stop it.
        yield f"Warning: {error}"
        return
    names.add("word", task_set)
    yield from _task_lines("Word task", task_set, names.tasks["word"])
    if task_set.tasks and not settings.models:
        yield "Word tasks are probed for the models under `words.models`."


def _task_lines(title: str, task_set: TaskSet, known: Mapping[str, KnownTask]) -> Iterator[str]:
    """Yields a line for each task, and then one for each problem."""
    for task in task_set.tasks:
        yield f"{title} {_describe_task(task, known[task.name].auto_folds)}"
    for problem in task_set.problems():
        yield f"Warning: {problem}"


def _describe_task(task: Task, folds: int) -> str:
    """Says what a task's labels are, how large its splits are, and how it will be tested."""
    labels = _describe_classes(task) if task.kind == "classification" else task.kind
    if task.columns:
        labels += f" of {', '.join(task.columns)} together"
    split_counts = Counter(example.split for example in task.examples)
    sizes = ", ".join(f"{split_counts[split]:,} {split}" for split in SHARES)
    statements = [f"{task.name}: {labels}; {sizes}.", *task.notes, *task.split_notes]
    if folds:
        statements.append(f"That test split is small, so `probe.folds: auto` takes {folds} folds.")
    return " ".join(statements)


def _describe_classes(task: Task) -> str:
    """Counts the classes, and the examples of the first few, as in "2 classes (no 40, yes 40)"."""
    class_counts = sorted(Counter(example.label for example in task.examples).items())
    shown = [f"{label} {count}" for label, count in class_counts[:_CLASSES_SHOWN]]
    if len(class_counts) > _CLASSES_SHOWN:
        shown.append("...")
    return f"{len(class_counts)} classes ({', '.join(shown)})"
