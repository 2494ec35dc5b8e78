"""A model's card: what later stages need to know of the model without loading it.

`inspecting.py` fills in the card, and the `model` stage stores it. From the card alone, a stage
can then check the poolings and layers that the user asks for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from pipeline.errors import InputError, suggest
from pipeline.models.auto_pooling import AutoPooling, Declaration, auto_pooling
from pipeline.models.settings import GIVEN
from pipeline.models.site_kinds import SITE_KINDS

NO_ANSWER_TO_POOL_BEFORE = (
    "Pooling 'before' is the last token before an answer, so it needs conversations or a model's "
    "answers. For the last token of a prompt, use end."
)
POOLINGS = ("auto", "cls", "mean", "max", "last", "end", "before")


def library_versions() -> dict[str, str]:
    """Returns the versions of the libraries that can change a model's states."""
    return {name: version(name) for name in ("torch", "transformers", "tokenizers")}


@dataclass(frozen=True)
class AdapterCard:
    """A peft adapter, and the base model that it is applied to.

    Attributes:
        kind: Such as LoRA.
        base_hub_id: None for a base that lies in the model's folder.
        base_revision: The base's commit on the hub.
    """

    kind: str
    base_hub_id: str | None
    base_revision: str | None


@dataclass(frozen=True)
class ModelCard:
    """The shape, the special tokens and the origin of a model.

    Attributes:
        architecture: The config's `model_type`, or `GIVEN` for vectors computed elsewhere.
        layers: The number of blocks. With the embeddings as layer 0, there is one layer more.
        width: The length of a token's vector.
        max_tokens: The longest input, with its special tokens.
        causal: Whether a token sees only those before it.
        final_norm: Whether the last layer's states have passed through a final norm.
        prefix: The special tokens that the tokenizer puts before a sentence.
        suffix: Those that it puts after a sentence.
        bos: The id of the token that marks the beginning of a text.
        has_cls: Whether the input opens with a token that sees the whole text.
        weights_sha256: The hash of the weights, and of any adapter.
        hub_id: Set when the weights stay in the hub's cache and not in the model's folder.
        revision: The commit on the hub.
        trust_remote_code: Whether the checkpoint may run code of its own.
        random_twin_of: The trained weights' hash, in a model whose own weights are random.
        tuned_from: In a model that Layerscope fine-tuned, the name of its base in the study.
        parameters: The number of weights, without any head.
        unembedded: By id, the tokenizer's added tokens that lie past the model's embeddings.
        adapter: Where this is set, `hub_id` and `revision` are the adapter's.
        warnings: What transformers said as it loaded the model.
        declaration: What the model's files say about its pooling.
    """

    architecture: str
    layers: int
    width: int
    max_tokens: int
    causal: bool
    final_norm: bool
    prefix: list[int]
    suffix: list[int]
    bos: int | None
    has_cls: bool
    weights_sha256: str
    hub_id: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False
    random_twin_of: str | None = None
    tuned_from: str | None = None
    parameters: int = 0
    unembedded: dict[int, str] = field(default_factory=dict)
    adapter: AdapterCard | None = None
    warnings: list[str] = field(default_factory=list)
    declaration: Declaration = field(default_factory=Declaration)

    def prefix_tokens(self, bos: bool) -> list[int]:
        """Returns the special tokens that go before a sentence.

        A causal model has huge states at its first position. If the tokenizer puts nothing there
        and `bos` is set, a BOS token takes that position, so that no word does.
        """
        if self.causal and not self.prefix and bos and self.bos is not None:
            return [self.bos]
        return self.prefix

    def weight_bytes(self, precision: str) -> int:
        """Returns the size of the weights, without any head, in float32 or bfloat16."""
        return self.parameters * (4 if precision == "float32" else 2)

    def auto_pooling(
        self, template: str | None = None, targeted: bool = False, turns: str | None = None
    ) -> AutoPooling:
        """Returns what `auto` stands for. The arguments are those of `resolve_pooling`."""
        return auto_pooling(
            self.declaration,
            has_cls=self.has_cls,
            causal=self.causal,
            template=template,
            targeted=targeted,
            turns=turns,
        )

    def resolve_pooling(
        self,
        pooling: str,
        template: str | None = None,
        targeted: bool = False,
        turns: str | None = None,
        conversations: bool = False,
    ) -> str:
        """Checks that the model has this pooling, and replaces `auto` by what it stands for.

        Args:
            pooling: As the user gave it.
            template: The template that the texts are put in, if any.
            targeted: Whether the vectors are of some words, and not of whole texts.
            turns: Whose messages the user has chosen to pool, if not the last one.
            conversations: Whether the texts are conversations, as a model's answers are.
        """
        if pooling not in POOLINGS:
            raise InputError(f"Unknown pooling '{pooling}'. {suggest(str(pooling), POOLINGS)}")
        if pooling == "auto":
            return self.auto_pooling(template, targeted, turns).pooling
        if pooling == "before" and not conversations:
            raise InputError(NO_ANSWER_TO_POOL_BEFORE)
        if pooling in ("cls", "end", "before") and targeted:
            raise InputError(
                f"Pooling '{pooling}' would ignore the target words. Use auto, mean or last."
            )
        if pooling == "cls" and not self.has_cls:
            if self.causal:
                cause = "is causal, so its first position sees one token"
            else:
                cause = "has no such token"
            raise InputError(
                f"Pooling 'cls': this {self.architecture} {cause}. Use auto, mean or last."
            )
        return pooling

    def layer_names(self) -> list[str]:
        """Returns a name to show for each layer, from layer 0 on."""
        if self.architecture == GIVEN:
            return [f"given layer {layer}" for layer in range(self.layers + 1)]
        blocks = [f"block {layer}" for layer in range(1, self.layers + 1)]
        names = ["embeddings", *blocks]
        if self.final_norm:
            names[-1] += ", after the final norm"
        return names


def resolve_layers(
    last: int, sites: Sequence[str], layers: Sequence[int] | None
) -> dict[str, list[int]]:
    """Checks the layers that the user asks for, and says which of them each site has.

    Layer 0 is the embeddings, which only the residual stream has.

    Args:
        last: The number of the model's last layer.
        sites: Where in a block the states are taken.
        layers: Negative ones count from the end, and None means all.

    Returns:
        By site, the layers in the order given, none of them negative.
    """
    all_layers = range(last + 1)
    lowest = min(SITE_KINDS[site].first_layer for site in sites)
    for layer in layers or ():
        exists = -len(all_layers) <= layer < len(all_layers)
        if not exists or all_layers[layer] < lowest:
            raise InputError(
                f"layers: this model has layers {lowest} to {last} at "
                f"{' and '.join(sites)}, and not {layer}."
            )
    numbers = list(all_layers) if layers is None else [all_layers[layer] for layer in layers]

    layers_by_site = {}
    for site in sites:
        site_layers = [layer for layer in numbers if layer in SITE_KINDS[site].layers(last)]
        if not site_layers:
            raise InputError(f"layers: the site '{site}' needs a layer after the embeddings.")
        layers_by_site[site] = site_layers
    return layers_by_site
