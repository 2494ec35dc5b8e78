"""Checks all of params.yaml, so that a slip in a late stage's section stops the first one.

This can only refuse a run, and never alter an output. So stages load it by name, and do not list
it, or the settings that it imports, among their dependencies.
"""

import re
from collections.abc import Iterable, Iterator

from pipeline.analyses.base import PoolingUse
from pipeline.analyses.references import unknown_model
from pipeline.analyses.registry import analyses, presenters
from pipeline.analyses.study import analysis_groups, analysis_sections, with_empty_groups
from pipeline.corpora.settings import CorpusSettings
from pipeline.corpora.stored import CORPUS, corpus_folder
from pipeline.errors import InputError, suggest, warn
from pipeline.models.settings import ModelSettings, TokenizeSettings
from pipeline.report.paper.settings import PaperSettings
from pipeline.report.settings import ReportSettings
from pipeline.runtime.settings import RuntimeSettings
from pipeline.schema import Settings
from pipeline.stages.model_options import model_options
from pipeline.stages.outputs import sources_at_risk
from pipeline.store.migrations import ADDED_IN_PARAMS_2
from pipeline.store.params import Params, models_by_unit
from pipeline.store.switches import PIPELINE
from pipeline.tasks.names import PROFILE_TASKS
from pipeline.tasks.registry import BUILDERS
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.vectors.settings import EmbedSettings

GROUPS: dict[str, type[Settings]] = {
    "models": ModelSettings,
    "corpora": CorpusSettings,
    **analysis_groups(),
}
"""The top-level keys that hold named entries, with the settings of an entry."""
SECTIONS: dict[str, type[Settings]] = {
    "tasks": TaskSettings,
    "words": WordSettings,
    "tokenize": TokenizeSettings,
    "embed": EmbedSettings,
    **analysis_sections(),
    "report": ReportSettings,
    "runtime": RuntimeSettings,
}
"""The top-level keys that hold one set of settings."""
_PAPER = "report.paper"
_NAME = re.compile(r"[a-z][a-z0-9_]*")
# DVC's run cache ignores params of these names, and would restore stale outputs.
_RESERVED_NAMES = ("size", "nfiles")


def check_stage(name: str, params: Params) -> None:
    """Makes the checks with which the stage of this name starts."""
    if name == "locate":
        check_study(params)
    else:
        check_params(params, prepared=name.startswith(("tokenize", "embed", "probe")))


def check_study(params: Params) -> None:
    """Makes every check, with those that are too slow or too loud to repeat in every stage."""
    check_params(params)
    params = with_empty_groups(params)
    _refuse(_unknown_paper_kinds(params))
    _refuse(_missing_poolings(params))
    for analysis in analyses():
        for message in analysis.warnings(params):
            warn(message)


def check_params(params: Params, prepared: bool = False) -> None:
    """Checks each section and entry alone, and then how they refer to one another.

    Args:
        params: All of params.yaml.
        prepared: Whether the prepared corpora are up to date, so that their labels are known.

    Raises:
        InputError: With every problem of the first kind of check that finds any.
    """
    _refuse([*_unknown_sections(params), *_missing_keys(params), *_invalid_settings(params)])
    params = with_empty_groups(params)
    problems = list(_broken_references(params))
    for analysis in analyses():
        problems += analysis.problems(params)
    if prepared:
        problems += _unknown_tasks(params)
    _refuse(problems)
    _refuse(_unfit_prompts(params))
    _refuse(_broken_paper(params))
    _refuse(sources_at_risk(params))


def _refuse(problems: Iterable[str]) -> None:
    messages = list(problems)
    if messages:
        raise InputError("In params.yaml:\n" + "\n".join(messages))


def _unknown_sections(params: Params) -> Iterator[str]:
    known = ["version", *GROUPS, *SECTIONS]
    for key in params:
        if key not in known:
            yield f"{key}: unknown section. {suggest(str(key), known)}"


def _missing_keys(params: Params) -> Iterator[str]:
    """Finds the keys that dvc.yaml names and the params lack. DVC stops without them."""
    # A study that is not upgraded yet has no stage for a newer analysis, and needs no key for it.
    stages = PIPELINE.read_bytes() if PIPELINE.is_file() else b""
    groups = [name for name in analysis_groups() if f"${{{name}}}".encode() in stages]
    keys = ["models", "corpora", *groups, "words.models", "report.draws", "report.paper"]
    for analysis in analyses():
        keys += analysis.required_keys(params)
    for key in keys:
        section, _, name = key.rpartition(".")
        mapping = params.get(section, {}) if section else params
        if isinstance(mapping, dict) and name not in mapping:
            is_added = key in ADDED_IN_PARAMS_2 or key in groups
            advice = " `layerscope upgrade` adds it." if is_added else ""
            yield f"{key}: this key is required.{advice}"


def _invalid_settings(params: Params) -> Iterator[str]:
    """Checks each section, and each entry of each group, against its own `Settings`."""
    for key, settings in SECTIONS.items():
        yield from _parse_errors(settings, params.get(key, {}), key)
    for group, settings in GROUPS.items():
        yield from _invalid_entries(settings, params.get(group, {}), group)
    yield from _invalid_entries(PaperSettings, _paper_entries(params), _PAPER)


def _invalid_entries(settings: type[Settings], entries: object, group: str) -> Iterator[str]:
    if not isinstance(entries, dict):
        yield f"{group}: must hold named entries, or be {{}} for none."
        return
    for name, entry in entries.items():
        is_well_formed = isinstance(name, str) and _NAME.fullmatch(name)
        if not is_well_formed or name in _RESERVED_NAMES:
            yield (
                f"{group}.{name}: a name starts with a-z, goes on with a-z, 0-9 and _, "
                f"and is not {' or '.join(_RESERVED_NAMES)}."
            )
        yield from _parse_errors(settings, entry, f"{group}.{name}")


