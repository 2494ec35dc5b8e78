"""Params under `models.<name>` and `tokenize`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StrictInt, model_validator

from pipeline.schema import Settings, as_list, at_most

# The architecture of a `source` that holds vectors computed elsewhere.
GIVEN = "given vectors"
TEXT, SECOND = "{text}", "{second}"
MAX_LAYERS = 10_000
_SET_BY_LAYERSCOPE = ("messages", "add_generation_prompt", "continue_final_message")


def _template(value: str) -> str:
    if value not in ("chat", "raw", "none") and (value.count(TEXT), value.count(SECOND)) not in (
        (1, 0),
        (1, 1),
    ):
        raise ValueError(f"write chat, raw, none, or a string that holds {TEXT} once")
    if SECOND in value and value.index(SECOND) < value.index(TEXT):
        raise ValueError(f"{TEXT} must come before {SECOND}")
    return value


def _layers(value: Any) -> Any:
    """Such as 0..12, which YAML has no way to write."""
    if value == "all":
        return None
    numbers: list[Any] = []
    for item in as_list(value) if value is not None else ():
        first, dots, last = item.partition("..") if isinstance(item, str) else ("", "", "")
        if dots and not (first.isdecimal() and last.isdecimal() and int(first) <= int(last) < 9999):
            raise ValueError("a range goes upward from 0 or more, as 8..16 does")
        if dots and len(numbers) > MAX_LAYERS:
            raise ValueError(f"the limit is {MAX_LAYERS:,} items")
        numbers += range(int(first), int(last) + 1) if dots else [item]
    return None if value is None else numbers


_Listed = BeforeValidator(as_list), Field(min_length=1)
Pooling = Literal["auto", "cls", "mean", "max", "last", "end"]
Poolings = Annotated[tuple[Pooling, ...], _Listed[0], _Listed[1]]
Sites = Annotated[tuple[Literal["residual", "attention", "mlp"], ...], _Listed[0], _Listed[1]]
Layers = Annotated[
    Annotated[tuple[StrictInt, ...], _Listed[1]] | None,
    BeforeValidator(_layers),
    at_most(MAX_LAYERS),
]
Precision = Literal["float32", "bfloat16"]
Template = Annotated[str, AfterValidator(_template)]


def _template_arguments(value: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in _SET_BY_LAYERSCOPE:
        if name in value:
            raise ValueError(f"Layerscope sets `{name}` itself")
    return value


TemplateArguments = Annotated[dict[str, JsonValue], AfterValidator(_template_arguments)]


class PromptSettings(Settings):
    template: Template | None = None
    system: str | None = Field(default=None, min_length=1)
    chat_template_kwargs: TemplateArguments | None = None

    @model_validator(mode="after")
    def _only_for_chat(self) -> Self:
        for key in ("system", "chat_template_kwargs"):
            if getattr(self, key) and self.template not in (None, "chat"):
                raise ValueError(f"`{key}` goes with `template: chat`")
        return self

    def template_for(self, conversations: bool) -> str:
        """The template that takes effect, given whether any text is a conversation."""
        needs_chat = conversations or self.system or self.chat_template_kwargs
        return self.template or ("chat" if needs_chat else "none")


# All that decides a prompt, under the same names in params, manifests and a probe's origin.
PROMPT_KEYS = tuple(PromptSettings.model_fields)
# The keys of `embed` that a model may set for itself.
OVERRIDES = ("pooling", "sites", "layers", *PROMPT_KEYS, "precision")


class ModelSettings(PromptSettings):
    source: str = Field(min_length=1)
    rows: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False
    random_weights: bool = False
    # Only torch takes this seed, and its range is wider than that of the other libraries.
    seed: Annotated[int, at_most(2**64 - 1, least=-(2**63))] = 0
    series: str | None = None
    step: Annotated[int | None, at_most(2**63 - 1, least=-(2**63))] = None
    pooling: Poolings | None = None
    sites: Sites | None = None
    layers: Layers = None
    precision: Precision | None = None

    @model_validator(mode="after")
    def _series_has_a_step(self) -> Self:
        if (self.series is None) != (self.step is None):
            raise ValueError("`series` and `step` go together")
        return self

    @model_validator(mode="after")
    def _vectors_have_rows(self) -> Self:
        if self.source.lower().endswith(".npy") != bool(self.rows):
            raise ValueError("a .npy `source` goes with `rows`, the file of texts that it is of")
        for key in ("revision", "random_weights", *OVERRIDES) if self.rows else ():
            if getattr(self, key):
                raise ValueError(f"`{key}` is for models, not vectors")
        return self


class TokenizeSettings(Settings):
    bos: bool = True
    too_long: Literal["refuse", "drop", "window"] = "refuse"
