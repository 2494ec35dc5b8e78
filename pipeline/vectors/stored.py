"""Dumps: one memory-mappable .npy a layer and pooling, a Parquet index and a manifest."""

from pathlib import Path
from typing import Self

from pipeline.models.card import ModelCard
from pipeline.store.folder import of_unit
from pipeline.store.manifest import Format, Record


class Origin(Record):
    """What kind of vectors these are. A probe takes no other kind than it was fitted on."""

    model: str | None
    """The hub id."""
    revision: str | None
    weights_sha256: str | None
    architecture: str
    layers: int
    """With layer 0."""
    site: str = "residual"
    unit: str
    """`word` stands for phrases too."""
    pooling: str
    template: str | None = None
    added_bos: bool
    paired: bool
    side_by_side: int
    """2 where an example is a pair of ranges."""

    @classmethod
    def of(
        cls,
        card: ModelCard,
        unit: str,
        pooling: str,
        added_bos: bool,
        paired: bool = False,
        side_by_side: int = 1,
    ) -> Self:
        return cls(
            model=card.hub_id,
            revision=card.revision if card.hub_id else None,
            weights_sha256=card.weights_sha256 or None,
            architecture=card.architecture,
            layers=card.layers + 1,
            unit=unit,
            pooling=pooling,
            added_bos=added_bos,
            paired=paired,
            side_by_side=side_by_side,
        )

    def differences(self, other: Self) -> list[str]:
        """How `other` departs from this. A commit stands for the weights where none is hashed."""
        if self.weights_sha256 and other.weights_sha256:
            same = self.weights_sha256 == other.weights_sha256
        else:
            same = all(getattr(self, n) == getattr(other, n) for n in ("revision", "architecture"))
        found = [] if same else [f"the model is {other._name()}, not {self._name()}"]
        for name in ("site", "unit", "pooling", "template", "added_bos", "paired", "side_by_side"):
            if (wanted := getattr(self, name)) != (given := getattr(other, name)):
                found.append(f"`{name}` is {given}, not {wanted}")
        return found

    def _name(self) -> str:
        return f"{self.model or self.architecture} ({self.revision or self.weights_sha256:.8})"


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
    paired: bool = False
    targeted: bool = False

    def origin(self, pooling: str, ranges: int = 0) -> Origin:
        unit = "word" if self.targeted else self.unit
        return Origin.of(self.model, unit, pooling, self.added_bos, self.paired, max(1, ranges))


DUMPS = Path("data/embeddings")
DUMP = Format("embeddings", 1, DumpManifest)
INDEX = "index.parquet"


def dump_folder(model: str, corpus: str, unit: str) -> Path:
    return DUMPS / corpus / of_unit(model, unit)


def array_name(pooling: str, layer: int) -> str:
    return f"{pooling}_{layer:02}"
