"""A fitted probe: a value that predicts from the model's own vectors, and saves and loads.

Its file is a safetensors file. The tensors are the kind's weights, with the mean and spread that
standardise the features. The metadata holds a `ProbeHeader` as JSON.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from pipeline.analyses.probing.compute.data import Weights, affine_outputs
from pipeline.analyses.probing.compute.header import ProbeHeader, Threshold
from pipeline.analyses.probing.compute.kind import make_kind
from pipeline.analyses.probing.compute.stack import standardise_in_place
from pipeline.analyses.probing.compute.tokens.applying import AppliedProbe
from pipeline.analyses.probing.compute.tokens.kinds import TokenKind
from pipeline.analyses.probing.compute.tokens.problem import Scale
from pipeline.analyses.probing.settings import TOKEN_KINDS, ProbeSettings
from pipeline.errors import InputError
from pipeline.models.site_kinds import RESIDUAL
from pipeline.stats.thresholds import (
    negatives_needed,
    percent,
    positive_class,
    threshold_for_new_rows,
)
from pipeline.store.folder import replace_file
from pipeline.tasks.stored import STRUCTURAL
from pipeline.vectors.embedded import origin_and_layers
from pipeline.vectors.source import TokenSource
from pipeline.vectors.stored import Origin
from pipeline.vectors.token_vectors import NEEDS_TOKENS, pooled_features

_METADATA_KEY = "layerscope_probe"
_ROWS_AT_ONCE = 4096
# The header holds classes as strings. These turn them back into the type of the user's labels.
_CLASS_PARSERS: dict[str, Callable[[str], Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": lambda name: name == "True",
}


@dataclass(frozen=True, repr=False, eq=False)
class Probe:
    """One probe for each of `layers`. Where there are seeds, their outputs are averaged.

    Features are (layers, examples, width), with the probe's own layers or all of the model's. A
    probe of one layer also takes (examples, width). A token probe takes what `embed_tokens` gives.
    """

    header: ProbeHeader
    tensors: Weights
    """The kind's weights. They read features that `mean` and `spread` have standardised."""
    mean: Tensor
    spread: Tensor
    """Both as (layers, 1, width)."""

    def __repr__(self) -> str:
        return f"Probe({self.header.kind}, layers={self.layers}, classes={self.classes})"

    @classmethod
    def over_layers(cls, parts: Sequence[Self]) -> Self:
        """Join the probes of different layers from one run."""
        layers = []
        for part in parts:
            layers += part.layers
        tensors = {}
        for name in parts[0].tensors:
            tensors[name] = torch.cat([part.tensors[name] for part in parts])
        return cls(
            header=parts[0].header.model_copy(update={"layers": layers}),
            tensors=tensors,
            mean=torch.cat([part.mean for part in parts]),
            spread=torch.cat([part.spread for part in parts]),
        )

    def with_header(self, **fields: object) -> Self:
        """Return a copy with these fields of the header changed."""
        return replace(self, header=self.header.model_copy(update=fields))

    @property
    def classes(self) -> list[Any] | None:
        """The classes in the order of `predict_proba`'s columns, or None if it has none."""
        if self.header.classes is None:
            return None
        parse = _CLASS_PARSERS[self.header.class_type]
        return [parse(name) for name in self.header.classes]

    @property
    def columns(self) -> list[str] | None:
        """A joint label's columns, in the order of `predict`'s last axis. Else None."""
        return self.header.columns

    @property
    def layers(self) -> list[int]:
        """The numbers of its layers, in the order of every result's first axis."""
        return self.header.layers

    @property
    def chosen_layer(self) -> int | None:
        """The layer that did best on held-out rows."""
        return self.header.chosen_layer

    @property
    def origin(self) -> Origin | None:
        """What made the vectors that it was fitted on, if that is known."""
        return self.header.origin

    @property
    def seeds(self) -> list[int | None]:
        """The seeds of its fits, or [None] where no seed could change the fit."""
        header = self.header
        if header.user_kind:
            return list(header.user_kind.seeds)
        if header.kind in STRUCTURAL:
            return list(header.settings.seeds)
        return list(make_kind(header.kind, header.settings).seeds)

    def at(self, *layers: int) -> Self:
        """Return the probes of these layers alone."""
        for layer in layers:
            if layer not in self.layers:
                raise InputError(
                    f"The probe has layers {self.layers}, and not {layer}. See `probe.keep`."
                )
        indices = [self.layers.index(layer) for layer in layers]
        tensors = {name: tensor[indices] for name, tensor in self.tensors.items()}
        # The caller's numbers may be NumPy's, which the header cannot store.
        numbers = [self.layers[index] for index in indices]
        threshold = self.header.threshold
        if threshold and threshold.values:
            values = [threshold.values[index] for index in indices]
            threshold = threshold.model_copy(update={"values": values})
        header = self.header.model_copy(update={"layers": numbers, "threshold": threshold})
        return type(self)(header, tensors, self.mean[indices], self.spread[indices])

    def require_origin(self, origin: Origin | None) -> None:
        """Refuse vectors that are known to be made in another way than the probe's were."""
        if not (self.origin and origin):
            return
        differences = self.origin.differences(origin)
        if differences:
            raise InputError(f"The probe was fitted on other vectors: {'; '.join(differences)}.")

    def standardise(self, features: Any) -> Tensor:
        """Check the features, and return the probe's layers of them as `tensors` read them."""
        stack = pooled_features(features).stack
        indices = self._layer_indices(stack)
        x = torch.from_numpy(np.asarray(stack)[indices].astype(np.float32, copy=False))
        return standardise_in_place(x, self.mean, self.spread)

    def _layer_indices(self, stack: NDArray) -> list[int]:
        """Check a stack's origin and shape, and find the probe's layers in it."""
        origin, recorded_layers = origin_and_layers(stack)
        self.require_origin(origin)
        indices = list(range(len(stack)))
        given_layers = self._layers_of_features(recorded_layers, len(stack))
        if given_layers and given_layers != self.layers:
            if not set(self.layers) <= set(given_layers):
                raise InputError(
                    f"The probe takes layers {self.layers}, and these are {given_layers}."
                )
            indices = [given_layers.index(layer) for layer in self.layers]
        layers, _, width = self.mean.shape
        if len(indices) != layers or stack.shape[2] != width:
            raise InputError(
                f"The probe takes numbers of shape ({layers}, examples, {width}), not "
                f"{stack.shape}."
            )
        return indices

    @property
    def reads_tokens(self) -> bool:
        """Whether it is a token probe."""
        return self.header.kind in TOKEN_KINDS

    def applied_to(self, tokens: Any) -> list[AppliedProbe]:
        """Check the tokens, and pair each layer of a token probe with them.

        Args:
            tokens: What `embed_tokens` gives, or the `TokenSource` of a dump.
        """
        if not self.reads_tokens:
            raise InputError(
                f"The {self.header.kind} probe scores no single tokens. These kinds do: "
                f"{', '.join(TOKEN_KINDS)}."
            )
        source = tokens
        layers = self.layers
        if not isinstance(tokens, TokenSource):
            stack, source = pooled_features(tokens)
            if source is None:
                raise InputError(f"The {self.header.kind} probe {NEEDS_TOKENS}")
            layers = self._layer_indices(stack)
        kind = make_kind(self.header.kind, self.header.settings)
        assert isinstance(kind, TokenKind)
        pooling = kind.pooling(self._positive_number() if self.positive is not None else None)
        applied = []
        for index, layer in enumerate(layers):
            weights = {name: tensor[index] for name, tensor in self.tensors.items()}
            scale = Scale(self.mean[index, 0], self.spread[index, 0])
            applied.append(AppliedProbe(pooling, weights, scale, source, layer))
        return applied

    def _layers_of_features(self, recorded: list[int] | None, count: int) -> list[int] | None:
        """Work out which `count` layers some features hold, or return None if nothing tells.

        Features without a record are taken as the whole model's if they have that many layers.
        """
        if self.origin and recorded:
            return recorded
        if self.origin:
            # Only the residual stream has a layer 0, before the first block.
            first = 0 if self.origin.site == RESIDUAL else 1
            all_layers = range(first, self.origin.layers)
        else:
            all_layers = range(self.header.stack_layers or 0)
        return list(all_layers) if count == len(all_layers) else None

    def outputs(self, features: Any) -> Tensor:
        """Return logits, or values in the labels' units, as (layers, seeds, examples, outputs).

        A structural probe gives each word's squared depth, or its squared distance to every word.
        """
        if self.reads_tokens:
            logits = [probe.text_logits() for probe in self.applied_to(features)]
            return torch.stack(logits)[:, None]
        x = self.standardise(features)
        if self.header.kind in STRUCTURAL:
            return self._structural_outputs(x)
        apply = self._output_function()
        outputs = torch.cat([apply(block) for block in x.split(_ROWS_AT_ONCE, 1)], 2)
        if self.header.classes:
            return outputs
        return torch.from_numpy(self._in_label_units(outputs.double().numpy()))

    def _in_label_units(self, outputs: NDArray) -> NDArray:
        """Convert outputs (..., outputs) back from z-scores. Logits stay as they are."""
        return np.asarray(outputs * np.array(self.header.target_spread) + self.header.target_mean)

    def _structural_outputs(self, x: Tensor) -> Tensor:
        """Measure squared norms or distances after the projection."""
        projected = x[:, None] @ self.tensors["head"].mT
        if self.header.kind == "depth":
            shifted = projected + self.tensors["shift"][:, :, None]
            return shifted.square().sum(-1, keepdim=True)
        return torch.cdist(projected, projected).square()

    def _output_function(self) -> Callable[[Tensor], Tensor]:
        """Return the map from standardised features to outputs."""
        header = self.header
        if header.user_kind is None:
            return partial(make_kind(header.kind, header.settings).outputs, self.tensors)
        if header.user_kind.needs_code:
            return partial(header.user_kind.load(header.settings).outputs, self.tensors)
        return partial(affine_outputs, self.tensors)

    def _outputs_of_seed(self, features: Any, seed: int | None) -> Tensor:
        """Return one seed's outputs, or for None their mean, as (layers, examples, outputs)."""
        if seed is None:
            return self.outputs(features).mean(1)
        if seed not in self.seeds:
            raise InputError(f"The probe's seeds are {self.seeds}, without {seed}.")
        return self.outputs(features)[:, self.seeds.index(seed)]

    def predict(self, features: Any, seed: int | None = None) -> NDArray:
        """Return classes or values as (layers, examples).

        A joint label has one more axis for its `columns`, and a tree's distances one for the words.
        """
        outputs = self._outputs_of_seed(features, seed).numpy()
        if self.classes:
            return np.asarray(np.array(self.classes)[outputs.argmax(-1)])
        return outputs if self.columns or self.header.kind == "distance" else outputs[..., 0]

    def predict_proba(self, features: Any, seed: int | None = None) -> NDArray:
        """Return the probabilities of `classes`, as (layers, examples, classes)."""
        if self.classes is None:
            raise InputError("A regression probe gives no probabilities.")
        return self._outputs_of_seed(features, seed).softmax(-1).numpy()

    @property
    def positive(self) -> Any:
        """Of two classes, the one that `scores` are for and that `flag` catches. Else None."""
        if self.classes is None or len(self.classes) != 2:
            return None
        return self.classes[self._positive_number()]

    def _positive_number(self) -> int:
        classes = self.header.classes or []
        positive = self.header.positive or positive_class(classes)
        if positive is None:
            raise InputError("Only a probe of two classes has scores and a threshold.")
        return classes.index(positive)

    def _log_odds(self, logits: NDArray) -> NDArray:
        positive = self._positive_number()
        return np.asarray(logits[..., positive] - logits[..., 1 - positive])

    def scores(self, features: Any) -> NDArray:
        """Return the log-odds of the `positive` class, as (layers, examples)."""
        return self._log_odds(self._outputs_of_seed(features, None).numpy())

    def token_scores(self, tokens: Any) -> NDArray:
        """Return each token's log-odds of the `positive` class, as (layers, tokens).

        With more than two classes they are logits, as (layers, tokens, classes). An attention
        probe's are multiplied by the token's attention, counted in even shares. So a text's score
        is the mean of its tokens', or under `token_max` their greatest.
        """
        logits = np.stack([probe.token_logits() for probe in self.applied_to(tokens)])
        return logits if self.positive is None else self._log_odds(logits)

    @property
    def threshold(self) -> NDArray | None:
        """The score above which it flags a text, as (layers,), or None if it has none."""
        threshold = self.header.threshold
        return np.array(threshold.values) if threshold and threshold.values else None

    def require_threshold(self) -> NDArray:
        """Return `threshold`, or say why there is none."""
        self._positive_number()
        if self.threshold is not None:
            return self.threshold
        record = self.header.threshold
        if record is None:
            raise InputError("The probe was saved without a threshold. Fit it again.")
        raise InputError(
            f"The probe has no threshold: a rate of {percent(record.fpr)} needs "
            f"{negatives_needed(record.fpr):,} negatives, and there were {record.negatives:,}."
        )

    def flag(self, features: Any) -> NDArray:
        """Return whether each score is above the `threshold`, as (layers, examples)."""
        threshold = self.require_threshold()
        return np.asarray(self.scores(features) > threshold[:, None])

    def calibrate(self, ordinary: Any, fpr: float | None = None) -> Self:
        """Return a copy whose threshold is set on these features, which must all be negative.

        Args:
            ordinary: The features of ordinary texts, on which the probe was not fitted.
            fpr: The rate of false positives. By default it is the one that it was fitted with.
        """
        rate = ProbeSettings.parse({"fpr": self.header.settings.fpr if fpr is None else fpr}).fpr
        calibrated = self.with_threshold(self.scores(ordinary), rate, "ordinary texts")
        calibrated.require_threshold()
        return calibrated

    def with_threshold(self, negative_scores: NDArray, fpr: float, source: str) -> Self:
        """Return a copy with the threshold that these scores (layers, negatives) give."""
        values = [threshold_for_new_rows(scores, fpr) for scores in negative_scores]
        threshold = Threshold(
            fpr=fpr,
            source=source,
            negatives=negative_scores.shape[1],
            values=None if np.isnan(values).any() else values,
        )
        return self.with_header(threshold=threshold)

    @property
    def is_linear(self) -> bool:
        """Whether `weights` and `bias` say all that it does."""
        if self.header.user_kind and self.header.user_kind.needs_code:
            return False
        if self.header.kind == "token_max":
            return False
        return set(self.tensors) == {"head", "head_bias"}

    @property
    def weights(self) -> NDArray:
        """A linear probe's weights in the model's own units, as (layers, outputs, width).

        There is an output for each class or for each column of a joint label, and otherwise one.
        """
        if not self.is_linear:
            raise InputError(f"This {self.header.kind} probe is not linear.")
        head = self.tensors["head"].double().mean(1)
        per_model_unit = standardise_in_place(head, torch.zeros(()), self.spread)
        return per_model_unit.numpy() * np.reshape(self.header.target_spread, (-1, 1))

    @property
    def bias(self) -> NDArray:
        """The bias that goes with `weights`, as (layers, outputs)."""
        weighted_mean = (self.weights * self.mean.numpy()).sum(-1)
        head_bias = self.tensors["head_bias"].double().mean(1)[..., 0].numpy()
        return np.asarray(self._in_label_units(head_bias) - weighted_mean)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file. It replaces no file but an empty one or another probe."""
        file = Path(path)
        if file.is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as probe.safetensors.")
        if file.is_file() and file.stat().st_size:
            try:
                self.load(path)
            except InputError:
                raise InputError(f"{path} exists and is not a probe. Name another file.") from None
        tensors = self.tensors | {"feature_mean": self.mean, "feature_spread": self.spread}
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        metadata = {_METADATA_KEY: self.header.model_dump_json()}
        replace_file(file, save(tensors, metadata))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote. This runs and imports nothing that the file names."""
        if not Path(path).is_file():
            raise InputError(f"{path}: no such file.")
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
            header = ProbeHeader.model_validate_json(metadata[_METADATA_KEY])
            tensors = load_file(path)
            mean = tensors.pop("feature_mean")
            spread = tensors.pop("feature_spread")
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a probe that this Layerscope can read.") from error
        return cls(header, tensors, mean, spread)
