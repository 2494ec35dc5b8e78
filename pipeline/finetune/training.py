"""One fine-tuning run under accelerate, with early stopping, that can resume after a kill."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from numpy.typing import NDArray
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from pipeline.errors import InputError
from pipeline.finetune.examples import Target, TrainingData
from pipeline.finetune.network import TunedModel
from pipeline.finetune.settings import FinetuneSettings
from pipeline.probes.data import Splits
from pipeline.runtime.progress import progress
from pipeline.runtime.shards import is_finished, read_shard, write_shard

# Sentences are sorted by length within this many batches: little padding, yet a random order.
_BATCHES_PER_POOL = 25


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
class Training:
    model: TunedModel
    data: TrainingData
    rows: Splits[NDArray]
    settings: FinetuneSettings
    seed: int
    device: torch.device
    state_file: Path
    """Rewritten at each dev check. accelerate's own checkpoints would be pickles."""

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
        checks, best = self._resume(optimiser)
        done = int(checks[-1][0]) if checks else 0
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
                    checks.append((step, score))
                    bar.set_postfix(dev=f"{score:.3f}", refresh=False)
                    self._save(optimiser, checks, best)
        load_weights(self.model, best)
        return np.array(checks)

    def weights(self) -> dict[str, NDArray]:
        return {
            name: weight.detach().cpu().numpy().copy()
            for name, weight in self.model.named_parameters()
        }

    def _accelerator(self) -> Any:
        precision = "no"
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device.index or 0)
            if self.settings.mixed_precision:
                precision = (
                    "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
                )
        return Accelerator(
            cpu=self.device.type == "cpu", mixed_precision=precision, device_placement=False
        )

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {
                "params": [weight for weight in part.parameters() if (weight.dim() > 1) == decayed],
                "lr": rate,
                "weight_decay": self.settings.weight_decay * decayed,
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

    def _save(self, optimiser: Any, checks: list[Any], best: dict[str, NDArray]) -> None:
        arrays = {"checks": np.array(checks)}
        arrays |= {f"now/{name}": weight for name, weight in self.weights().items()}
        arrays |= {f"best/{name}": weight for name, weight in best.items()}
        for index, moments in optimiser.state_dict()["state"].items():
            arrays |= {
                f"adam/{index}/{name}": value.cpu().numpy() for name, value in moments.items()
            }
        write_shard(self.state_file, arrays)

    def _resume(self, optimiser: Any) -> tuple[list[Any], dict[str, NDArray]]:
        if not is_finished(self.state_file):
            return [], {}
        arrays = read_shard(self.state_file)
        load_weights(self.model, under("now", arrays))
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in under("adam", arrays).items():
            index, name = key.split("/")
            state.setdefault(int(index), {})[name] = torch.from_numpy(value)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        print(f"Resuming after step {int(arrays['checks'][-1][0])}.")
        return arrays["checks"].tolist(), under("best", arrays)


def under(prefix: str, arrays: dict[str, NDArray]) -> dict[str, NDArray]:
    return {
        key.removeprefix(f"{prefix}/"): value
        for key, value in arrays.items()
        if key.startswith(f"{prefix}/")
    }


@torch.no_grad()
def load_weights(model: TunedModel, weights: dict[str, NDArray]) -> None:
    for name, weight in model.named_parameters():
        weight.copy_(torch.from_numpy(weights[name]))
