"""A spec's legends as plain entries, which the page can wrap and filter."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeline.report.charts import MODEL_FIELDS, Spec

_CHANNELS = {"color": "colour", "fill": "colour", "strokeDash": "dash", "shape": "shape"}


class Key(NamedTuple):
    kind: str
    """colour, dash, shape or ramp."""
    label: str
    value: str
    """A colour, dash array, path or list of colours."""
    models: tuple[str, ...] = ()
    end: str = ""
    """The label of a ramp's other end."""


def legend(panels: Iterable[Spec]) -> list[Key]:
    """Only of what is drawn."""
    keys: dict[Key, None] = {}
    rows: dict[Key, list[Spec]] = defaultdict(list)
    for channel, encoding, data in (found for panel in panels for found in _encodings(panel, [])):
        scale = encoding["scale"]
        if ends := encoding.get("usermeta", {}).get("ends"):
            keys[Key("ramp", ends[0], ", ".join(scale["range"]), end=ends[1])] = None
            continue
        own = {}
        for label, value in zip(scale["domain"], scale["range"], strict=True):
            text = " ".join(map(str, value)) if isinstance(value, list) else value
            own[label] = Key(_CHANNELS[channel], label, text)
        keys |= dict.fromkeys(own.values())
        for row in data:
            labels = row.get(encoding["field"])
            for label in own.keys() & (labels if isinstance(labels, list) else [labels]):
                rows[own[label]].append(row)
    drawn = [key._replace(models=_models(rows[key])) for key in keys if rows[key] or key.end]
    return sorted(drawn, key=lambda key: ("colour", "dash", "shape", "ramp").index(key.kind))


def without_legends(spec: Spec) -> Spec:
    """Nor a title. Whoever lays the panel out draws both."""
    bare = {key: value for key, value in spec.items() if key != "title"}
    if "encoding" in spec:
        bare["encoding"] = {
            channel: own | {"legend": None}
            if isinstance(own, dict) and _is_keyed(channel, own)
            else own
            for channel, own in spec["encoding"].items()
        }
    if "layer" in spec:
        bare["layer"] = [*map(without_legends, spec["layer"])]
    return bare | ({"spec": without_legends(spec["spec"])} if "spec" in spec else {})


def _is_keyed(channel: str, encoding: Spec) -> bool:
    return channel in (*_CHANNELS, "stroke") and "field" in encoding


def _encodings(spec: Spec, data: list[Spec]) -> Iterator[tuple[str, Spec, list[Spec]]]:
    data = spec.get("data", {}).get("values", data)
    for channel, encoding in spec.get("encoding", {}).items():
        if channel in _CHANNELS and "scale" in encoding and encoding.get("legend", {}) is not None:
            yield channel, encoding, data
    for part in spec.get("layer") or ([spec["spec"]] if "spec" in spec else []):
        yield from _encodings(part, data)


def _models(rows: list[Spec]) -> tuple[str, ...]:
    """Those that every row names: hiding one leaves nothing under the key."""
    named = ({row.get(field) for field in MODEL_FIELDS} - {None} for row in rows)
    return tuple(sorted(map(str, set.intersection(*named)))) if rows else ()
