"""The params under `models.<name>` and `tokenize`, and the types of the keys that `embed` shares.

A model may set some keys of `embed` for itself, so their types are defined here, for both.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PositiveInt,
    StrictInt,
    model_validator,
)

from pipeline.models.site_kinds import SITE_KINDS
from pipeline.schema import SEED_RANGE, Settings, as_list, at_most

# The architecture of a `source` that holds vectors computed elsewhere.
GIVEN = "given vectors"
# The placeholders of a template: for the text, and for the second text of a pair.
TEXT = "{text}"
SECOND = "{second}"
MAX_LAYERS = 10_000
_NAMED_TEMPLATES = ("chat", "raw", "none")
# The arguments of a chat template that users may not set.
_SET_BY_LAYERSCOPE = ("messages", "add_generation_prompt", "continue_final_message")


def _check_template(template: str) -> str:
    """Accepts a named template, or a string with its placeholders in order."""
    has_placeholders = template.count(TEXT) == 1 and template.count(SECOND) <= 1
    if template not in _NAMED_TEMPLATES and not has_placeholders:
        raise ValueError(f"write chat, raw, none, or a string that holds {TEXT} once")
    if SECOND in template and template.index(SECOND) < template.index(TEXT):
        raise ValueError(f"{TEXT} must come before {SECOND}")
    return template


def _check_template_arguments(arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Refuses the arguments of a chat template that Layerscope sets itself."""
    for name in _SET_BY_LAYERSCOPE:
        if name in arguments:
            raise ValueError(f"Layerscope sets `{name}` itself")
    return arguments


def _last_as_unset(turns: str | None) -> str | None:
    """Gives the default one spelling, so that vectors of both are of one kind."""
    return None if turns == "last" else turns


def _expand_layers(value: Any) -> list[Any] | None:
    """Expands ranges such as `0..12`, which YAML has no way to write. None means all layers."""
    if value is None or value == "all":
        return None
    layers: list[Any] = []
    for item in as_list(value):
        if isinstance(item, str) and ".." in item:
            layer_range = _parse_layer_range(item)
            if len(layers) > MAX_LAYERS:
                raise ValueError(f"the limit is {MAX_LAYERS:,} items")
            layers.extend(layer_range)
        else:
            layers.append(item)
    return layers


def _parse_layer_range(text: str) -> range:
    """Reads a range such as `8..16`, which includes both of its ends."""
    first, _, last = text.partition("..")
    if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last) < 9999):
        raise ValueError("a range goes upward from 0 or more, as 8..16 does")
    return range(int(first), int(last) + 1)


_ONE_OR_LIST = BeforeValidator(as_list)
_NOT_EMPTY = Field(min_length=1)

Pooling = Literal["auto", "cls", "mean", "max", "last", "end", "before"]
Poolings = Annotated[tuple[Pooling, ...], _ONE_OR_LIST, _NOT_EMPTY]
if TYPE_CHECKING:
    # A type checker cannot read a Literal that is built from a table.
    SiteName = str
else:
    SiteName = Literal[tuple(SITE_KINDS)]
Sites = Annotated[tuple[SiteName, ...], _ONE_OR_LIST, _NOT_EMPTY]
Layers = Annotated[
    Annotated[tuple[StrictInt, ...], _NOT_EMPTY] | None,
    BeforeValidator(_expand_layers),
    at_most(MAX_LAYERS),
]
TokenLayers = Literal["auto"] | Layers
Precision = Literal["float32", "bfloat16"]
Template = Annotated[str, AfterValidator(_check_template)]
TemplateArguments = Annotated[dict[str, JsonValue], AfterValidator(_check_template_arguments)]
Turns = Annotated[Literal["last", "assistant", "user"] | None, AfterValidator(_last_as_unset)]
# The keys that only a chat template reads.
CHAT_KEYS = ("system", "chat_template_kwargs", "turns")


class PromptSettings(Settings):
    """How a text becomes the prompt that the model reads.

    Attributes:
        template: `chat` for the model's chat template, `raw` for texts that are finished prompts,
            `none`, or a string with placeholders. If it is unset, `template_for` chooses.
        system: The system prompt of conversations that have none.
        chat_template_kwargs: Arguments of the chat template, such as `enable_thinking`.
        turns: Whose messages are pooled, or None for the last message alone.
    """

    template: Template | None = None
    system: str | None = Field(default=None, min_length=1)
    chat_template_kwargs: TemplateArguments | None = None
    turns: Turns = None

    @model_validator(mode="after")
    def _check_chat_keys(self) -> Self:
        """Refuses keys that only a chat template would read, beside another template."""
        for key in CHAT_KEYS:
            if getattr(self, key) and self.template not in (None, "chat"):
                raise ValueError(f"`{key}` goes with `template: chat`")
        return self

    def template_for(self, conversations: bool) -> str:
        """Returns the template that takes effect, given whether any text is a conversation."""
        if self.template:
            return self.template
        needs_chat = conversations or any(getattr(self, key) for key in CHAT_KEYS)
        return "chat" if needs_chat else "none"


