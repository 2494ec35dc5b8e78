"""One fine-tuning run under accelerate, with early stopping, that can resume after a kill."""

import json
import shutil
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
from transformers import get_linear_schedule_with_warmup

from pipeline.analyses.finetuning.compute.examples import TrainingData
from pipeline.analyses.finetuning.compute.network import TunedModel
from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.analyses.finetuning.stored import Target
from pipeline.errors import InputError
from pipeline.runtime.progress import progress
from pipeline.stats.splitting.splits import Splits
from pipeline.store.shards import is_finished, write_shard

# Sentences are sorted by length within this many batches: little padding, yet a random order.
_BATCHES_PER_POOL = 25
# What AdamW keeps for each parameter.
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")
# The loss scale of float16 training, which is learned as it goes.
_SCALER = "scaler.json"


class _Check(NamedTuple):
    step: int
    score: float


def scaled_targets(data: TrainingData, train: NDArray) -> list[Target]:
    scaled = []
    for target, values in zip(data.targets, data.values, strict=True):
        seen = np.concatenate([values[row] for row in train])
        mean, scale = (
            (0.0, 1.0)
            if target.classes
            else (float(np.nanmean(seen)), float(np.nanstd(seen)) or 1.0)
        )
        scaled.append(replace(target, mean=mean, scale=scale))
    return scaled


