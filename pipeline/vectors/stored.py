"""The format of a dump, which holds one model's vectors of one corpus.

A dump is a folder with one memory-mappable .npy file for each site, pooling and layer, a Parquet
index that describes the rows, and a manifest.
"""

from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field

from pipeline.corpora.stored import WordSplitting
from pipeline.models.auto_pooling import AutoPooling
from pipeline.models.card import ModelCard
from pipeline.models.settings import PROMPT_KEYS
from pipeline.models.site_kinds import RESIDUAL
from pipeline.store.folder import of_unit
from pipeline.store.layout import DERIVED
from pipeline.store.manifest import Format, Record

# Besides the model, vectors must agree in these fields of their origin to be of one kind.
_DEFINING_FIELDS = ("site", "unit", "pooling", *PROMPT_KEYS, "added_bos", "paired", "side_by_side")


class View(NamedTuple):
    """One site under one pooling: the stack of layers that a probe or a measure reads."""

    site: str
    pooling: str

    @property
    def name(self) -> str:
        """The name in file names: such as `mlp_mean`, or only `mean` for the residual stream."""
        return self.pooling if self.site == RESIDUAL else f"{self.site}_{self.pooling}"

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Return the view that has this `name`."""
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
    """How many the model has, counting layer 0."""
    site: str = RESIDUAL
    unit: str
    """`sentence` or `word`, which stands for phrases too."""
    pooling: str
    template: str | None = None
    system: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    turns: str | None = None
    precision: str = "float32"
    """What the model ran in. A probe takes vectors of any precision."""
    added_bos: bool
    paired: bool
    side_by_side: int = 1
    """2 where an example is a pair of ranges."""
    word_splitting: WordSplitting | None = None
    """How the texts were split into words, so that new ones can be split alike."""

    @classmethod
    def from_card(
        cls,
        card: ModelCard,
        unit: str,
        view: View,
        added_bos: bool,
        paired: bool = False,
        **others: object,
    ) -> Self:
        """Describe the vectors of a model. `others` are further fields of the origin."""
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

    def model_difference(self, other: Self) -> str | None:
        """Say in words that `other` comes from another model, or return None if it does not."""
        if self.weights_sha256 and other.weights_sha256:
            is_same = self.weights_sha256 == other.weights_sha256
        else:
            # The commit stands for weights that were not hashed.
            is_same = self.revision == other.revision and self.architecture == other.architecture
        if is_same:
            return None
        return f"the model is {other._model_name()}, not {self._model_name()}"

    def differences(self, other: Self) -> list[str]:
        """Say in words each way in which `other` is another kind of vectors."""
        differences = []
        model_difference = self.model_difference(other)
        if model_difference:
            differences.append(model_difference)
        for name in _DEFINING_FIELDS:
            expected = getattr(self, name)
            actual = getattr(other, name)
            if actual != expected:
                differences.append(f"`{name}` is {actual}, not {expected}")
        return differences

    def _model_name(self) -> str:
        name = self.model or f"a local {self.architecture}"
        return f"{name} ({self.revision or self.weights_sha256:.8})"


class DumpManifest(Record):
    """What a dump holds, and how it was made."""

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
    tf32: bool = Field(default=False, exclude_if=lambda tf32: not tf32)
    """Whether any vector was computed with TF32."""
    added_bos: bool
    losses: list[str]
    """What the model did not read as it was written, in words."""
    libraries: dict[str, str]
    paired: bool = False
    targeted: bool = False
    sites: dict[str, list[int]] | None = None
    """By kind of site, the layers that are stored. None is every layer of the residual stream."""
    template: str | None = None
    system: str | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    turns: str | None = None
    word_splitting: WordSplitting | None = None
    auto: AutoPooling | None = None
    """What the pooling `auto` became, if it was asked for."""
    last_speaker: str | None = None
    """Of conversations, whose message is the last: user, assistant or various."""
    widths: dict[str, int] = Field(default_factory=dict, exclude_if=lambda widths: not widths)
    """The width of each kind of site that is not as wide as the residual stream, if any."""
    units: dict[str, int] = Field(default_factory=dict, exclude_if=lambda units: not units)
    """For the site `heads`, how many of them lie one after another in a vector."""
    token_sites: dict[str, list[int]] | None = Field(
        default=None, exclude_if=lambda sites: not sites
    )
    """By kind of site, the layers whose unpooled vectors lie in `TOKEN_FOLDER`, if any do."""

    @property
    def prompt(self) -> dict[str, Any]:
        """The settings that decided the prompt around each text."""
        return self.model_dump(include=set(PROMPT_KEYS))

    def layers_at(self, site: str) -> list[int]:
        """Return the layers that are stored for a kind of site."""
        return self.sites[site] if self.sites else list(range(len(self.layers)))

    def width_at(self, site: str) -> int:
        """Return the width of the vectors of a kind of site."""
        return self.widths.get(site, self.model.width)

    def views(self, poolings: list[str]) -> list[View]:
        """Return each stored site under each of these poolings."""
        views = []
        for site in self.sites or [RESIDUAL]:
            views += [View(site, pooling) for pooling in poolings]
        return views

    def origin(self, view: View, ranges: int = 0) -> Origin:
        """Describe a view's vectors, for a task whose examples point at this many ranges."""
        return Origin.from_card(
            self.model,
            "word" if self.targeted else self.unit,
            view,
            self.added_bos,
            self.paired,
            precision=self.precision,
            word_splitting=self.word_splitting,
            side_by_side=max(1, ranges),
            **self.prompt,
        )


DUMPS = DERIVED / "embeddings"
DUMP = Format("embeddings", 1, DumpManifest)
INDEX = "index.parquet"
# A hash of the arrays, made as they were written. A dump of given vectors has none.
CHECKSUM = "checksum.txt"
# Within a dump, this folder is a dump of its own. Its arrays have a row for each token that `mean`
# pools, and its index a row for each text.
TOKEN_FOLDER = "tokens"
TOKEN_UNIT = "token"
TOKEN_POOLING = "mean"


def dump_folder(model: str, corpus: str, unit: str) -> Path:
    """Return the folder of a model's vectors of a corpus's sentences or words."""
    return DUMPS / corpus / of_unit(model, unit)


def array_name(view: View, layer: int) -> str:
    """Return the name of one layer's array, such as `mlp_mean_03`."""
    return f"{view.name}_{layer:02}"
