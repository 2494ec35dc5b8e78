"""Runs a study's model over shards of prompts or texts, under one condition or many.

A shard's result under each condition is cached by its content. So a killed run resumes, a longer
file reuses most of its answers, and one more strength computes only that one. The conditions that a
shard lacks make one job, here or on a cluster, and share what they can of its prompts.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from xxhash import xxh3_64_intdigest

from pipeline.analyses.generation.compute.prompting import Prompting
from pipeline.models.generating import Generator, require_generative
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.prefill import Hooks
from pipeline.models.settings import Decoding, PromptSettings, TokenizeSettings
from pipeline.models.stored import MODEL, MODELS, model_digest, read_chat, read_tokenizer
from pipeline.models.writing import Answer, Request
from pipeline.runtime.device import GPU_BATCH_TOKENS, expects_gpu
from pipeline.runtime.jobs import WorkSizes, run_jobs
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.stage import Stage
from pipeline.store.cache import Cache, content_key, pack, unpack
from pipeline.store.params import read_model_options
from pipeline.vectors.sharding import cut_shards

_RESULTS_FILE = "results.json"


class Condition(Protocol):
    """A change to the model that a worker can be sent."""

    @property
    def key(self) -> str:
        """It differs whenever the change does."""

    def hooks(self, model: LanguageModel) -> Hooks:
        """Makes the change's hooks for this model."""


class Unchanged:
    """The condition of the model as it is."""

    key = "unchanged"

    def hooks(self, model: LanguageModel) -> Hooks:
        return {}


Work = Callable[[Generator, Any, Sequence[Hooks]], Sequence[Any]]
"""Computes one shard's result under each set of hooks. JSON must be able to hold the results."""


@dataclass(frozen=True)
class _Job:
    """All that a worker needs for one shard."""

    load: Callable[[], Generator]
    work: Work
    shard: Any
    conditions: Sequence[Condition]

    def __call__(self, folder: Path) -> None:
        generator = self.load()
        variants = [condition.hooks(generator.model) for condition in self.conditions]
        results = self.work(generator, self.shard, variants)
        (folder / _RESULTS_FILE).write_text(json.dumps(results), encoding="utf-8")


class ModelJobs:
    """One model of a study, as a stage runs it. It is loaded only for work that no cache has.

    Attributes:
        card: The model's.
        precision: That in which it runs.
        prompting: How its entry in the params has it read prompts.
    """

    def __init__(self, stage: Stage, name: str, purpose: str = "generate") -> None:
        self._stage = stage
        self._folder = MODELS / name
        self.card = MODEL.read(self._folder)
        require_generative(self.card, name, purpose)
        self.precision = read_model_options(name, "precision").get("precision", "float32")
        self._digest = model_digest(self._folder)
        self.prompting = Prompting(
            self.card,
            read_tokenizer(self._folder),
            read_chat(self._folder),
            PromptSettings.parse(read_model_options(name, "prompt"), "embed"),
            stage.settings(TokenizeSettings, "tokenize").bos,
        )

    def answers(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        conditions: Sequence[Condition] = (Unchanged(),),
        title: str = "answers",
    ) -> list[list[Answer]]:
        """Returns the answers by condition, and then in the order of the requests."""
        tokens = [len(request.prompt) + decoding.max_new_tokens for request in requests]
        shards = [(requests[part], decoding.decoding()) for part in self.cut(requests, tokens)]
        answers = []
        sizes = [len(shard_requests) for shard_requests, _ in shards]
        for shard_results in self.run(_answer_shard, shards, conditions, title, "answer", sizes):
            answers.append([Answer(*fields) for result in shard_results for fields in result])
        return answers

    def run(
        self,
        work: Work,
        shards: Sequence[Any],
        conditions: Sequence[Condition],
        title: str,
        unit: str,
        sizes: Sequence[int],
    ) -> list[list[Any]]:
        """Returns what `work` gives, by condition and then by shard.

        Args:
            work: A function of a module, which a worker can import.
            shards: Each one's `repr` says all about it.
            conditions: Those to compute each shard under.
            title: What the results are, in the plural.
            unit: What the progress bar counts, in the singular. Without one it shows a percentage.
            sizes: How many of those each shard has under one condition.
        """
        stage = self._stage
        runtime_json = stage.runtime.model_dump_json()
        load = partial(_load, self._folder.resolve(), self._digest, self.precision, runtime_json)
        results: dict[tuple[int, int], Any] = {}
        jobs = {}
        job_sizes = {}
        missing_by_job: dict[str, list[tuple[int, list[int], list[Cache]]]] = {}
        for number, shard in enumerate(shards):
            shard_key = content_key(self._digest, self.precision, work.__name__, shard)
            entries = [stage.cache.under(shard_key, condition.key) for condition in conditions]
            missing = []
            for index, entry in enumerate(entries):
                arrays = entry.read()
                stage.cache.count(f"shards of {title}", arrays is not None)
                if arrays:
                    results[index, number] = unpack(arrays["result"])
                else:
                    missing.append(index)
            if missing:
                name = content_key(shard_key, [conditions[index].key for index in missing])
                jobs[name] = _Job(load, work, shard, [conditions[index] for index in missing])
                job_sizes[name] = sizes[number] * len(missing)
                missing_by_job.setdefault(name, []).append((number, missing, entries))

        model_bytes = self.card.weight_bytes(self.precision)
        reused = sum(sizes) * len(conditions) - sum(job_sizes.values())
        finished = run_jobs(
            jobs,
            self._hold,
            stage.runtime,
            f"{stage.name} ({title})",
            model_bytes,
            sizes=WorkSizes(unit, job_sizes, reused),
        )
        for name, places in missing_by_job.items():
            computed = json.loads((finished[name].read_shard() / _RESULTS_FILE).read_bytes())
            for number, missing, entries in places:
                for index, result in zip(missing, computed, strict=True):
                    results[index, number] = result
                    entries[index].write({"result": pack(result)})
        return [
            [results[index, number] for number in range(len(shards))]
            for index in range(len(conditions))
        ]

    @cached_property
    def _hold(self) -> Cache:
        return self._stage.hold(self._digest)

    def cut(self, items: Sequence[Any], tokens: Sequence[int]) -> list[slice]:
        """Cuts items of these lengths into shards by content, so that an edit moves few cuts."""
        digests = [xxh3_64_intdigest(repr(item).encode()) for item in items]
        rows = np.ones(len(items), int)
        gpu_tokens = GPU_BATCH_TOKENS if expects_gpu(self._stage.runtime) else None
        return list(cut_shards(np.array(digests, np.uint64), rows, np.array(tokens), 1, gpu_tokens))


def _answer_shard(
    generator: Generator, shard: tuple[Sequence[Request], Decoding], variants: Sequence[Hooks]
) -> list[list[Answer]]:
    return generator.answer(*shard, variants)


@lru_cache(maxsize=1)
def _load(folder: Path, digest: str, precision: str, runtime_json: str) -> Generator:
    """Loads a model once a process. `digest` tells apart two models that had the same folder."""
    card = MODEL.read(folder)
    runtime = RuntimeSettings.model_validate_json(runtime_json)
    checkpoint = Checkpoint.from_card(card, folder)
    model = LanguageModel.load(checkpoint, runtime, card, head=True, precision=precision)
    return Generator(model, checkpoint.tokenizer)
