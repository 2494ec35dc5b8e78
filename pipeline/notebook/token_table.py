"""The table of tokens that `embed_tokens` gives beside their vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pipeline.notebook.arguments import prompt_text
from pipeline.store.conversation import is_conversation, message_starts, messages_of

_COLUMNS = ["sentence", "position", "token", "start", "end"]


def public_token_table(table: pd.DataFrame, sentences: Sequence[Any]) -> pd.DataFrame:
    """Keep the documented columns, and make each token's characters those of what was given.

    Args:
        table: As `Embedder.tokens` gives it.
        sentences: The caller's. Where one is a list of messages, `start` and `end` count in the
            content of the token's `message`.
    """
    texts = [prompt_text(sentence, index) for index, sentence in enumerate(sentences)]
    if not any(map(is_conversation, texts)):
        return table[_COLUMNS]
    first_messages = []
    roles: list[str] = []
    origins: list[int] = []
    for sentence, text in zip(sentences, texts, strict=True):
        first_messages.append(len(roles))
        starts = message_starts(text)
        roles += [message.role for message in messages_of(text)]
        origins += [0] * len(starts) if isinstance(sentence, str) else starts
    messages = np.array(first_messages)[table["sentence"]] + table["message"]
    shifts = np.array(origins)[messages]
    table = table.assign(start=table["start"] - shifts, end=table["end"] - shifts)
    return table[[*_COLUMNS, "message"]].assign(role=np.array(roles)[messages])
