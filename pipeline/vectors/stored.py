"""Dumps: one memory-mappable .npy a layer, site and pooling, a Parquet index and a manifest."""

from pathlib import Path
from typing import Any, NamedTuple, Self

from pipeline.corpora.stored import WordSplitting
from pipeline.models.auto_pooling import AutoPooling
from pipeline.models.card import ModelCard
from pipeline.models.settings import PROMPT_KEYS
from pipeline.store.folder import of_unit
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

RESIDUAL = "residual"


class View(NamedTuple):
    """One site under one pooling: the stack of layers that a probe or a measure reads."""

    site: str
    pooling: str

    @property
    def name(self) -> str:
        """`mean` for the residual stream, and else such as `mlp_mean`."""
        return self.pooling if self.site == RESIDUAL else f"{self.site}_{self.pooling}"

    @classmethod
    def named(cls, name: str) -> Self:
        site, _, pooling = name.rpartition("_")
        return cls(site or RESIDUAL, pooling)


class Origin(Record):
    """What kind of vectors these are. A probe takes no other kind than it was fitted on."""

    model: str | None
    """The hub id."""
    revision: str | None
    weights_sha256: str | None
    architecture: str
    layers: int
    """With layer 0."""
    site: str = RESIDUAL
    unit: str
    """`word` stands for phrases too."""
    pooling: str
    template: str | None = None
    system: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    precision: str = "float32"
    """What the model ran in. A probe takes vectors of any."""
    added_bos: bool
    paired: bool
    side_by_side: int = 1
    """2 where an example is a pair of ranges."""
    word_splitting: WordSplitting | None = None
    """How the texts were split into words, so that new ones can be split alike."""

    @classmethod
    def of(
        cls,
        card: ModelCard,
        unit: str,
        view: View,
        added_bos: bool,
        paired: bool = False,
        **others: object,
    ) -> Self:
        return cls(
            model=card.hub_id,
            revision=card.revision if card.hub_id else None,
            weights_sha256=card.weights_sha256 or None,
            architecture=card.architecture,
            layers=card.layers + 1,
            unit=unit,
            site=view.site,
            pooling=view.pooling,
            added_bos=added_bos,
            paired=paired,
            **others,  # type: ignore[arg-type]
        )

    def other_model(self, other: Self) -> str | None:
        """A commit stands for the weights where none is hashed."""
        if self.weights_sha256 and other.weights_sha256:
            same = self.weights_sha256 == other.weights_sha256
        else:
            same = all(getattr(self, n) == getattr(other, n) for n in ("revision", "architecture"))
        return None if same else f"the model is {other._name()}, not {self._name()}"

    def differences(self, other: Self) -> list[str]:
        """How `other` departs from this."""
        found = [cause] if (cause := self.other_model(other)) else []
        for name in (
            "site",
            "unit",
            "pooling",
            *PROMPT_KEYS,
            "added_bos",
            "paired",
            "side_by_side",
        ):
            if (wanted := getattr(self, name)) != (given := getattr(other, name)):
                found.append(f"`{name}` is {given}, not {wanted}")
        return found

    def _name(self) -> str:
        name = self.model or f"a local {self.architecture}"
        return f"{name} ({self.revision or self.weights_sha256:.8})"


class DumpManifest(Record):
    unit: str
    rows: int
    model: ModelCard
    layers: list[str]
    """What each of the model's layers is, in words."""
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
    sites: dict[str, list[int]] | None = None
    """The layers that are held. None is every layer of the residual stream."""
    template: str | None = None
    system: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    word_splitting: WordSplitting | None = None
    auto: AutoPooling | None = None
    """What the pooling `auto` became, if it was asked for."""
    last_speaker: str | None = None
    """Of conversations, whose message is pooled: user, assistant or various."""

    @property
    def prompt(self) -> dict[str, Any]:
        return self.model_dump(include=set(PROMPT_KEYS))

    def layers_at(self, site: str) -> list[int]:
        return self.sites[site] if self.sites else [*range(len(self.layers))]

    def views(self, poolings: list[str]) -> list[View]:
        return [View(site, pooling) for site in self.sites or [RESIDUAL] for pooling in poolings]

    def origin(self, view: View, ranges: int = 0) -> Origin:
        unit = "word" if self.targeted else self.unit
        others = self.prompt | {"precision": self.precision, "word_splitting": self.word_splitting}
        others["side_by_side"] = max(1, ranges)
        return Origin.of(self.model, unit, view, self.added_bos, self.paired, **others)


DUMPS = DERIVED / "embeddings"
DUMP = Format("embeddings", 1, DumpManifest)
INDEX = "index.parquet"


def dump_folder(model: str, corpus: str, unit: str) -> Path:
    return DUMPS / corpus / of_unit(model, unit)


def array_name(view: View, layer: int) -> str:
    return f"{view.name}_{layer:02}"
