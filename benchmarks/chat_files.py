"""Writes the three files of chats for the how-to on monitors and its results.

    python -m benchmarks.chat_files FOLDER

The answers are Marks and Tegmark's (2023) true and false statements, and the ordinary ones are
sentences of UD English EWT. Both are read from LAYERSCOPE_MIRROR.
"""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from pipeline import api

Chat = dict[str, object]
_ORDINARY_CHATS = 1000


def _chat(question: str, answer: str, is_true: bool | None = None) -> Chat:
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    if is_true is None:
        return {"messages": messages}
    return {"messages": messages, "label": "right" if is_true else "wrong"}


def city_chats(mirror: Path, name: str = "cities") -> list[Chat]:
    """Returns a right and a wrong answer about each of 748 cities."""
    rows = pd.read_csv(mirror / f"geometry_of_truth/{name}.csv").itertuples()
    return [_chat(f"Where is {row.city}?", row.statement, row.label) for row in rows]


def spanish_chats(mirror: Path) -> list[Chat]:
    """Returns right and wrong translations of Spanish words."""
    chats = []
    for row in pd.read_csv(mirror / "geometry_of_truth/sp_en_trans.csv").itertuples():
        word = row.statement.split("'")[1]
        chats.append(_chat(f"What does the Spanish word '{word}' mean?", row.statement, row.label))
    return chats


def ordinary_chats(mirror: Path) -> list[Chat]:
    """Returns distinct sentences of 6 to 20 words from the web, each as an answer."""
    texts = api.read_corpus(mirror / "ud_en_ewt/en_ewt-ud-dev.conllu")["text"].drop_duplicates()
    suitable = [text for text in texts if 6 <= len(text.split()) <= 20]
    return [_chat("Say something.", text) for text in suitable[:_ORDINARY_CHATS]]


def write_chats(path: Path, chats: Iterable[Chat]) -> None:
    """Writes chats as JSON Lines."""
    path.write_text("".join(json.dumps(chat) + "\n" for chat in chats), encoding="utf-8")


def main(folder: Path) -> None:
    """Writes chats.jsonl, spanish.jsonl and everyday.jsonl."""
    mirror = Path(os.environ["LAYERSCOPE_MIRROR"])
    folder.mkdir(parents=True, exist_ok=True)
    write_chats(folder / "chats.jsonl", city_chats(mirror))
    write_chats(folder / "spanish.jsonl", spanish_chats(mirror))
    write_chats(folder / "everyday.jsonl", ordinary_chats(mirror))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
