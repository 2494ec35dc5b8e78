"""Turning labelled sentences into training data: their tokens, targets and splits.

A target has one value for each sentence, or one for each word. Either way, a sentence's values are
one array, in which NaN marks a missing label.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.analyses.finetuning.stored import Target
from pipeline.corpora.labels import is_regression
from pipeline.corpora.sentence import TREEBANK_COLUMNS, Sentence
from pipeline.errors import InputError, suggest
from pipeline.models.tokenizing import Frame, align, encode
from pipeline.stats.splitting.partition import Partition, partition
from pipeline.stats.splitting.splits import seeded_rank
from pipeline.stats.splitting.vetting import Unsupported, vet


@dataclass
class Encoded:
    """A sentence as the model reads it."""

    ids: list[int]
    """The token ids, with special tokens."""
    text_range: tuple[int, int]
    """The start and the end of the sentence's own tokens among `ids`."""
    first_subwords: list[int]
    """The position of each word's first subword, or -1 if the word has none."""

    def has_vector(self, unit: str) -> list[bool]:
        """Tell, for each value of a target of this unit, whether any token stands for it."""
        if unit == "word":
            return [position >= 0 for position in self.first_subwords]
        return [True]


@dataclass
class TrainingData:
    """The sentences of a fine-tuning run, with all that is known of each.

    Attributes:
        sentences: In a seeded random order.
        encoded: The tokens of each sentence.
        targets: The labels to learn.
        values: By target and then by sentence, an array with one value, or with one for each word.
            A value is a class number or a number in the target's own units. NaN is missing.
        splits: The name of each sentence's split.
        groups: Each sentence's group, which no split or fold divides.
        notes: Facts about the data, for the report.
        warnings: What may make the results misleading.
    """

    sentences: list[Sentence]
    encoded: list[Encoded]
    targets: list[Target]
    values: list[list[NDArray]]
    splits: NDArray
    groups: NDArray
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def encode_sentences(
    tokenizer: Tokenizer, frame: Frame, sentences: Sequence[Sentence]
) -> list[Encoded | None]:
    """Tokenize each sentence. One that is too long, or has no tokens, gives None."""
    shift = len(frame.prefix)
    tokenized = encode(tokenizer, [sentence.text for sentence in sentences])
    encoded: list[Encoded | None] = []
    for sentence, (ids, offsets) in zip(sentences, tokenized, strict=True):
        if not ids or len(ids) > frame.room:
            encoded.append(None)
            continue
        word_ranges = align(offsets, sentence.spans)
        firsts = [start + shift if start < end else -1 for start, end in word_ranges]
        text_range = (shift, shift + len(ids))
        encoded.append(Encoded(frame.prefix + ids + frame.suffix, text_range, firsts))
    return encoded


def unreadable_message(sentence: Sentence, frame: Frame) -> str:
    """Say why `encode_sentences` gave None for this sentence."""
    return f"The sentence {sentence.text[:60]!r} has no tokens, or more than {frame.room:,}."


def training_data(
    sentences: list[Sentence],
    tokenizer: Tokenizer,
    frame: Frame,
    settings: FinetuneSettings,
) -> TrainingData:
    """Split, cap and tokenize the sentences, and turn their labels into numbers.

    The splits are made before `max_examples` applies. So a sentence lies in the split that probing
    gives it, whatever the cap of either.

    Raises:
        InputError: If a sentence does not fit the model, or a target cannot be learned.
    """
    sentences, notes = _split_and_cap(sentences, settings)
    count_before = len(sentences)
    sentences, encoded = _encode_readable(sentences, tokenizer, frame, settings)
    warnings = []
    dropped = count_before - len(sentences)
    if dropped:
        warnings.append(f"{dropped:,} sentences were dropped, being too long or without tokens.")

    targets = []
    values = []
    for name, unit in _choose_targets(sentences, settings).items():
        target, rows = _read_target(name, unit, sentences, settings)
        for row, tokens in zip(rows, encoded, strict=True):
            row[np.logical_not(tokens.has_vector(target.unit))] = np.nan
        targets.append(target)
        values.append(rows)
    if any(target.unit == "word" for target in targets):
        without_subword = sum(tokens.first_subwords.count(-1) for tokens in encoded)
        if without_subword:
            warnings.append(f"{without_subword:,} words have no subword, and are left out.")

    # The splits are made again, since the cap or dropping long sentences may have emptied one.
    division = _partition(sentences, settings)
    notes += division.notes
    if not settings.folds:
        notes += division.split_notes
    warnings += [caution.message for caution in division.warnings]
    splits = np.array(division.splits)
    groups = np.array(division.groups)
    data = TrainingData(sentences, encoded, targets, values, splits, groups, notes, warnings)
    _vet_targets(data)
    return data


