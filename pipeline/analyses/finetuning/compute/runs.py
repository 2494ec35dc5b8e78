"""One training for each fold and seed.

Each finished run is a shard in the cache, so a killed stage resumes. A shard has the run's dev
checks and its test predictions. The first run's also has the weights.
"""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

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
from pipeline.corpora.word_splitting import learn_splitting
from pipeline.models.auto_pooling import Declaration
from pipeline.models.card import ModelCard, library_versions
from pipeline.models.inspecting import weights_digest
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.stored import MODEL, read_chat, read_tokenizer, write_card
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.folds import make_rounds
from pipeline.store.cache import Cache
from pipeline.store.results import write_results

_CHECKS_FILE = "checks.npy"
_WEIGHTS_FILE = "weights.safetensors"


class Run(NamedTuple):
    """Which training this is."""

    fold: int
    seed: int


class Runs:
    """All the trainings of one entry under `finetune`.

    Args:
        base: The folder of the model to start from.
        data: The examples, with their splits.
        settings: The entry's params.
        hold: A cache from which nothing is evicted, under a key of all of the above.

    Attributes:
        rounds: Each fold's train, dev and test rows.
    """

    def __init__(
        self, base: Path, data: TrainingData, settings: FinetuneSettings, hold: Cache
    ) -> None:
        self.base = base
        self.data = data
        self.settings = settings
        self.card = MODEL.read(base)
        self.checkpoint = Checkpoint.from_card(self.card, base)
        self.pools_sentences = any(target.unit == "sentence" for target in data.targets)
        # Heads for words pool nothing, so a declaration that cannot be followed must not stop them.
        pooling = settings.pooling if self.pools_sentences else "mean"
        self.pooling = self.card.resolve_pooling(pooling)
        one_stratum = np.zeros(len(data.groups))
        self.rounds = make_rounds(
            data.splits, data.groups, one_stratum, settings.folds, settings.split_seed
        )
        runs = [Run(fold, seed) for fold, seed in product(range(len(self.rounds)), settings.seeds)]
        self._shards = {run: hold.under(run) for run in runs}
        self._first_run = runs[0]

    def train(self, runtime: RuntimeSettings, title: str) -> None:
        """Trains the runs that are not finished yet."""
        for number, (run, shard) in enumerate(self._shards.items(), start=1):
            if not shard.has_shard(f"fold_{run.fold}_seed_{run.seed}"):
                self._train(run, runtime, f"{title} (run {number} of {len(self._shards)})")

    def _train(self, run: Run, runtime: RuntimeSettings, title: str) -> None:
        """Trains one run, and predicts its test rows."""
        model = self._untrained_model(run, runtime)
        rows = self.rounds[run.fold]
        states = self._shards[run].path.with_suffix(".states")
        trainer = Trainer(model, self.data, rows, self.settings, run.seed, states)
        checks = trainer.run(title)
        by_target = model.predict([self.data.encoded[row] for row in rows.test])
        predicted = [np.concatenate(values) for values in by_target]
        self.finish(run, checks, predicted, trainer.weights)
        shutil.rmtree(states)

    def finish(
        self,
        run: Run,
        checks: ArrayLike,
        predicted: Sequence[NDArray],
        weights: Callable[[], dict[str, NDArray]],
    ) -> None:
        """Stores one run as a shard.

        Args:
            run: Its fold and seed.
            checks: The step and the dev score of each check, of shape (checks, 2).
            predicted: By target, a value for each of the fold's test sentences or words.
            weights: Gives the trained weights, which only the first run stores.
        """

        def write(folder: Path) -> None:
            np.save(folder / _CHECKS_FILE, checks)
            for target, values in enumerate(predicted):
                np.save(folder / _predictions_file(target), values)
            if run == self._first_run:
                save_file(weights(), folder / _WEIGHTS_FILE)

        self._shards[run].write_shard(write)

    def _untrained_model(self, run: Run, runtime: RuntimeSettings) -> TunedModel:
        """Loads the base model, and gives it new heads drawn from the run's seed."""
        body = LanguageModel.load(self.checkpoint, runtime, self.card, whole=True)
        targets = scaled_targets(self.data, self.rounds[run.fold].train)
        torch.manual_seed(run.seed)
        heads = Heads(self.card.width, targets, self.settings.mlp, self.settings.dropout)
        return TunedModel(body, heads, targets, self.pooling)

    def write_model(self, folder: Path) -> ModelCard:
        """Writes the first run's model, and returns its card."""
        model = self._untrained_model(self._first_run, RuntimeSettings(device="cpu"))
        shard = self._shards[self._first_run].read_shard()
        load_weights(model, load_file(shard / _WEIGHTS_FILE))
        card = replace(
            self.card,
            hub_id=None,
            revision=None,
            random_twin_of=None,
            adapter=None,
            weights_sha256=weights_digest(model.body),
            tuned_from=self.settings.base,
        )
        if self.pools_sentences:
            card = replace(card, declaration=Declaration(self.pooling, by_head=True))
        write_card(folder, card, read_tokenizer(self.base), read_chat(self.base))
        write_tuned(folder, model, self.checkpoint.tokenizer, learn_splitting(self.data.sentences))
        return card

    def write_results(self, folder: Path, card: ModelCard, corpus: CorpusInfo) -> None:
        """Writes every run's dev checks and predictions, with their baselines.

        Args:
            folder: The stage's output.
            card: The tuned model's.
            corpus: What is known of the file that it was trained on.
        """
        shards = {run: entry.read_shard() for run, entry in self._shards.items()}
        checks = []
        for run, shard in shards.items():
            dev = np.load(shard / _CHECKS_FILE).tolist()
            checks.append(DevChecks(fold=run.fold, seed=run.seed, dev=dev))

        tables = {SEEN: seen_table(self.data, self.rounds[0])}
        for target in range(len(self.data.targets)):
            # The runs are in the order of their folds, and so is each seed's list.
            predictions: dict[int, list[NDArray]] = {seed: [] for seed in self.settings.seeds}
            for run, shard in shards.items():
                predictions[run.seed].append(np.load(shard / _predictions_file(target)))
            scored = target_tables(self.data, target, self.rounds, predictions, corpus.language)
            tables |= scored.tables_by_name(target_prefix(target))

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


def _predictions_file(target: int) -> str:
    return f"{target_prefix(target)}.npy"
