"""Builds a corpus's tasks of one unit, and the table of texts that they need."""

import os

from pipeline.corpora.stored import CORPUS, corpus_folder, read_corpus
from pipeline.errors import warn
from pipeline.runtime.stage import Stage, run
from pipeline.tasks.rows import write_tasks
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.stored import labels_folder, texts_folder
from pipeline.tasks.task import TaskSet
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks

# Each holds one task's candidates, and a few of the tasks take most of the time.
_MOST_WORKERS = 4


def main(stage: Stage, corpus: str, unit: str = "sentence") -> None:
    folder = corpus_folder(corpus)
    info = CORPUS.read(folder)
    if unit == "sentence":
        sentences = read_corpus(folder, annotated=not info.labels)
        tasks = sentence_tasks(
            sentences,
            info,
            stage.settings(TaskSettings, "tasks"),
            stage.runtime.threads or min(_MOST_WORKERS, os.cpu_count() or 1),
        )
    elif (words := stage.settings(WordSettings, "words")).models:
        sample = choose_sentences(read_corpus(folder), words, info.test_only)
        tasks = word_tasks(sample, words, info)
    else:
        tasks = TaskSet()
    count = write_tasks(tasks, info, unit, texts_folder(corpus, unit), labels_folder(corpus, unit))
    print(f"{len(tasks.tasks)} {unit} tasks over {count:,} distinct sentences.")
    for note in dict.fromkeys(note for task in tasks.tasks for note in task.notes):
        print(note)
    for problem in tasks.problems():
        warn(problem)


if __name__ == "__main__":
    run("tasks", main)
