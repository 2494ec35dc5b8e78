"""What a study stores of a model: its pin, and its folder.

The pin says what the model's `source` stood for. The folder holds the card, the tokenizer, any
chat template and, unless the model is on the hub, the checkpoint. All but the checkpoint can be
read without transformers.
"""

from pathlib import Path

from tokenizers import Tokenizer

from pipeline.models.card import ModelCard
from pipeline.store.folder import fresh
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record


class Pin(Record):
    """What a `source` stood for.

    Attributes:
        request: A digest of the params that name it.
        commit: For a hub model, the commit.
        files: For a folder, the SHA-256 of each file, by its path within the folder.
        rows: For given vectors, the key of each row.
        base: For an adapter, the pin of the base that it names.
    """

    request: str
    commit: str | None = None
    files: dict[str, str] | None = None
    rows: list[str] | None = None
    base: "Pin | None" = None


class Chat(Record):
    """A model's chat template.

    Attributes:
        template: Its Jinja source.
        tokens: The special tokens that it may name, such as `bos_token`.
    """

    template: str
    tokens: dict[str, str]


PINS = DERIVED / "pins"
MODELS = DERIVED / "models"
MODEL = Format("model", 1, ModelCard, "layerscope.json")
_TOKENIZER_FILE = "layerscope_tokenizer.json"
_CHAT = Format("chat", 1, Chat, "layerscope_chat.json")
# In the folder of a model that Layerscope tuned, the manifest of its heads.
HEADS_FILE = "heads.json"
# The files that `write_card` writes.
CARD_FILES = (MODEL.file, _CHAT.file, _TOKENIZER_FILE)


def pin_format(name: str) -> Format[Pin]:
    """Returns the format of one model's pin, whose file in `PINS` is named after the model."""
    return Format("pin", 1, Pin, f"{name}.json")


def write_card(folder: Path, card: ModelCard, tokenizer: Tokenizer, chat: Chat | None) -> None:
    """Writes the card, the tokenizer and any chat template into a model's folder."""
    MODEL.write(folder, card)
    # transformers may configure the tokenizer otherwise than the checkpoint's tokenizer.json says.
    tokenizer.save(str(fresh(folder / _TOKENIZER_FILE)), pretty=False)
    if chat:
        _CHAT.write(folder, chat)


def read_chat(folder: Path) -> Chat | None:
    """Reads the chat template in a model's folder, or returns None if the model has none."""
    return _CHAT.read(folder) if (folder / _CHAT.file).exists() else None


def read_tokenizer(folder: Path) -> Tokenizer:
    """Reads the tokenizer that `write_card` saved."""
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER_FILE))
    return tokenizer


class Tuning(Record):
    """Whether a study tunes a model. Folds would test that model on rows that it was tuned on."""

    has_tuned_models: bool


TUNING_PIN = Format("tuning pin", 1, Tuning, "study.tuning.json")
