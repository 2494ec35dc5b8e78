"""`layerscope plan`: estimates the disk and the time that a run will take.

It reads the corpora, the tokenizers and the models' configs, but no weights. From those it counts
the operations of embedding, probing and comparing, and divides them by this device's measured
rate of matrix products.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.commands.model_shape import ModelShape, Stack
from pipeline.commands.probe_cost import probe_operations, token_probe_operations
from pipeline.commands.run_cost import run_costs
from pipeline.commands.similarity_cost import CCA, OTHER_MEASURES, similarity_operations
from pipeline.commands.workloads import Workload, corpus_workloads
from pipeline.models.auto_pooling import Declaration
from pipeline.models.settings import ModelSettings
from pipeline.models.turns import chosen_turns
from pipeline.runtime.device import choose_device, product_rate
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.terminal import count_of, wrapped
from pipeline.stages.model_options import model_options
from pipeline.stages.preflight import check_study
from pipeline.store.conversation import TOOL_CALLS, is_conversation, messages_of
from pipeline.store.params import Params, lineage, read_params
from pipeline.store.sources import answers_name, require_sources
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.writing import dump_bytes

# The rough share of the device's rate of matrix products that each kind of work reaches.
_EFFICIENCY = {"embed": 0.85, "probe": 0.1, "similarity": 1, "CCA": 1}
# Generating and patching run smaller batches than embedding does.
_EFFICIENCY_OF_RUNS = 0.6
_UNCOUNTED_GROUPS = {
    "finetune": "fine-tuning",
    "surprisal": "surprisal",
    "concepts": "erasure",
    "interventions": "interventions",
    "components": "the probes of single heads and neurons",
    "transfer": "transfer",
    "geometry": "geometry",
}
_COLUMNS = ["model", "corpus", "unit", "sentences", "tokens", "GB", *_EFFICIENCY]
# A row has this only if it has a token dump, which it describes. It is printed below the table.
_TOKEN_DUMP = "token dump"
_SPECIAL_TOKENS_PER_TEXT = 2
# If CCA takes longer than this, the plan says how to shorten it.
_LONG_MINUTES = 10


def print_plan() -> None:
    """Prints a row for each model, corpus and unit of the current study, and then the totals."""
    params = read_params()
    check_study(params)
    require_sources(params)
    device = choose_device(RuntimeSettings.parse(params.get("runtime", {})))
    operations_per_second = product_rate(device)
    shapes = _read_shapes(params)
    rows = []
    for corpus, entry in params["corpora"].items():
        if not answers_name(entry) or Path(entry["source"]).exists():
            rows += _corpus_rows(params, corpus, shapes)

    table = pd.DataFrame(rows, columns=_COLUMNS)
    # These columns come as operations, and are shown as minutes.
    for work, efficiency in _EFFICIENCY.items():
        table[work] /= operations_per_second * efficiency * 60
    if rows:
        formatters = {"sentences": "{:,}".format, "tokens": "{:,}".format}
        print(table.to_string(index=False, formatters=formatters, float_format="{:.2f}".format))
        _print_totals(table, operations_per_second)
    for cost in run_costs(params, shapes):
        minutes = cost.operations / (operations_per_second * _EFFICIENCY_OF_RUNS * 60)
        print(f"{cost.key}: {cost.description}, in roughly {_describe_minutes(minutes)}.")
    print(wrapped(_describe_uncounted(params)))
    for row in rows:
        if _TOKEN_DUMP in row:
            whose = f"{row['model']} on {row['corpus']}"
            print(f"Of those dumps, the tokens of {whose} take {row[_TOKEN_DUMP]}.")


def _print_totals(table: pd.DataFrame, operations_per_second: float) -> None:
    """Prints the disk and the time of the whole run, and advice if CCA would take long."""
    dump_size = byte_size(1e9 * table["GB"].sum())
    free_size = byte_size(shutil.disk_usage(".").free)
    minutes = table[list(_EFFICIENCY)].sum(axis=None)
    duration = _describe_minutes(minutes)
    gigaflops = operations_per_second / 1e9
    print(
        f"\nDumps: {dump_size}, of {free_size} free.\n"
        f"Time from nothing: roughly {duration} (the last four columns), at this "
        f"device's {gigaflops:.0f} GFLOP/s."
    )
    cca_minutes = table["CCA"].sum()
    if cca_minutes > _LONG_MINUTES:
        print(
            f"SVCCA and PWCCA take {cca_minutes:.0f} of those minutes. `similarity.cca_window: 1` "
            "compares only layers of like depth and their neighbours, and RSA and CKA keep every "
            "pair."
        )


def _describe_minutes(minutes: float) -> str:
    return count_of(max(1, round(minutes)), "minute")


def _describe_uncounted(params: Params) -> str:
    """Names what this study will do beyond the estimates."""
    uncounted = ["start-up", "downloads", "the tokens of templates"]
    uncounted += [work for group, work in _UNCOUNTED_GROUPS.items() if params.get(group)]
    if any(entry.get("interchange") for entry in params.get("patch", {}).values()):
        uncounted.append("interchange")
    for entry in params["corpora"].values():
        if answers_name(entry) and not Path(entry["source"]).exists():
            uncounted.append("probing the answers that a model has yet to give")
    return f"Not counted: {', '.join(dict.fromkeys(uncounted))}."


def _read_shapes(params: Params) -> dict[str, ModelShape]:
    """Reads the shape of each model, and works out that of each tuned one."""
    shapes = {}
    for name, entry in params["models"].items():
        shapes[name] = ModelShape.from_settings(ModelSettings.parse(entry))
    for name in params["finetune"]:
        shapes[name] = _tuned_shape(params, name, shapes)
    return shapes


def _tuned_shape(params: Params, name: str, shapes: Mapping[str, ModelShape]) -> ModelShape:
    """Returns the shape of the model that a tuned one came from, with its latest head's pooling."""
    *tunings, base = lineage(params["finetune"], name)
    shape = shapes[base]
    for tuning in reversed(tunings):
        asked_pooling = params["finetune"][tuning].get("pooling", "auto")
        if asked_pooling == "auto" and shape.declaration.obstacle:
            # `auto` cannot be resolved for this model. That is an error only if a head pools, and
            # heads for words do not, so it is left for the tuning itself to decide.
            continue
        (pooling,) = shape.resolve_poolings([asked_pooling], "none", targeted=False)
        shape = replace(shape, declaration=Declaration(pooling, by_head=True))
    return shape


