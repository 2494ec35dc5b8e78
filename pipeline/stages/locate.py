"""Pins every model and source.

The stages that clear folders wait for this one, so its check of the params comes first.
"""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.errors import InputError
from pipeline.models.given_rows import given_keys
from pipeline.models.pinning import pin_model, pin_vectors
from pipeline.models.settings import ModelSettings
from pipeline.models.stored import MODEL_LINKS, PINS, Pin, pin_format
from pipeline.stages.params import DATA_GROUPS
from pipeline.stages.runner import Stage, run
from pipeline.store.fingerprint import digest
from pipeline.store.written import publish


def main(stage: Stage) -> None:
    if MODEL_LINKS.exists():
        shutil.rmtree(MODEL_LINKS)
    pins = {}
    for name in stage.param("models"):
        settings = stage.settings(ModelSettings, f"models.{name}")
        try:
            if settings.rows:
                keys = partial(given_keys, corpora=stage.param("corpora"))
                pins[name] = pin_vectors(name, settings, stage.watch, keys)
            else:
                pins[name] = pin_model(name, settings, stage.watch)
        except InputError as error:
            raise InputError(f"models.{name}.source: {error}") from None
    # The run cache is blind to a key named `size` or `nfiles` at any depth, but not to its digest.
    for group in DATA_GROUPS:
        for name, entry in stage.param(group).items():
            pins[f"{group}.{name}"] = Pin(request=digest(entry))
    with TemporaryDirectory() as finished:
        for name, pin in pins.items():
            pin_format(name).write(Path(finished), pin)
        publish(Path(finished), PINS)


if __name__ == "__main__":
    run("locate", main)
