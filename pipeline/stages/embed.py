"""Dumps the vectors of one model and corpus."""

from pipeline.errors import InputError, warn
from pipeline.models.auto_pooling import UNCHECKED
from pipeline.models.settings import GIVEN
from pipeline.models.stored import MODEL, MODELS
from pipeline.models.token_table import TOKENS, tokens_folder
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.stage import Stage, run
from pipeline.store.params import read_model_options
from pipeline.tasks.stored import TEXTS, texts_folder
from pipeline.vectors.dumping import DumpPlan
from pipeline.vectors.given_dump import write_given_dump
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import dump_folder


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    settings = EmbedSettings.parse(
        read_model_options(model, "words.embed" if unit == "word" else "embed"), "embed"
    )
    texts, tokens = texts_folder(corpus, unit), tokens_folder(model, corpus, unit)
    card = MODEL.read(MODELS / model)
    if card.architecture == GIVEN:
        write_given_dump(dump_folder(model, corpus, unit), MODELS / model, texts, settings)
        return
    auto = None
    if unit == "word":
        compared = stage.param("words.subword")
        probed = [compared]
    else:
        template, targeted = TOKENS.read(tokens).template, TEXTS.read(texts).targeted
        asked = [*settings.pooling, stage.param("similarity.pooling")]
        try:
            *probed, compared = [card.resolve_pooling(name, template, targeted) for name in asked]
        except InputError as error:
            raise InputError(f"{model}: {error}") from None
        if "auto" in asked:
            auto = card.auto_pooling(template, targeted)
    if auto and not auto.is_checked:
        warn(UNCHECKED.format(pooling=auto.pooling))
    plan = DumpPlan(MODELS / model, texts, tokens, probed, compared, settings, stage.cache)
    scratch = stage.scratch(*plan.inputs())
    plan.require_space(scratch)
    jobs = plan.jobs(stage.runtime)
    shards = run_jobs(jobs, scratch, stage.runtime, stage.name, plan.model_bytes)
    plan.write(dump_folder(model, corpus, unit), shards, auto)


if __name__ == "__main__":
    run("embed", main)
