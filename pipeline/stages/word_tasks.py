"""Builds a corpus's word tasks, and the table of sentences whose words they need."""

from pipeline.errors import warn
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.corpus import CORPUS, read_corpus
from pipeline.store.labels import write_word_labels
from pipeline.store.texts import by_length, write_word_texts
from pipeline.tasks.settings import WordSettings
from pipeline.tasks.word_tasks import choose_sentences, word_tasks


def main(stage: Stage, corpus: str) -> None:
    settings = stage.settings(WordSettings, "words")
    info = CORPUS.read(layout.corpus(corpus))
    sentences = choose_sentences(
        read_corpus(layout.corpus(corpus)) if settings.models else (), settings
    )
    sentences.sort(key=lambda sentence: by_length(sentence.text))
    tasks = word_tasks(sentences, settings, info["regression"], info["classification"])
    write_word_texts(
        layout.texts(corpus, "word"), [s.text for s in sentences], [s.spans for s in sentences]
    )
    write_word_labels(layout.labels(corpus, "word"), tasks, sentences)
    if settings.models:
        for problem in tasks.problems():
            warn(problem)


if __name__ == "__main__":
    run("word_tasks", main)
