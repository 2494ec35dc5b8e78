"""A corpus source (file, folder or manifest) to a stream of sentences."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.corpora import limits
from pipeline.corpora.class_ids import ClassIds
from pipeline.corpora.decoding import Guess, SourceFile
from pipeline.corpora.download import fetch_parts
from pipeline.corpora.folders import files_and_copies
from pipeline.corpora.formats import hub_dataset
from pipeline.corpora.formats.registry import FORMATS, detect_format
from pipeline.corpora.hidden_labels import without_hidden_labels
from pipeline.corpora.manifest import Manifest, is_manifest, read_manifest
from pipeline.corpora.minimal_pairs import PairOptions, chosen_pairs
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.shared_keys import with_shared_key
from pipeline.corpora.split_names import split_in_filename
from pipeline.corpora.stored import CorpusInfo
from pipeline.corpora.targets import unmarked
from pipeline.errors import InputError, suggest


def read_source(path: Path, options: ReadOptions) -> tuple[Iterator[Sentence], CorpusInfo]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    info = CorpusInfo(title=path.resolve().name)
    manifest = read_manifest(path) if is_manifest(path) else None
    if manifest:
        own = options.model_dump(exclude_unset=True, include=set(ReadOptions.model_fields))
        kind = PairOptions if isinstance(options, PairOptions) else ReadOptions
        options = kind.parse(manifest.options | own, f"{path}: options")
        info = CorpusInfo(manifest.title or path.stem, manifest.licence, manifest.citation)
    if options.format not in ("auto", *FORMATS):
        raise InputError(
            f"format: '{options.format}' is unknown. {suggest(options.format, FORMATS)}"
        )
    options = options.with_column_names()
    info.regression, info.classification = list(options.regression), list(options.classification)
    info.covariates, info.language = list(options.covariate_columns), options.language
    info.target_columns, info.target_as = list(options.target_column), options.target_as
    info.second_text_column, info.test_only = options.second_text_column, options.test_only

    def chosen(record: CorpusInfo) -> Iterator[Sentence]:
        sentences = _sentences(path, manifest, options, record)
        is_all = options.paradigms == ("all",) and not options.max_pairs
        return sentences if is_all else chosen_pairs(sentences, options)

    def again() -> Iterator[Sentence]:
        return chosen(CorpusInfo(info.title))

    def counted() -> Iterator[Sentence]:
        labels: dict[str, str] = {}
        columns: dict[str, object] = {}
        class_ids = ClassIds(info)
        given = with_shared_key(chosen(info), again, info)
        for sentence in without_hidden_labels(given, again, info):
            info.sentences += 1
            if len(sentence.targets) != len(options.target_column) or (
                options.second_text_column and sentence.second is None
            ):
                raise InputError(
                    f"{path} is not a table, so `target_column` and `second_text_column` name "
                    "nothing in it."
                )
            if options.test_only:
                sentence.split = "test"
            labels |= sentence.labels
            columns |= sentence.columns
            class_ids.add(sentence)
            yield sentence
        info.notes.extend(class_ids.doubts())
        info.labels = [name for name in labels if name not in info.covariates]
        for name in info.covariates:
            if name not in (known := [*labels, *columns]):
                raise InputError(
                    f"covariate_columns: {path} has no '{name}'. {suggest(name, known)}"
                )

    return counted(), info


def guesses(info: CorpusInfo) -> list[str]:
    """The notes to warn of, once the sentences have been read."""
    return [note for note in info.notes if isinstance(note, Guess)]


def _sentences(
    path: Path, manifest: Manifest | None, options: ReadOptions, info: CorpusInfo
) -> Iterator[Sentence]:
    if manifest and manifest.generator:
        info.generated, info.formats = True, ["generated"]
        yield from generate(manifest.generator.sentences, manifest.generator.seed)
    elif (manifest and manifest.dataset) or hub_dataset.is_saved_dataset(path):
        source = SourceFile(path, options, info.notes)
        info.formats = ["dataset"]
        yield from hub_dataset.read(source, manifest.dataset if manifest else None)
    elif manifest:
        for file in manifest.files:
            for part, split in fetch_parts(manifest, file):
                yield from _read_file(part, split, options, info)
    elif path.is_dir():
        members, copies = files_and_copies(path)
        for member in members:
            yield from _read_file(member, split_in_filename(member), options, info)
        if copies:
            names = ", ".join(copy.name for copy in copies[:5])
            note = f"Left out as possible copies of the other files ({len(copies)}): {names}."
            info.notes.append(Guess(f"{note} To read them, give them a folder of their own."))
    else:
        yield from _read_file(path, None, options, info)


def _read_file(
    path: Path, split: str | None, options: ReadOptions, info: CorpusInfo
) -> Iterator[Sentence]:
    source = SourceFile(path, options)
    name = detect_format(source) if options.format == "auto" else options.format
    empty = True
    for sentence in FORMATS[name].read(source):
        empty = False
        # Readers refuse a long line or cell, but many short ones can still make one long text.
        if len(sentence.text) > limits.MAX_TEXT_CHARACTERS:
            cause = limits.too_long(f"the text that starts {sentence.text[:40]!r}")
            raise source.error(None, cause)
        if options.target_column and name in ("semeval", "tacred"):
            sentence = unmarked(sentence, options.target_column)
        sentence.split = sentence.split or split
        yield sentence
    if empty:
        raise source.error(None, "the file is empty: it holds no sentence.")
    info.formats = list(dict.fromkeys([*info.formats, name]))
    info.notes.extend(note for note in source.notes if note not in info.notes)
