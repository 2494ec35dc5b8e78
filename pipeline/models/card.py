"""What later stages need to know of a model without loading it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from pipeline.errors import InputError, suggest
from pipeline.models.auto_pooling import AutoPooling, Declaration, auto_pooling
from pipeline.models.settings import GIVEN

POOLINGS = ("auto", "cls", "mean", "max", "last", "end")


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("torch", "transformers", "tokenizers")}


@dataclass(frozen=True)
class AdapterCard:
    kind: str
    """Such as LoRA."""
    base_hub_id: str | None
    """None for a base that lies in the model's folder."""
    base_revision: str | None


@dataclass(frozen=True)
class ModelCard:
    architecture: str
    layers: int
    width: int
    max_tokens: int
    causal: bool
    final_norm: bool
    prefix: list[int]
    """Special tokens that the tokenizer puts before a sentence."""
    suffix: list[int]
    bos: int | None
    has_cls: bool
    weights_sha256: str
    hub_id: str | None = None
    """Set when the weights stay in the hub's cache and not in the model's folder."""
    revision: str | None = None
    trust_remote_code: bool = False
    random_twin_of: str | None = None
    """The trained weights' hash, in a model whose own weights are random."""
    tuned_from: str | None = None
    parameters: int = 0
    unembedded: dict[int, str] = field(default_factory=dict)
    """By id, the tokenizer's added tokens that lie past the model's embeddings."""
    adapter: AdapterCard | None = None
    """Where this is set, `hub_id` and `revision` are the adapter's."""
    warnings: list[str] = field(default_factory=list)
    """What transformers said as it loaded the model."""
    declaration: Declaration = field(default_factory=Declaration)

    def opening(self, bos: bool) -> list[int]:
        """A causal model's BOS keeps the huge first position out of the sentence's own tokens."""
        if self.causal and not self.prefix and bos and self.bos is not None:
            return [self.bos]
        return self.prefix

    def auto_pooling(self, template: str | None = None, targeted: bool = False) -> AutoPooling:
        """What `auto` stands for. The arguments are those of `resolve_pooling`."""
        return auto_pooling(
            self.declaration,
            has_cls=self.has_cls,
            causal=self.causal,
            template=template,
            targeted=targeted,
        )

    def resolve_pooling(
        self, pooling: str, template: str | None = None, targeted: bool = False
    ) -> str:
        """Checks that the model has this pooling, and replaces `auto` by what it stands for.

        Args:
            pooling: As the user gave it.
            template: The template that the texts are put in, if any.
            targeted: Whether the vector is of some words, which a first token is not.
        """
        if pooling not in POOLINGS:
            raise InputError(f"Unknown pooling '{pooling}'. {suggest(str(pooling), POOLINGS)}")
        if pooling == "auto":
            return self.auto_pooling(template, targeted).pooling
        if pooling in ("cls", "end") and targeted:
            raise InputError(
                f"Pooling '{pooling}' would ignore the target words. Use auto, mean or last."
            )
        if pooling == "cls" and not self.has_cls:
            why = (
                "is causal, so its first position sees one token"
                if self.causal
                else "has no such token"
            )
            raise InputError(
                f"Pooling 'cls': this {self.architecture} {why}. Use auto, mean or last."
            )
        return pooling

    def layer_names(self) -> list[str]:
        if self.architecture == GIVEN:
            return [f"given layer {n}" for n in range(self.layers + 1)]
        names = ["embeddings", *(f"block {n}" for n in range(1, self.layers + 1))]
        if self.final_norm:
            names[-1] += ", after the final norm"
        return names


def resolve_layers(
    last: int, sites: Sequence[str], layers: Sequence[int] | None
) -> dict[str, list[int]]:
    """By site, in the order given. Negative ones count from the end, and None means all."""
    every = range(last + 1)
    lowest = 0 if "residual" in sites else 1
    for layer in layers or ():
        if not -len(every) <= layer < len(every) or every[layer] < lowest:
            raise InputError(
                f"layers: this model has layers {lowest} to {last} at "
                f"{' and '.join(sites)}, and not {layer}."
            )
    numbers = list(every) if layers is None else [every[layer] for layer in layers]
    found = {site: [n for n in numbers if n or site == "residual"] for site in sites}
    if empty := [site for site, own in found.items() if not own]:
        raise InputError(f"layers: the site '{empty[0]}' needs a layer after the embeddings.")
    return found
