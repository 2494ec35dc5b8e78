"""A model's pin, and its folder: a card, a tokenizer and, unless it is on the hub, a checkpoint."""

from pathlib import Path

from tokenizers import Tokenizer

from pipeline.models.card import ModelCard
from pipeline.store.folder import fresh
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record


class Pin(Record):
    """What a `source` stood for."""

    request: str
    """A digest of the params that name it."""
    commit: str | None = None
    files: dict[str, str] | None = None
    """A folder's files, by their path within it, with their SHA-256."""
    rows: list[str] | None = None
    """Of given vectors, the key of each row."""
    base: "Pin | None" = None
    """Of an adapter, the base that it names."""


class Chat(Record):
    template: str
    tokens: dict[str, str]
    """What the template may name, such as `bos_token`."""


PINS = DERIVED / "pins"
MODELS = DERIVED / "models"
MODEL = Format("model", 1, ModelCard, "layerscope.json")
_TOKENIZER = "layerscope_tokenizer.json"
_CHAT = Format("chat", 1, Chat, "layerscope_chat.json")
HEADS_FILE = "heads.json"
CARD_FILES = (MODEL.file, _CHAT.file, _TOKENIZER)


def pin_format(name: str) -> Format[Pin]:
    return Format("pin", 1, Pin, f"{name}.json")


def write_card(folder: Path, card: ModelCard, tokenizer: Tokenizer, chat: Chat | None) -> None:
    MODEL.write(folder, card)
    # The tokenizer as transformers configured it, which a checkpoint's own file need not be.
    tokenizer.save(str(fresh(folder / _TOKENIZER)), pretty=False)
    if chat:
        _CHAT.write(folder, chat)


def read_chat(folder: Path) -> Chat | None:
    return _CHAT.read(folder) if (folder / _CHAT.file).exists() else None


def read_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
    return tokenizer
