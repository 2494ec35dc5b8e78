"""Reads a corpus, and builds its tasks about sentences and about words.

The three steps share one process, but each is cached under its own inputs. So a change under
`words` neither reads the corpus again nor rebuilds the sentence tasks.
"""

import os
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from pipeline.corpora.settings import CorpusSettings
from pipeline.corpora.sources import notes_to_warn_of, read_source
from pipeline.corpora.stored import CORPUS, copy_generated, corpus_folder, read_corpus, write_corpus
from pipeline.errors import warn
from pipeline.runtime.stage import Stage, run
from pipeline.runtime.terminal import count_of
from pipeline.store.cache import Cache
from pipeline.store.fingerprint import folder_digest, source_digest
from pipeline.tasks.rows import write_tasks
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.stored import labels_folder, texts_folder
from pipeline.tasks.task import TaskSet
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks

# Each worker holds one task's candidates, and a few of the tasks take most of the time.
_MOST_WORKERS = 4
# Another version of one of these may read the same file differently.
_READING_LIBRARIES = ("chardet", "conllu", "datasets", "openpyxl")


def main(stage: Stage, corpus: str) -> None:
    """Writes the corpus of this name, and for each unit its labels and the texts that they need."""
    _prepare_corpus(stage, corpus)
    cache = stage.cache.under(folder_digest(corpus_folder(corpus)))

    task_settings = stage.settings(TaskSettings, "tasks")
    workers = stage.runtime.threads or min(_MOST_WORKERS, os.cpu_count() or 1)
    build = partial(_build_sentence_tasks, corpus, task_settings, workers)
    _prepare_tasks(cache.under(task_settings), corpus, "sentence", build)

    word_settings = stage.settings(WordSettings, "words")
    if word_settings.models:
        build = partial(_build_word_tasks, corpus, word_settings)
        _prepare_tasks(cache.under(word_settings), corpus, "word", build)
    else:
        # DVC needs these outputs, even though no model will embed a word.
        _write_tasks(TaskSet(), corpus, "word")


def _prepare_corpus(stage: Stage, corpus: str) -> None:
    """Reads the user's source into the corpus's folder, unless the cache has that reading."""
    settings = stage.settings(CorpusSettings, f"corpora.{corpus}")
    source = stage.watch(Path(settings.source))
    folder = corpus_folder(corpus)

    def read() -> None:
        sentences, info = read_source(source, settings)
        write_corpus(folder, sentences, info)
        copy_generated(source, folder)
        notes = [note for note in info.notes if note not in notes_to_warn_of(info)]
        print(f"{info.title}: {info.sentences:,} sentences.", *notes, sep="\n")
        for guess in notes_to_warn_of(info):
            warn(guess)

    if not source.exists():
        # The reader explains what is missing.
        read()
        return
    content = source_digest(source)
    libraries = [version(name) for name in _READING_LIBRARIES]
    cache = stage.cache_for(["pipeline/corpora", "pipeline/stages/prepare.py"])
    entry = cache.under(content, stage.param(f"corpora.{corpus}"), libraries)
    entry.folders({"corpus": folder}, read, "corpora")


def _build_sentence_tasks(corpus: str, settings: TaskSettings, workers: int) -> TaskSet:
    info = CORPUS.read(corpus_folder(corpus))
    sentences = read_corpus(corpus_folder(corpus), annotated=not info.labels)
    return sentence_tasks(sentences, info, settings, workers)


def _build_word_tasks(corpus: str, settings: WordSettings) -> TaskSet:
    info = CORPUS.read(corpus_folder(corpus))
    sample = choose_sentences(read_corpus(corpus_folder(corpus)), settings, info.test_only)
    return word_tasks(sample, settings, info)


def _prepare_tasks(cache: Cache, corpus: str, unit: str, build: Callable[[], TaskSet]) -> None:
    """Writes one unit's texts and labels, from the cache or else by calling `build`."""

    def write() -> None:
        tasks = build()
        text_count = _write_tasks(tasks, corpus, unit)
        task_count = count_of(len(tasks.tasks), f"{unit} task")
        print(f"{task_count} over {count_of(text_count, 'distinct sentence')}.")
        notes = []
        for task in tasks.tasks:
            notes += task.notes
        for note in dict.fromkeys(notes):
            print(note)
        for problem in tasks.problems():
            warn(problem)

    outputs = {"texts": texts_folder(corpus, unit), "labels": labels_folder(corpus, unit)}
    cache.under(unit).folders(outputs, write, "sets of tasks")


def _write_tasks(tasks: TaskSet, corpus: str, unit: str) -> int:
    """Writes tasks to their folders, and returns how many distinct texts they need."""
    info = CORPUS.read(corpus_folder(corpus))
    copy_generated(corpus_folder(corpus), texts_folder(corpus, unit))
    return write_tasks(tasks, info, unit, texts_folder(corpus, unit), labels_folder(corpus, unit))


if __name__ == "__main__":
    run("prepare", main)
