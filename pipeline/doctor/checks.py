"""Each kind of work that runs on a device. The answer on the CPU, without fast paths, is right."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.analyses.finetuning.compute.examples import Encoded, TrainingData
from pipeline.analyses.finetuning.compute.network import Heads, TunedModel
from pipeline.analyses.finetuning.compute.training import Trainer
from pipeline.analyses.finetuning.settings import FinetuneSettings
from pipeline.analyses.finetuning.stored import Target
from pipeline.analyses.probing.compute.runner import TaskRunner
from pipeline.analyses.probing.compute.structural import Parse, fit_structural
from pipeline.analyses.probing.settings import ProbeSettings
from pipeline.analyses.similarity.compute.cells import Request, Sample, Source
from pipeline.analyses.similarity.compute.grid import every_pair, similarity_grid
from pipeline.analyses.similarity.compute.strips import Strip, block_of, joined
from pipeline.analyses.similarity.registry import MEASURES
from pipeline.analyses.surprisal.compute.causal import CausalScorer
from pipeline.analyses.surprisal.compute.masked import MaskedScorer, Text
from pipeline.doctor.random_models import (
    SMALL_DECODER,
    SMALL_ENCODER,
    random_model,
    random_sentences,
    random_tokenizer,
)
from pipeline.models.language_model import LanguageModel
from pipeline.models.loading import Checkpoint
from pipeline.models.sites import Site
from pipeline.models.tokenizing import Frame
from pipeline.models.variants import PLAIN, Variant, lenses
from pipeline.runtime.device import choose_device, float64_device
from pipeline.runtime.settings import RuntimeSettings
from pipeline.stats.splitting.splits import Splits
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.source import Vectors

_SITES = {"residual": [0, 1, 2, 3], "attention": [1, 3], "mlp": [2]}
_SPLITS = Splits(np.arange(400), np.arange(400, 500), np.arange(500, 600))


@dataclass(frozen=True)
class Setting:
    runtime: RuntimeSettings
    precision: str = "float32"

    def model(self, shape: dict[str, Any], head: bool = False, **options: Any) -> LanguageModel:
        """Through a checkpoint, so that it is placed as a real one is."""
        network, card = random_model(shape, head=head)
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            network.save_pretrained(folder)
            random_tokenizer().save_pretrained(folder)
            checkpoint = Checkpoint(folder)
            return LanguageModel.load(
                checkpoint, self.runtime, card, head=head, precision=self.precision, **options
            )


class Check(NamedTuple):
    title: str
    compute: Callable[[Setting], NDArray]
    tolerance: float
    """Of the error, relative to the size of the right answer."""
    precision: str = "float32"


def _vectors(shape: dict[str, Any], opening: int, setting: Setting) -> NDArray:
    model = setting.model(shape)
    sentences, frame = random_sentences(48, opening), Frame.of(model.card, bos=True)
    stacks = Extractor(model)(sentences, frame, ["mean", "max", "end"], _SITES)
    # Each on one scale, so that the residual stream cannot hide an error in a small site.
    return np.concatenate([stack / stack.std((1, 2), keepdims=True) for stack in stacks.values()])


def _causal_surprisal(setting: Setting) -> NDArray:
    model = setting.model(SMALL_DECODER, head=True)
    scorer = CausalScorer(model, torch.arange(500, device=model.device))
    sentences = [(2, *sentence.ids) for sentence in random_sentences(48)]
    scores = np.concatenate(scorer(sentences, lenses(model)[-2:]), 2)
    # A random model gives every token nearly one score, and only the differences are a test.
    return np.nan_to_num(scores - np.nanmean(scores, 2, keepdims=True))


def _masked_surprisal(setting: Setting) -> NDArray:
    model = setting.model(SMALL_ENCODER, head=True)
    scorer = MaskedScorer(model, Frame.of(model.card, bos=True), 4, "token")
    halved = Variant({Site("residual", 1): model.sparing(lambda states: states / 2)})
    scores = np.hstack(scorer([Text(own.ids) for own in random_sentences(4)], [*PLAIN, halved]))
    return np.asarray(scores - scores.mean())


def _planted() -> tuple[NDArray, NDArray]:
    """Features (3, 600, 24), whose layers show three classes ever more clearly."""
    random = np.random.default_rng(0)
    labels, means = random.integers(3, size=600), random.normal(size=(3, 24))
    layers = [
        strength * means[labels] + random.normal(size=(600, 24)) for strength in (0.3, 0.5, 1)
    ]
    return np.stack(layers).astype(np.float32), labels


def _probes(name: str, setting: Setting) -> NDArray:
    features, labels = _planted()
    settings = ProbeSettings.parse({"mlp": name == "mlp", "seeds": 1, "l2": [0.1]})
    device = choose_device(setting.runtime)
    runner = TaskRunner(Vectors.of(features), {"task": labels}, list("abc"), settings, device)
    return np.asarray(runner.run([_SPLITS]).tested[name, "task"].bits.mean(-1))


def _structural(setting: Setting) -> NDArray:
    """A word's vector marks the edges above it, so squared distance is distance in the tree."""
    words = np.tile(np.tri(6, dtype=np.float32), (60, 1))
    gold = np.abs(np.arange(6)[:, None] - np.arange(6)).astype(np.float32)
    parses = [Parse(np.arange(first, first + 6), gold) for first in range(0, len(words), 6)]
    vectors = torch.from_numpy(words).to(choose_device(setting.runtime))
    (fit,), *_ = fit_structural(vectors, Splits(parses[:40], parses[40:50], parses[50:]), 6, [0])
    return np.stack(fit.test)


