"""Pins: what a model's `source` stood for, and a digest of each other entry that has a source."""

from pipeline.store.folder import Format


def pin_format(name: str) -> Format:
    return Format("pin", 1, f"{name}.json")
