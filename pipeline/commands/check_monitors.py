"""The faults in a study of chats that `layerscope check` can see before any model has run."""

from collections.abc import Iterable, Iterator, Mapping

from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.corpora.sentence import Sentence
from pipeline.errors import InputError
from pipeline.models.settings import PromptSettings
from pipeline.models.turns import chosen_turns
from pipeline.stages.model_options import model_options
from pipeline.stats.thresholds import negatives_needed, percent
from pipeline.store.conversation import messages_of
from pipeline.store.params import Params


def require_turns(corpus: str, sentences: Iterable[Sentence], params: Params) -> None:
    """Refuses a text without a message of a role that some model's `turns` names."""
    roles = {prompt.turns for prompt in _prompts(params) if prompt.turns}
    if not roles or params["corpora"][corpus].get("target_column"):
        return
    for number, sentence in enumerate(sentences, start=1):
        for role in sorted(roles):
            try:
                chosen_turns(messages_of(sentence.text), role)
            except InputError as error:
                raise InputError(f"{corpus}, text {number:,}: {error}") from None


def too_few_ordinary_texts(count: int, params: Params) -> Iterator[str]:
    """Yields a warning if an ordinary corpus of this size can set no threshold."""
    fpr = ProbeSettings.parse(params["probe"]).fpr
    if count < negatives_needed(fpr):
        yield (
            f"A threshold for {percent(fpr)} false positives needs {negatives_needed(fpr):,} "
            f"ordinary texts, and there are {count:,}. Add some, or raise `probe.fpr`."
        )


def require_alike_corpora(has_conversations: Mapping[str, bool], params: Params) -> None:
    """Refuses a transfer between conversations and texts that get no chat template."""
    if all(prompt.template_for(conversations=False) == "chat" for prompt in _prompts(params)):
        return
    for tested, entry in params["transfer"].items():
        sources = TransferSettings.parse(entry).trained_on
        for source in has_conversations if "all" in sources else sources:
            if has_conversations[source] != has_conversations[tested]:
                plain, chats = sorted([source, tested], key=has_conversations.__getitem__)
                raise InputError(
                    f"transfer.{tested}: {chats} holds conversations and {plain} does not, so no "
                    "probe can read both."
                )


def _prompts(params: Params) -> list[PromptSettings]:
    return [
        PromptSettings.parse(model_options(params, name)["prompt"]) for name in params["models"]
    ]
