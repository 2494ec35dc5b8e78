"""Checks all of params.yaml, so that a slip in a late stage's section stops the first one.

It can only refuse a run, never alter an output. So stages load it by name, and do not list
it, or the settings that it imports, among their dependencies.
"""

import re
from pathlib import Path
from typing import Any

from pipeline.corpora.settings import CorpusSettings
from pipeline.errors import InputError, suggest
from pipeline.finetune.settings import FinetuneSettings
from pipeline.models.settings import EmbedSettings, ModelSettings, TokenizeSettings
from pipeline.probes.settings import ProbeSettings
from pipeline.report.settings import ReportSettings
from pipeline.runtime.settings import RuntimeSettings
from pipeline.schema import Settings
from pipeline.similarity.settings import SimilaritySettings
from pipeline.stages import layout
from pipeline.store.corpus import CORPUS
from pipeline.surprisal.settings import SurprisalSettings
from pipeline.tasks.names import PROFILE_TASKS, SENTEVAL_TASKS
from pipeline.tasks.settings import TaskSettings, WordSettings

GROUPS: dict[str, type[Settings]] = {
    "models": ModelSettings,
    "corpora": CorpusSettings,
    "finetune": FinetuneSettings,
    "surprisal": SurprisalSettings,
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
_NAME = re.compile(r"[a-z][a-z0-9_]*")
# DVC's run cache ignores params of these names, and would restore stale outputs.
_RESERVED = ("size", "nfiles")


def check_params(params: dict[str, Any], prepared: bool = False) -> None:
    """`prepared` says that the prepared corpora are up to date."""
    known = [*GROUPS, *SECTIONS]
    problems = [
        f"{key}: unknown section. {suggest(str(key), known)}" for key in params if key not in known
    ]
    entries = [(kind, params.get(key, {}), key) for key, kind in SECTIONS.items()]
    for group, kind in GROUPS.items():
        members = params.get(group)
        if not isinstance(members, dict):
            problems.append(f"{group}: must hold named entries, or be {{}} for none.")
            continue
        for name, values in members.items():
            if not (isinstance(name, str) and _NAME.fullmatch(name)) or name in _RESERVED:
                problems.append(
                    f"{group}.{name}: a name starts with a-z, goes on with a-z, 0-9 and _, "
                    f"and is not {' or '.join(_RESERVED)}."
                )
            entries.append((kind, values, f"{group}.{name}"))
    for kind, values, key in entries:
        try:
            kind.parse(values, key)
        except InputError as error:
            problems.append(str(error))
    problems = problems or _broken_references(params) + (_unknown_tasks(params) if prepared else [])
    if problems:
        raise InputError("In params.yaml:\n" + "\n".join(problems))


def _broken_references(params: dict[str, Any]) -> list[str]:
    models = [*params["models"], *params["finetune"]]
    problems = [] if params["models"] else ["models: name at least one."]
    problems += [
        f"finetune.{name}: a model has that name."
        for name in params["finetune"]
        if name in params["models"]
    ]
    word_models = params.get("words", {}).get("models", [])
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
    for group in ("corpora", "finetune", "surprisal"):
        for name, entry in params[group].items():
            if not Path(entry["source"]).exists():
                problems.append(f"{group}.{name}.source: no file or folder '{entry['source']}'.")
    if not params["corpora"] and not params["finetune"] and not params["surprisal"]:
        problems.append("corpora: name at least one, or there is nothing to report.")
    return problems


def _unknown_tasks(params: dict[str, Any]) -> list[str]:
    """A name that is not built in may be a label, which is known once every corpus is prepared."""
    known = ["all", *SENTEVAL_TASKS, *PROFILE_TASKS]
    asked = [
        name for name in ProbeSettings.parse(params.get("probe", {})).tasks if name not in known
    ]
    if not asked:
        return []
    for name in params["corpora"]:
        if not (layout.corpus(name) / CORPUS.file).exists():
            return []
        known += CORPUS.read(layout.corpus(name))["labels"]
    return [
        f"probe.tasks: no task '{name}'. {suggest(name, known)}"
        for name in asked
        if name not in known
    ]
