"""A model's pin, and its folder: a card, a tokenizer and, unless it is on the hub, a checkpoint."""

from pathlib import Path

from tokenizers import Tokenizer

from pipeline.models.card import ModelCard
from pipeline.store.folder import fresh
from pipeline.store.manifest import Format, Record
from pipeline.store.written import WRITTEN, record


class Pin(Record):
    """What a `source` stood for."""

    request: str
    """A digest of the params that name it."""
    commit: str | None = None
    files: dict[str, str] | None = None
    """A folder's files, with their SHA-256."""
    rows: list[str] | None = None
    """Of given vectors, the key of each row."""
    base: "Pin | None" = None
    """Of an adapter, the base that it names."""


class Chat(Record):
    template: str
    tokens: dict[str, str]
    """What the template may name, such as `bos_token`."""


PINS = Path("data/pins")
MODELS = Path("data/models")
# data/links/README.md says how this makes every run look at local models.
REMINDER = Path("data/links/reminder/look-at-local-models")
MODEL = Format("model", 1, ModelCard, "layerscope.json")
_TOKENIZER = "layerscope_tokenizer.json"
_CHAT = Format("chat", 1, Chat, "layerscope_chat.json")
CARD_FILES = (MODEL.file, _CHAT.file, _TOKENIZER, WRITTEN.file)


def pin_format(name: str) -> Format[Pin]:
    return Format("pin", 1, Pin, f"{name}.json")


def write_card(folder: Path, card: ModelCard, tokenizer: Tokenizer, chat: Chat | None) -> None:
    """Comes before the weights, so that what a killed stage leaves is not taken for the user's."""
    MODEL.write(folder, card)
    record(folder, [MODEL.file])
    # The tokenizer as transformers configured it, which a checkpoint's own file need not be.
    tokenizer.save(str(fresh(folder / _TOKENIZER)), pretty=False)
    if chat:
        _CHAT.write(folder, chat)


def read_chat(folder: Path) -> Chat | None:
    return _CHAT.read(folder) if (folder / _CHAT.file).exists() else None


def read_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
    return tokenizer
