"""Fine-tunes a model over its seeds and folds.

The first run's checkpoint becomes the tuned model.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.corpora.reading import read_source
from pipeline.errors import warn
from pipeline.finetune.examples import training_data
from pipeline.finetune.settings import FinetuneSettings, seed_warnings
from pipeline.models.card import library_versions
from pipeline.models.tokenizing import Frame
from pipeline.runtime.fingerprint import digest, folder_digest
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.model import read_card, read_tokenizer, write_card
from pipeline.store.results import write_results


def main(stage: Stage, name: str) -> None:
    settings, runtime = (
        stage.settings(FinetuneSettings, f"finetune.{name}"),
        stage.settings(RuntimeSettings, "runtime"),
    )
    base = layout.model(settings.base)
    card, tokenizer = read_card(base), read_tokenizer(base)
    pooling = card.resolve_pooling(settings.pooling)
    sentences, info = read_source(stage.watch(Path(settings.source)), settings)
    settings = settings.model_copy(
        update={"regression": tuple(info.regression), "classification": tuple(info.classification)}
    )
    data = training_data(list(sentences), tokenizer, Frame.of(card, bos=True), settings)
    data.warnings += seed_warnings(stage.param(f"finetune.{name}.seeds"))
    for message in data.warnings:
        warn(message)

    from pipeline.finetune.evaluation import target_tables
    from pipeline.finetune.runs import Runs
    from pipeline.models.loading import Checkpoint, weights_digest
    from pipeline.probes.folds import make_rounds
    from pipeline.runtime.device import choose_device
    from pipeline.store.tuned import write_tuned

    checkpoint = Checkpoint.of(card, base)
    rounds = make_rounds(
        data.splits, data.groups, np.zeros(len(data.groups)), settings.folds, settings.split_seed
    )
    runs = Runs(checkpoint, card, pooling, data, rounds, settings)
    # The device decides the precision of training and the draws of dropout.
    scratch = stage.scratch(
        folder_digest(base), settings, digest(data.sentences), choose_device(runtime).type
    )
    model, finished = runs.train(scratch, runtime, stage.name)
    card = replace(card, weights_sha256=weights_digest(model.body), tuned_from=settings.base)
    card = replace(card, hub_id=None, revision=None, random_twin_of=None)
    write_card(layout.model(name), card, tokenizer)
    write_tuned(layout.model(name), model, checkpoint.tokenizer)

    tables: dict[str, Any] = {}
    for at in range(len(data.targets)):
        predictions = {
            seed: [finished[fold, seed][f"target/{at}"] for fold in range(len(rounds))]
            for seed in settings.seeds
        }
        tables |= {
            f"target_{at:02}_{key}": table
            for key, table in target_tables(data, at, rounds, predictions).items()
        }
    about = {
        "model": asdict(card),
        "corpus": asdict(replace(info, notes=info.notes + data.notes)),
        "settings": settings.model_dump(exclude={"source"}),
        "targets": [asdict(target) for target in data.targets],
        "sentences": dict(zip(rounds[0]._fields, map(len, rounds[0]), strict=True)),
        "checks": [
            {"fold": fold, "seed": seed, "dev": result["checks"].tolist()}
            for (fold, seed), result in finished.items()
        ],
        "warnings": data.warnings,
        "libraries": library_versions(),
    }
    write_results(layout.results("finetune", name), about, tables)


if __name__ == "__main__":
    run("finetune", main)
