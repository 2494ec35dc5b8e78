"""Checks all of params.yaml, so that a slip in a late stage's section stops the first one.

It can only refuse a run, never alter an output. So stages load it by name, and do not list
it, or the settings that it imports, among their dependencies.
"""

import re
from collections.abc import Iterator

from pipeline.analyses.finetuning.settings import FinetuneSettings, seed_warnings
from pipeline.analyses.probing.registry import KINDS
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.analyses.surprisal.settings import SurprisalSettings
from pipeline.analyses.transfer.settings import TransferSettings
from pipeline.analyses.usage.settings import ConceptSettings, InterventionSettings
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
from pipeline.store.params import Params, lineage, look_up
from pipeline.tasks.names import PROFILE_TASKS
from pipeline.tasks.registry import BUILDERS
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.vectors.settings import EmbedSettings

GROUPS: dict[str, type[Settings]] = {
    "models": ModelSettings,
    "corpora": CorpusSettings,
    "finetune": FinetuneSettings,
    "surprisal": SurprisalSettings,
    "transfer": TransferSettings,
    "concepts": ConceptSettings,
    "interventions": InterventionSettings,
}
SECTIONS: dict[str, type[Settings]] = {
    "tasks": TaskSettings,
    "words": WordSettings,
    "tokenize": TokenizeSettings,
    "embed": EmbedSettings,
    "probe": ProbeSettings,
    "similarity": SimilaritySettings,
    "report": ReportSettings,
    "runtime": RuntimeSettings,
}
_PAPER = "report.paper"
_NAME = re.compile(r"[a-z][a-z0-9_]*")
# DVC's run cache ignores params of these names, and would restore stale outputs.
_RESERVED = ("size", "nfiles")


def check_stage(name: str, params: Params) -> None:
    if name == "locate":
        check_study(params)
    else:
        check_params(params, prepared=name.startswith(("tasks", "tokenize", "embed", "probe")))


def check_study(params: Params) -> None:
    """With what is too slow or too loud to repeat in every stage."""
    check_params(params)
    _refuse(_missing_poolings(params))
    for name, entry in params["finetune"].items():
        for message in seed_warnings(entry.get("seeds")):
            warn(f"finetune.{name}: {message}")


def check_params(params: Params, prepared: bool = False) -> None:
    """`prepared` says that the prepared corpora are up to date."""
    known = ["version", *GROUPS, *SECTIONS]
    problems = [
        f"{key}: unknown section. {suggest(str(key), known)}" for key in params if key not in known
    ]
    problems += _missing_keys(params)
    entries = [(kind, params.get(key, {}), key) for key, kind in SECTIONS.items()]
    groups = {name: params.get(name, {}) for name in GROUPS}
    for group, members in (groups | {_PAPER: _paper(params)}).items():
        if not isinstance(members, dict):
            problems.append(f"{group}: must hold named entries, or be {{}} for none.")
            continue
        for name, values in members.items():
            if not (isinstance(name, str) and _NAME.fullmatch(name)) or name in _RESERVED:
                problems.append(
                    f"{group}.{name}: a name starts with a-z, goes on with a-z, 0-9 and _, "
                    f"and is not {' or '.join(_RESERVED)}."
                )
            entries.append((GROUPS.get(group, PaperSettings), values, f"{group}.{name}"))
    for kind, values, key in entries:
        try:
            kind.parse(values, key)
        except InputError as error:
            problems.append(str(error))
    _refuse(problems)
    _refuse(_broken_references(params) + (_unknown_tasks(params) if prepared else []))
    _refuse([*_broken_transfers(params), *_broken_concepts(params), *_unfit_prompts(params)])
    _refuse(list(_broken_paper(params)))
    _refuse(list(sources_at_risk(params)))


def _refuse(problems: list[str]) -> None:
    if problems:
        raise InputError("In params.yaml:\n" + "\n".join(problems))


