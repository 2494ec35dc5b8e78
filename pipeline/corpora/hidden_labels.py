"""Benchmarks that keep their test labels secret, and write -1 in their place."""

from collections.abc import Callable, Collection, Iterable, Iterator

from pipeline.corpora.decoding import Guess
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo

_HIDDEN = {"-1", "-1.0"}


def without_hidden_labels(
    sentences: Iterable[Sentence], again: Callable[[], Iterable[Sentence]], info: CorpusInfo
) -> Iterator[Sentence]:
    """`again` reads the corpus once more, which only a first test label of -1 calls for."""
    hidden: set[str] | None = None
    count = 0
    for sentence in sentences:
        if sentence.split == "test" and hidden is None:
            hidden = _hidden_names(sentence, again, info.covariates)
        if sentence.split == "test" and hidden:
            count += 1
            for name in hidden:
                sentence.labels.pop(name, None)
                sentence.columns.pop(name, None)
            if not _values(sentence).keys() - info.covariates:
                continue
        yield sentence
    for name in sorted(hidden or ()):
        note = f"The test split hides its '{name}': all {count:,} rows have -1, and are left out."
        info.notes.append(Guess(note))


def _hidden_names(
    first: Sentence, again: Callable[[], Iterable[Sentence]], covariates: Collection[str]
) -> set[str]:
    """Where train or dev has -1 too, it is a class."""
    names = {name for name, values in _values(first).items() if values <= _HIDDEN} - {*covariates}
    elsewhere: set[str] = set()
    for sentence in again() if names else ():
        for name, values in _values(sentence).items():
            if sentence.split != "test":
                elsewhere.add(name)
            if values - _HIDDEN if sentence.split == "test" else values & _HIDDEN:
                names.discard(name)
        if not names:
            break
    return names & elsewhere


def _values(sentence: Sentence) -> dict[str, set[str | None]]:
    by_word = {name: set(values) for name, values in sentence.columns.items()}
    return by_word | {name: {label} for name, label in sentence.labels.items()}
