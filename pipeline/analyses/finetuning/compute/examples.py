"""Sentences to training examples: tokens, targets and splits."""

from collections.abc import Sequence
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
    ids: list[int]
    """With special tokens."""
    own: tuple[int, int]
    firsts: list[int]
    """Each word's first subword, or -1 where it has none."""


@dataclass
class TrainingData:
    sentences: list[Sentence]
    encoded: list[Encoded]
    targets: list[Target]
    values: list[list[NDArray]]
    """By target and sentence: one value, or one a word.

    Class numbers or raw values; NaN is missing.
    """
    splits: NDArray
    groups: NDArray
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def encode_sentences(
    tokenizer: Tokenizer, frame: Frame, sentences: Sequence[Sentence]
) -> list[Encoded | None]:
    """None for a sentence that is too long, or has no tokens."""
    shift = len(frame.prefix)
    encoded: list[Encoded | None] = []
    for sentence, (ids, offsets) in zip(
        sentences, encode(tokenizer, [s.text for s in sentences]), strict=True
    ):
        firsts = [
            start + shift if start < end else -1 for start, end in align(offsets, sentence.spans)
        ]
        fits = 0 < len(ids) <= frame.room
        encoded.append(
            Encoded(frame.prefix + ids + frame.suffix, (shift, shift + len(ids)), firsts)
            if fits
            else None
        )
    return encoded


def unreadable(sentence: Sentence, frame: Frame) -> str:
    return f"The sentence {sentence.text[:60]!r} has no tokens, or more than {frame.room:,}."


def training_data(
    sentences: list[Sentence],
    tokenizer: Tokenizer,
    frame: Frame,
    settings: FinetuneSettings,
) -> TrainingData:
    """A sentence lies in the split that probing gives it, whatever either's cap."""
    warnings = []
    sentences = sorted(
        sentences, key=lambda sentence: seeded_rank(sentence.text, settings.split_seed)
    )
    made = _partition(sentences, settings)
    sentences = [replace(s, split=split) for s, split in zip(sentences, made.splits, strict=True)]
    notes = [] if settings.folds else list(made.split_notes)
    if settings.max_examples and len(sentences) > settings.max_examples:
        notes.append(f"{settings.max_examples:,} of {len(sentences):,} sentences are used.")
        sentences = sentences[: settings.max_examples]
    pairs = list(zip(sentences, encode_sentences(tokenizer, frame, sentences), strict=True))
    if dropped := [sentence for sentence, tokens in pairs if tokens is None]:
        if settings.too_long == "refuse":
            raise InputError(
                f"{unreadable(dropped[0], frame)} Set `too_long: drop` to leave it out."
            )
        warnings.append(
            f"{len(dropped):,} sentences were dropped, being too long or without tokens."
        )
    sentences, encoded = (
        [s for s, tokens in pairs if tokens],
        [tokens for _, tokens in pairs if tokens],
    )

    targets, values = [], []
    for name, unit in _chosen_targets(sentences, settings).items():
        cells = [s.column(name) if unit == "word" else [s.labels.get(name)] for s in sentences]
        target, numbers = _as_numbers(name, unit, cells, settings)
        if target.unit == "word":
            for row, tokens in zip(numbers, encoded, strict=True):
                row[np.array(tokens.firsts) < 0] = np.nan
        targets.append(target)
        values.append(numbers)
    if any(t.unit == "word" for t in targets) and (
        swallowed := sum(e.firsts.count(-1) for e in encoded)
    ):
        warnings.append(f"{swallowed:,} words have no subword, and are left out.")

    # The cap, or dropping long sentences, may have emptied a split.
    made = _partition(sentences, settings)
    notes += made.notes if settings.folds else made.notes + made.split_notes
    warnings += [caution.message for caution in made.warnings]
    places = np.array(made.splits), np.array(made.groups)
    data = TrainingData(sentences, encoded, targets, values, *places, notes, warnings)
    _vet(data)
    return data


def _partition(sentences: list[Sentence], settings: FinetuneSettings) -> Partition:
    """Stratified by the first target, if it gives whole sentences a class."""
    name, unit = next(iter(_chosen_targets(sentences, settings).items()))
    strata = [sentence.labels.get(name, "") for sentence in sentences]
    kinds = settings.regression, settings.classification
    if unit == "word" or is_regression(name, filter(None, strata), *kinds):
        strata = [""] * len(sentences)
    texts, documents = [s.text for s in sentences], [s.document for s in sentences]
    given = [sentence.split for sentence in sentences]
    return partition(texts, documents, given, strata, settings.split_seed)


def _chosen_targets(sentences: list[Sentence], settings: FinetuneSettings) -> dict[str, str]:
    units = {name: "sentence" for sentence in sentences for name in sentence.labels}
    units |= {name: "word" for sentence in sentences for name in sentence.columns}
    usual = [
        name
        for name, unit in units.items()
        if (unit == "sentence" or name not in TREEBANK_COLUMNS)
        and name not in settings.covariate_columns
    ]
    names = usual if "all" in settings.targets else settings.targets
    if not names:
        raise InputError("The data has no label to learn. See `label_columns` and `targets`.")
    for name in names:
        if name not in units:
            raise InputError(f"targets: the data has no label '{name}'. {suggest(name, units)}")
    return {name: units[name] for name in names}


def _as_numbers(
    name: str, unit: str, cells: list[list[str | None]], settings: FinetuneSettings
) -> tuple[Target, list[NDArray]]:
    present = sorted({cell for row in cells for cell in row if cell})
    summed = settings.sum_words and unit == "word"
    if is_regression(
        name, present, [name] if summed else settings.regression, settings.classification
    ):
        numbers = [np.array([float(cell or "nan") for cell in row]) for row in cells]
        if summed:
            return Target(f"{name}_sum", "sentence", None), [
                row.sum(keepdims=True) for row in numbers
            ]
        return Target(name, unit, None), numbers
    index = {label: float(at) for at, label in enumerate(present)}
    return Target(name, unit, present), [
        np.array([index.get(cell or "", np.nan) for cell in row]) for row in cells
    ]


def _vet(data: TrainingData) -> None:
    for target, values in zip(data.targets, data.values, strict=True):
        examples = (
            (sentence.text, target.classes[int(value)] if target.classes else str(value), split)
            for sentence, split, row in zip(data.sentences, data.splits, values, strict=True)
            for value in row[~np.isnan(row)]
        )
        try:
            cautions = vet(examples, classification=bool(target.classes))
        except Unsupported as reason:
            raise InputError(f"'{target.name}' cannot be learned: {reason}.") from None
        for caution in cautions:
            # The same strays are not in every target, so the warning must say which has them.
            prefix = f"{target.name}: " if caution.kind == "stray labels" else ""
            if prefix + caution.message not in data.warnings:
                data.warnings.append(prefix + caution.message)
