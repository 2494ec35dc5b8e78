"""What each layer would predict, through the logit lens, at the first token of each word."""

from collections.abc import Iterator, Sequence

import pandas as pd
import torch

from pipeline.analyses.surprisal.compute.masked import Text
from pipeline.analyses.surprisal.compute.reader import Reader, token_owners
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.variants import Passes, lenses
from pipeline.runtime.device import indices_on

_COLUMNS = "sentence position word layer rank token probability".split()


def top_tokens(reader: Reader, sentences: Sequence[Sentence], count: int) -> pd.DataFrame:
    with torch.inference_mode():
        rows = [
            (number, position, sentence.words[position], *rest)
            for number, sentence in enumerate(sentences)
            for position, *rest in _predictions(reader, sentence, count)
        ]
    return pd.DataFrame(rows, columns=_COLUMNS).sort_values(
        ["sentence", "position", "layer"], kind="stable", ignore_index=True
    )


def _predictions(
    reader: Reader, sentence: Sentence, count: int
) -> Iterator[tuple[int, int, int, str, float]]:
    model, frame = reader.model, reader.frame
    ((ids, offsets),) = reader.encode([sentence.text])
    if len(ids) > frame.room:
        raise InputError(
            f"Top predictions are for short sentences, and {sentence.text[:40]!r}… has "
            f"{len(ids):,} tokens, of {frame.room:,} at most."
        )
    owners, before = token_owners(offsets, sentence.spans), len(frame.prefix)
    firsts = {word: owners.index(word) for word in dict.fromkeys(owners)}
    if model.card.causal:
        firsts = {word: at for word, at in firsts.items() if before + at}
        rows = [[*frame.prefix, *ids]]
        places = [(0, before + at - 1) for at in firsts.values()]
    else:
        text = Text(ids, reader.word_numbers(sentence.text))
        rows = [reader.masked.row(ids, 0, reader.masked.hidden(text, at)) for at in firsts.values()]
        places = [(row, before + at) for row, at in enumerate(firsts.values())]
    if not places:
        return
    row, place = indices_on(model.device, places).T
    inputs = indices_on(model.device, rows)
    for layer, logits in enumerate(Passes(model).logits(lenses(model), inputs, (row, place))):
        top = logits.float().softmax(-1).topk(min(count, logits.shape[1]))
        for word, chances, tokens in zip(firsts, *(own.tolist() for own in top), strict=True):
            for rank, (chance, token) in enumerate(zip(chances, tokens, strict=True), start=1):
                yield word, layer, rank, reader.decode([token]), chance
