"""What a study stores of a model: its pin, and its folder.

The pin says what the model's `source` stood for. The folder holds the card, the tokenizer, any
chat template and, unless the model is on the hub or large, the checkpoint. All but the checkpoint
can be read without transformers.
"""

from pathlib import Path

from tokenizers import Tokenizer

from pipeline.models.card import ModelCard
from pipeline.store.fingerprint import digest
from pipeline.store.folder import fresh
from pipeline.store.known_hashes import known_digest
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
# The subfolder in which a study's copy of an adapter keeps a base that is not on the hub.
STORED_BASE = "layerscope_base"
WEIGHT_SUFFIXES = (".safetensors", ".bin")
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


class InPlace(Record):
    """The files of a large checkpoint, which stay outside the study. See `in_place.py`.

    Attributes:
        own: The SHA-256 of each file of the model's `source`, if that stays outside.
        base: The same for the base of an adapter.
    """

    own: dict[str, str] = {}
    base: dict[str, str] = {}


IN_PLACE = Format("checkpoint in place", 1, InPlace, "layerscope_in_place.json")


def read_in_place(model: Path) -> InPlace:
    """Reads what a model's folder leaves outside the study, which is usually nothing."""
    return IN_PLACE.read(model) if (model / IN_PLACE.file).exists() else InPlace()


def _outside_weights(model: Path) -> dict[str, str]:
    """Returns the SHA-256 of each file of weights that stays outside, by its place in a copy."""
    in_place = read_in_place(model)
    places = in_place.own | {f"{STORED_BASE}/{name}": sha for name, sha in in_place.base.items()}
    return {place: sha for place, sha in places.items() if place.endswith(WEIGHT_SUFFIXES)}


def file_digests(model: Path) -> dict[str, str]:
    """Returns the SHA-256 of each file that a model's folder has, or would have as a full copy."""
    digests = _outside_weights(model)
    for file in model.rglob("*"):
        if file.is_file() and file.name != IN_PLACE.file:
            digests[file.relative_to(model).as_posix()] = known_digest(file)
    return dict(sorted(digests.items()))


def model_digest(model: Path) -> str:
    """Returns one digest of a model's folder, which is the same with a copy and without."""
    return digest(list(file_digests(model).items()))
