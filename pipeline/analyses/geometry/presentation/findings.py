"""Says in a sentence where each measure of geometry is highest and lowest, if layers differ."""

from collections.abc import Iterator

import pandas as pd

from pipeline.errors import describe_layers, layer_ranges
from pipeline.report.blocks import Finding
from pipeline.report.estimate import Estimate
from pipeline.report.wording import join_with_and, metric_name, view_name

_STACK = ["corpus", "unit", "model", "site", "pooling"]


def geometry_findings(geometry: pd.DataFrame) -> Iterator[Finding]:
    """Gives a finding for each stack of layers and each measure in geometry.csv."""
    for (corpus, unit, model, site, pooling), stack in geometry.groupby(_STACK, sort=False):
        heading = f"Geometry of {model} ({view_name(site, pooling)}) on {corpus}: {unit}s"
        for metric, curve in stack.groupby("metric", sort=False):
            yield Finding(heading, _describe_curve(metric, curve), (model,))


def _describe_curve(metric: str, curve: pd.DataFrame) -> str:
    subject = f"The {metric_name(metric)}"
    has_value = curve["value"].notna()
    if not has_value.any():
        return f"{subject} has no value, as {join_with_and(curve['reason'].unique())}."
    text = _describe_ends(subject, curve[has_value])
    for reason, rows in curve[~has_value].groupby("reason", sort=False):
        text += f" It has no value at {describe_layers(rows['layer'])}, where {reason}."
    return text


def _describe_ends(subject: str, curve: pd.DataFrame) -> str:
    """Names the highest and the lowest layer only if a test shows that they differ."""
    highest = curve.loc[curve["value"].idxmax()]
    lowest = curve.loc[curve["value"].idxmin()]
    high = Estimate.from_row(highest)
    low = Estimate.from_row(lowest)
    if len(curve) == 1:
        return f"{subject} is {high} at layer {highest['layer']}."
    if not lowest["below_highest"]:
        return (
            f"{subject} lies between {low.without_interval()} and {high.without_interval()}, and "
            "its highest and lowest layers are not shown to differ."
        )
    text = (
        f"{subject} is highest at layer {highest['layer']}, with {high}, and lowest at layer "
        f"{lowest['layer']}, with {low}."
    )
    for end, is_apart, relation in (
        (highest, curve["below_highest"], "below the highest"),
        (lowest, curve["above_lowest"], "above the lowest"),
    ):
        tied_layers = curve.loc[~is_apart & (curve["layer"] != end["layer"]), "layer"]
        if len(tied_layers):
            text += f" Layers not shown to be {relation}: {layer_ranges(tied_layers)}."
    return text
