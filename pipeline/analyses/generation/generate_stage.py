"""The stage in which a model answers a file of prompts."""

import json
from pathlib import Path

import pandas as pd

from pipeline.analyses.generation.compute.jobs import ModelJobs
from pipeline.analyses.generation.settings import GenerateSettings
from pipeline.analyses.generation.stored import (
    ANSWER_RESULTS,
    AnswersManifest,
    StoredAnswer,
    answers_folder,
)
from pipeline.corpora.prompt_files import Prompt, read_prompts
from pipeline.corpora.sources import notes_to_warn_of
from pipeline.corpora.stored import GeneratedManifest
from pipeline.errors import warn
from pipeline.models.card import library_versions
from pipeline.models.writing import Answer, Request
from pipeline.runtime.stage import Stage, run
from pipeline.stats.splitting.grouping import group_rows
from pipeline.store.conversation import is_conversation
from pipeline.store.fingerprint import digest
from pipeline.store.results import write_results


def main(stage: Stage, name: str) -> None:
    """Computes and stores the answers of the entry `generate.<name>`."""
    settings = stage.settings(GenerateSettings, f"generate.{name}")
    model = ModelJobs(stage, settings.model)
    prompts, corpus = read_prompts(stage.watch(Path(settings.source)), settings)
    texts = [prompt.text for prompt in prompts]
    asked = model.prompting.requests(texts, settings)
    warnings = [*notes_to_warn_of(corpus), *asked.warnings]
    for message in warnings:
        warn(message)

    (answers,) = model.answers(asked.requests, settings)
    groups = group_rows(texts, [prompt.document for prompt in prompts]).names
    rows = []
    for index, (request, answer) in enumerate(zip(asked.requests, answers, strict=True)):
        number = index // settings.samples
        rows.append(_stored_answer(prompts[number], groups[number], request, answer))
    cut_off = sum(answer.cut_off for answer in answers)
    print(f"{len(rows):,} answers, of which {cut_off:,} were cut off at `max_new_tokens`.")

    generated = GeneratedManifest(
        weights_sha256=model.card.weights_sha256,
        prompt=asked.prompt_settings,
        conversations=any(map(is_conversation, texts)),
    )
    manifest = AnswersManifest(
        settings=settings,
        model=model.card,
        generated=generated,
        corpus=corpus,
        libraries=library_versions(),
        warnings=warnings,
    )
    table = pd.DataFrame(rows).astype({"end_id": "Int64", "end_logprob": float})
    write_results(answers_folder(name), ANSWER_RESULTS, manifest, {"answers": table})


def _stored_answer(prompt: Prompt, group: str, request: Request, answer: Answer) -> StoredAnswer:
    return StoredAnswer(
        # The letter keeps a spreadsheet from reading it as a number.
        id=f"a{digest(prompt.text, answer.text)}",
        prompt=prompt.text,
        prompt_ids=request.prompt,
        cells=json.dumps(prompt.cells, default=str),
        labels=json.dumps(prompt.labels),
        group=digest(group),
        split=prompt.split,
        sample=request.sample,
        **answer._asdict(),
    )


if __name__ == "__main__":
    run("generate", main)
