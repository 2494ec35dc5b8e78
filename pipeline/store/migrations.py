"""Every step from one version of a manifest to the next. Files on disk are never rewritten.

A step describes a past release, so it imports nothing and never changes.
"""

import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

_FAMILIES_1 = {
    **dict.fromkeys(["SentLen", "WC"], "surface"),
    **dict.fromkeys(["TreeDepth", "TopConst", "BShift"], "syntactic"),
    **dict.fromkeys(["Tense", "SubjNum", "ObjNum", "SOMO", "CoordInv"], "semantic"),
}
_PROFILE_1 = "length parse_depth mean_link longest_link verbal_heads subordination lexical_density"
_SHARED_1 = re.compile(r"\d+ sentences are shared between splits\.")


def _task_1(task: Json, unit: str) -> Json:
    warnings = [
        {"kind": "shared sentences" if _SHARED_1.fullmatch(text) else "labels", "message": text}
        for text in task["warnings"]
    ]
    return task | {
        "warnings": warnings,
        "family": _FAMILIES_1.get(task["name"]),
        "ranges": 1 if unit == "word" else 0,
    }


def _labels_1(labels: Json) -> Json:
    corpus = labels.get("corpus")
    return labels | {
        "corpus": corpus,
        "tasks": [_task_1(task, labels["unit"]) for task in labels["tasks"]],
        "profile": _PROFILE_1.split() if corpus and not corpus["labels"] else [],
    }


def _probe_results_1(results: Json) -> Json:
    settings = results["settings"]
    hidden = settings["training"]["head_width"]
    plain, mlp = ("hidden_head", "mlp_hidden_head") if hidden else ("linear", "mlp")
    description = f"Probes were fitted by Layerscope 0.1.0, by its {settings['protocol']} protocol."
    probes = [{"name": plain, "kind": "linear", "title": "linear probe", "compared_with": None}]
    if settings["mlp"]:
        probes.append({"name": mlp, "kind": "mlp", "title": "MLP", "compared_with": plain})
    return results | {
        "tasks": [_task_1(task, results["dump"]["unit"]) for task in results["tasks"]],
        "probes": [probe | {"description": description} for probe in probes],
    }


def _similarity_results_1(results: Json) -> Json:
    measures = {
        name: {"title": name.upper(), "description": f"{name.upper()} is Layerscope 0.1.0's."}
        for name in results["settings"]["measures"]
    }
    return results | {"measures": measures}


def _tuning_results_1(results: Json) -> Json:
    return results | {"lists_seen": False}


# By format, and the version that a step starts from.
STEPS: dict[tuple[str, int], Callable[[Json], Json]] = {
    ("labels", 1): _labels_1,
    ("results/finetune", 1): _tuning_results_1,
    ("results/probes", 1): _probe_results_1,
    ("results/similarity", 1): _similarity_results_1,
}


def migrate(name: str, fields: Json, stored: int, current: int) -> Json:
    for version in range(stored, current):
        fields = STEPS[name, version](fields)
    return fields
