"""One fine-tuning run under accelerate, with early stopping, that can resume after a kill.

The dev score is checked a few times an epoch. Each check stores the weights and the optimiser's
state as a shard, because accelerate's own checkpoints would be pickles. The batch, the rate and
the dropout of a step follow from the seed and the step alone, so resuming changes nothing.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import get_linear_schedule_with_warmup

from pipeline.analyses.finetuning.compute.examples import TrainingData
from pipeline.analyses.finetuning.compute.network import TunedModel
from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.analyses.finetuning.stored import Target
from pipeline.errors import InputError
from pipeline.runtime.progress import progress
from pipeline.stats.splitting.splits import Splits
from pipeline.store.cache import Cache
from pipeline.store.folder import remove_tree

Weights = dict[str, NDArray]

# Sentences are sorted by length within this many batches: little padding, yet a random order.
_BATCHES_PER_POOL = 25
_MAX_GRADIENT_NORM = 1.0
# What AdamW keeps for each parameter.
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")
# Checks write to two entries in turn, so that one is whole whenever the run is killed.
_STATE_SLOTS = 2

_CHECKS_FILE = "checks.npy"
_CURRENT_WEIGHTS_FILE = "now.safetensors"
_BEST_WEIGHTS_FILE = "best.safetensors"
# The loss scale of float16 training, which is learned as it goes.
_SCALER_FILE = "scaler.json"


class _Check(NamedTuple):
    """The dev score after a step."""

    step: int
    score: float


def scaled_targets(data: TrainingData, train: NDArray) -> list[Target]:
    """Gives each numeric target the mean and the standard deviation of its training rows."""
    targets = []
    for target, values in zip(data.targets, data.values, strict=True):
        if target.classes:
            targets.append(replace(target, mean=0.0, scale=1.0))
            continue
        train_values = np.concatenate([values[row] for row in train])
        mean = float(np.nanmean(train_values))
        scale = float(np.nanstd(train_values)) or 1.0
        targets.append(replace(target, mean=mean, scale=scale))
    return targets


@torch.no_grad()
def load_weights(model: TunedModel, weights: Weights) -> None:
    """Copies what `Trainer.weights` gave into a model."""
    for name, weight in model.named_parameters():
        weight.copy_(torch.from_numpy(weights[name]))


@dataclass
class Trainer:
    """Trains a model and its heads with AdamW, under a linear schedule with warm-up.

    Attributes:
        rows: The numbers of the sentences in each split.
        states: A folder of this run's own, for its state at the latest dev check.
    """

    model: TunedModel
    data: TrainingData
    rows: Splits[NDArray]
    settings: FinetuneSettings
    seed: int
    states: Path

    def run(self, title: str) -> NDArray:
        """Trains, and leaves the model with the weights that had the best dev score.

        Returns:
            The step and the dev score of each check, of shape (checks, 2).
        """
        settings = self.settings
        accelerator = self._accelerator()
        optimiser = torch.optim.AdamW(self._parameter_groups(), fused=True)
        steps_per_epoch = math.ceil(len(self.rows.train) / settings.batch)
        steps = steps_per_epoch * settings.epochs
        check_interval = max(1, steps_per_epoch // settings.checks_per_epoch)
        schedule = get_linear_schedule_with_warmup(optimiser, int(settings.warmup * steps), steps)
        checks, best_weights = self._resume(optimiser, accelerator.scaler)
        steps_done = checks[-1].step if checks else 0
        model, prepared_optimiser = accelerator.prepare(self.model, optimiser)

        batches = islice(self._batches(), steps_done, None)
        with progress(title, steps, "step", steps_done) as bar:
            for step, batch in enumerate(batches, start=steps_done + 1):
                if self._is_out_of_patience(checks):
                    break
                _set_rates(optimiser, schedule, step)
                torch.manual_seed(self.seed * 1_000_003 + step)
                model.train()
                outputs = model([self.data.encoded[row] for row in batch])
                accelerator.backward(self._loss(outputs, batch))
                accelerator.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
                prepared_optimiser.step()
                prepared_optimiser.zero_grad()
                bar.update()

                if step % check_interval == 0 or step == steps:
                    score = self._dev_score()
                    if all(score > check.score for check in checks):
                        best_weights = self.weights()
                    checks.append(_Check(step, score))
                    bar.set_postfix(dev=f"{score:.3f}", refresh=False)
                    self._save(optimiser, accelerator.scaler, checks, best_weights)
        load_weights(self.model, best_weights)
        return np.array(checks)

    def weights(self) -> Weights:
        """Returns a copy of the model's parameters, by name."""
        return {
            name: weight.detach().cpu().numpy().copy()
            for name, weight in self.model.named_parameters()
        }

    def _is_out_of_patience(self, checks: list[_Check]) -> bool:
        """Says whether `patience` checks have passed since the best one."""
        if not checks:
            return False
        best_check = int(np.argmax([check.score for check in checks]))
        return len(checks) - 1 - best_check >= self.settings.patience

    def _accelerator(self) -> Any:
        """Sets accelerate up for the model's device. Only CUDA trains in mixed precision."""
        device = self.model.body.device
        precision = "no"
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)
            if self.settings.mixed_precision:
                has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
                precision = "bf16" if has_bfloat16 else "fp16"
        return Accelerator(
            cpu=device.type == "cpu", mixed_precision=precision, device_placement=False
        )

    def _parameter_groups(self) -> list[dict[str, object]]:
        """Gives the body and the heads their own rates. Biases and gains do not decay."""
        settings = self.settings
        parts = [(self.model.body, settings.rate), (self.model.heads, settings.head_rate)]
        groups: list[dict[str, object]] = []
        for part, rate in parts:
            matrices = [weight for weight in part.parameters() if weight.dim() > 1]
            others = [weight for weight in part.parameters() if weight.dim() <= 1]
            groups.append({"params": matrices, "lr": rate, "weight_decay": settings.weight_decay})
            groups.append({"params": others, "lr": rate, "weight_decay": 0.0})
        return groups

    def _batches(self) -> Iterator[list[int]]:
        """Yields the sentences' numbers for every step of every epoch."""
        random = np.random.default_rng(self.seed)
        batch_size = self.settings.batch
        pool_size = batch_size * _BATCHES_PER_POOL
        for _ in range(self.settings.epochs):
            shuffled = random.permutation(self.rows.train).tolist()
            batches = []
            for pool_start in range(0, len(shuffled), pool_size):
                pool = shuffled[pool_start : pool_start + pool_size]
                pool.sort(key=lambda row: len(self.data.encoded[row].ids))
                for start in range(0, len(pool), batch_size):
                    batches.append(pool[start : start + batch_size])
            for index in random.permutation(len(batches)):
                yield batches[index]

    def _loss(self, outputs: list[Tensor], batch: list[int]) -> Tensor:
        """Sums each target's mean loss over the batch: cross-entropy, or squared error in z-scores.

        Batches hold sentences of like length, so a word target is divided by the words of an
        average batch. Dividing by this one's would weigh the words of short sentences more.

        Args:
            outputs: By target, of shape (sentences or words, classes or 1).
            batch: The numbers of the sentences.
        """
        losses = []
        for target, values, output in zip(
            self.model.targets, self.data.values, outputs, strict=True
        ):
            batch_values = np.concatenate([values[row] for row in batch])
            gold = torch.from_numpy(batch_values).float().to(output.device)
            is_labelled = ~gold.isnan()
            labels = gold[is_labelled]
            if target.classes:
                total = cross_entropy(output[is_labelled], labels.long(), reduction="sum")
            else:
                z_scores = (labels - target.mean) / target.scale
                total = (output[is_labelled, 0] - z_scores).square().sum()
            units_per_sentence = self._mean_words if target.unit == "word" else 1
            losses.append(total / (self.settings.batch * units_per_sentence))
        return torch.stack(losses).sum()

    @cached_property
    def _mean_words(self) -> float:
        """How many words a training sentence has on average."""
        return float(
            np.mean([len(self.data.encoded[row].first_subwords) for row in self.rows.train])
        )

    def _dev_score(self) -> float:
        """Returns the mean over targets of accuracy, or of one less the squared error in z-scores.

        Raises:
            InputError: If training has diverged.
        """
        predictions = self.model.predict([self.data.encoded[row] for row in self.rows.dev])
        scores = []
        for target, values, predicted in zip(
            self.model.targets, self.data.values, predictions, strict=True
        ):
            gold = np.concatenate([values[row] for row in self.rows.dev])
            errors = (np.concatenate(predicted) - gold)[~np.isnan(gold)]
            if target.classes:
                scores.append(np.mean(errors == 0))
            else:
                scores.append(1 - np.mean((errors / target.scale) ** 2))
        has_finite_weights = all(weight.isfinite().all() for weight in self.model.parameters())
        if not np.isfinite(scores).all() or not has_finite_weights:
            raise InputError(
                "Training diverged: the model no longer gives finite values. Lower `rate`."
            )
        return float(np.mean(scores))

    def _state_entry(self, check_count: int) -> Cache:
        """Returns the entry for the state after this many checks."""
        return Cache(self.states).under(check_count % _STATE_SLOTS)

    def _save(
        self, optimiser: Any, scaler: Any, checks: list[_Check], best_weights: Weights
    ) -> None:
        """Stores all that `_resume` needs, and then removes the state of the check before."""

        def write(folder: Path) -> None:
            np.save(folder / _CHECKS_FILE, checks)
            if scaler:
                scaler_state = json.dumps(scaler.state_dict())
                (folder / _SCALER_FILE).write_text(scaler_state, encoding="utf-8")
            save_file(self.weights(), folder / _CURRENT_WEIGHTS_FILE)
            save_file(best_weights, folder / _BEST_WEIGHTS_FILE)
            _save_moments(optimiser, folder)

        entry = self._state_entry(len(checks))
        # A killed run may have left an older state here, or part of a newer one beside it.
        entry.remove()
        for partial in self.states.glob("*.partial"):
            remove_tree(partial)
        entry.write_shard(write)
        self._state_entry(len(checks) - 1).remove()

    def _resume(self, optimiser: Any, scaler: Any) -> tuple[list[_Check], Weights]:
        """Restores the model, the optimiser and the scaler to the latest check, if there is one.

        Returns:
            The checks so far, and the weights at the best of them.
        """
        checks_by_folder = {}
        for slot in range(_STATE_SLOTS):
            entry = self._state_entry(slot)
            if entry.has_shard("of the latest dev check"):
                checks_by_folder[entry.path] = np.load(entry.path / _CHECKS_FILE)
        if not checks_by_folder:
            return [], {}
        folder = max(checks_by_folder, key=lambda path: len(checks_by_folder[path]))

        load_weights(self.model, load_file(folder / _CURRENT_WEIGHTS_FILE))
        _load_moments(optimiser, folder)
        if scaler and (folder / _SCALER_FILE).exists():
            scaler.load_state_dict(json.loads((folder / _SCALER_FILE).read_bytes()))
        checks = [_Check(int(step), score) for step, score in checks_by_folder[folder]]
        print(f"Resuming after step {checks[-1].step}.")
        return checks, load_file(folder / _BEST_WEIGHTS_FILE)


def _set_rates(optimiser: Any, schedule: Any, step: int) -> None:
    """Sets the schedule's rates for a step, counted from 1, whatever steps came before."""
    for group, base_rate, factor in zip(
        optimiser.param_groups, schedule.base_lrs, schedule.lr_lambdas, strict=True
    ):
        group["lr"] = base_rate * factor(step - 1)


def _save_moments(optimiser: Any, folder: Path) -> None:
    """Writes a file for each of AdamW's moments, with an array for each parameter's number."""
    states = optimiser.state_dict()["state"]
    for moment in _MOMENTS:
        arrays = {str(number): state[moment].cpu().numpy() for number, state in states.items()}
        save_file(arrays, folder / f"{moment}.safetensors")


def _load_moments(optimiser: Any, folder: Path) -> None:
    """Reads what `_save_moments` wrote into the optimiser."""
    states: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for moment in _MOMENTS:
        for number, array in load_file(folder / f"{moment}.safetensors").items():
            states[int(number)][moment] = torch.tensor(array)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": states})
