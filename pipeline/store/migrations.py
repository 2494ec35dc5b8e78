"""All that is known of earlier releases: their manifests, params, folders, stages and errors.

A manifest is migrated each time that it is read, by one step for each version of its format. It is
never rewritten on disk. A name that ends in a number belongs to that version of its format, so
`_labels_1` takes a manifest of labels from version 1 to version 2.

This file describes the past, so it imports nothing of ours and a step never changes.
"""

import re
from collections.abc import Callable, Collection
from copy import copy
from typing import Any, NamedTuple

Json = dict[str, Any]

_FAMILIES_1 = {
    **dict.fromkeys(["SentLen", "WC"], "surface"),
    **dict.fromkeys(["TreeDepth", "TopConst", "BShift"], "syntactic"),
    **dict.fromkeys(["Tense", "SubjNum", "ObjNum", "SOMO", "CoordInv"], "semantic"),
}
_PROFILE_1 = "length parse_depth mean_link longest_link verbal_heads subordination lexical_density"
_SHARED_WARNING_1 = re.compile(r"\d+ sentences are shared between splits\.")
# How each note about a task's splits began.
_SPLIT_NOTES_2 = (
    "The splits were made",
    "The dev rows were",
    "The test rows were",
    "The dev and test rows were",
    "Rows without a split",
    "There are too few texts or documents to split",
)


def _task_1(task: Json, unit: str) -> Json:
    """Gives a task its family and its number of ranges, and each of its warnings a kind."""
    warnings = []
    for message in task["warnings"]:
        kind = "shared sentences" if _SHARED_WARNING_1.fullmatch(message) else "labels"
        warnings.append({"kind": kind, "message": message})
    return task | {
        "warnings": warnings,
        "family": _FAMILIES_1.get(task["name"]),
        "ranges": 1 if unit == "word" else 0,
    }


def _labels_1(labels: Json) -> Json:
    """Lists the profile's features, which every corpus without labels of its own had."""
    corpus = labels.get("corpus")
    has_profile = corpus and not corpus["labels"]
    return labels | {
        "corpus": corpus,
        "tasks": [_task_1(task, labels["unit"]) for task in labels["tasks"]],
        "profile": _PROFILE_1.split() if has_profile else [],
    }


def _probe_results_1(results: Json) -> Json:
    """Lists the probes, which version 1 left to be inferred from the settings."""
    settings = results["settings"]
    has_hidden_head = settings["training"]["head_width"]
    linear = "hidden_head" if has_hidden_head else "linear"
    mlp = "mlp_hidden_head" if has_hidden_head else "mlp"
    probes = [{"name": linear, "kind": "linear", "title": "linear probe", "compared_with": None}]
    if settings["mlp"]:
        probes.append({"name": mlp, "kind": "mlp", "title": "MLP", "compared_with": linear})
    description = f"Probes were fitted by Layerscope 0.1.0, by its {settings['protocol']} protocol."
    return results | {
        "tasks": [_task_1(task, results["dump"]["unit"]) for task in results["tasks"]],
        "probes": [probe | {"description": description} for probe in probes],
    }


def _probe_results_2(results: Json) -> Json:
    """Gives each task its own number of folds, and sets apart its notes about the splits."""
    tasks = []
    for task in results["tasks"]:
        split_notes = [note for note in task["notes"] if note.startswith(_SPLIT_NOTES_2)]
        notes = [note for note in task["notes"] if note not in split_notes]
        added = {"folds": results["settings"]["folds"], "notes": notes, "split_notes": split_notes}
        tasks.append(task | added)
    return results | {"tasks": tasks}


def _similarity_results_1(results: Json) -> Json:
    """Describes the measures, and records that the features were not standardised."""
    measures = {}
    for name in results["settings"]["measures"]:
        title = name.upper()
        measures[name] = {"title": title, "description": f"{title} is Layerscope 0.1.0's."}
    settings = {"standardise": False} | results["settings"]
    return results | {"measures": measures, "settings": settings}


def _surprisal_results_1(results: Json) -> Json:
    """Records that the tables do not count tokens."""
    return results | {"counts_tokens": False}


def _tuning_results_1(results: Json) -> Json:
    """Records that there is no list of the texts that the training saw."""
    return results | {"lists_seen": False}


def _transfer_results_1(results: Json) -> Json:
    """Records that no example was left out, and that no random direction was tested."""
    added = {"left_out": 0, "direction_tests": []}
    return results | {"transfers": [transfer | added for transfer in results["transfers"]]}


def _concept_results_1(results: Json) -> Json:
    """Records that the labels' unit is unknown, and that there is no fresh probe."""
    return results | {"label_unit": None, "has_fresh_probe": False}


# By format, and the version that a step starts from.
STEPS: dict[tuple[str, int], Callable[[Json], Json]] = {
    ("labels", 1): _labels_1,
    ("results/concepts", 1): _concept_results_1,
    ("results/finetune", 1): _tuning_results_1,
    ("results/probes", 1): _probe_results_1,
    ("results/probes", 2): _probe_results_2,
    ("results/similarity", 1): _similarity_results_1,
    ("results/surprisal", 1): _surprisal_results_1,
    ("results/transfer", 1): _transfer_results_1,
}


def migrate(name: str, fields: Json, stored: int, current: int) -> Json:
    """Takes the fields of a manifest through each step from one version to another.

    Args:
        name: The manifest's format, such as `results/probes`.
        fields: Its content, without the format and the version.
        stored: The version that it was written in.
        current: The version to bring it to.
    """
    for version in range(stored, current):
        fields = STEPS[name, version](fields)
    return fields


