"""A tuned model's folder: a model's folder like any other, plus its heads."""

from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from pipeline.analyses.finetuning.compute.network import Heads, TunedModel
from pipeline.analyses.finetuning.stored import Target
from pipeline.corpora.stored import WordSplitting
from pipeline.errors import InputError
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import HEADS_FILE, MODEL
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.manifest import Format, Record


class HeadsManifest(Record):
    targets: list[Target]
    pooling: str
    mlp: bool
    word_splitting: WordSplitting = WordSplitting()
    """How the training texts were split into words."""


HEADS = Format("heads", 1, HeadsManifest, HEADS_FILE)


def write_tuned(folder: Path, model: TunedModel, tokenizer: Any, splitting: WordSplitting) -> None:
    model.body.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    save_file(model.heads.state_dict(), folder / "heads.safetensors")
    mlp = model.heads.block is not None
    manifest = HeadsManifest(
        targets=list(model.targets), pooling=model.pooling, mlp=mlp, word_splitting=splitting
    )
    HEADS.write(folder, manifest)


def read_tuned(folder: Path, runtime: RuntimeSettings) -> TunedModel:
    if not (folder / HEADS.file).exists():
        raise InputError(
            f"{folder} is not a tuned model: it has no {HEADS.file}. Has its stage run?"
        )
    manifest, card = HEADS.read(folder), MODEL.read(folder)
    heads = Heads(card.width, manifest.targets, manifest.mlp, dropout=0)
    heads.load_state_dict(load_file(folder / "heads.safetensors"))
    # Plain kernels, so that a checkpoint's predictions never change in their last digits.
    plainly = runtime.model_copy(update={"fast_paths": False})
    body = LanguageModel.load(Checkpoint.of(card, folder), plainly, card, whole=True)
    return TunedModel(body, heads, manifest.targets, manifest.pooling).eval()