def _missing_keys(params: Params) -> Iterator[str]:
    """dvc.yaml names these, and DVC stops without them."""
    keys = [*GROUPS, "words.models", "report.draws", "report.paper"]
    if look_up(params, "words.models"):
        keys += ["words.kinds", "probe.metric", "probe.beyond_layer", "probe.keep"]
    for key in keys:
        section, _, name = key.rpartition(".")
        home = params.get(section, {}) if section else params
        if isinstance(home, dict) and name not in home:
            advice = " `layerscope upgrade` adds it." if key in ADDED_IN_PARAMS_2 else ""
            yield f"{key}: this key is required.{advice}"


def _broken_references(params: Params) -> list[str]:
    models = [*params["models"], *params["finetune"]]
    problems = [] if params["models"] else ["models: name at least one."]
    problems += [
        f"finetune.{name}: a model has that name."
        for name in params["finetune"]
        if name in params["models"]
    ]
    word_models = params["words"].get("models", [])
    if not isinstance(word_models, list):
        return ["words.models: write a list, such as [bert]."]
    uses = [("words.models", name) for name in word_models]
    uses += [(f"finetune.{name}.base", entry["base"]) for name, entry in params["finetune"].items()]
    uses += [
        (f"surprisal.{name}.model", entry["model"]) for name, entry in params["surprisal"].items()
    ]
    problems += [
        f"{key}: no model '{name}'. {suggest(name, models)}"
        for key, name in uses
        if name not in models
    ]
    problems += [
        f"{key}: '{name}' is given vectors, and this needs a model to run."
        for key, name in uses
        if key != "words.models" and params["models"].get(name, {}).get("rows")
    ]
    problems += [
        f"words.kinds: no probe '{name}'. {suggest(name, KINDS)}"
        for name in WordSettings.parse(params["words"]).kinds
        if name not in KINDS
    ]
    for name in params["finetune"]:
        if name in (bases := lineage(params["finetune"], name))[1:]:
            problems.append(
                f"finetune.{name}.base: the bases form a cycle, {' → '.join(bases)}. "
                "One of them must be a name under `models`."
            )
    problems += [
        f"{group}.{name}.{key}: it is for probes, under `corpora`."
        for group in ("finetune", "surprisal", "interventions")
        for name, entry in params[group].items()
        for key in ("target_column", "second_text_column", "test_only")
        if entry.get(key) not in (None, False, []) or type(entry.get(key)) is int
    ]
    if not params["corpora"] and not params["finetune"] and not params["surprisal"]:
        problems.append("corpora: name at least one, or there is nothing to report.")
    return problems


def _broken_transfers(params: Params) -> Iterator[str]:
    corpora, transfers = params["corpora"], params["transfer"]
    untrained = [name for name, entry in corpora.items() if CorpusSettings.parse(entry).test_only]
    for name in untrained:
        if name not in transfers:
            yield f"corpora.{name} is test_only, so it needs an entry under `transfer`."
    if transfers and ProbeSettings.parse(params.get("probe", {})).keep == "none":
        yield "transfer: it tests kept probes, and `probe.keep` is none."
    for name, entry in transfers.items():
        if name not in corpora:
            yield f"transfer.{name}: no corpus of that name. {suggest(name, corpora)}"
        for source in TransferSettings.parse(entry).trained_on:
            key = f"transfer.{name}.trained_on"
            if source not in (*corpora, "all"):
                yield f"{key}: no corpus '{source}'. {suggest(source, corpora)}"
            elif source == name or source in untrained:
                yield f"{key}: name a corpus other than '{name}' that is not test_only."