def _corpus_rows(
    params: Params, corpus: str, shapes: Mapping[str, ModelShape]
) -> list[dict[str, Any]]:
    """Makes the table's rows for one corpus. Their work is counted in operations."""
    rows = []
    for workload in corpus_workloads(params, corpus):
        embed_settings = {name: _embed_settings(params, name) for name in workload.models}
        stacks = {name: shapes[name].stacks(embed) for name, embed in embed_settings.items()}
        similarity_columns = _similarity_columns(workload, stacks)
        for name, embed in embed_settings.items():
            row: dict[str, Any] = {"model": name, "corpus": corpus, "unit": workload.unit}
            row |= _model_columns(workload, shapes[name], embed)
            row |= similarity_columns[name]
            rows.append(row)
    return rows


def _embed_settings(params: Params, model: str) -> EmbedSettings:
    """Returns the settings under `embed`, with those that the model's own entry overrides."""
    options = model_options(params, model)
    return EmbedSettings.parse(options["embed"] | options["prompt"])


def _model_columns(workload: Workload, shape: ModelShape, embed: EmbedSettings) -> dict[str, Any]:
    """Estimates what one model reads and stores, and the operations of embedding and probing."""
    tokens = shape.count_tokens(workload.texts)
    tokens_run = tokens + _SPECIAL_TOKENS_PER_TEXT * len(workload.texts)
    embedding = tokens_run * shape.operations_per_token * shape.share_of_blocks_run(embed)

    template = embed.template_for(any(map(is_conversation, workload.texts)))
    poolings = workload.poolings or embed.probed_poolings
    probed_poolings = shape.resolve_poolings(poolings, template, workload.targeted, embed.turns)
    stored_poolings = shape.resolve_poolings(
        [*poolings, workload.similarity.pooling], template, workload.targeted, embed.turns
    )
    floats = 0
    probing = 0.0
    for stack in shape.stacks(embed):
        floats += workload.rows * stack.layers * stack.width * len(stored_poolings)
        for task in workload.tasks:
            per_layer = probe_operations(task, stack.width, workload.probe)
            probing += stack.layers * len(probed_poolings) * per_layer
    columns: dict[str, Any] = {
        "sentences": len(workload.texts),
        "tokens": tokens,
        "GB": dump_bytes(floats, embed.dtype, embed.parquet) / 1e9,
        "embed": embedding,
        "probe": probing,
    }
    if workload.unit != "sentence" or not embed.dumps_tokens:
        return columns

    token_embed = embed.for_tokens(shape.layers - 1)
    token_stacks = shape.stacks(token_embed)
    layer_count = sum(stack.layers for stack in token_stacks)
    token_floats = sum(stack.layers * stack.width for stack in token_stacks)
    turns = None if workload.targeted else embed.turns
    probed_tokens = shape.count_tokens(list(_probed_parts(workload.texts, turns)))
    size = dump_bytes(probed_tokens * token_floats, embed.dtype, parquet=False)
    columns[_TOKEN_DUMP] = (
        f"{byte_size(size)}: {count_of(probed_tokens, 'token')} at {count_of(layer_count, 'layer')}"
    )
    columns["GB"] += size / 1e9
    # The tokens take a pass of their own.
    share_run = shape.share_of_blocks_run(token_embed)
    columns["embed"] += tokens_run * shape.operations_per_token * share_run
    for task in workload.tasks:
        task_tokens = probed_tokens * len(task.examples) / len(workload.texts)
        layer_floats = task_tokens * token_floats / layer_count
        per_layer = token_probe_operations(task, layer_floats, workload.probe)
        columns["probe"] += layer_count * per_layer
    return columns


def _probed_parts(texts: Sequence[str], turns: str | None) -> Iterator[str]:
    """Yields the messages of the chosen turns, with their tool calls."""
    for text in texts:
        messages = messages_of(text)
        for index in chosen_turns(messages, turns):
            message = messages[index]
            yield message.content + dict(message.fields).get(TOOL_CALLS, "")


def _similarity_columns(
    workload: Workload, stacks_by_model: Mapping[str, list[Stack]]
) -> dict[str, dict[str, float]]:
    """Estimates the operations of comparing all the models' layers, and gives each its share."""
    all_stacks = []
    model_of_stack = []
    for model, stacks in stacks_by_model.items():
        all_stacks += stacks
        model_of_stack += [model] * len(stacks)
    operations = similarity_operations(all_stacks, workload.compared_rows, workload.similarity)

    columns = {model: {"similarity": 0.0, "CCA": 0.0} for model in stacks_by_model}
    for model, of_stack in zip(model_of_stack, operations, strict=True):
        columns[model]["similarity"] += of_stack[OTHER_MEASURES]
        columns[model]["CCA"] += of_stack[CCA]
    return columns
