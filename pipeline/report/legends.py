"""Reads a spec's legends as plain entries, and strips them from the spec.

The page and the paper's figures draw legends themselves. Unlike Vega's, theirs wrap to the width
that there is, and the page's follow its model filter.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeline.report.charts import MODEL_FIELDS, Spec

_KIND_OF_CHANNEL = {"color": "colour", "fill": "colour", "strokeDash": "dash", "shape": "shape"}
_KIND_ORDER = ("colour", "dash", "shape", "ramp")


class LegendEntry(NamedTuple):
    """An entry of a legend."""

    kind: str
    """One of "colour", "dash", "shape" and "ramp"."""
    label: str
    value: str
    """A colour, a dash array, an SVG path, or a ramp's colours with commas between them."""
    models: tuple[str, ...] = ()
    """The page's filter hides the entry with any of these."""
    end: str = ""
    """The label of a ramp's high end. `label` is that of its low end."""


class _Encoding(NamedTuple):
    """An encoding that has a legend, and the rows of data that it draws."""

    channel: str
    spec: Spec
    rows: list[Spec]


def legend(panels: Iterable[Spec]) -> list[LegendEntry]:
    """Lists an entry for each colour, dash, shape and ramp that the panels really draw."""
    rows_by_key: dict[LegendEntry, list[Spec]] = {}
    for panel in panels:
        for encoding in _encodings(panel, []):
            _add_keys(encoding, rows_by_key)
    keys = []
    for key, rows in rows_by_key.items():
        if rows or key.kind == "ramp":
            keys.append(key._replace(models=_common_models(rows)))
    return sorted(keys, key=lambda key: _KIND_ORDER.index(key.kind))


def _encodings(spec: Spec, rows: list[Spec]) -> Iterator[_Encoding]:
    """Finds the encodings that have a legend. A spec without data inherits its parent's `rows`."""
    rows = spec.get("data", {}).get("values", rows)
    for channel, encoding in spec.get("encoding", {}).items():
        if channel not in _KIND_OF_CHANNEL or "scale" not in encoding:
            continue
        if encoding.get("legend", {}) is not None:
            yield _Encoding(channel, encoding, rows)
    for layer in spec.get("layer", []):
        yield from _encodings(layer, rows)
    if "spec" in spec:
        yield from _encodings(spec["spec"], rows)


def _add_keys(encoding: _Encoding, rows_by_key: dict[LegendEntry, list[Spec]]) -> None:
    """Adds an encoding's entries to `rows_by_key`, each with the rows that are drawn with it."""
    scale = encoding.spec["scale"]
    ramp_ends = encoding.spec.get("usermeta", {}).get("ends")
    if ramp_ends:
        ramp = LegendEntry("ramp", ramp_ends[0], ", ".join(scale["range"]), end=ramp_ends[1])
        rows_by_key.setdefault(ramp, [])
        return

    key_of_label = {}
    for label, value in zip(scale["domain"], scale["range"], strict=True):
        if isinstance(value, list):
            value = " ".join(str(length) for length in value)
        key = LegendEntry(_KIND_OF_CHANNEL[encoding.channel], label, value)
        key_of_label[label] = key
        rows_by_key.setdefault(key, [])
    for row in encoding.rows:
        labels = row.get(encoding.spec["field"])
        # A row that Vega will flatten into many points holds a list of labels.
        if not isinstance(labels, list):
            labels = [labels]
        for label in key_of_label.keys() & labels:
            rows_by_key[key_of_label[label]].append(row)


def _common_models(rows: list[Spec]) -> tuple[str, ...]:
    """Gives the models that every row names. Hiding one of them hides all the rows."""
    if not rows:
        return ()
    models_by_row = []
    for row in rows:
        models_by_row.append({row.get(field) for field in MODEL_FIELDS} - {None})
    return tuple(sorted(str(model) for model in set.intersection(*models_by_row)))


def without_legends(spec: Spec) -> Spec:
    """Copies a panel without its legends and title. Whoever lays the panel out draws those."""
    bare = {key: value for key, value in spec.items() if key != "title"}
    if "encoding" in spec:
        bare["encoding"] = dict(spec["encoding"])
        for channel in (*_KIND_OF_CHANNEL, "stroke"):
            encoding = spec["encoding"].get(channel)
            if isinstance(encoding, dict) and "field" in encoding:
                bare["encoding"][channel] = encoding | {"legend": None}
    if "layer" in spec:
        bare["layer"] = [without_legends(layer) for layer in spec["layer"]]
    if "spec" in spec:
        bare["spec"] = without_legends(spec["spec"])
    return bare