def migrate_token_table(table: Any) -> Any:
    """Adds the columns for pairs, templates and turns, as nulls, to an earlier table of tokens."""
    for name in ("second", "around", "gaps"):
        if name not in table.column_names:
            table = table.append_column(name, [[None] * len(table)])
    return table


PARAMS_VERSION = 2
# Version 1 of params.yaml could lack these. They get the values that it then ran with.
ADDED_IN_PARAMS_2: Json = {
    "tasks": {},
    "embed.tf32": True,
    "probe.metric": "auto",
    "probe.fpr": 0.01,
    "probe.beyond_layer": None,
    "probe.keep": "chosen",
    "words.kinds": [],
    "transfer": {},
    "concepts": {},
    "interventions": {},
    "report.draws": 1000,
    "report.paper": {},
    "runtime": {},
}
# Version 2 has no use for these.
REMOVED_IN_PARAMS_2 = ("tasks.splits",)
# New studies came with these values of `probe`, so they were nobody's choice. They become auto.
FORMER_PROBE_DEFAULTS: Json = {"folds": 0, "l2": [10, 1, 0.1, 0.01, 0.001, 0.0001]}


def migrate_params(params: Json) -> None:
    """Brings params up to version 2 in place, so that a mapping with comments keeps them."""
    probe = params.get("probe")
    if params.get("version") != 2 and isinstance(probe, dict):
        for name, default in FORMER_PROBE_DEFAULTS.items():
            if probe.get(name) == default:
                probe[name] = "auto"
    params["version"] = 2
    for key, value in ADDED_IN_PARAMS_2.items():
        section, _, name = key.partition(".")
        if params.get(section) is None:
            params[section] = {}
        if name and isinstance(params[section], dict) and name not in params[section]:
            params[section][name] = copy(value)
    for key in REMOVED_IN_PARAMS_2:
        section, _, name = key.partition(".")
        if isinstance(params[section], dict):
            params[section].pop(name, None)


# By today's place, where releases up to 0.2.0 kept it.
_FORMER_PLACES = {
    "data/derived/corpora": "data/corpora",
    "data/derived/embeddings": "data/embeddings",
    "data/derived/labels": "data/labels",
    "data/derived/models": "data/models",
    "data/derived/pins": "data/pins",
    "data/derived/results": "data/results",
    "data/derived/scores": "data/.scores",
    "data/derived/texts": "data/texts",
    "data/derived/tokens": "data/tokens",
    "reports/generated/figures": "reports/figures",
    "reports/generated/paper": "reports/paper",
    "reports/generated/tables": "reports/tables",
}
# In 0.2.0 a stage copied params to files in this folder. Nothing reads them any more.
FORMER_OPTIONS = "data/.options"
# In an output folder of 0.2.0, the SHA-256 of each file that Layerscope wrote there.
FORMER_OWNERSHIP_RECORD = ".layerscope-files.json"
# Patterns for what was no output: kept work, shards, locks, and the links to local models.
FORMER_LITTER = (
    "data/.scratch/kept/*.kept",
    "data/.scratch/*.lock",
    "data/.scratch/*@*",
    "data/links/delete-this-folder-if-a-model-has-moved",
    "data/links/reminder",
)
# This rule let git change the line ends of users' files.
FORMER_GITATTRIBUTES = b"* text=auto eol=lf\n"


def former_place(path: str) -> str:
    """Returns where releases up to 0.2.0 kept what lies at this path today."""
    return _replace_folder(path, _FORMER_PLACES)


def current_place(path: str) -> str:
    """Returns today's place for a path of releases up to 0.2.0. Any other path stays as it is."""
    current_places = {former: current for current, former in _FORMER_PLACES.items()}
    return _replace_folder(path, current_places)


def _replace_folder(path: str, replacements: dict[str, str]) -> str:
    """Replaces the folder that the path starts with, if it has a replacement."""
    for folder, replacement in replacements.items():
        if path == folder or path.startswith(f"{folder}/"):
            return replacement + path.removeprefix(folder)
    return path


# Every stage of an earlier release ran a module of this package.
FORMER_COMMAND = "python -m pipeline.stages."


class FormerStage(NamedTuple):
    """A stage that dvc.yaml no longer has.

    Attributes:
        modules: What it ran, in one release or another, after `FORMER_COMMAND`.
        successor: The stage that has its outputs today, for the same corpus. None if no stage has
            any use for them.
    """

    modules: tuple[str, ...]
    successor: str | None


FORMER_STAGES = {
    "options": FormerStage(("options",), None),
    "project": FormerStage(("project",), None),
    "score": FormerStage(("score",), "report"),
    "tasks": FormerStage(("tasks",), "prepare"),
    "word_tasks": FormerStage(("word_tasks", "tasks"), "prepare"),
}


def had_wrong_states(architecture: str, sites: Collection[str], first_release: bool) -> bool:
    """Whether a later release corrected the hidden states of this family of models.

    Args:
        architecture: The config's `model_type`.
        sites: The sites whose states were stored.
        first_release: Whether 0.1.0 computed them, and not 0.2.0.
    """
    if first_release and re.search("mamba|rwkv|big_?bird", architecture):
        return True
    has_block_parts = any(site != "residual" for site in sites)
    return has_block_parts and architecture.startswith(("xlstm", "granite"))
