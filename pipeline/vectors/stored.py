"""Dumps: one memory-mappable .npy a layer and pooling, a Parquet index and a manifest."""

from pathlib import Path

from pipeline.models.card import ModelCard
from pipeline.store.folder import of_unit
from pipeline.store.manifest import Format, Record


class DumpManifest(Record):
    unit: str
    rows: int
    model: ModelCard
    layers: list[str]
    """What each layer is, in words."""
    probe_poolings: list[str]
    similarity_pooling: str
    arrays: dict[str, str]
    """Each array's type."""
    precision: str
    added_bos: bool
    losses: list[str]
    libraries: dict[str, str]


DUMPS = Path("data/embeddings")
DUMP = Format("embeddings", 1, DumpManifest)
INDEX = "index.parquet"


def dump_folder(model: str, corpus: str, unit: str) -> Path:
    return DUMPS / corpus / of_unit(model, unit)


def array_name(pooling: str, layer: int) -> str:
    return f"{pooling}_{layer:02}"
