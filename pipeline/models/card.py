"""What later stages need to know of a model without loading it."""

from dataclasses import dataclass
from importlib.metadata import version

from pipeline.errors import InputError, suggest
from pipeline.models.settings import GIVEN

POOLINGS = ("auto", "cls", "mean", "max", "last")


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("torch", "transformers", "tokenizers")}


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

    def opening(self, bos: bool) -> list[int]:
        """A causal model's BOS keeps the huge first position out of the sentence's own tokens."""
        if self.causal and not self.prefix and bos and self.bos is not None:
            return [self.bos]
        return self.prefix

    def resolve_pooling(self, pooling: str, targeted: bool = False) -> str:
        """`targeted` says that the vector is of some words, which a first token is not."""
        if pooling not in POOLINGS:
            raise InputError(f"Unknown pooling '{pooling}'. {suggest(str(pooling), POOLINGS)}")
        if pooling == "auto":
            return "cls" if self.has_cls and not targeted else "mean"
        if pooling == "cls" and targeted:
            raise InputError("Pooling 'cls' would ignore the target words. Use auto, mean or last.")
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
