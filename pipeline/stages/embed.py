"""The stage that dumps one model's vectors of one corpus, for its sentences or its words.

The two differ only in where their params stand. From there on, both are rows that point at tokens.
"""

from pathlib import Path

from pipeline.errors import InputError, warn
from pipeline.models.auto_pooling import UNCHECKED_WARNING
from pipeline.models.card import ModelCard
from pipeline.models.settings import GIVEN
from pipeline.models.stored import MODEL, MODELS
from pipeline.models.token_table import TOKENS, tokens_folder
from pipeline.runtime.stage import Stage, run
from pipeline.store.params import read_model_options
from pipeline.tasks.stored import TEXTS, texts_folder
from pipeline.vectors.dumping import DumpPlan, DumpPoolings
from pipeline.vectors.given_dump import write_given_dump
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import dump_folder
from pipeline.vectors.token_dumping import TOKEN_POOLINGS, TokenDumpPlan

_OPTIONS_OF_UNIT = {"sentence": "embed", "word": "words.embed"}


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    """Writes the dump, embedding only the shards that no earlier run or dump has."""
    settings = EmbedSettings.parse(read_model_options(model, _OPTIONS_OF_UNIT[unit]), "embed")
    texts = texts_folder(corpus, unit)
    tokens = tokens_folder(model, corpus, unit)
    output = dump_folder(model, corpus, unit)
    card = MODEL.read(MODELS / model)
    if card.architecture == GIVEN:
        write_given_dump(output, MODELS / model, texts, settings)
        return

    if unit == "word":
        subword = stage.param("words.subword")
        poolings = DumpPoolings(probed=[subword], compared=subword)
    else:
        asked = DumpPoolings(settings.probed_poolings, stage.param("similarity.pooling"))
        poolings = _resolve_poolings(asked, model, card, texts, tokens)

    folders = (MODELS / model, texts, tokens)
    plan = DumpPlan(*folders, poolings, settings, stage.runtime, stage.cache)
    if not settings.dumps_tokens:
        plan.write(output, stage.hold(*plan.inputs(), plan.rows_digest), stage.name)
        return

    token_settings = settings.for_tokens(card.layers)
    token_plan = TokenDumpPlan(*folders, TOKEN_POOLINGS, token_settings, stage.runtime, stage.cache)
    hold = stage.hold(*plan.inputs(), plan.rows_digest, *token_plan.inputs())
    # The larger dump comes first, so that one that will not fit is refused before any work.
    token_plan.write(output, hold, f"{stage.name} (tokens)")
    plan.token_sites = token_plan.sites
    plan.write(output, hold, stage.name)


def _resolve_poolings(
    asked: DumpPoolings, model: str, card: ModelCard, texts: Path, tokens: Path
) -> DumpPoolings:
    """Checks that the model can pool sentences as asked, and replaces `auto` with its choice."""
    prompt = TOKENS.read(tokens)
    manifest = TEXTS.read(texts)
    reading = (prompt.template, manifest.targeted, prompt.turns)
    try:
        probed = [
            card.resolve_pooling(name, *reading, manifest.conversations) for name in asked.probed
        ]
        compared = card.resolve_pooling(asked.compared, *reading, manifest.conversations)
    except InputError as error:
        raise InputError(f"{model}: {error}") from None
    auto = None
    if "auto" in (*asked.probed, asked.compared):
        auto = card.auto_pooling(*reading)
    if auto and not auto.is_checked:
        warn(UNCHECKED_WARNING.format(pooling=auto.pooling))
    return DumpPoolings(probed, compared, auto)


if __name__ == "__main__":
    run("embed", main)
