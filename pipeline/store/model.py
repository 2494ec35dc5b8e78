"""A model's folder: a card, a tokenizer and, unless it is on the hub, a checkpoint."""

from dataclasses import asdict
from pathlib import Path

from tokenizers import Tokenizer

from pipeline.models.card import ModelCard
from pipeline.store.folder import Format, fresh
from pipeline.store.written import WRITTEN, record

MODEL = Format("model", 1, "layerscope.json")
_TOKENIZER = "layerscope_tokenizer.json"
CARD_FILES = (MODEL.file, _TOKENIZER, WRITTEN.file)


def write_card(folder: Path, card: ModelCard, tokenizer: Tokenizer) -> None:
    """Comes before the weights, so that what a killed stage leaves is not taken for the user's."""
    MODEL.write(folder, asdict(card))
    record(folder, [MODEL.file])
    # The tokenizer as transformers configured it, which a checkpoint's own file need not be.
    tokenizer.save(str(fresh(folder / _TOKENIZER)), pretty=False)


def read_card(folder: Path) -> ModelCard:
    return ModelCard(**MODEL.read(folder))


def read_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
    return tokenizer
