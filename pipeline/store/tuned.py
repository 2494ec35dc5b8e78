"""A tuned model's folder: a model's folder like any other, plus its heads."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from pipeline.errors import InputError
from pipeline.finetune.examples import Target
from pipeline.finetune.network import Heads, TunedModel
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.folder import Format
from pipeline.store.model import read_card

HEADS = Format("heads", 1, "heads.json")


def write_tuned(folder: Path, model: TunedModel, tokenizer: Any) -> None:
    model.body.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    save_file(model.heads.state_dict(), folder / "heads.safetensors")
    targets = [asdict(target) for target in model.targets]
    HEADS.write(
        folder, {"targets": targets, "pooling": model.pooling, "mlp": model.heads.block is not None}
    )


def read_tuned(folder: Path, runtime: RuntimeSettings) -> TunedModel:
    if not (folder / HEADS.file).exists():
        raise InputError(
            f"{folder} is not a tuned model: it has no {HEADS.file}. Has its stage run?"
        )
    about, card = HEADS.read(folder), read_card(folder)
    targets = [Target(**target) for target in about["targets"]]
    heads = Heads(card.width, targets, about["mlp"], dropout=0)
    heads.load_state_dict(load_file(folder / "heads.safetensors"))
    plainly = runtime.model_copy(update={"fast_paths": False})
    body = LanguageModel.load(Checkpoint.of(card, folder), plainly, card)
    return TunedModel(body, heads, targets, about["pooling"]).eval()
