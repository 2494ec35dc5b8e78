"""A fitted probe: a value that predicts from the model's own vectors, and saves and loads."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from pipeline.analyses.probing.compute.data import Weights
from pipeline.analyses.probing.compute.kind import make_kind
from pipeline.analyses.probing.compute.stack import standardised
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.errors import InputError
from pipeline.store.folder import replace_file
from pipeline.store.manifest import Record
from pipeline.tasks.stored import STRUCTURAL
from pipeline.vectors.arrays import finite_array
from pipeline.vectors.embedded import record_of
from pipeline.vectors.stored import RESIDUAL, Origin

_METADATA = "layerscope_probe"
_ROWS_AT_ONCE = 4096
_CLASS_TYPES: dict[str, Callable[[str], Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": "True".__eq__,
}


class Provenance(Record):
    """Where in a study a probe was fitted, and so how new text must be read for it."""

    model: str
    corpus: str
    task: str
    target_columns: list[str] = []
    target_as: str = "auto"
    second_text_column: str | None = None
    of_spans: bool = False
    """Its examples were phrases that tags or trees marked, so it cannot go word by word."""


class ProbeHeader(Record):
    version: Literal[1] = 1
    kind: str
    """A key of the registry, or one of `STRUCTURAL`."""
    settings: ProbeSettings
    layers: list[int]
    chosen_layer: int | None = None
    classes: list[str] | None
    class_type: Literal["str", "int", "float", "bool"] = "str"
    target_mean: float = 0
    target_spread: float = 1
    """A regression probe works in z-scores of train."""
    origin: Origin | None = None
    stack_layers: int | None = None
    """Without an origin, how many layers it was fitted on."""
    study: Provenance | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Probe:
    """One probe for each of `layers`. Where there are seeds, their outputs are averaged.

    Features are (layers, examples, width), with the probe's own layers or all of the model's; or
    (examples, width), for a probe of one layer.
    """

    header: ProbeHeader
    tensors: Weights
    mean: Tensor
    spread: Tensor
    """Both (layers, 1, width). The kind's `tensors` read features standardised by them."""

    def __repr__(self) -> str:
        return f"Probe({self.header.kind}, layers={self.layers}, classes={self.classes})"

    @classmethod
    def over_layers(cls, parts: Sequence[Self]) -> Self:
        layers = [layer for part in parts for layer in part.layers]
        return cls(
            parts[0].header.model_copy(update={"layers": layers}),
            {name: torch.cat([part.tensors[name] for part in parts]) for name in parts[0].tensors},
            torch.cat([part.mean for part in parts]),
            torch.cat([part.spread for part in parts]),
        )

    def described(self, **fields: object) -> Self:
        return replace(self, header=self.header.model_copy(update=fields))

    @property
    def classes(self) -> list[Any] | None:
        names = self.header.classes
        return names and list(map(_CLASS_TYPES[self.header.class_type], names))

    @property
    def layers(self) -> list[int]:
        return self.header.layers

    @property
    def chosen_layer(self) -> int | None:
        return self.header.chosen_layer

    @property
    def origin(self) -> Origin | None:
        return self.header.origin

    @property
    def seeds(self) -> list[int | None]:
        """[None] where no seed could change the fit."""
        if self.header.kind in STRUCTURAL:
            return list(self.header.settings.seeds)
        return list(make_kind(self.header.kind, self.header.settings).seeds)

    def at(self, *layers: int) -> Self:
        """The probes of these layers alone."""
        if missing := [layer for layer in layers if layer not in self.layers]:
            raise InputError(
                f"The probe has layers {self.layers}, and not {missing[0]}. See `probe.keep`."
            )
        rows = [self.layers.index(layer) for layer in layers]
        tensors = {name: tensor[rows] for name, tensor in self.tensors.items()}
        header = self.header.model_copy(update={"layers": [self.layers[row] for row in rows]})
        return type(self)(header, tensors, self.mean[rows], self.spread[rows])

    def require(self, origin: Origin | None) -> None:
        if self.origin and origin and (found := self.origin.differences(origin)):
            raise InputError(f"The probe was fitted on other vectors: {'; '.join(found)}.")

    def standardised(self, features: ArrayLike) -> Tensor:
        origin, given = record_of(features)
        self.require(origin)
        array = finite_array(features, "features", (2, 3))
        shape, (layers, _, width) = array.shape, self.mean.shape
        array = array[None] if array.ndim == 2 else array
        if not (self.origin and given):
            whole = range(self.header.stack_layers or 0)
            if self.origin:
                whole = range(self.origin.site != RESIDUAL, self.origin.layers)
            given = list(whole) if len(array) == len(whole) else None
        if given and given != self.layers:
            if not set(self.layers) <= set(given):
                raise InputError(f"The probe takes layers {self.layers}, and these are {given}.")
            array = array[[given.index(layer) for layer in self.layers]]
        if array.shape[::2] != (layers, width):
            raise InputError(
                f"The probe takes numbers of shape ({layers}, examples, {width}), not {shape}."
            )
        x = torch.from_numpy(array.astype(np.float32))
        return standardised(x, self.mean, self.spread)

    def outputs(self, features: ArrayLike) -> Tensor:
        """Logits, or values in the labels' units, as (layers, seeds, examples, classes or 1).

        For a structural probe, the squared depth of each word or its distance to each other one.
        """
        x = self.standardised(features)
        if self.header.kind in STRUCTURAL:
            projected = x[:, None] @ self.tensors["head"].mT
            if self.header.kind == "depth":
                return (projected + self.tensors["shift"][:, :, None]).square().sum(-1, True)
            return torch.cdist(projected, projected).square()
        kind = make_kind(self.header.kind, self.header.settings)
        blocks = [kind.outputs(self.tensors, block) for block in x.split(_ROWS_AT_ONCE, 1)]
        outputs = torch.cat(blocks, 2)
        if self.header.classes:
            return outputs
        return outputs.double() * self.header.target_spread + self.header.target_mean

    def _of_seed(self, features: ArrayLike, seed: int | None) -> Tensor:
        if seed is None:
            return self.outputs(features).mean(1)
        if seed not in self.seeds:
            raise InputError(f"The probe's seeds are {self.seeds}, without {seed}.")
        return self.outputs(features)[:, self.seeds.index(seed)]

    def predict(self, features: ArrayLike, seed: int | None = None) -> NDArray:
        """Classes or values, as (layers, examples). A tree's distances have one more axis."""
        outputs = self._of_seed(features, seed).numpy()
        if self.classes:
            return np.asarray(np.array(self.classes)[outputs.argmax(-1)])
        return outputs if self.header.kind == "distance" else outputs[..., 0]

    def predict_proba(self, features: ArrayLike, seed: int | None = None) -> NDArray:
        """(layers, examples, classes)."""
        if self.classes is None:
            raise InputError("A regression probe gives no probabilities.")
        return self._of_seed(features, seed).softmax(-1).numpy()

    @property
    def is_linear(self) -> bool:
        return set(self.tensors) == {"head", "head_bias"}

    @property
    def weights(self) -> NDArray:
        """Of a linear probe, in the model's own units: (layers, classes or 1, width)."""
        if not self.is_linear:
            raise InputError(f"This {self.header.kind} probe is not linear.")
        head = self.tensors["head"].double().mean(1)
        per_unit = standardised(head, torch.zeros(()), self.spread)
        return per_unit.numpy() * self.header.target_spread

    @property
    def bias(self) -> NDArray:
        """(layers, classes or 1)."""
        at_origin = (self.weights * self.mean.numpy()).sum(-1)
        at_mean = self.tensors["head_bias"].double().mean(1)[..., 0].numpy()
        return np.asarray(at_mean * self.header.target_spread + self.header.target_mean - at_origin)

    def save(self, path: str | os.PathLike[str]) -> None:
        if Path(path).is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as probe.safetensors.")
        if Path(path).is_file() and Path(path).stat().st_size:
            try:
                self.load(path)
            except InputError:
                raise InputError(f"{path} exists and is not a probe. Name another file.") from None
        tensors = self.tensors | {"feature_mean": self.mean, "feature_spread": self.spread}
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        replace_file(Path(path), save(tensors, {_METADATA: self.header.model_dump_json()}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        if not Path(path).is_file():
            raise InputError(f"{path}: no such file.")
        try:
            with safe_open(path, "pt") as file:
                header = ProbeHeader.model_validate_json((file.metadata() or {})[_METADATA])
            tensors = load_file(path)
            mean, spread = tensors.pop("feature_mean"), tensors.pop("feature_spread")
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a probe that this Layerscope can read.") from error
        return cls(header, tensors, mean, spread)


class Keeper:
    """As a run goes through the layers, holds the probes of `wanted` and of the best so far.

    A wide model's probes would take gigabytes in all.
    """

    def __init__(self, wanted: Sequence[int] = ()) -> None:
        self._wanted, self._held = set(wanted), dict[int, Probe]()
        self._best, self._best_score = 0, -np.inf

    def offer(self, layer: int, dev_scores: ArrayLike, make: Callable[[], Probe]) -> None:
        """`dev_scores` are by seed and fold. The first layer wins a tie, as it does in scoring."""
        score = np.mean(np.asarray(dev_scores, float))
        if score > self._best_score or not self._held:
            if self._best not in self._wanted:
                self._held.pop(self._best, None)
            self._best, self._best_score = layer, score
        if layer == self._best or layer in self._wanted:
            self._held[layer] = make()

    def probe(self) -> Probe:
        return Probe.over_layers(list(self._held.values())).described(chosen_layer=self._best)
