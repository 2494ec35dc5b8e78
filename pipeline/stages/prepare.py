"""Reads a corpus into Parquet."""

from pathlib import Path

from pipeline.corpora.settings import CorpusSettings
from pipeline.corpora.sources import read_source
from pipeline.corpora.stored import corpus_folder, write_corpus
from pipeline.stages.runner import Stage, run


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(CorpusSettings, f"corpora.{name}")
    sentences, info = read_source(stage.watch(Path(settings.source)), settings)
    write_corpus(corpus_folder(name), sentences, info)
    print(f"{info.title}: {info.sentences:,} sentences.", *info.notes, sep="\n")


if __name__ == "__main__":
    run("prepare", main)