def _similarity(setting: Setting) -> NDArray:
    stack, device = _planted()[0], float64_device(choose_device(setting.runtime))
    sample = Sample([Source(layer.copy, layer.shape[1]) for layer in stack], stack.shape[1])
    values = [c.value for c in similarity_grid(sample, every_pair(len(stack)), [*MEASURES], device)]
    # The block form, which so small a grid would not take.
    block = block_of(sample, Request(0, 1))
    (sums,) = Strip(sample, range(sample.rows), [block], ["cka"])(device)
    return np.array(values + [outcome.forward for *_, outcome in joined([block], "cka", [sums])])


def _tuning(setting: Setting) -> NDArray:
    """Whether each sentence is then classed rightly. Dropout draws otherwise on each device."""
    labels, target = np.arange(600) % 2, Target("label", "sentence", ["a", "b"])
    encoded = [
        Encoded([2, *[10 + label] * 4, *sentence.ids[:4], 3], (1, 9), [])
        for label, sentence in zip(labels.tolist(), random_sentences(600), strict=True)
    ]
    data = TrainingData([], encoded, [target], [[*labels[:, None] * 1.0]], labels, labels, [], [])
    recipe = {"base": "random", "source": "random", "epochs": 2, "rate": 1e-3, "head_rate": 1e-2}
    body = setting.model(SMALL_ENCODER, whole=True)
    model = TunedModel(body, Heads(body.card.width, [target], False, 0.1), [target], "mean")
    with TemporaryDirectory() as folder:
        Trainer(model, data, _SPLITS, FinetuneSettings.parse(recipe), 0, Path(folder)).run("tuning")
    return np.asarray(np.concatenate(model.predict(encoded)[0]) == labels, float)


CHECKS = [
    Check("encoder's vectors, three sites", partial(_vectors, SMALL_ENCODER, 0), 1e-4),
    Check("decoder's vectors, three sites", partial(_vectors, SMALL_DECODER, 0), 1e-4),
    Check("decoder in a template", partial(_vectors, SMALL_DECODER, 24), 1e-4),
    Check("encoder in bfloat16", partial(_vectors, SMALL_ENCODER, 0), 3e-2, "bfloat16"),
    Check(
        "decoder in a template, bfloat16", partial(_vectors, SMALL_DECODER, 24), 3e-2, "bfloat16"
    ),
    Check("causal surprisal", _causal_surprisal, 1e-3),
    Check("causal surprisal in bfloat16", _causal_surprisal, 3e-2, "bfloat16"),
    Check("masked surprisal", _masked_surprisal, 1e-3),
    Check("linear probes", partial(_probes, "linear"), 1e-2),
    Check("MLP probes", partial(_probes, "mlp"), 0.1),
    Check("structural probes", _structural, 0.3),
    Check("similarity", _similarity, 1e-6),
    Check("fine-tuning", _tuning, 0.1),
]
