"""Reads a corpus's source, which is a file, a folder or a manifest, as a stream of sentences.

The reader of each file's format makes the sentences. They then pass through the steps that concern
the corpus as a whole: choosing minimal pairs, grouping related rows and dropping hidden labels.
"""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from pipeline.corpora import limits
from pipeline.corpora.answers import read_answers
from pipeline.corpora.class_ids import ClassIds
from pipeline.corpora.decoding import Guess, SourceFile
from pipeline.corpora.download import fetch_parts
from pipeline.corpora.folders import files_and_copies
from pipeline.corpora.formats import hub_dataset
from pipeline.corpora.formats.registry import FORMATS, detect_format
from pipeline.corpora.hidden_labels import without_hidden_labels
from pipeline.corpora.manifest import Manifest, is_manifest, read_manifest
from pipeline.corpora.minimal_pairs import PairOptions, select_pairs
from pipeline.corpora.sample.grammar import generate
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.settings import PromptOptions, ReadOptions
from pipeline.corpora.shared_keys import with_shared_key
from pipeline.corpora.split_names import split_in_filename
from pipeline.corpora.stored import GENERATED, ORDINARY, CorpusInfo
from pipeline.corpora.targets import marks_to_targets
from pipeline.errors import InputError, suggest

_FORMATS_WITH_ENTITY_MARKS = ("semeval", "tacred")
_MAX_COPIES_NAMED = 5
_MAX_CLASSES_NAMED = 20


def read_source(path: Path, options: ReadOptions) -> tuple[Iterator[Sentence], CorpusInfo]:
    """Opens a corpus. Its files are read only as the sentences are consumed.

    Returns:
        The sentences, and a record of the corpus that is complete once they have all been read.

    Raises:
        InputError: At once for a missing source or a bad manifest or format, and later, from the
            iterator, for anything that is wrong within a file.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    manifest = read_manifest(path) if is_manifest(path) else None
    if manifest:
        options = _with_manifest_defaults(options, manifest, path)
    if options.format != "auto" and options.format not in FORMATS:
        raise InputError(
            f"format: '{options.format}' is unknown. {suggest(options.format, FORMATS)}"
        )
    options = options.with_column_names()
    if options.ordinary:
        options = options.model_copy(update={"joint_labels": {}})
    if options.ordinary or (isinstance(options, PromptOptions) and not options.label_columns):
        options = options.model_copy(update={"label_columns": ()})
    info = _initial_info(path, manifest, options)

    def read(record: CorpusInfo) -> Iterator[Sentence]:
        """Reads the corpus from its start, and writes notes into `record`."""
        sentences = _read_origin(path, manifest, options, record)
        if options.paradigms == ("all",) and not options.max_pairs:
            return sentences
        return select_pairs(sentences, options)

    def read_again() -> Iterator[Sentence]:
        """Reads the corpus once more, without repeating its notes."""
        return read(CorpusInfo(info.title))

    return _finish_sentences(read(info), read_again, path, options, info), info


def notes_to_warn_of(info: CorpusInfo) -> list[str]:
    """Returns the notes to warn of. Call it once the sentences have been read."""
    return [note for note in info.notes if isinstance(note, Guess)]


def _with_manifest_defaults(options: ReadOptions, manifest: Manifest, path: Path) -> ReadOptions:
    """Returns the manifest's options, overridden by those that the user set."""
    user_options = options.model_dump(exclude_unset=True, include=set(ReadOptions.model_fields))
    options_classes = (PairOptions, PromptOptions, ReadOptions)
    options_class = next(kind for kind in options_classes if isinstance(options, kind))
    return options_class.parse(manifest.options | user_options, f"{path}: options")


def _initial_info(path: Path, manifest: Manifest | None, options: ReadOptions) -> CorpusInfo:
    """Records what is known of a corpus before any of it is read."""
    info = CorpusInfo(
        title=path.resolve().name,
        regression=list(options.regression),
        classification=list(options.classification),
        covariates=list(options.covariate_columns),
        language=options.language,
        target_columns=list(options.target_column),
        target_as=options.target_as,
        second_text_column=options.second_text_column,
        positive=list(options.positive),
        test_only=options.trains_no_probe,
        ordinary=options.ordinary,
        joint_labels={name: list(names) for name, names in sorted(options.joint_labels.items())},
    )
    if manifest:
        info.title = manifest.title or path.stem
        info.licence = manifest.licence
        info.citation = manifest.citation
    return info


