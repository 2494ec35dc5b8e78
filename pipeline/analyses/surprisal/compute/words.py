"""Tables with a row for each word, as a human reader sees the words."""

from collections.abc import Sequence

import pandas as pd
from numpy.typing import NDArray

from pipeline.corpora.sentence import Sentence


def as_written(sentence: Sentence) -> Sentence:
    """Return the sentence with its surface tokens as its words: a reader sees `du`, not `de le`."""
    if not sentence.fused:
        return sentence
    words = []
    spans = []
    for token, (start, _) in zip(sentence.token_slots(), sentence.spans, strict=True):
        if token:
            words.append(token)
            spans.append((start, start + len(token)))
    return Sentence(sentence.text, words, spans)


def word_table(sentences: Sequence[Sentence], values: Sequence[NDArray]) -> pd.DataFrame:
    """Make a table of `sentence`, `position`, `word` and `surprisal`.

    Args:
        sentences: They are numbered from 0, and so are the words of each.
        values: For each sentence, its surprisals as (words,).
    """
    rows = []
    for number, (sentence, surprisals) in enumerate(zip(sentences, values, strict=True)):
        for position, (word, surprisal) in enumerate(zip(sentence.words, surprisals, strict=True)):
            rows.append((number, position, word, surprisal))
    return pd.DataFrame(rows, columns=["sentence", "position", "word", "surprisal"])
