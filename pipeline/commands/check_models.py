"""The faults that a model's config and tokenizer show, for `init` and `check`.

No weights are read. A model that is out of reach is passed over, since its own stages explain that.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from pipeline.analyses.patching.settings import PatchSettings
from pipeline.analyses.steering.settings import SteerSettings
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError, layer_ranges
from pipeline.models.card import NO_ANSWER_TO_POOL_BEFORE, resolve_layers
from pipeline.models.prompts import check_template_fits
from pipeline.models.settings import ModelSettings
from pipeline.models.site_kinds import RESIDUAL
from pipeline.stages.model_options import model_options
from pipeline.store.conversation import is_conversation
from pipeline.store.params import Params
from pipeline.vectors.settings import EmbedSettings

if TYPE_CHECKING:
    from pipeline.models.loading import Checkpoint

_TEXTS_LOOKED_AT = 1000


class TextKind(NamedTuple):
    """What a template and a pooling must suit."""

    conversations: bool
    paired: bool

    @classmethod
    def of(cls, sentences: Iterable[Sentence]) -> "TextKind":
        """Describes a corpus by its first texts."""
        sample = list(islice(sentences, _TEXTS_LOOKED_AT))
        conversations = any(is_conversation(sentence.text) for sentence in sample)
        return cls(conversations, paired=any(sentence.second is not None for sentence in sample))


class _Model:
    """A model whose files are opened only if a check needs them, since that takes seconds."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings

    @cached_property
    def _checkpoint(self) -> "Checkpoint":
        from pipeline.models.loading import Checkpoint

        settings = self._settings
        return Checkpoint.find(settings.source, settings.revision, settings.trust_remote_code)

    @cached_property
    def blocks(self) -> int | None:
        """The number of its last layer, if its config gives that."""
        from pipeline.models.config_facts import text_config

        with suppress(InputError):
            return getattr(text_config(self._checkpoint.config()), "num_hidden_layers", None)
        return None

    @cached_property
    def may_chat(self) -> bool:
        """False if it is known to have no chat template."""
        with suppress(InputError):
            return bool(self._checkpoint.tokenizer.chat_template)
        return True


def require_fitting_models(params: Params, corpora: Sequence[TextKind]) -> None:
    """Refuses a template, a pooling or a layer that a model could not take.

    Args:
        params: They are valid, and have every group.
        corpora: The kinds of text that the models are to embed, as far as those are known.
    """
    for name, entry in params["models"].items():
        settings = ModelSettings.parse(entry)
        if settings.rows:
            continue
        model = _Model(settings)
        options = model_options(params, name)
        embed = EmbedSettings.parse(options["embed"] | options["prompt"])
        with _errors_under(name):
            _require_template(model, embed, corpora)
            if params["corpora"] and embed.layers and model.blocks:
                resolve_layers(model.blocks, embed.sites, embed.layers)
        for entry_name, patch in params["patch"].items():
            if patch["model"] == name:
                with _errors_under(f"patch.{entry_name}"):
                    _require_patched_layers(model, PatchSettings.parse(patch))
        for entry_name, steer in params["steer"].items():
            if steer["model"] == name:
                with _errors_under(f"steer.{entry_name}"):
                    _require_steered_layers(model, embed, SteerSettings.parse(steer))


@contextmanager
def _errors_under(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _require_template(model: _Model, embed: EmbedSettings, corpora: Sequence[TextKind]) -> None:
    if embed.template_for(conversations=False) == "chat":
        check_template_fits("chat", model.may_chat, paired=False, conversations=False)
    for texts in corpora:
        template = embed.template_for(texts.conversations)
        may_chat = template != "chat" or model.may_chat
        check_template_fits(template, may_chat, texts.paired, texts.conversations)
        if "before" in embed.pooling and not texts.conversations:
            raise InputError(NO_ANSWER_TO_POOL_BEFORE)


def _require_patched_layers(model: _Model, settings: PatchSettings) -> None:
    if settings.layers and model.blocks:
        resolve_layers(model.blocks, settings.sites, settings.layers)
    if settings.interchange and settings.interchange.layers and model.blocks:
        resolve_layers(model.blocks, [RESIDUAL], settings.interchange.layers)


def _require_steered_layers(model: _Model, embed: EmbedSettings, settings: SteerSettings) -> None:
    """Refuses a layer that the model lacks, or at which no direction can be fitted."""
    if RESIDUAL not in embed.sites:
        raise InputError("Steering adds to the residual stream. Add `residual` to `embed.sites`.")
    if not settings.layers or not model.blocks:
        return
    embedded = resolve_layers(model.blocks, [RESIDUAL], embed.layers)[RESIDUAL]
    for together in settings.layers:
        for layer in resolve_layers(model.blocks, [RESIDUAL], together)[RESIDUAL]:
            if layer not in embedded:
                raise InputError(
                    f"layers: there are directions at {layer_ranges(sorted(set(embedded)))}, and "
                    f"not at {layer}. See `embed.layers`."
                )
