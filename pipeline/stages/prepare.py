"""Reads a corpus into Parquet."""

from pathlib import Path

from pipeline.corpora.settings import CorpusSettings
from pipeline.corpora.sources import guesses, read_source
from pipeline.corpora.stored import corpus_folder, write_corpus
from pipeline.errors import warn
from pipeline.runtime.stage import Stage, run


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(CorpusSettings, f"corpora.{name}")
    sentences, info = read_source(stage.watch(Path(settings.source)), settings)
    write_corpus(corpus_folder(name), sentences, info)
    notes = [note for note in info.notes if note not in guesses(info)]
    print(f"{info.title}: {info.sentences:,} sentences.", *notes, sep="\n")
    for guess in guesses(info):
        warn(guess)


if __name__ == "__main__":
    run("prepare", main)
