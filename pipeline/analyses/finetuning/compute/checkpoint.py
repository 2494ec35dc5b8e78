"""Saving and loading a tuned model.

Its folder is a model's folder like any other, so later stages can embed and probe with its body.
Two more files hold the weights and the description of its heads.
"""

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

_WEIGHTS_FILE = "heads.safetensors"


class HeadsManifest(Record):
    """All that is needed to rebuild the heads, and to prepare new texts for them."""

    targets: list[Target]
    pooling: str
    mlp: bool
    word_splitting: WordSplitting = WordSplitting()
    """How the training texts were split into words."""


HEADS = Format("heads", 1, HeadsManifest, HEADS_FILE)


def write_tuned(folder: Path, model: TunedModel, tokenizer: Any, splitting: WordSplitting) -> None:
    """Save the body, the tokenizer and the heads. The caller writes the model's card."""
    model.body.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    save_file(model.heads.state_dict(), folder / _WEIGHTS_FILE)
    manifest = HeadsManifest(
        targets=list(model.targets),
        pooling=model.pooling,
        mlp=model.heads.block is not None,
        word_splitting=splitting,
    )
    HEADS.write(folder, manifest)


def read_tuned(folder: Path, runtime: RuntimeSettings) -> TunedModel:
    """Load a tuned model, ready to predict."""
    if not (folder / HEADS.file).exists():
        raise InputError(
            f"{folder} is not a tuned model: it has no {HEADS.file}. Has its stage run?"
        )
    manifest = HEADS.read(folder)
    card = MODEL.read(folder)
    heads = Heads(card.width, manifest.targets, manifest.mlp, dropout=0)
    heads.load_state_dict(load_file(folder / _WEIGHTS_FILE))
    # Fast kernels would change the last digits of a checkpoint's predictions, so they are off.
    plain_runtime = runtime.model_copy(update={"fast_paths": False})
    body = LanguageModel.load(Checkpoint.from_card(card, folder), plain_runtime, card, whole=True)
    return TunedModel(body, heads, manifest.targets, manifest.pooling).eval()
