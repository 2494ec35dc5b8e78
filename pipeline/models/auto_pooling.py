"""The rule that chooses a pooling where the user asks for `auto`.

The rule goes by the model's card and by the pooling that its files declare, which
`declarations.py` reads. The choice comes with its reason, so that the report can give it.
"""

from dataclasses import dataclass
from typing import Literal

from pipeline.errors import InputError

Reason = Literal["targets", "turns", "head", "declared", "prompt", "cls", "no cls"]

UNCHECKED_WARNING = (
    "The hub was out of reach, so it is not known whether the model declares a pooling, and "
    "`auto` took '{pooling}'. If it is a sentence-transformers model, name its `pooling`."
)


@dataclass(frozen=True)
class Declaration:
    """What a model's files say about the pooling that it was trained with.

    Attributes:
        pooling: Layerscope's name for the declared pooling.
        by_head: Whether it is the pooling of a head that Layerscope tuned.
        obstacle: Why the declaration cannot be followed. It stops only a run that asks for `auto`.
        is_checked: False if the hub could not be asked, and its cache did not know.
    """

    pooling: str | None = None
    by_head: bool = False
    obstacle: str | None = None
    is_checked: bool = True


@dataclass(frozen=True)
class AutoPooling:
    """The pooling that `auto` stands for.

    Attributes:
        pooling: Any pooling but `auto`.
        reason: Which step of the rule chose it.
        is_checked: False if the model may declare another pooling, which could not be looked up.
    """

    pooling: str
    reason: Reason
    is_checked: bool = True


def auto_pooling(
    declaration: Declaration,
    *,
    has_cls: bool,
    causal: bool,
    template: str | None = None,
    targeted: bool = False,
    turns: str | None = None,
) -> AutoPooling:
    """Chooses the pooling with which a model is usually read.

    Args:
        declaration: What the model's files say.
        has_cls: Whether its input opens with a token that sees the whole text.
        causal: Whether a token sees only those before it.
        template: The template that the texts are put in, if any.
        targeted: Whether the vectors are of some words, and not of whole texts.
        turns: Whose messages the user has chosen to pool, if not the last one.

    Raises:
        InputError: If the model declares a pooling that cannot be followed.
    """
    if targeted:
        return AutoPooling("mean", "targets")
    if turns:
        return AutoPooling("mean", "turns")

    obstacle = declaration.obstacle
    if declaration.pooling == "cls" and not has_cls:
        obstacle = "declares the pooling 'cls', but is causal or has no such token"
    if obstacle:
        raise InputError(
            f"Pooling 'auto': this model {obstacle}. Name a `pooling`, such as mean or last."
        )
    if declaration.pooling:
        return AutoPooling(declaration.pooling, "head" if declaration.by_head else "declared")

    # The choice ignores who speaks last, so that no text's vector depends on the other texts.
    if template == "chat" or (template == "raw" and causal):
        return AutoPooling("end", "prompt", declaration.is_checked)
    if has_cls:
        return AutoPooling("cls", "cls", declaration.is_checked)
    return AutoPooling("mean", "no cls", declaration.is_checked)
