"""The tested texts that show best where a token probe fires, with the score of each token.

Which texts are flagged depends on a threshold that may be set later. So the candidates are stored:
the positives with the highest and the lowest scores, and the negatives with the highest.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.vectors.dump import Dump
from pipeline.vectors.source import Vectors

_TEXTS_OF_EACH_KIND = 3


def telling_transcripts(
    probes: Mapping[str, Probe], dump: Dump, examples: pd.DataFrame, vectors: Vectors, rows: NDArray
) -> pd.DataFrame:
    """Score the tokens of a few texts, for each token probe of two classes at its chosen layer.

    Args:
        probes: By name. The others among them are passed over.
        dump: That of the tested corpus.
        examples: The tested task's, with `row`, `text` and `label`.
        vectors: Those examples' vectors.
        rows: The examples to choose from, which the probes must not have seen.

    Returns:
        A row for each probe and text. `pieces`, `messages` and `token_scores` hold a list with an
        item for each token.
    """
    records = []
    for name, probe in probes.items():
        if not (vectors.tokens and probe.reads_tokens and probe.header.positive):
            continue
        probe = probe.at(probe.chosen_layer or 0)
        scores = probe.scores(vectors.tokens.select_rows(rows))[0]
        is_positive = examples["label"].to_numpy()[rows] == probe.header.positive
        for index in _telling_texts(scores, is_positive):
            example = examples.iloc[rows[index]]
            token_scores = probe.token_scores(vectors.tokens.select_rows(rows[[index]]))[0]
            places = dump.token_pieces([example["row"]]).to_pylist()[0]
            record = {
                "probe": name,
                "example": rows[index],
                "is_positive": is_positive[index],
                "score": scores[index],
                "text": example["text"],
                "pieces": places["pieces"],
                "messages": places["messages"],
                "token_scores": token_scores,
            }
            records.append(record)
    return pd.DataFrame(records)


def _telling_texts(scores: NDArray, is_positive: NDArray) -> list[int]:
    """Return the indices of the candidates, each once."""
    order = np.argsort(-scores, kind="stable")
    positives = order[is_positive[order]]
    negatives = order[~is_positive[order]]
    count = _TEXTS_OF_EACH_KIND
    return list(dict.fromkeys([*positives[:count], *positives[-count:], *negatives[:count]]))
