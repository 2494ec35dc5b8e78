"""Fine-tunes a model over its seeds and folds.

The first run's checkpoint becomes the tuned model.
"""

from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.corpora.reading import read_source
from pipeline.finetune.examples import training_data
from pipeline.finetune.settings import FinetuneSettings
from pipeline.models.card import library_versions
from pipeline.models.tokenizing import Frame
from pipeline.runtime.fingerprint import digest
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.shards import is_finished, read_shard, write_shard
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run, warn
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
    for message in data.warnings:
        warn(message)

    import torch

    from pipeline.finetune.evaluation import target_tables
    from pipeline.finetune.network import Heads, TunedModel
    from pipeline.finetune.training import Training, load_weights, scaled_targets, under
    from pipeline.models.loading import Checkpoint, weights_digest
    from pipeline.probes.folds import make_rounds
    from pipeline.runtime.device import choose_device
    from pipeline.store.tuned import write_tuned

    device, checkpoint = choose_device(runtime), Checkpoint.of(card, base)
    rounds = make_rounds(
        data.splits, data.groups, np.zeros(len(data.groups)), settings.folds, settings.split_seed
    )

    def untrained(fold: int, seed: int) -> TunedModel:
        body, targets = checkpoint.body(), scaled_targets(data, rounds[fold].train)
        torch.manual_seed(seed)
        return TunedModel(
            body, Heads(card.width, targets, settings.mlp, settings.dropout), targets, pooling
        )

    runs = list(product(range(len(rounds)), settings.seeds))
    finished: dict[tuple[int, int], Any] = {}
    with stage.scratch(card, settings, digest(data.sentences)) as scratch:
        for index, (fold, seed) in enumerate(runs):
            if not is_finished(shard := scratch / f"{index}.npz"):
                model = untrained(fold, seed).to(device)
                if runtime.fast_paths:
                    model.use_fast_kernels(data.encoded[:2])
                training = Training(
                    model, data, rounds[fold], settings, seed, device, scratch / f"{index}.state"
                )
                arrays = {"checks": training.run(f"{stage.name} (run {index + 1} of {len(runs)})")}
                predicted = model.predict([data.encoded[row] for row in rounds[fold].test])
                arrays |= {
                    f"target/{at}": np.concatenate(values) for at, values in enumerate(predicted)
                }
                if index == 0:
                    arrays |= {
                        f"weights/{key}": weight for key, weight in training.weights().items()
                    }
                write_shard(shard, arrays)
                training.state_file.unlink()
            finished[fold, seed] = read_shard(shard)

        model = untrained(*runs[0])
        load_weights(model, under("weights", finished[runs[0]]))
        card = replace(card, weights_sha256=weights_digest(model.body), tuned_from=settings.base)
        card = replace(card, hub_id=None, revision=None, random_twin_of=None)
        write_tuned(layout.model(name), model, checkpoint.tokenizer())
        write_card(layout.model(name), card, tokenizer)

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