# All that decides a prompt, under the same names in params, manifests and a probe's origin.
PROMPT_KEYS = tuple(PromptSettings.model_fields)
# The keys of `embed` that a model may set for itself.
OVERRIDES = ("pooling", "sites", "layers", "token_layers", *PROMPT_KEYS, "precision")


class ModelSettings(PromptSettings):
    """One entry under `models`. Its keys in `OVERRIDES` replace those of `embed`.

    Attributes:
        source: A folder, a hub id, or a .npy file of vectors computed elsewhere.
        rows: For such vectors, the file of the texts that they stand for.
        revision: A branch, tag or commit on the hub.
        trust_remote_code: Whether the checkpoint may run code of its own.
        keep_copy: Whether the study holds a copy of a local checkpoint. None decides by its size.
        random_weights: Whether to run an untrained model of the same architecture instead.
        seed: Draws those random weights.
        series: The training run that this model is a checkpoint of.
        step: Its training step in that run.
    """

    source: str = Field(min_length=1)
    rows: str | None = None
    revision: str | None = None
    trust_remote_code: bool = False
    keep_copy: bool | None = None
    random_weights: bool = False
    # Only torch takes this seed, and its range is wider than that of the other libraries.
    seed: Annotated[int, at_most(2**64 - 1, least=-(2**63))] = 0
    series: str | None = None
    step: Annotated[int | None, at_most(2**63 - 1, least=-(2**63))] = None
    pooling: Poolings | None = None
    sites: Sites | None = None
    layers: Layers = None
    token_layers: TokenLayers = None
    precision: Precision | None = None

    @model_validator(mode="after")
    def _check_series_has_a_step(self) -> Self:
        if (self.series is None) != (self.step is None):
            raise ValueError("`series` and `step` go together")
        return self

    @model_validator(mode="after")
    def _check_given_vectors(self) -> Self:
        """Requires `rows` beside given vectors, and refuses the keys that only a model has."""
        is_array = self.source.lower().endswith(".npy")
        if is_array != bool(self.rows):
            raise ValueError("a .npy `source` goes with `rows`, the file of texts that it is of")
        if is_array:
            for key in ("revision", "random_weights", *OVERRIDES):
                if getattr(self, key):
                    raise ValueError(f"`{key}` is for models, not vectors")
        return self


class TokenizeSettings(Settings):
    """The params under `tokenize`.

    Attributes:
        bos: Whether a causal model's text starts with a BOS token where its tokenizer adds none.
        too_long: What happens to a text with more tokens than the model takes.
    """

    bos: bool = True
    too_long: Literal["refuse", "drop", "window"] = "refuse"


class Decoding(Settings):
    """How a model chooses the tokens of an answer, and where the answer ends.

    Attributes:
        max_new_tokens: An answer that has not ended after so many tokens is cut off.
        temperature: 0 takes the likeliest token, and any other value samples.
        top_p: Sampling keeps to the likeliest tokens that together have this probability.
        samples: How many answers each prompt gets.
        seed: With a prompt and the number of a sample, it decides that sample.
        stop: An answer ends before the first of these strings, as well as at the model's own end.
    """

    max_new_tokens: Annotated[PositiveInt, at_most(1_000_000)] = 64
    temperature: float = Field(default=0, ge=0)
    top_p: float = Field(default=1, gt=0, le=1)
    samples: Annotated[PositiveInt, at_most(1000)] = 1
    seed: Annotated[int, SEED_RANGE] = 0
    stop: Annotated[tuple[Annotated[str, _NOT_EMPTY], ...], _ONE_OR_LIST, at_most(100)] = ()

    @model_validator(mode="after")
    def _check_sampling(self) -> Self:
        """Refuses the keys that only sampling reads, where answers are greedy."""
        if not self.temperature and (self.samples > 1 or self.top_p < 1):
            raise ValueError("`samples` and `top_p` need a `temperature` above 0, such as 1")
        return self

    def decoding(self) -> "Decoding":
        """Returns these keys alone, from settings that have more."""
        return Decoding(**self.model_dump(include=set(Decoding.model_fields)))
