"""Makes a model's folder, on which all its later stages depend."""

import shutil
from dataclasses import replace
from pathlib import Path

from pipeline.errors import InputError
from pipeline.models.given import write_given
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import local_file, local_folder
from pipeline.models.stored import CARD_FILES, MODELS, PINS, Pin, pin_format, write_card
from pipeline.stages.params import read_model_options
from pipeline.stages.runner import Stage, run
from pipeline.store.fingerprint import file_digest
from pipeline.store.folder import fresh


def main(stage: Stage, name: str) -> None:
    settings = ModelSettings.parse(read_model_options(name, "source"), f"models.{name}")
    pin = pin_format(name).read(PINS)
    if not pin.rows:
        _write_model(stage, name, settings, pin)
    elif not (source := local_file(settings.source)):
        raise InputError(f"there is no file {settings.source}. Restore it, or `dvc pull`.")
    elif {source.name: file_digest(stage.watch(source))} != pin.files:
        raise InputError(f"{source} changed during the run. Run it again.")
    else:
        write_given(MODELS / name, source, pin.rows)


def _write_model(stage: Stage, name: str, settings: ModelSettings, pin: Pin) -> None:
    from pipeline.models.chat import chat_of
    from pipeline.models.inspecting import inspected, random_twin
    from pipeline.models.loading import Checkpoint, backend_of

    checkpoint = Checkpoint(settings.source, pin.commit, settings.trust_remote_code)
    files: dict[Path, str] = {}
    if pin.files:
        folder = local_folder(settings.source)
        if folder is None:
            raise InputError(
                f"models.{name}.source: no folder {settings.source}. Restore it, or `dvc pull`."
            )
        checkpoint = replace(checkpoint, location=str(folder))
        files = {stage.watch(folder / file): sha256 for file, sha256 in pin.files.items()}
    for file, expected in files.items():
        if file_digest(file) != expected:
            raise InputError(f"{file} changed during the run. Run it again.")

    tokenizer = checkpoint.tokenizer
    card = replace(
        inspected(checkpoint),
        revision=checkpoint.revision,
        trust_remote_code=settings.trust_remote_code,
    )
    if settings.random_weights:
        body, card = random_twin(checkpoint, card, settings.seed, settings.precision or "float32")
    elif checkpoint.revision:
        card = replace(card, hub_id=settings.source)

    output = MODELS / name
    write_card(output, card, backend_of(tokenizer), chat_of(tokenizer))
    for file in files:
        # A source that is a copy of one of these folders has a card of its own.
        if file.name not in CARD_FILES and (not settings.random_weights or file.suffix == ".py"):
            shutil.copyfile(file, fresh(output / file.name))
    if settings.random_weights:
        body.save_pretrained(output)
        tokenizer.save_pretrained(output)


if __name__ == "__main__":
    run("model", main)
