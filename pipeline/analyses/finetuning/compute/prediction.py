"""A tuned model's answers for new sentences."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from pipeline.analyses.finetuning.compute.examples import encode_sentences, unreadable_message
from pipeline.analyses.finetuning.compute.network import TunedModel
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.tokenizing import Frame


def predict(
    model: TunedModel, tokenizer: Tokenizer, frame: Frame, sentences: Sequence[Sentence]
) -> dict[str, list[NDArray]]:
    """Predict every target of the model.

    Returns:
        By the target's name and then by sentence, an array with one class name or value, or with
        one for each word. A word with no subword has the class None, or the value NaN.

    Raises:
        InputError: If a sentence has no tokens, or too many.
    """
    encoded = []
    all_tokens = encode_sentences(tokenizer, frame, sentences)
    for sentence, tokens in zip(sentences, all_tokens, strict=True):
        if tokens is None:
            raise InputError(unreadable_message(sentence, frame))
        encoded.append(tokens)

    answers = {}
    for target, rows in zip(model.targets, model.predict(encoded), strict=True):
        if target.classes:
            # NaN becomes the index -1, which picks the None at the end.
            names = np.array([*target.classes, None], object)
            rows = [names[np.nan_to_num(row, nan=-1).astype(int)] for row in rows]
        answers[target.name] = rows
    return answers
