"""Fitting a direction to vectors and labels that are given in memory."""

from typing import Any

from numpy.typing import NDArray

from pipeline.analyses.probing.compute.fitted import Probe
from pipeline.analyses.steering.compute.direction import (
    Direction,
    DirectionHeader,
    class_difference,
)
from pipeline.analyses.steering.compute.fitting import probe_weights
from pipeline.errors import InputError
from pipeline.notebook.examples import one_layer_with_labels
from pipeline.vectors.stored import Origin

_CLASSES_NAMED = 5


def fit_direction_to_features(features: Any, labels: Any, toward: Any, probe: Any) -> Direction:
    """Check the arguments of `layerscope.fit_direction`, and fit the direction."""
    given = one_layer_with_labels(features, labels, "A direction")
    if given.labels.isna().any():
        raise InputError(f"Label {given.labels.isna().argmax()} is missing.")
    classes = sorted(given.labels.unique().tolist(), key=lambda name: (isinstance(name, str), name))
    if len(classes) < 2:
        raise InputError("Every label is the same, so there is no direction between classes.")
    if toward is None and len(classes) == 2:
        toward = classes[1]
    if toward not in classes:
        problem = "is needed with over two classes" if toward is None else f"{toward!r} is no class"
        raise InputError(
            f"`toward` {problem}. There are {len(classes):,}, such as {classes[:_CLASSES_NAMED]}."
        )
    toward = classes[classes.index(toward)]

    along = None
    if probe is not None:
        along = _weights_at(probe, given.origin, given.layer, str(toward), given.vectors.shape[1])
    header = DirectionHeader(
        method="means" if probe is None else "probe",
        toward=str(toward),
        examples=len(given.labels),
        origin=given.origin,
        layer=given.layer,
    )
    is_toward = (given.labels == toward).to_numpy(bool)
    return Direction(class_difference(given.vectors, is_toward, along), header)


def _weights_at(
    probe: Any, origin: Origin | None, layer: int | None, toward: str, width: int
) -> NDArray:
    """Take a probe's weights at the features' layer, and refuse a probe of other vectors."""
    if not isinstance(probe, Probe):
        raise InputError(f"probe must be what `fit_probe` gives, and is a {type(probe).__name__}.")
    probe.require_origin(origin)
    if layer is not None and (probe.origin or len(probe.layers) > 1):
        probe = probe.at(layer)
    if len(probe.layers) > 1:
        raise InputError("The probe has several layers. Give the features' own: `probe.at(layer)`.")
    weights = probe_weights(probe, toward)
    if len(weights) != width:
        raise InputError(f"The probe has width {len(weights)}, and the features have {width}.")
    return weights