def _broken_concepts(params: Params) -> Iterator[str]:
    concepts, models = params["concepts"], {**params["models"], **params["finetune"]}
    for name, entry in concepts.items():
        for key, known in (("model", models), ("corpus", params["corpora"])):
            if (own := entry[key]) not in known:
                yield f"concepts.{name}.{key}: no {key} '{own}'. {suggest(own, known)}"
    for name, entry in params["interventions"].items():
        key, concept = f"interventions.{name}.concept", entry["concept"]
        if concept not in concepts:
            yield f"{key}: no concept '{concept}'. {suggest(concept, concepts)}"
        elif {"base", "rows", "random_weights"} & {
            own for own, value in models.get(concepts[concept]["model"], {}).items() if value
        }:
            yield (
                f"{key}: '{concepts[concept]['model']}' is tuned, random or given vectors, and "
                "predicts no words. Its concepts can be erased only from its dump."
            )


def _paper(params: Params) -> Params:
    report = params.get("report")
    return report.get("paper", {}) if isinstance(report, dict) else {}


def _broken_paper(params: Params) -> Iterator[str]:
    """Tasks and layers are known only from the results."""
    known = {
        "models": [*params["models"], *params["finetune"]],
        "corpora": [*params["corpora"]],
        "runs": [*params["surprisal"], *params["interventions"]],
    }
    for name, entry in _paper(params).items():
        for key, names in known.items():
            for own in getattr(PaperSettings.parse(entry), key):
                if own not in names:
                    yield f"{_PAPER}.{name}.{key}: no '{own}'. {suggest(own, names)}"


def _unfit_prompts(params: Params) -> Iterator[str]:
    corpora = {name: CorpusSettings.parse(entry) for name, entry in params["corpora"].items()}
    for model in (name for name, entry in params["models"].items() if not entry.get("rows")):
        own = model_options(params, model)
        embed = EmbedSettings.parse(own["embed"] | own["prompt"], f"models.{model}")
        for name, corpus in corpora.items():
            if embed.template == "raw" and corpus.trim:
                yield (
                    f"corpora.{name}: {model} takes its texts as finished prompts, so set "
                    "`trim: false`, or they would lose their last line break."
                )
            if corpus.target_column:
                for pooling in sorted({"cls", "end"} & {*embed.pooling}):
                    yield f"corpora.{name}: {model}'s pooling '{pooling}' would ignore the targets."


def _missing_poolings(params: Params) -> list[str]:
    """Only `cls` can be missing, so no model is looked at unless it is asked for by name."""
    uses = []
    if params["corpora"]:
        for model, entry in params["models"].items():
            if "cls" in EmbedSettings.parse(model_options(params, model)["embed"]).pooling:
                uses.append((f"models.{model}" if entry.get("pooling") else "embed", model))
        if SimilaritySettings.parse(params.get("similarity", {})).pooling == "cls":
            uses += [("similarity", model) for model in params["models"]]
    for name, entry in params["finetune"].items():
        if entry.get("pooling") == "cls":
            uses.append((f"finetune.{name}", lineage(params["finetune"], name)[-1]))
    used = {model for _, model in uses}
    lacking = {name for name in used if _lacks_cls(ModelSettings.parse(params["models"][name]))}
    return [
        f"{key}.pooling: the model '{model}' is causal or has no token for 'cls'. "
        "Use auto, mean or last."
        for key, model in uses
        if model in lacking
    ]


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
    """A name that is not built in may be a label, which is known once every corpus is prepared."""
    known = ["all", *BUILDERS, *PROFILE_TASKS]
    probed = ProbeSettings.parse(params.get("probe", {})).tasks
    built = {*TaskSettings.parse(params.get("tasks", {})).build} - {"none"}
    asked = [("probe.tasks", name) for name in probed] + [("tasks.build", n) for n in sorted(built)]
    if all(name in known for _, name in asked):
        return []
    for name in params["corpora"]:
        if not (corpus_folder(name) / CORPUS.file).exists():
            return []
        known += CORPUS.read(corpus_folder(name)).labels
    return [
        f"{key}: no task '{name}'. {suggest(name, known)}"
        for key, name in asked
        if name not in known
    ]
