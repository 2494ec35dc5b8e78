"""Params under `patch.<name>`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, model_validator

from pipeline.corpora.settings import Column, ReadOptions
from pipeline.models.settings import MAX_LAYERS, Sites
from pipeline.models.site_kinds import HEADS, RESIDUAL
from pipeline.schema import SEED_RANGE, Names, Settings, as_list, at_most

DENOISING = "denoising"
"""The corrupt prompt runs with a state from the clean one."""
NOISING = "noising"
"""The clean prompt runs with a state from the corrupt one."""
LAST = "last"
"""As a place of interchange, the last token of the prompt."""
READING_KEYS = (
    "format encoding delimiter quoting sheet header trim document_column good_column bad_column "
    "pair_lines paradigms max_pairs"
).split()
"""The keys of a corpus that apply to a table of pairs."""

_ONE_OR_LIST = BeforeValidator(as_list)
_Layers = Annotated[tuple[StrictInt, ...], _ONE_OR_LIST, at_most(MAX_LAYERS)]


def _true_as_defaults(value: Any) -> Any:
    """Lets `interchange: true` stand for the defaults, and `false` for none."""
    if isinstance(value, bool):
        return {} if value else None
    return value


class InterchangeSettings(Settings):
    """Where directions of the residual stream are swapped.

    Attributes:
        at: Regions, whose last token is taken, or positions, or `last`.
        layers: By default, all.
        control_words: The unrelated answers that the control of DAS is to learn.
    """

    at: Annotated[tuple[Column, ...], _ONE_OR_LIST, Field(min_length=1), at_most(20)] = (LAST,)
    layers: _Layers = ()
    control_words: Annotated[tuple[str, ...], Field(min_length=2, max_length=2)] = ("dog", "give")


class PatchOptions(ReadOptions):
    """The keys that results record. The path is left out, as it may be that of one machine.

    Attributes:
        class_column: The class of each clean prompt, for interchange. The corrupt prompt has the
            other of the two.
        minimal_pairs: For a good and a bad sentence in each row, what differs between them.
        add_space: Whether an answer that would run into its prompt's last word gets a space.
        layers: By default, all that have the site.
        top: How many components are chosen, and patched together.
        controls: How many random sets of components stand beside them.
        seed: It decides the halves of the pairs, and all that is random.
        tasks: The probes whose curves the report draws beside the maps.
    """

    model: str
    clean_column: Column = "clean"
    corrupt_column: Column = "corrupt"
    right_column: Column = "right"
    wrong_column: Column = "wrong"
    class_column: Column | None = None
    minimal_pairs: Literal["context", "answer"] | None = None
    add_space: bool = True
    sites: Sites = (RESIDUAL, HEADS)
    layers: _Layers = ()
    directions: Annotated[
        tuple[Literal["denoising", "noising"], ...], _ONE_OR_LIST, Field(min_length=1)
    ] = ("denoising", "noising")
    top: Annotated[int, at_most(100)] = Field(default=5, ge=1)
    controls: Annotated[int, at_most(1000)] = Field(default=20, ge=5)
    seed: Annotated[int, SEED_RANGE] = 0
    interchange: Annotated[InterchangeSettings | None, BeforeValidator(_true_as_defaults)] = None
    tasks: Names = ()

    @model_validator(mode="after")
    def _refuse_keys_without_effect(self) -> Self:
        for key, field in ReadOptions.model_fields.items():
            if key not in READING_KEYS and getattr(self, key) != field.default:
                raise ValueError(
                    f"`{key}` is for a corpus. Name the columns with `clean_column`, "
                    "`corrupt_column`, `right_column` and `wrong_column`"
                )
        if self.interchange and self.minimal_pairs == "context":
            raise ValueError("`interchange` needs two answers, and these minimal pairs have one")
        return self


class PatchSettings(PatchOptions):
    """All keys of one entry. `source` is the table of pairs."""

    source: str
