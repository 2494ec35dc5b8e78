"""`layerscope plan`: what a run will take, from the corpora, tokenizers and model shapes."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tokenizers import Tokenizer

from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.similarity.settings import SimilaritySettings
from pipeline.commands.check import read_whole
from pipeline.commands.similarity_cost import similarity_operations
from pipeline.corpora.settings import CorpusSettings
from pipeline.models.auto_pooling import Declaration, auto_pooling
from pipeline.models.card import resolve_layers
from pipeline.models.given import open_array
from pipeline.models.loading import Checkpoint, backend_of, text_config
from pipeline.models.settings import ModelSettings
from pipeline.models.tokenizing import encode
from pipeline.runtime.device import choose_device, product_rate
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stages.model_options import model_options
from pipeline.stages.preflight import check_study
from pipeline.stats.splitting.folds import MIN_TEST_ROWS, OUTER_FOLDS
from pipeline.stats.splitting.splits import SHARES
from pipeline.store.conversation import MARK, is_conversation
from pipeline.store.layout import at_home
from pipeline.store.params import Params, lineage, read_params
from pipeline.store.sources import require_sources
from pipeline.tasks.sentence_tasks import sentence_tasks
from pipeline.tasks.settings import TaskSettings, WordSettings
from pipeline.tasks.task import Task
from pipeline.tasks.word_sample import choose_sentences
from pipeline.tasks.word_tasks import word_tasks
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.writing import dump_bytes

# The share of the device's matrix-product rate that each kind of work reaches, and the typical
# work of a probe. They are rough, and so is the time that they give.
_EFFICIENCY = {"embed": 0.85, "probe": 0.1, "similarity": 1, "CCA": 1}
_SOLVER_ITERATIONS = 80
_EPOCHS = 12
# How much faster than other probes the MLP beside an exact one gets through its operations.
_BRANCH_SPEED = 2.5
_LONG_MINUTES = 10


@dataclass
class _Shape:
    tokenizer: Tokenizer | None
    has_cls: bool
    layers: int
    width: int
    operations_per_token: int
    declaration: Declaration

    @classmethod
    def of(cls, settings: ModelSettings) -> "_Shape":
        if settings.rows:
            shape = open_array(at_home(settings.source)).shape
            return cls(
                None, False, min(shape[:2]) if len(shape) == 3 else 1, shape[-1], 0, Declaration()
            )
        checkpoint = Checkpoint.find(settings.source, settings.revision, settings.trust_remote_code)
        config, tokenizer = text_config(checkpoint.config()), checkpoint.tokenizer
        layers, width = config.num_hidden_layers, config.hidden_size
        inner = int(np.mean(getattr(config, "intermediate_size", None) or 4 * width))
        operations = 2 * layers * width * (4 * width + 2 * inner)
        has_cls = tokenizer.cls_token is not None
        declaration = checkpoint.declaration()
        return cls(backend_of(tokenizer), has_cls, layers + 1, width, operations, declaration)

    def poolings(self, asked: Sequence[str], template: str, targeted: bool) -> set[str]:
        """The distinct ones, with `auto` replaced by what it stands for."""
        if "auto" not in asked:
            return set(asked)
        # Only running a model shows whether it is causal, and most without a cls token are.
        auto = auto_pooling(
            self.declaration,
            has_cls=self.has_cls,
            causal=not self.has_cls,
            template=template,
            targeted=targeted,
        )
        return {auto.pooling if name == "auto" else name for name in asked}

    def dumped(self, embed: EmbedSettings) -> tuple[list[int], float]:
        """How many layers each site has, and the share of the blocks that a pass runs."""
        if not self.tokenizer:
            return [self.layers], 0
        sites = resolve_layers(self.layers - 1, embed.sites, embed.layers).values()
        return [len(set(own)) for own in sites], max(map(max, sites)) / (self.layers - 1)


def _embed_settings(params: Params, name: str) -> EmbedSettings:
    options = model_options(params, name)
    return EmbedSettings.parse(options["embed"] | options["prompt"])


def _tuned_shape(params: Params, name: str, shapes: dict[str, _Shape]) -> _Shape:
    """That of the model that it came from, with the pooling of the latest head."""
    *tunings, source = lineage(params["finetune"], name)
    shape = shapes[source]
    for tuning in reversed(tunings):
        asked = params["finetune"][tuning].get("pooling", "auto")
        if asked == "auto" and shape.declaration.obstacle:
            # Heads for words pool nothing, so only the tuning itself can tell if this stops it.
            continue
        (pooling,) = shape.poolings([asked], "none", targeted=False)
        shape = replace(shape, declaration=Declaration(pooling, by_head=True))
    return shape


def print_plan() -> None:
    params = read_params()
    check_study(params)
    require_sources(params)
    rate = product_rate(choose_device(RuntimeSettings.parse(params.get("runtime", {}))))
    shapes = {
        name: _Shape.of(ModelSettings.parse(entry)) for name, entry in params["models"].items()
    }
    for name in params["finetune"]:
        shapes[name] = _tuned_shape(params, name, shapes)
    rows = [row for corpus in params["corpora"] for row in _corpus_rows(params, corpus, shapes)]
    table = pd.DataFrame(
        rows, columns=["model", "corpus", "unit", "sentences", "tokens", "GB", *_EFFICIENCY]
    )
    for work, efficiency in _EFFICIENCY.items():
        table[work] /= rate * efficiency * 60
    counts = dict.fromkeys(("sentences", "tokens"), "{:,}".format)
    if rows:
        print(table.to_string(index=False, formatters=counts, float_format="{:.2f}".format))
    print(
        f"\nDumps: {byte_size(1e9 * table['GB'].sum())}, and the largest twice over while it is "
        f"written, of {byte_size(shutil.disk_usage('.').free)} free.\n"
        f"Time from nothing: roughly {table[list(_EFFICIENCY)].sum(axis=None):.0f} minutes "
        f"(the last four columns), at this device's {rate / 1e9:.0f} GFLOP/s. Start-up, downloads, "
        "the tokens of templates, fine-tuning, surprisal and interventions are not counted."
    )
    if (cca := table["CCA"].sum()) > _LONG_MINUTES:
        print(
            f"SVCCA and PWCCA take {cca:.0f} of those minutes. `similarity.cca_window: 1` compares "
            "only layers of like depth and their neighbours, and RSA and CKA keep every pair."
        )


def _corpus_rows(params: Params, corpus: str, shapes: dict[str, _Shape]) -> list[tuple[Any, ...]]:
    settings = CorpusSettings.parse(params["corpora"][corpus])
    probe = ProbeSettings.parse(params["probe"])
    words, similarity = (
        WordSettings.parse(params["words"]),
        SimilaritySettings.parse(params["similarity"]),
    )
    sentences, info = read_whole(Path(settings.source), settings)
    building = TaskSettings.parse(params["tasks"])
    found = sentence_tasks(sentences, info, building)
    chosen = choose_sentences(sentences if words.models else [], words, info.test_only)
    texts = list({text for text, _ in found.uses()})
    natural = len({text for text, altered in found.uses() if not altered})
    units = {
        "sentence": (
            list(shapes),
            texts,
            len(texts),
            [t for t in found.tasks if probe.wants(t.name, t.name in found.profile)],
            probe,
        ),
        "word": (
            list(words.models),
            [sentence.text for sentence in chosen.sentences],
            sum(len(sentence.words) for sentence in chosen.sentences),
            word_tasks(chosen, words, info).tasks,
            probe.model_copy(update={"mlp": words.mlp}),
        ),
    }
    rows = []
    for unit, (models, texts, count, tasks, probing) in units.items():
        embeds = {name: _embed_settings(params, name) for name in models}
        dumped = {name: shapes[name].dumped(embed) for name, embed in embeds.items()}
        owners = [name for name in models for _ in dumped[name][0]]
        stacks = [(size, shapes[name].width) for name in models for size in dumped[name][0]]
        compared = similarity_operations(stacks, count if unit == "word" else natural, similarity)
        compared *= unit == "sentence" or similarity.words
        for name, embed in embeds.items():
            shape, stacked, depth = shapes[name], sum(dumped[name][0]), dumped[name][1]
            # A conversation counts as its messages.
            contents = (text.replace(MARK, "") for text in texts)
            encoded = encode(shape.tokenizer, contents) if shape.tokenizer else []
            tokens = sum(len(ids) for ids, _ in encoded)
            probed: set[str] = {words.subword}
            stored = probed
            if unit == "sentence":
                template = embed.template_for(any(map(is_conversation, texts)))
                targeted = any(sentence.targets for sentence in sentences)
                probed = shape.poolings(embed.pooling, template, targeted)
                stored = probed | shape.poolings([similarity.pooling], template, targeted)
            floats = count * stacked * shape.width * len(stored)
            fitted = stacked * len(probed)
            work = (
                (tokens + 2 * len(texts)) * shape.operations_per_token * depth,
                fitted * sum(_probe_operations(task, shape.width, probing) for task in tasks),
                *compared[np.equal(owners, name)].sum(0),
            )
            rows.append(
                (
                    name,
                    corpus,
                    unit,
                    len(texts),
                    tokens,
                    dump_bytes(floats, embed.dtype, embed.parquet) / 1e9,
                    *work,
                )
            )
    return rows


def _probe_operations(task: Task, width: int, settings: ProbeSettings) -> float:
    """For one layer."""
    folds = settings.folds
    if folds == "auto":
        is_small = (
            "test" in task.made_splits and SHARES["test"] * len(task.examples) < MIN_TEST_ROWS
        )
        folds = OUTER_FOLDS if is_small else 0
    cells = 0.7 * len(task.examples) * width * max(1, folds)
    passes = min(_EPOCHS, settings.adam.max_epochs) * len(settings.seeds)
    if task.kind in ("distance", "depth"):
        return 4 * cells * 128 * passes / 3
    # Below a few classes, reading the features costs more than multiplying them.
    outputs = max(
        4, len({example.label for example in task.examples}) if task.kind == "classification" else 1
    )
    fits = 1 + settings.controls + settings.code_length
    linear = (
        cells * outputs * fits * (passes if settings.protocol == "paper" else _SOLVER_ITERATIONS)
    )
    if not (settings.mlp or "mlp" in settings.kinds):
        return linear
    mlp = 4 * cells * settings.adam.width * passes * len(settings.adam.l2)
    return linear + mlp / (_BRANCH_SPEED if settings.exact else 1)
