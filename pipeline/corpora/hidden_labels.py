"""Leaves out the test labels of benchmarks that keep them secret and write -1 in their place."""

from collections.abc import Callable, Collection, Iterable, Iterator

from pipeline.corpora.decoding import Guess
from pipeline.corpora.sentence import Sentence
from pipeline.corpora.stored import CorpusInfo

_PLACEHOLDERS = {"-1", "-1.0"}


def without_hidden_labels(
    sentences: Iterable[Sentence], read_again: Callable[[], Iterable[Sentence]], info: CorpusInfo
) -> Iterator[Sentence]:
    """Removes hidden labels from the test sentences, and drops those that have no label left.

    Args:
        sentences: The corpus.
        read_again: Reads it once more. It is called only if the first test sentence has a -1.
        info: It gets a warning for each hidden label.
    """
    hidden_names: set[str] | None = None
    test_rows = 0
    for sentence in sentences:
        if sentence.split == "test":
            if hidden_names is None:
                hidden_names = _find_hidden_names(sentence, read_again, info.covariates)
            if hidden_names:
                test_rows += 1
                for name in hidden_names:
                    sentence.labels.pop(name, None)
                    sentence.columns.pop(name, None)
                remaining_labels = _label_values(sentence).keys() - info.covariates
                if not remaining_labels:
                    continue
        yield sentence

    for name in sorted(hidden_names or ()):
        info.notes.append(
            Guess(
                f"The test split hides its '{name}': all {test_rows:,} rows have -1, so those "
                "labels are left out."
            )
        )


def _find_hidden_names(
    first_test_sentence: Sentence,
    read_again: Callable[[], Iterable[Sentence]],
    covariates: Collection[str],
) -> set[str]:
    """Returns the labels that are -1 in every test row, and have real values in train or dev.

    Where train or dev has a -1 too, -1 is a real class.
    """
    suspects = set()
    for name, values in _label_values(first_test_sentence).items():
        if values <= _PLACEHOLDERS and name not in covariates:
            suspects.add(name)
    if not suspects:
        return set()

    names_outside_test = set()
    for sentence in read_again():
        for name, values in _label_values(sentence).items():
            if sentence.split == "test":
                may_be_hidden = values <= _PLACEHOLDERS
            else:
                names_outside_test.add(name)
                may_be_hidden = values.isdisjoint(_PLACEHOLDERS)
            if not may_be_hidden:
                suspects.discard(name)
        if not suspects:
            break
    return suspects & names_outside_test


def _label_values(sentence: Sentence) -> dict[str, set[str | None]]:
    """Returns the distinct values of each label of the sentence and of its words."""
    values = {name: set(column) for name, column in sentence.columns.items()}
    for name, label in sentence.labels.items():
        values[name] = {label}
    return values