def _split_and_cap(
    sentences: list[Sentence], settings: FinetuneSettings
) -> tuple[list[Sentence], list[str]]:
    """Shuffle the sentences, give each its split, and keep the first. Return notes on that too."""
    shuffled = sorted(
        sentences, key=lambda sentence: seeded_rank(sentence.text, settings.split_seed)
    )
    division = _partition(shuffled, settings)
    with_splits = []
    for sentence, split in zip(shuffled, division.splits, strict=True):
        with_splits.append(replace(sentence, split=split))
    notes = [] if settings.folds else list(division.split_notes)
    if settings.max_examples and len(with_splits) > settings.max_examples:
        notes.append(f"{settings.max_examples:,} of {len(with_splits):,} sentences are used.")
        with_splits = with_splits[: settings.max_examples]
    return with_splits, notes


def _encode_readable(
    sentences: list[Sentence], tokenizer: Tokenizer, frame: Frame, settings: FinetuneSettings
) -> tuple[list[Sentence], list[Encoded]]:
    """Return the sentences that fit the model, and their tokens. `too_long` rules the others."""
    readable = []
    encoded = []
    all_tokens = encode_sentences(tokenizer, frame, sentences)
    for sentence, tokens in zip(sentences, all_tokens, strict=True):
        if tokens is not None:
            readable.append(sentence)
            encoded.append(tokens)
        elif settings.too_long == "refuse":
            raise InputError(
                f"{unreadable_message(sentence, frame)} Set `too_long: drop` to leave it out."
            )
    return readable, encoded


def _partition(sentences: list[Sentence], settings: FinetuneSettings) -> Partition:
    """Split the sentences, stratified by the first target if it gives whole sentences a class."""
    name, unit = next(iter(_choose_targets(sentences, settings).items()))
    strata = [sentence.labels.get(name, "") for sentence in sentences]
    labels = filter(None, strata)
    if unit == "word" or is_regression(name, labels, settings.regression, settings.classification):
        strata = [""] * len(sentences)
    texts = [sentence.text for sentence in sentences]
    documents = [sentence.document for sentence in sentences]
    given_splits = [sentence.split for sentence in sentences]
    return partition(texts, documents, given_splits, strata, settings.split_seed)


def _choose_targets(sentences: list[Sentence], settings: FinetuneSettings) -> dict[str, str]:
    """Return the unit of each label to learn, by its name.

    "all" stands for every label but the covariates and a treebank's own columns.
    """
    units = {}
    for sentence in sentences:
        for name in sentence.labels:
            units[name] = "sentence"
    for sentence in sentences:
        for name in sentence.columns:
            units[name] = "word"

    names = list(settings.targets)
    if "all" in names:
        names = []
        for name, unit in units.items():
            is_treebank_column = unit == "word" and name in TREEBANK_COLUMNS
            if not is_treebank_column and name not in settings.covariate_columns:
                names.append(name)
    if not names:
        raise InputError("The data has no label to learn. See `label_columns` and `targets`.")
    for name in names:
        if name not in units:
            raise InputError(f"targets: the data has no label '{name}'. {suggest(name, units)}")
    return {name: units[name] for name in names}


def _read_target(
    name: str, unit: str, sentences: list[Sentence], settings: FinetuneSettings
) -> tuple[Target, list[NDArray]]:
    """Describe one label, and return each sentence's values or class numbers.

    With `sum_words`, a label of words becomes a label of sentences: the sum over their words.
    """
    is_summed = settings.sum_words and unit == "word"
    cells = []
    distinct: set[str] = set()
    for sentence in sentences:
        row = sentence.column(name) if unit == "word" else [sentence.labels.get(name)]
        cells.append(row)
        distinct.update(filter(None, row))
    labels = sorted(distinct)

    numeric_columns = [name] if is_summed else settings.regression
    if not is_regression(name, labels, numeric_columns, settings.classification):
        numbers = {label: float(index) for index, label in enumerate(labels)}
        rows = []
        for row in cells:
            rows.append(np.array([numbers.get(cell or "", np.nan) for cell in row]))
        return Target(name, unit, labels), rows

    rows = []
    for row in cells:
        rows.append(np.array([float(cell or "nan") for cell in row]))
    if is_summed:
        sums = [values.sum(keepdims=True) for values in rows]
        return Target(f"{name}_sum", "sentence", None), sums
    return Target(name, unit, None), rows


def _vet_targets(data: TrainingData) -> None:
    """Refuse a target that cannot be learned, and add the warnings about each to the data."""
    for target, rows in zip(data.targets, data.values, strict=True):
        try:
            cautions = vet(
                _labelled_values(data, target, rows), classification=bool(target.classes)
            )
        except Unsupported as reason:
            raise InputError(f"'{target.name}' cannot be learned: {reason}.") from None
        for caution in cautions:
            message = caution.message
            # Each target has its own stray labels, so the warning must name the target.
            if caution.kind == "stray labels":
                message = f"{target.name}: {message}"
            if message not in data.warnings:
                data.warnings.append(message)


def _labelled_values(
    data: TrainingData, target: Target, rows: list[NDArray]
) -> Iterator[tuple[str, str, str]]:
    """Yield the text, the label and the split of each value of a target that is not missing."""
    for sentence, split, row in zip(data.sentences, data.splits, rows, strict=True):
        for value in row[~np.isnan(row)]:
            label = target.classes[int(value)] if target.classes else str(value)
            yield sentence.text, label, split
