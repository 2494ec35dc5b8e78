"""A tuned model's answers for new sentences."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from pipeline.analyses.finetuning.compute.examples import encode_sentences, unreadable
from pipeline.analyses.finetuning.compute.network import TunedModel
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.tokenizing import Frame


def predict(
    model: TunedModel, tokenizer: Tokenizer, frame: Frame, sentences: Sequence[Sentence]
) -> dict[str, list[NDArray]]:
    """By target and sentence: one class name or value, or one a word."""
    encoded = encode_sentences(tokenizer, frame, sentences)
    if None in encoded:
        raise InputError(unreadable(sentences[encoded.index(None)], frame))
    answers = {}
    for target, rows in zip(
        model.targets, model.predict([tokens for tokens in encoded if tokens]), strict=True
    ):
        if target.classes:
            names = np.array([*target.classes, None], object)
            rows = [names[np.nan_to_num(row, nan=-1).astype(int)] for row in rows]
        answers[target.name] = rows
    return answers