@dataclass
class Trainer:
    model: TunedModel
    data: TrainingData
    rows: Splits[NDArray]
    settings: FinetuneSettings
    seed: int
    states: Path
    """Holds a shard from the latest dev check. accelerate's own checkpoints would be pickles."""

    def run(self, title: str) -> NDArray:
        """Leaves the model at its best dev score. Returns each check's step and dev score."""
        settings = self.settings
        accelerator = self._accelerator()
        optimiser = torch.optim.AdamW(self._parameter_groups(), fused=True)
        per_epoch = -(-len(self.rows.train) // settings.batch)
        steps, interval = (
            per_epoch * settings.epochs,
            max(1, per_epoch // settings.checks_per_epoch),
        )
        schedule = get_linear_schedule_with_warmup(optimiser, int(settings.warmup * steps), steps)
        checks, best = self._resume(optimiser, accelerator.scaler)
        done = checks[-1].step if checks else 0
        model, stepper = accelerator.prepare(self.model, optimiser)

        with progress(title, steps, "step", done) as bar:
            for step, batch in enumerate(islice(self._batches(), done, None), start=done + 1):
                if (
                    checks
                    and len(checks) - 1 - np.argmax([score for _, score in checks])
                    >= settings.patience
                ):
                    break
                # Rate and dropout follow from the step alone, so resuming changes nothing.
                for group, rate, factor in zip(
                    optimiser.param_groups, schedule.base_lrs, schedule.lr_lambdas, strict=True
                ):
                    group["lr"] = rate * factor(step - 1)
                torch.manual_seed(self.seed * 1_000_003 + step)
                loss = self._loss(model.train()([self.data.encoded[row] for row in batch]), batch)
                accelerator.backward(loss)
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
                stepper.step()
                stepper.zero_grad()
                bar.update()
                if step % interval == 0 or step == steps:
                    score = self._dev_score()
                    if all(score > earlier for _, earlier in checks):
                        best = self.weights()
                    checks.append(_Check(step, score))
                    bar.set_postfix(dev=f"{score:.3f}", refresh=False)
                    self._save(optimiser, accelerator.scaler, checks, best)
        load_weights(self.model, best)
        return np.array(checks)

    def weights(self) -> dict[str, NDArray]:
        return {
            name: weight.detach().cpu().numpy().copy()
            for name, weight in self.model.named_parameters()
        }

    def _accelerator(self) -> Any:
        device, precision = self.model.body.device, "no"
        if device.type == "cuda":
            torch.cuda.set_device(device.index or 0)
            if self.settings.mixed_precision:
                precision = (
                    "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
                )
        return Accelerator(
            cpu=device.type == "cpu", mixed_precision=precision, device_placement=False
        )

    def _parameter_groups(self) -> list[dict[str, object]]:
        return [
            {
                "params": [weight for weight in part.parameters() if (weight.dim() > 1) == decayed],
                "lr": rate,
                "weight_decay": self.settings.weight_decay if decayed else 0.0,
            }
            for part, rate in (
                (self.model.body, self.settings.rate),
                (self.model.heads, self.settings.head_rate),
            )
            for decayed in (True, False)
        ]

    def _batches(self) -> Iterator[list[int]]:
        random, size = np.random.default_rng(self.seed), self.settings.batch
        for _ in range(self.settings.epochs):
            order, batches = random.permutation(self.rows.train).tolist(), []
            for start in range(0, len(order), size * _BATCHES_PER_POOL):
                pool = sorted(
                    order[start : start + size * _BATCHES_PER_POOL],
                    key=lambda row: len(self.data.encoded[row].ids),
                )
                batches += [pool[at : at + size] for at in range(0, len(pool), size)]
            yield from (batches[at] for at in random.permutation(len(batches)))

    def _loss(self, outputs: list[Tensor], batch: list[int]) -> Tensor:
        """Each target's mean over the batch, summed.

        Batches hold sentences of like length, so a word target is divided by the words of an
        average batch; dividing by this one's would weigh the words of short sentences more.
        """
        losses = []
        for target, values, output in zip(
            self.model.targets, self.data.values, outputs, strict=True
        ):
            gold = (
                torch.from_numpy(np.concatenate([values[row] for row in batch]))
                .float()
                .to(output.device)
            )
            known = ~gold.isnan()
            if target.classes:
                total = torch.nn.functional.cross_entropy(
                    output[known], gold[known].long(), reduction="sum"
                )
            else:
                total = (
                    (output[known, 0] - (gold[known] - target.mean) / target.scale).square().sum()
                )
            losses.append(
                total / (self.settings.batch * (self._mean_words if target.unit == "word" else 1))
            )
        return torch.stack(losses).sum()

    @cached_property
    def _mean_words(self) -> float:
        return float(np.mean([len(self.data.encoded[row].firsts) for row in self.rows.train]))

    def _dev_score(self) -> float:
        """The mean over targets of accuracy, or of one less the squared error in z-scores."""
        predictions = self.model.predict([self.data.encoded[row] for row in self.rows.dev])
        scores = []
        for target, values, predicted in zip(
            self.model.targets, self.data.values, predictions, strict=True
        ):
            gold = np.concatenate([values[row] for row in self.rows.dev])
            error = (np.concatenate(predicted) - gold)[~np.isnan(gold)]
            scores.append(
                np.mean(error == 0) if target.classes else 1 - np.mean((error / target.scale) ** 2)
            )
        if not np.isfinite(scores).all() or not all(
            w.isfinite().all() for w in self.model.parameters()
        ):
            raise InputError(
                "Training diverged: the model no longer gives finite values. Lower `rate`."
            )
        return float(np.mean(scores))

    def _save(
        self, optimiser: Any, scaler: Any, checks: list[_Check], best: dict[str, NDArray]
    ) -> None:
        def write(folder: Path) -> None:
            np.save(folder / "checks.npy", checks)
            if scaler:
                (folder / _SCALER).write_text(json.dumps(scaler.state_dict()), encoding="utf-8")
            save_file(self.weights(), folder / "now.safetensors")
            save_file(best, folder / "best.safetensors")
            moments = optimiser.state_dict()["state"]
            for name in _MOMENTS:
                arrays = {str(at): state[name].cpu().numpy() for at, state in moments.items()}
                save_file(arrays, folder / f"{name}.safetensors")

        earlier = list(self.states.iterdir())
        write_shard(self.states / f"step_{checks[-1].step:09}", write)
        for state in earlier:
            shutil.rmtree(state)

    def _resume(self, optimiser: Any, scaler: Any) -> tuple[list[_Check], dict[str, NDArray]]:
        self.states.mkdir(exist_ok=True)
        folder = next(filter(is_finished, sorted(self.states.glob("step_*"), reverse=True)), None)
        if folder is None:
            return [], {}
        load_weights(self.model, load_file(folder / "now.safetensors"))
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for name in _MOMENTS:
            for at, array in load_file(folder / f"{name}.safetensors").items():
                moments[int(at)][name] = torch.tensor(array)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        if scaler and (folder / _SCALER).exists():
            scaler.load_state_dict(json.loads((folder / _SCALER).read_bytes()))
        checks = [_Check(int(step), score) for step, score in np.load(folder / "checks.npy")]
        print(f"Resuming after step {checks[-1].step}.")
        return checks, load_file(folder / "best.safetensors")


@torch.no_grad()
def load_weights(model: TunedModel, weights: dict[str, NDArray]) -> None:
    for name, weight in model.named_parameters():
        weight.copy_(torch.from_numpy(weights[name]))