def _finish_sentences(
    sentences: Iterator[Sentence],
    read_again: Callable[[], Iterator[Sentence]],
    path: Path,
    options: ReadOptions,
    info: CorpusInfo,
) -> Iterator[Sentence]:
    """Applies the steps that concern the whole corpus, and completes `info` on the way."""
    # Only the keys of these two matter: they are the names, in the order in which they came.
    sentence_labels: dict[str, object] = {}
    word_labels: dict[str, object] = {}
    class_ids = ClassIds(info)
    unseen_positives = {name.casefold(): name for name in info.positive}
    some_classes: dict[str, None] = {}

    sentences = with_shared_key(sentences, read_again, info)
    sentences = without_hidden_labels(sentences, read_again, info)
    for sentence in sentences:
        info.sentences += 1
        lacks_targets = len(sentence.targets) != len(options.target_column)
        lacks_second = options.second_text_column and sentence.second is None
        if lacks_targets or lacks_second:
            raise InputError(
                f"{path} is not a table, so `target_column` and `second_text_column` name "
                "nothing in it."
            )
        if options.ordinary:
            sentence.labels = {ORDINARY: ORDINARY}
        if options.trains_no_probe:
            sentence.split = "test"
        sentence_labels |= sentence.labels
        word_labels |= sentence.columns
        class_ids.add(sentence)
        if unseen_positives:
            for label in filter(None, chain(sentence.labels.values(), *sentence.columns.values())):
                unseen_positives.pop(label.casefold(), None)
                if len(some_classes) < _MAX_CLASSES_NAMED:
                    some_classes[label] = None
        yield sentence

    for name in unseen_positives.values():
        raise InputError(f"positive: {path} has no class '{name}'. {suggest(name, some_classes)}")
    info.notes.extend(class_ids.doubts())
    info.labels = [name for name in sentence_labels if name not in info.covariates]
    for name in info.joint_labels:
        if name not in sentence_labels:
            raise InputError(
                f"joint_labels: {path} is not a table, or no row has all the columns of '{name}'."
            )
    known_names = [*sentence_labels, *word_labels]
    for name in info.covariates:
        if name not in known_names:
            raise InputError(
                f"covariate_columns: {path} has no '{name}'. {suggest(name, known_names)}"
            )


def _read_origin(
    path: Path, manifest: Manifest | None, options: ReadOptions, info: CorpusInfo
) -> Iterator[Sentence]:
    """Yields the sentences of a generator, a dataset, a manifest's files, a folder or a file."""
    if manifest and manifest.generator:
        info.generated = True
        info.formats = ["generated"]
        yield from generate(manifest.generator.sentences, manifest.generator.seed)
    elif (manifest and manifest.dataset) or hub_dataset.is_saved_dataset(path):
        source = SourceFile(path, options, info.notes)
        info.formats = ["dataset"]
        yield from hub_dataset.read(source, manifest.dataset if manifest else None)
    elif manifest:
        for remote_file in manifest.files:
            for part in fetch_parts(manifest, remote_file):
                yield from _read_file(part.path, part.split, options, info)
    elif (path / GENERATED.file).exists():
        yield from read_answers(path, options, info)
    elif path.is_dir():
        yield from _read_folder(path, options, info)
    else:
        yield from _read_file(path, None, options, info)


def _read_folder(folder: Path, options: ReadOptions, info: CorpusInfo) -> Iterator[Sentence]:
    """Yields the sentences of each data file, and warns of the files that are left out."""
    files = files_and_copies(folder)
    for path in files.to_read:
        yield from _read_file(path, split_in_filename(path), options, info)
    if files.copies:
        names = ", ".join(copy.name for copy in files.copies[:_MAX_COPIES_NAMED])
        info.notes.append(
            Guess(
                f"Left out as possible copies of the other files ({len(files.copies)}): {names}. "
                "To read them, give them a folder of their own."
            )
        )


def _read_file(
    path: Path, default_split: str | None, options: ReadOptions, info: CorpusInfo
) -> Iterator[Sentence]:
    """Yields the sentences of one file, and then adds its format and its notes to `info`."""
    source = SourceFile(path, options)
    format_name = options.format
    if options.pair_lines:
        format_name = "text"
    elif format_name == "auto":
        format_name = detect_format(source)
    is_empty = True
    for sentence in FORMATS[format_name].read(source):
        is_empty = False
        # Readers refuse a long line or cell, but many short ones can still make one long text.
        if len(sentence.text) > limits.MAX_TEXT_CHARACTERS:
            cause = limits.too_long(f"the text that starts {sentence.text[:40]!r}")
            raise source.error(None, cause)
        if options.target_column and format_name in _FORMATS_WITH_ENTITY_MARKS:
            sentence = marks_to_targets(sentence, options.target_column)
        sentence.split = sentence.split or default_split
        yield sentence
    if is_empty:
        raise source.error(None, "the file is empty: it holds no sentence.")

    if format_name not in info.formats:
        info.formats.append(format_name)
    for note in source.notes:
        if note not in info.notes:
            info.notes.append(note)