def _parse_errors(settings: type[Settings], values: object, key: str) -> list[str]:
    try:
        settings.parse(values, key)
    except InputError as error:
        return [str(error)]
    return []


def _broken_references(params: Params) -> Iterator[str]:
    """Checks that there is a model and something to report, and that `words.models` exist."""
    if not params["models"]:
        yield "models: name at least one."
    word_models = params["words"].get("models", [])
    if not isinstance(word_models, list):
        yield "words.models: write a list, such as [bert]."
        return
    for name in word_models:
        yield from unknown_model(params, "words.models", name)
    if not params["corpora"] and not any(params[group] for group in analysis_groups()):
        yield "corpora: name at least one, or there is nothing to report."


def _paper_entries(params: Params) -> Params:
    report = params.get("report")
    return report.get("paper", {}) if isinstance(report, dict) else {}


def _broken_paper(params: Params) -> Iterator[str]:
    """Checks the names in each entry for the paper. Only the results know its tasks and layers."""
    runs: list[str] = []
    for analysis in analyses():
        runs += analysis.run_names(params)
    known_by_key = {
        "models": models_by_unit(params)["sentence"],
        "corpora": list(params["corpora"]),
        "runs": runs,
    }
    for entry_name, entry in _paper_entries(params).items():
        settings = PaperSettings.parse(entry)
        for key, known in known_by_key.items():
            for name in getattr(settings, key):
                if name not in known:
                    yield f"{_PAPER}.{entry_name}.{key}: no '{name}'. {suggest(name, known)}"


def _unknown_paper_kinds(params: Params) -> Iterator[str]:
    """Checks that some analysis can draw each entry's `figure` or `table`."""
    entries = _paper_entries(params)
    if not entries:
        return
    # The presenters take a second to import, which a study without a paper is spared.
    from pipeline.report.presenter import paper_figures, paper_tables

    known_by_key = {
        "figure": list(paper_figures(presenters())),
        "table": list(paper_tables(presenters())),
    }
    for name, entry in entries.items():
        for key, known in known_by_key.items():
            kind = entry.get(key)
            if kind is not None and kind not in known:
                yield f"{_PAPER}.{name}.{key}: no {key} '{kind}'. {suggest(kind, known)}"


def _unfit_prompts(params: Params) -> Iterator[str]:
    """Finds each model whose template or pooling does not go with a corpus."""
    corpora = {name: CorpusSettings.parse(entry) for name, entry in params["corpora"].items()}
    for model, entry in params["models"].items():
        if entry.get("rows"):
            continue
        options = model_options(params, model)
        embed = EmbedSettings.parse(options["embed"] | options["prompt"], f"models.{model}")
        for name, corpus in corpora.items():
            if embed.template == "raw" and corpus.trim:
                yield (
                    f"corpora.{name}: {model} takes its texts as finished prompts, so set "
                    "`trim: false`, or they would lose their last line break."
                )
            if corpus.target_column:
                for pooling in sorted({"cls", "end", "before"}.intersection(embed.pooling)):
                    yield f"corpora.{name}: {model}'s pooling '{pooling}' would ignore the targets."


def _missing_poolings(params: Params) -> Iterator[str]:
    """Finds each use of `cls` with a model that has no such token. Others are never missing."""
    uses = list(_embedding_poolings(params))
    for analysis in analyses():
        uses += analysis.pooling_uses(params)
    uses = [use for use in uses if use.pooling == "cls"]
    # Looking at a model takes seconds, so each is looked at once, and only if it is needed.
    models = {use.model for use in uses}
    lacking = {name for name in models if _lacks_cls(ModelSettings.parse(params["models"][name]))}
    for use in uses:
        if use.model in lacking:
            yield (
                f"{use.key}.pooling: the model '{use.model}' is causal or has no token for 'cls'. "
                "Use auto, mean or last."
            )


def _embedding_poolings(params: Params) -> Iterator[PoolingUse]:
    """Lists the poolings that each model's dumps are asked for."""
    if not params["corpora"]:
        return
    for model, entry in params["models"].items():
        key = f"models.{model}" if entry.get("pooling") else "embed"
        for pooling in EmbedSettings.parse(model_options(params, model)["embed"]).pooling:
            yield PoolingUse(key, model, pooling)


def _lacks_cls(settings: ModelSettings) -> bool:
    if settings.rows:
        return False
    from pipeline.models.inspecting import has_cls
    from pipeline.models.loading import Checkpoint

    try:
        checkpoint = Checkpoint.find(settings.source, settings.revision, settings.trust_remote_code)
        return not has_cls(checkpoint)
    except InputError:
        # The model's own stages explain that, or go on with the copy that DVC holds.
        return False


def _unknown_tasks(params: Params) -> list[str]:
    """Finds the names of tasks that are neither built in nor a label of some corpus."""
    asked: list[tuple[str, str]] = []
    for analysis in analyses():
        asked += analysis.task_names(params)
    built = set(TaskSettings.parse(params.get("tasks", {})).build) - {"none"}
    asked += [("tasks.build", name) for name in sorted(built)]
    known = ["all", *BUILDERS, *PROFILE_TASKS]
    if all(name in known for _, name in asked):
        return []
    for corpus in params["corpora"]:
        if not (corpus_folder(corpus) / CORPUS.file).exists():
            # Its labels are not known yet, and a later stage checks again.
            return []
        known += CORPUS.read(corpus_folder(corpus)).labels
    return [
        f"{key}: no task '{name}'. {suggest(name, known)}"
        for key, name in asked
        if name not in known
    ]
