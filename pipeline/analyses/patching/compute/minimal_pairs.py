"""Makes prompts and answers of minimal pairs, which are a good and a bad sentence.

The two differ in one run of words. That may be the *context*, as in "The keys/key are here", and
then the measure is the log-probability of the words that follow. Or it may be the *answer*, as in
"The keys are/is here". Then the corrupt prompt is borrowed from a pair with the opposite answers.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from pipeline.analyses.patching.compute.pairs import MarkedText, PromptPair, Region
from pipeline.analyses.patching.settings import PatchOptions
from pipeline.corpora.decoding import Guess
from pipeline.corpora.minimal_pairs import NO_PAIRS
from pipeline.corpora.prompt_files import Prompt
from pipeline.corpora.stored import CorpusInfo
from pipeline.errors import InputError
from pipeline.models.pack_layout import common_prefix

DIFFERENCE = "difference"
# A word or a sign, with the space before it.
_WORD = re.compile(r"\s*(?:\w+(?:['’-]\w+)*|\S)")
# BLiMP says of each pair whether it differs in its context, and whether in its answer.
_BLIMP_FLAGS = {"context": "two_prefix_method", "answer": "one_prefix_method"}
_NEEDS = {
    "context": "differ in words that further words follow",
    "answer": "differ in an answer that another pair has the other way round",
}


class _Contrast(NamedTuple):
    """Two texts, as what they share at both ends and what each has in between."""

    before: str
    first: str
    second: str
    after: str

    def marked(self, middle: str, with_after: bool) -> MarkedText:
        """Return one of the texts, with its own words as a region."""
        end = len(self.before) + len(middle)
        text = self.before + middle + (self.after if with_after else "")
        return MarkedText(text, (Region(DIFFERENCE, end - len(middle.lstrip()), end),))


class _Row(NamedTuple):
    name: str
    contrast: _Contrast
    document: str | None


def from_minimal_pairs(
    sentences: Sequence[Prompt], options: PatchOptions, info: CorpusInfo
) -> list[PromptPair]:
    """Convert the pairs that suit `options.minimal_pairs`, and note how many do not.

    Args:
        sentences: The good and the bad sentence of each pair, in turn.
        options: Those of the entry.
        info: It gets the note.
    """
    if not all(sentence.is_of_pair for sentence in sentences):
        raise InputError(NO_PAIRS)
    reading = str(options.minimal_pairs)
    rows = []
    for number, (good, bad) in enumerate(zip(sentences[::2], sentences[1::2], strict=True), 1):
        is_suited = str(good.cells.get(_BLIMP_FLAGS[reading])).casefold() != "false"
        if is_suited and good.text != bad.text:
            rows.append(_Row(f"Pair {number}", _contrast(good.text, bad.text), good.document))

    pairs = list(_by_context(rows) if reading == "context" else _by_answer(rows))
    total = len(sentences) // 2
    if not pairs:
        raise InputError(f"minimal_pairs: none of the {total:,} pairs {_NEEDS[reading]}.")
    if len(pairs) < total:
        note = f"Only {len(pairs):,} of {total:,} pairs {_NEEDS[reading]}. The rest are left out."
        info.notes.append(Guess(note))
    return pairs


def _contrast(first: str, second: str) -> _Contrast:
    """Compare two different texts word by word. Each keeps at least one word of its own."""
    first_words = _WORD.findall(first)
    second_words = _WORD.findall(second)
    room = min(len(first_words), len(second_words)) - 1
    leading = min(len(common_prefix([first_words, second_words])), room)
    trailing = min(len(common_prefix([first_words[::-1], second_words[::-1]])), room - leading)
    return _Contrast(
        before="".join(first_words[:leading]),
        first="".join(first_words[leading : len(first_words) - trailing]),
        second="".join(second_words[leading : len(second_words) - trailing]),
        after="".join(first_words[len(first_words) - trailing :]),
    )


def _by_context(rows: Sequence[_Row]) -> Iterator[PromptPair]:
    for name, contrast, document in rows:
        if any(map(str.isalnum, contrast.after)):
            clean = contrast.marked(contrast.first, with_after=False)
            corrupt = contrast.marked(contrast.second, with_after=False)
            yield PromptPair(name, clean, corrupt, contrast.after, None, document)


def _by_answer(rows: Sequence[_Row]) -> Iterator[PromptPair]:
    """Give each pair a partner with the opposite answers. The n-th of one kind gets the n-th."""
    rows_by_answers = defaultdict(list)
    for row in rows:
        if row.contrast.before:
            rows_by_answers[row.contrast.first, row.contrast.second].append(row)
    for (right, wrong), own_rows in rows_by_answers.items():
        partners = rows_by_answers.get((wrong, right), [])
        for row, partner in zip(own_rows, cycle(partners)):
            if row.contrast.before != partner.contrast.before:
                contexts = _contrast(row.contrast.before, partner.contrast.before)
                clean = contexts.marked(contexts.first, with_after=True)
                corrupt = contexts.marked(contexts.second, with_after=True)
                # A partner may serve several rows, which then depend on each other.
                shared = partner if len(partners) < len(own_rows) else row
                yield PromptPair(row.name, clean, corrupt, right, wrong, shared.document)
