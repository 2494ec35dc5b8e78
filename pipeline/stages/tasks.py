"""Builds a corpus's sentence tasks, and the table of sentences that they need."""

from itertools import chain

from pipeline.errors import warn
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.corpus import CORPUS, read_corpus
from pipeline.store.labels import write_sentence_labels
from pipeline.store.texts import write_texts
from pipeline.tasks.distinct import DistinctTexts
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings


def main(stage: Stage, corpus: str) -> None:
    info = CORPUS.read(layout.corpus(corpus))
    labelled = bool(info["labels"])
    tasks = sentence_tasks(
        read_corpus(layout.corpus(corpus), annotated=not labelled),
        labelled,
        stage.settings(TaskSettings, "tasks"),
        senteval="senteval" in info["formats"],
        regression=info["regression"],
        classification=info["classification"],
    )
    texts = DistinctTexts(tasks.uses())
    count = write_texts(layout.texts(corpus, "sentence"), chain.from_iterable(texts.batches()))
    write_sentence_labels(layout.labels(corpus, "sentence"), tasks, texts.rows, texts.natural, info)
    print(f"{len(tasks.tasks)} tasks over {count:,} distinct sentences.")
    for problem in tasks.problems():
        warn(problem)


if __name__ == "__main__":
    run("tasks", main)
