"""The params of a study in which models answer the user's prompts, for `init --prompts`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from pipeline.analyses.generation.grading.graders import Grading
from pipeline.analyses.generation.settings import Grader
from pipeline.analyses.generation.stored import NO, answer_corpus_folder
from pipeline.corpora.prompt_files import read_prompts
from pipeline.corpora.settings import PromptOptions
from pipeline.corpora.sources import notes_to_warn_of
from pipeline.errors import warn
from pipeline.studies.own import OwnStudy, free_name, model_entry
from pipeline.studies.project import study_params


def answering_study(
    file: Path,
    models: Sequence[str],
    options: Mapping[str, Any],
    accepted: str | None,
    home: Path,
    embed: Mapping[str, Any],
) -> OwnStudy:
    """Plans a study of each model's answers. With accepted answers, it probes which are right.

    Args:
        file: The prompts.
        models: Hub ids or folders.
        options: How to read the file, as keys of a corpus.
        accepted: The column of the right answers, if there is one.
        home: The study's folder for the file's copy, which decides whether that is shared.
        embed: The keys of `embed` that the user has chosen, which the caller sets.
    """
    prompts, info = read_prompts(file, PromptOptions.parse(options))
    for guess in notes_to_warn_of(info):
        warn(guess)
    if accepted:
        texts = [prompt.text for prompt in prompts]
        Grading(Grader(accepted=accepted), "grade.correct", texts, [p.cells for p in prompts])

    copy = home / file.resolve().name
    params = study_params("sample")
    params.update(models={}, corpora={}, generate={})
    for model in models:
        name = free_name(model, params["models"])
        params["models"][name] = model_entry(model, embed.get("precision"))
        entry = {"model": name, "source": copy.as_posix(), **options, "max_new_tokens": 64}
        if embed.get("template", "chat") == "chat" and _has_chat_template(model):
            params["models"][name]["template"] = "chat"
        else:
            # A model that only continues text would go on to a question of its own.
            entry["stop"] = DoubleQuotedScalarString("\n")
        answers = "main" if len(models) == 1 else name
        params["generate"][answers] = entry
        if accepted or info.labels:
            params["corpora"][answers] = {"source": answer_corpus_folder(answers).as_posix()}
    if accepted:
        for corpus in params["corpora"].values():
            # A monitor is to catch the wrong answers.
            corpus["positive"] = DoubleQuotedScalarString(NO)
        params["grade"] = {"correct": {"accepted": accepted}}
        params["probe"]["metric"] = "auroc"
    params["embed"]["pooling"] = ["before", "mean"]
    params["similarity"]["measures"] = []
    params["words"]["structural"] = False
    return OwnStudy(params, {copy: file})


def _has_chat_template(model: str) -> bool:
    # Imported here, since transformers takes seconds to import.
    from pipeline.models.loading import Checkpoint

    return bool(Checkpoint.find(model, None, False).tokenizer.chat_template)
