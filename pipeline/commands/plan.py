"""`layerscope plan`: estimates the disk and the time that a run will take.

It reads the corpora, the tokenizers and the models' configs, but no weights. From those it counts
the operations of embedding, probing and comparing, and divides them by this device's measured
rate of matrix products.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from tokenizers import Tokenizer

from pipeline.commands.probe_cost import probe_operations, token_probe_operations
from pipeline.commands.similarity_cost import CCA, OTHER_MEASURES, similarity_operations
from pipeline.commands.workloads import Workload, corpus_workloads
from pipeline.models.auto_pooling import Declaration, auto_pooling
from pipeline.models.card import resolve_layers
from pipeline.models.config_facts import text_config
from pipeline.models.given import open_array
from pipeline.models.loading import Checkpoint, copy_backend_tokenizer
from pipeline.models.settings import ModelSettings
from pipeline.models.site_kinds import NEURONS
from pipeline.models.tokenizing import encode
from pipeline.models.turns import chosen_turns
from pipeline.runtime.device import choose_device, product_rate
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.terminal import count_of
from pipeline.stages.model_options import model_options
from pipeline.stages.preflight import check_study
from pipeline.store.conversation import MARK, TOOL_CALLS, is_conversation, messages_of
from pipeline.store.layout import expand_home
from pipeline.store.params import Params, lineage, read_params
from pipeline.store.sources import answers_name, require_sources
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.writing import dump_bytes

# The rough share of the device's rate of matrix products that each kind of work reaches.
_EFFICIENCY = {"embed": 0.85, "probe": 0.1, "similarity": 1, "CCA": 1}
_COLUMNS = ["model", "corpus", "unit", "sentences", "tokens", "GB", *_EFFICIENCY]
# A row has this only if it has a token dump, which it describes. It is printed below the table.
_TOKEN_DUMP = "token dump"
_SPECIAL_TOKENS_PER_TEXT = 2
# If CCA takes longer than this, the plan says how to shorten it.
_LONG_MINUTES = 10


class _Stack(NamedTuple):
    """The size of what a dump holds of one site."""

    layers: int
    width: int


@dataclass
class ModelShape:
    """What can be known of a model without its weights.

    Attributes:
        tokenizer: None for vectors that were computed elsewhere.
        has_cls: Whether the tokenizer has a cls token.
        layers: Their number, with the embeddings as one.
        width: That of the residual stream.
        mlp_width: The number of neurons in a block.
        operations_per_token: In a pass through all the blocks.
        declaration: What the model's files say about its pooling.
    """

    tokenizer: Tokenizer | None
    has_cls: bool
    layers: int
    width: int
    mlp_width: int
    operations_per_token: int
    declaration: Declaration

    @classmethod
    def from_settings(cls, settings: ModelSettings) -> Self:
        """Reads the shape of an entry under `models`, from its config or its array."""
        if settings.rows:
            return cls._from_array(open_array(expand_home(settings.source)).shape)
        checkpoint = Checkpoint.find(settings.source, settings.revision, settings.trust_remote_code)
        config = text_config(checkpoint.config())
        tokenizer = checkpoint.tokenizer
        blocks = config.num_hidden_layers
        width = config.hidden_size
        # A config may give each block's MLP a width of its own.
        mlp_width = int(np.mean(getattr(config, "intermediate_size", None) or 4 * width))
        # The attention has four square matrices, and the MLP two that go out and back.
        weights_per_block = width * (4 * width + 2 * mlp_width)
        return cls(
            has_cls=tokenizer.cls_token is not None,
            declaration=checkpoint.declaration(),
            tokenizer=copy_backend_tokenizer(tokenizer),
            layers=blocks + 1,
            width=width,
            mlp_width=mlp_width,
            operations_per_token=2 * blocks * weights_per_block,
        )

    @classmethod
    def _from_array(cls, array_shape: tuple[int, ...]) -> Self:
        """Describes vectors that were computed elsewhere."""
        # Layers and rows may come in either order, and the layers are taken to be the fewer.
        layers = min(array_shape[:2]) if len(array_shape) == 3 else 1
        return cls(
            tokenizer=None,
            has_cls=False,
            layers=layers,
            width=array_shape[-1],
            mlp_width=0,
            operations_per_token=0,
            declaration=Declaration(),
        )

    def resolve_poolings(
        self, poolings: Sequence[str], template: str, targeted: bool, turns: str | None = None
    ) -> set[str]:
        """Returns the distinct poolings, with `auto` replaced by what it stands for."""
        if "auto" not in poolings:
            return set(poolings)
        # Only running a model shows whether it is causal, and most without a cls token are.
        auto = auto_pooling(
            self.declaration,
            has_cls=self.has_cls,
            causal=not self.has_cls,
            template=template,
            targeted=targeted,
            turns=turns,
        )
        return {auto.pooling if name == "auto" else name for name in poolings}

    def stacks(self, embed: EmbedSettings) -> list[_Stack]:
        """Returns the size of each site in a dump with these settings."""
        if not self.tokenizer:
            return [_Stack(self.layers, self.width)]
        layers_by_site = resolve_layers(self.layers - 1, embed.sites, embed.layers)
        stacks = []
        for site, layers in layers_by_site.items():
            width = self.mlp_width if site == NEURONS else self.width
            stacks.append(_Stack(len(set(layers)), width))
        return stacks

    def share_of_blocks_run(self, embed: EmbedSettings) -> float:
        """Returns how much of the model a pass runs. It stops after the deepest layer asked for."""
        if not self.tokenizer:
            return 0
        blocks = self.layers - 1
        layers_by_site = resolve_layers(blocks, embed.sites, embed.layers)
        deepest_layer = max(max(layers) for layers in layers_by_site.values())
        return deepest_layer / blocks

    def count_tokens(self, texts: list[str]) -> int:
        """Counts tokens without any template, so a conversation counts as its messages."""
        if not self.tokenizer:
            return 0
        contents = (text.replace(MARK, "") for text in texts)
        return sum(len(ids) for ids, _ in encode(self.tokenizer, contents))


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
    if params.get("generate") or params.get("steer"):
        print("Generating is not counted, nor are answers that a model has yet to give.")
    if params.get("patch") or params.get("components"):
        print("Patching is not counted, nor are the probes of single heads and neurons.")
    for row in rows:
        if _TOKEN_DUMP in row:
            whose = f"{row['model']} on {row['corpus']}"
            print(f"Of those dumps, the tokens of {whose} take {row[_TOKEN_DUMP]}.")


def _print_totals(table: pd.DataFrame, operations_per_second: float) -> None:
    """Prints the disk and the time of the whole run, and advice if CCA would take long."""
    dump_size = byte_size(1e9 * table["GB"].sum())
    free_size = byte_size(shutil.disk_usage(".").free)
    minutes = table[list(_EFFICIENCY)].sum(axis=None)
    duration = count_of(max(1, round(minutes)), "minute")
    gigaflops = operations_per_second / 1e9
    print(
        f"\nDumps: {dump_size}, of {free_size} free.\n"
        f"Time from nothing: roughly {duration} (the last four columns), at this "
        f"device's {gigaflops:.0f} GFLOP/s. Start-up, downloads, the tokens of templates, "
        "fine-tuning, surprisal and interventions are not counted."
    )
    cca_minutes = table["CCA"].sum()
    if cca_minutes > _LONG_MINUTES:
        print(
            f"SVCCA and PWCCA take {cca_minutes:.0f} of those minutes. `similarity.cca_window: 1` "
            "compares only layers of like depth and their neighbours, and RSA and CKA keep every "
            "pair."
        )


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
    workload: Workload, stacks_by_model: Mapping[str, list[_Stack]]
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
