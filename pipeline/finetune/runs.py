"""One training for each fold and seed, each kept as a shard so that a killed stage resumes."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.finetune.examples import TrainingData
from pipeline.finetune.network import Heads, TunedModel
from pipeline.finetune.settings import FinetuneSettings
from pipeline.finetune.training import Training, load_weights, scaled_targets, under
from pipeline.models.card import ModelCard
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.probes.data import Splits
from pipeline.runtime.device import choose_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.shards import is_finished, read_shard, write_shard

Results = dict[tuple[int, int], dict[str, NDArray]]


@dataclass
class Runs:
    checkpoint: Checkpoint
    card: ModelCard
    pooling: str
    data: TrainingData
    rounds: list[Splits[NDArray]]
    settings: FinetuneSettings

    def train(
        self, scratch: Path, runtime: RuntimeSettings, title: str
    ) -> tuple[TunedModel, Results]:
        """The first run's model, and by fold and seed, the dev checks and test predictions."""
        device = choose_device(runtime)
        runs = list(product(range(len(self.rounds)), self.settings.seeds))
        results: Results = {}
        for index, (fold, seed) in enumerate(runs):
            if not is_finished(shard := scratch / f"{index}.npz"):
                model, rows = self._untrained(fold, seed, runtime), self.rounds[fold]
                state = scratch / f"{index}.state"
                training = Training(model, self.data, rows, self.settings, seed, device, state)
                arrays = {"checks": training.run(f"{title} (run {index + 1} of {len(runs)})")}
                predicted = model.predict([self.data.encoded[row] for row in rows.test])
                arrays |= {f"target/{at}": np.concatenate(p) for at, p in enumerate(predicted)}
                if index == 0:
                    arrays |= {f"weights/{key}": w for key, w in training.weights().items()}
                write_shard(shard, arrays)
                state.unlink()
            results[fold, seed] = read_shard(shard)
        first = self._untrained(*runs[0], RuntimeSettings(device="cpu"))
        load_weights(first, under("weights", results[runs[0]]))
        return first, results

    def _untrained(self, fold: int, seed: int, runtime: RuntimeSettings) -> TunedModel:
        body = LanguageModel.load(self.checkpoint, runtime, self.card)
        targets = scaled_targets(self.data, self.rounds[fold].train)
        torch.manual_seed(seed)
        heads = Heads(self.card.width, targets, self.settings.mlp, self.settings.dropout)
        return TunedModel(body, heads, targets, self.pooling)
