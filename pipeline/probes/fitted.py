"""A fitted probe: a value that predicts from the model's own vectors, and saves and loads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from pipeline.errors import InputError
from pipeline.probes.data import Weights
from pipeline.probes.kind import make_kind
from pipeline.probes.settings import ProbeSettings
from pipeline.probes.stack import standardised
from pipeline.store.folder import fresh
from pipeline.store.manifest import Record

_METADATA = "layerscope_probe"


class ProbeHeader(Record):
    version: Literal[1] = 1
    kind: str
    settings: ProbeSettings
    layers: list[int]
    classes: list[str] | None
    target_mean: float = 0
    target_spread: float = 1
    """A regression probe works in z-scores of train."""


@dataclass(frozen=True)
class Probe:
    """One probe for each of `header.layers`. Where there are seeds, their outputs are averaged.

    Features are (layers, examples, width).
    """

    header: ProbeHeader
    tensors: Weights
    mean: Tensor
    spread: Tensor
    """Both (layers, 1, width). The kind's `tensors` read features standardised by them."""

    @classmethod
    def over_layers(cls, parts: Sequence[Self]) -> Self:
        layers = [layer for part in parts for layer in part.header.layers]
        return cls(
            parts[0].header.model_copy(update={"layers": layers}),
            {name: torch.cat([part.tensors[name] for part in parts]) for name in parts[0].tensors},
            torch.cat([part.mean for part in parts]),
            torch.cat([part.spread for part in parts]),
        )

    @property
    def classes(self) -> list[str] | None:
        return self.header.classes

    def standardised(self, features: NDArray) -> Tensor:
        layers, _, width = self.mean.shape
        if features.ndim != 3 or (len(features), features.shape[2]) != (layers, width):
            raise InputError(
                f"The probe takes features of shape ({layers}, examples, {width}), "
                f"not {features.shape}."
            )
        return standardised(torch.tensor(features, dtype=torch.float32), self.mean, self.spread)

    def _outputs(self, features: NDArray) -> Tensor:
        kind = make_kind(self.header.kind, self.header.settings)
        return kind.outputs(self.tensors, self.standardised(features)).mean(1)

    def predict(self, features: NDArray) -> NDArray:
        """Class names or values, as (layers, examples)."""
        outputs = self._outputs(features).double().numpy()
        if self.classes is None:
            return outputs[..., 0] * self.header.target_spread + self.header.target_mean
        return np.asarray(np.array(self.classes)[outputs.argmax(-1)])

    def predict_proba(self, features: NDArray) -> NDArray:
        """(layers, examples, classes)."""
        if self.classes is None:
            raise InputError("A regression probe gives no probabilities.")
        return self._outputs(features).softmax(-1).numpy()

    @property
    def weights(self) -> NDArray:
        """Of a linear probe, in the model's own units: (layers, classes or 1, width)."""
        if set(self.tensors) != {"head", "head_bias"}:
            raise InputError(f"This {self.header.kind} probe is not linear.")
        head = self.tensors["head"].double().mean(1)
        per_unit = standardised(head, torch.zeros(()), self.spread)
        return per_unit.numpy() * self.header.target_spread

    @property
    def bias(self) -> NDArray:
        """(layers, classes or 1)."""
        at_mean = self.tensors["head_bias"].double().mean(1)[..., 0].numpy()
        at_mean = at_mean * self.header.target_spread + self.header.target_mean
        return np.asarray(at_mean - (self.weights * self.mean.numpy()).sum(-1))

    def save(self, path: Path) -> None:
        tensors = self.tensors | {"feature_mean": self.mean, "feature_spread": self.spread}
        save_file(tensors, fresh(path), {_METADATA: self.header.model_dump_json()})

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                header = ProbeHeader.model_validate_json((file.metadata() or {})[_METADATA])
            tensors = load_file(path)
            mean, spread = tensors.pop("feature_mean"), tensors.pop("feature_spread")
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a probe that this Layerscope can read.") from error
        return cls(header, tensors, mean, spread)
