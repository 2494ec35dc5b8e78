"""Reads the corpus that the stage `grade` makes of a model's answers."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.stored import CORPUS, CorpusInfo, read_corpus
from pipeline.errors import InputError, suggest


def read_answers(folder: Path, options: ReadOptions, info: CorpusInfo) -> Iterator[Sentence]:
    """Yields each answer with its prompt, and adds to `info` what the folder says of them."""
    stored = CORPUS.read(folder)
    labels = stored.labels if options.label_columns is None else options.label_columns
    for name in labels:
        if name not in stored.labels:
            raise InputError(
                f"label_columns: the answers have no label '{name}'. {suggest(name, stored.labels)}"
            )
    if not labels and not options.ordinary:
        raise InputError(f"The answers in {folder} have no label. Add an entry under `grade`.")

    kept = {*labels, *stored.covariates}
    info.title = stored.title
    info.licence = stored.licence
    info.citation = stored.citation
    info.formats = ["answers"]
    info.notes += stored.notes
    if not options.ordinary:
        info.covariates += stored.covariates
        info.joint_labels = {
            name: columns for name, columns in stored.joint_labels.items() if name in kept
        }
        info.regression += [name for name in stored.regression if name in kept]
        info.classification += [name for name in stored.classification if name in kept]
    for sentence in read_corpus(folder):
        sentence.labels = {name: value for name, value in sentence.labels.items() if name in kept}
        yield sentence
