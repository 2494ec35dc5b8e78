"""A model's folder: a card, a tokenizer and, unless it is on the hub, a checkpoint."""

from dataclasses import asdict
from pathlib import Path

from tokenizers import Tokenizer

from pipeline.models.card import ModelCard
from pipeline.store.folder import Format

MODEL = Format("model", 1, "layerscope.json")


def write_card(folder: Path, card: ModelCard, tokenizer: Tokenizer) -> None:
    MODEL.write(folder, asdict(card))
    # The tokenizer as transformers configured it, which a checkpoint's own file need not be.
    tokenizer.save(str(folder / "layerscope_tokenizer.json"), pretty=False)


def read_card(folder: Path) -> ModelCard:
    return ModelCard(**MODEL.read(folder))


def read_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / "layerscope_tokenizer.json"))
    return tokenizer
