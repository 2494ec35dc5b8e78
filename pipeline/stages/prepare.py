"""Reads a corpus into Parquet."""

from dataclasses import asdict
from pathlib import Path

from pipeline.corpora.reading import read_source
from pipeline.corpora.settings import CorpusSettings
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.corpus import CORPUS, write_corpus


def main(stage: Stage, name: str) -> None:
    settings = stage.settings(CorpusSettings, f"corpora.{name}")
    sentences, info = read_source(stage.watch(Path(settings.source)), settings)
    labels = write_corpus(layout.corpus(name), sentences)
    CORPUS.write(layout.corpus(name), asdict(info) | {"labels": labels})
    print(f"{info.title}: {info.sentences:,} sentences.", *info.notes, sep="\n")


if __name__ == "__main__":
    run("prepare", main)
