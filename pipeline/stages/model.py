"""Makes a model's folder, on which all its later stages depend."""

import shutil
from dataclasses import replace

from pipeline.errors import InputError
from pipeline.models.settings import ModelSettings
from pipeline.models.sources import local_folder
from pipeline.runtime.fingerprint import file_digest
from pipeline.stages import layout
from pipeline.stages.locate import pin_format
from pipeline.stages.runner import Stage, run


def main(stage: Stage, name: str) -> None:
    from pipeline.models.loading import Checkpoint, backend_of, describe, random_twin
    from pipeline.store.model import write_card

    settings = stage.settings(ModelSettings, f"models.{name}")
    pin = pin_format(name).read(layout.PINS)
    checkpoint = Checkpoint(settings.source, pin.get("commit"), settings.trust_remote_code)
    output = layout.model(name)
    output.mkdir(parents=True, exist_ok=True)
    if "files" in pin:
        folder = local_folder(settings.source)
        if folder is None:
            raise InputError(
                f"models.{name}.source: no folder {settings.source}. Restore it, or `dvc pull`."
            )
        checkpoint = replace(checkpoint, location=str(folder))
        for file, expected in pin["files"].items():
            if file_digest(stage.watch(folder / file)) != expected:
                raise InputError(f"{folder / file} changed during the run. Run it again.")
            if not settings.random_weights or file.endswith(".py"):
                shutil.copyfile(folder / file, output / file)

    tokenizer, body = checkpoint.tokenizer(), checkpoint.body()
    card = replace(
        describe(body, tokenizer),
        revision=checkpoint.revision,
        trust_remote_code=settings.trust_remote_code,
    )
    if settings.random_weights:
        twin, card = random_twin(body, card, settings.seed)
        twin.save_pretrained(output)
        tokenizer.save_pretrained(output)
    elif checkpoint.revision:
        card = replace(card, hub_id=settings.source)
    write_card(output, card, backend_of(tokenizer))


if __name__ == "__main__":
    run("model", main)
