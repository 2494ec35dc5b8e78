"""The section "What was run": the table of models, and methods that a paper can draw on."""

from collections.abc import Iterator, Sequence

from pipeline.corpora.stored import CorpusInfo
from pipeline.report.advice import without_advice
from pipeline.report.blocks import Section
from pipeline.report.presenter import Presenter
from pipeline.report.table import Table
from pipeline.store.scores import Tables
from pipeline.store.study_results import StudyResults
from pipeline.version import __version__


def methods_section(
    study: StudyResults, tables: Tables, draws: int, presenters: Sequence[Presenter]
) -> Section:
    """Describes the software and the data, and then lets each analysis describe its method."""
    paragraphs = [_software(study), *_data_paragraphs(study)]
    for presenter in presenters:
        paragraphs += [text for text in presenter.methods(study, tables, draws) if text]
    models = Table.of_scores("models", "The models", tables["models"])
    return Section("What was run", paragraphs, [models])


def _software(study: StudyResults) -> str:
    """Names Layerscope's version, and those of the libraries that computed the results."""
    libraries = set()
    for versions in study.libraries:
        libraries |= {f"{name} {version}" for name, version in versions.items()}
    if not libraries:
        return f"Layerscope {__version__}."
    return f"Layerscope {__version__}, with {', '.join(sorted(libraries))}."


def _data_paragraphs(study: StudyResults) -> Iterator[str]:
    """Writes a line for each reading of a source.

    Lines go by their text and not by the file, since two files can share a name and one file can
    be read in two ways.
    """
    readers: dict[str, list[str]] = {}
    for name, source in study.sources:
        readers.setdefault(_reading(source, study.private), []).append(name)
    for reading, names in readers.items():
        if len(readers) == 1:
            yield f"Data: {reading}"
        else:
            yield f"Data for {', '.join(dict.fromkeys(names))}: {reading}"


def _reading(source: CorpusInfo, private: bool) -> str:
    """Gives a source's title, credit and size, and the notes on how it was read."""
    title = source.title
    credit = "; ".join(part for part in (source.citation, source.licence) if part)
    if credit:
        title += f" ({credit})"
    if source.sentences:
        title += f", {source.sentences:,} sentences"
    notes = [without_advice(note) for note in _notes(source, private)]
    return " ".join([f"{title}.", *notes])


def _notes(source: CorpusInfo, private: bool) -> list[str]:
    """Picks those of the reader's notes that belong in the methods."""
    if private:
        # Any other note may quote a row.
        return [source.grouping] if source.grouping else []
    unused_columns = [note for note in source.notes if note.startswith("Not used: ")]
    if len(unused_columns) == 1:
        return list(source.notes)
    # A folder has such a list for each of its files, which would swamp the paragraph.
    return [note for note in source.notes if note not in unused_columns]
