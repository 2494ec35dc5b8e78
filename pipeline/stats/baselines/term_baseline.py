"""Baselines that are linear in the TF-IDF weights of an example's terms.

A baseline may see several kinds of term, such as words and word endings. Each kind becomes a
block: a sparse matrix (examples, terms) whose rows have unit length, so that all kinds weigh the
same. `term_solvers` then chooses which blocks to use, and fits the model.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pipeline.runtime.batches import batches
from pipeline.stats.baselines.rounds import Round
from pipeline.stats.baselines.simple import majority
from pipeline.stats.baselines.term_solvers import Subset, solve_in_closed_form, solve_iteratively

# The closed form takes time by the cube of the rows. Above this many, a fifth of them is enough to
# choose the settings on.
_MAX_CLOSED_FORM_ROWS = 2500


class Terms(NamedTuple):
    """These are the terms of one kind, such as words or their endings, in every example."""

    analyser: Callable[[str], list[str]]
    """It lists the terms of one text."""
    texts: Sequence[str]
    min_rows: int = 1
    """A term counts only if this many fitted rows have it."""
    try_alone: bool = False
    """Whether these terms are also tried without the baseline's other kinds."""
    try_without: bool = False
    """Whether the other kinds are also tried without these terms, which may add only noise."""


def by_terms(kinds: Sequence[Terms], rounds: Sequence[Round]) -> NDArray:
    """Fit a linear model in each round, and return its outputs on one test set after another."""
    # The texts are analysed once for all rounds. Each round then keeps only its own vocabulary.
    ever_fitted = np.unique(np.concatenate([round_.fitted for round_ in rounds]))
    term_counts = [_count_terms(terms, ever_fitted) for terms in kinds]
    outputs = []
    for round_ in rounds:
        blocks = [
            _tf_idf(counts, terms.min_rows, round_.fitted)
            for counts, terms in zip(term_counts, kinds, strict=True)
        ]
        if round_ is rounds[-1]:
            # A large task has one round, and its fits can use this memory.
            term_counts.clear()
        outputs.append(_fit_and_predict(kinds, blocks, round_))
    return np.concatenate(outputs)


def _count_terms(terms: Terms, fitted: NDArray) -> sparse.csr_matrix:
    """Count terms as (examples, terms), in alphabetical order, if enough `fitted` rows have them.

    This does as scikit-learn's `CountVectorizer`, without its loop in Python over every term.
    """
    # A term that is new gets the next number.
    number_of: dict[str, int] = defaultdict(count().__next__)
    blocks = []
    for texts in batches(terms.texts, len):
        terms_by_text = [terms.analyser(text) for text in texts]
        all_terms = chain.from_iterable(terms_by_text)
        columns = np.fromiter(map(number_of.__getitem__, all_terms), np.int32)
        offsets = np.cumsum([0, *map(len, terms_by_text)])
        entries = (np.ones(len(columns), np.float32), columns, offsets)
        block = sparse.csr_matrix(entries, shape=(len(texts), len(number_of)))
        block.sum_duplicates()
        blocks.append(block)
    for block in blocks:
        block.resize(block.shape[0], len(number_of))
    counts = sparse.vstack(blocks, "csr")

    common = np.flatnonzero(counts[fitted].getnnz(axis=0) >= terms.min_rows).tolist()
    names = list(number_of)
    return counts[:, sorted(common, key=names.__getitem__)]


def _tf_idf(counts: sparse.csr_matrix, min_rows: int, fitted: NDArray) -> sparse.csr_matrix:
    """Turn counts into unit rows of TF-IDF weights. Only the `fitted` rows decide the weighting."""
    document_frequencies = counts[fitted].getnnz(axis=0)
    is_common = document_frequencies >= min_rows
    weights = counts[:, is_common]
    if not is_common.any():
        return weights
    inverse_frequencies = (1 + len(fitted)) / (1 + document_frequencies[is_common])
    idf = 1 + np.log(inverse_frequencies, dtype=np.float32)
    weights.data *= idf[weights.indices]
    lengths = np.sqrt(weights.power(2) @ np.ones(weights.shape[1], np.float32))
    weights.data /= np.repeat(lengths, np.diff(weights.indptr))
    return weights


def _fit_and_predict(
    kinds: Sequence[Terms], blocks: list[sparse.csr_matrix], round_: Round
) -> NDArray:
    """Predict one round's test rows, with the solver that suits the round's size."""
    usable = [index for index, block in enumerate(blocks) if block.shape[1] > 0]
    has_one_label = np.ptp(round_.labels[round_.fitted]) == 0
    if not usable or has_one_label:
        return majority(round_)
    subsets = _subsets_to_try(kinds, usable)
    is_cross_validated = len(round_.trials) > 1
    if is_cross_validated and len(round_.fitted) <= _MAX_CLOSED_FORM_ROWS:
        return solve_in_closed_form(blocks, subsets, round_)
    return solve_iteratively(blocks, subsets, round_)


def _subsets_to_try(kinds: Sequence[Terms], usable: list[int]) -> list[Subset]:
    """List the subsets of the usable blocks that a model may get, with the whole set first."""
    subsets = [tuple(usable)]
    if len(usable) > 1:
        subsets += [(index,) for index in usable if kinds[index].try_alone]
    required = tuple(index for index in usable if not kinds[index].try_without)
    if required and required not in subsets:
        subsets.append(required)
    return subsets
