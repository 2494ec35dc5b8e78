"""One training for each fold and seed, each kept as a shard so that a killed stage resumes."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from safetensors.numpy import load_file, save_file

from pipeline.analyses.finetuning.compute.checkpoint import write_tuned
from pipeline.analyses.finetuning.compute.examples import TrainingData
from pipeline.analyses.finetuning.compute.network import Heads, TunedModel
from pipeline.analyses.finetuning.compute.tables import seen_table, target_tables
from pipeline.analyses.finetuning.compute.training import Trainer, load_weights, scaled_targets
from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.analyses.finetuning.stored import (
    SEEN,
    TUNING_RESULTS,
    DevChecks,
    TuningManifest,
    target_prefix,
)
from pipeline.corpora.stored import CorpusInfo
from pipeline.corpora.word_splitting import splitting_of
from pipeline.models.auto_pooling import Declaration
from pipeline.models.card import ModelCard, library_versions
from pipeline.models.inspecting import weights_digest
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL, read_chat, read_tokenizer, write_card
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.folds import make_rounds
from pipeline.store.results import write_results
from pipeline.store.shards import is_finished, verified, write_shard

_CHECKS, _WEIGHTS = "checks.npy", "weights.safetensors"


class Runs:
    def __init__(
        self, base: Path, data: TrainingData, settings: FinetuneSettings, scratch: Path
    ) -> None:
        self.base, self.data, self.settings, self.card = base, data, settings, MODEL.read(base)
        self.checkpoint = Checkpoint.of(self.card, base)
        self.pools_sentences = any(target.unit == "sentence" for target in data.targets)
        # Heads for words pool nothing, so a declaration that cannot be followed must not stop them.
        asked = settings.pooling if self.pools_sentences else "mean"
        self.pooling = self.card.resolve_pooling(asked)
        strata = np.zeros(len(data.groups))
        self.rounds = make_rounds(
            data.splits, data.groups, strata, settings.folds, settings.split_seed
        )
        self.shards = {
            (fold, seed): scratch / f"fold_{fold}_seed_{seed}"
            for fold, seed in product(range(len(self.rounds)), settings.seeds)
        }
        self.first = next(iter(self.shards))

    def train(self, runtime: RuntimeSettings, title: str) -> None:
        for number, ((fold, seed), shard) in enumerate(self.shards.items(), start=1):
            if not is_finished(shard):
                self._train(fold, seed, runtime, f"{title} (run {number} of {len(self.shards)})")

    def _train(self, fold: int, seed: int, runtime: RuntimeSettings, title: str) -> None:
        model, rows = self._untrained(fold, seed, runtime), self.rounds[fold]
        states = self.shards[fold, seed].with_suffix(".states")
        trainer = Trainer(model, self.data, rows, self.settings, seed, states)
        checks = trainer.run(title)
        predicted = model.predict([self.data.encoded[row] for row in rows.test])
        self.finish(fold, seed, checks, [*map(np.concatenate, predicted)], trainer.weights)
        shutil.rmtree(states)

    def finish(
        self,
        fold: int,
        seed: int,
        checks: ArrayLike,
        predicted: Sequence[NDArray],
        weights: Callable[[], dict[str, NDArray]],
    ) -> None:
        """Keeps one run as a shard.

        Args:
            fold: The run's fold.
            seed: The run's seed.
            checks: The step and the dev score of each check.
            predicted: By target, a value for each of the fold's test sentences or words.
            weights: Gives the trained weights, which only the first run keeps.
        """

        def write(folder: Path) -> None:
            np.save(folder / _CHECKS, checks)
            for index, values in enumerate(predicted):
                np.save(folder / f"{target_prefix(index)}.npy", values)
            if (fold, seed) == self.first:
                save_file(weights(), folder / _WEIGHTS)

        write_shard(self.shards[fold, seed], write)

    def _untrained(self, fold: int, seed: int, runtime: RuntimeSettings) -> TunedModel:
        body = LanguageModel.load(self.checkpoint, runtime, self.card, whole=True)
        targets = scaled_targets(self.data, self.rounds[fold].train)
        torch.manual_seed(seed)
        heads = Heads(self.card.width, targets, self.settings.mlp, self.settings.dropout)
        return TunedModel(body, heads, targets, self.pooling)

    def write_model(self, folder: Path) -> ModelCard:
        """The first run's."""
        model = self._untrained(*self.first, RuntimeSettings(device="cpu"))
        load_weights(model, load_file(verified(self.shards[self.first]) / _WEIGHTS))
        card = replace(self.card, hub_id=None, revision=None, random_twin_of=None, adapter=None)
        card = replace(
            card, weights_sha256=weights_digest(model.body), tuned_from=self.settings.base
        )
        if self.pools_sentences:
            card = replace(card, declaration=Declaration(self.pooling, by_head=True))
        write_card(folder, card, read_tokenizer(self.base), read_chat(self.base))
        write_tuned(folder, model, self.checkpoint.tokenizer, splitting_of(self.data.sentences))
        return card

    def write_results(self, folder: Path, card: ModelCard, corpus: CorpusInfo) -> None:
        checks = [
            DevChecks(fold=fold, seed=seed, dev=np.load(verified(shard) / _CHECKS).tolist())
            for (fold, seed), shard in self.shards.items()
        ]
        tables = {SEEN: seen_table(self.data, self.rounds[0])}
        for at in range(len(self.data.targets)):
            predictions = {seed: self._predicted(at, seed) for seed in self.settings.seeds}
            tables |= target_tables(self.data, at, self.rounds, predictions, corpus.language).named(
                target_prefix(at)
            )
        manifest = TuningManifest(
            model=card,
            corpus=replace(corpus, notes=corpus.notes + self.data.notes),
            settings=self.settings,
            targets=self.data.targets,
            sentences={split: len(rows) for split, rows in self.rounds[0]._asdict().items()},
            checks=checks,
            warnings=self.data.warnings,
            libraries=library_versions(),
        )
        write_results(folder, TUNING_RESULTS, manifest, tables)

    def _predicted(self, target: int, seed: int) -> list[NDArray]:
        """By fold."""
        file = f"{target_prefix(target)}.npy"
        return [np.load(self.shards[fold, seed] / file) for fold in range(len(self.rounds))]
