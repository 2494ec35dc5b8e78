"""One small check for each kind of work that runs on a device.

A check computes an array. The right answer is what it gives on the CPU, without fast paths.
"""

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
from pipeline.analyses.similarity.compute.strips import Strip, block_of, cosines_from_sums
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
class Setup:
    """The device and the precision in which a check runs."""

    runtime: RuntimeSettings
    precision: str = "float32"
    tf32: bool = False

    def load_model(
        self, shape: dict[str, Any], head: bool = False, whole: bool = False
    ) -> LanguageModel:
        """Save a random model and load it again, so that it is placed as a real one is."""
        network, card = random_model(shape, head=head)
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            network.save_pretrained(folder)
            random_tokenizer().save_pretrained(folder)
            checkpoint = Checkpoint(folder)
            return LanguageModel.load(
                checkpoint, self.runtime, card, head=head, precision=self.precision, whole=whole
            )


class Check(NamedTuple):
    """One kind of work, and how far its answer may be from the right one."""

    title: str
    compute: Callable[[Setup], NDArray]
    tolerance: float
    """The largest error that passes, relative to the size of the right answer."""
    precision: str = "float32"
    tf32: bool = False


def _embed(shape: dict[str, Any], template_length: int, setup: Setup) -> NDArray:
    """Compute sentence vectors at three sites and under three poolings."""
    model = setup.load_model(shape)
    sentences = random_sentences(48, template_length)
    frame = Frame.from_card(model.card, bos=True)
    stacks = Extractor(model, setup.tf32)(sentences, frame, ["mean", "max", "end"], _SITES)
    # All layers get one scale, so that the residual stream cannot hide an error in a small site.
    return np.concatenate([stack / stack.std((1, 2), keepdims=True) for stack in stacks.values()])


def _score_causally(setup: Setup) -> NDArray:
    """Compute a decoder's log-probabilities, plainly and through one logit lens."""
    model = setup.load_model(SMALL_DECODER, head=True)
    word_starts = torch.arange(500, device=model.device)
    scorer = CausalScorer(model, word_starts)
    sentences = [(2, *sentence.ids) for sentence in random_sentences(48)]
    scores = np.concatenate(scorer(sentences, lenses(model)[-2:]), 2)
    # A random model gives every token nearly one score, so only the differences are a test.
    return np.nan_to_num(scores - np.nanmean(scores, 2, keepdims=True))


def _score_masked(setup: Setup) -> NDArray:
    """Compute an encoder's pseudo-log-likelihoods, plainly and under one hook."""
    model = setup.load_model(SMALL_ENCODER, head=True)
    scorer = MaskedScorer(model, Frame.from_card(model.card, bos=True), 4, "token")
    halving = Variant({Site("residual", 1): model.sparing(lambda states: states / 2)})
    texts = [Text(sentence.ids) for sentence in random_sentences(4)]
    scores = np.hstack(scorer(texts, [*PLAIN, halving]))
    return np.asarray(scores - scores.mean())


def _planted_classes() -> tuple[NDArray, NDArray]:
    """Draw features (3, 600, 24) whose layers show three classes ever more clearly, and labels."""
    random = np.random.default_rng(0)
    labels = random.integers(3, size=600)
    class_means = random.normal(size=(3, 24))
    layers = []
    for strength in (0.3, 0.5, 1):
        layers.append(strength * class_means[labels] + random.normal(size=(600, 24)))
    return np.stack(layers).astype(np.float32), labels


def _fit_probes(kind: str, setup: Setup) -> NDArray:
    """Compute the test loss, in bits, of one kind of probe at each layer."""
    features, labels = _planted_classes()
    settings = ProbeSettings.parse({"mlp": kind == "mlp", "seeds": 1, "l2": [0.1]})
    device = choose_device(setup.runtime)
    runner = TaskRunner(
        Vectors.from_array(features), {"task": labels}, list("abc"), settings, device
    )
    result = runner.run([_SPLITS])
    return np.asarray(result.tested[kind, "task"].bits.mean(-1))


def _fit_structural_probe(setup: Setup) -> NDArray:
    """Compute a structural probe's results on 60 sentences, each a chain of six words.

    A word's vector marks the edges above it, so squared distance is distance in the tree.
    """
    words = np.tile(np.tri(6, dtype=np.float32), (60, 1))
    distances = np.abs(np.arange(6)[:, None] - np.arange(6)).astype(np.float32)
    parses = [Parse(np.arange(start, start + 6), distances) for start in range(0, len(words), 6)]
    splits = Splits(parses[:40], parses[40:50], parses[50:])
    vectors = torch.from_numpy(words).to(choose_device(setup.runtime))
    (fit,), *_ = fit_structural(vectors, splits, 6, [0])
    return np.stack(fit.test)


def _measure_similarity(setup: Setup) -> NDArray:
    """Compute every measure of similarity between three layers."""
    stack, _ = _planted_classes()
    device = float64_device(choose_device(setup.runtime))
    sample = Sample([Source(layer.copy, layer.shape[1]) for layer in stack], stack.shape[1])
    cells = similarity_grid(sample, every_pair(len(stack)), list(MEASURES), device)
    values = [cell.value for cell in cells]
    # So small a grid is never computed in blocks, so that path is run by hand.
    block = block_of(sample, Request(0, 1))
    (sums,) = Strip(sample, range(sample.rows), [block], ["cka"])(device)
    for *_, outcome in cosines_from_sums([block], "cka", [sums]):
        values.append(outcome.forward)
    return np.array(values)


def _fine_tune(setup: Setup) -> NDArray:
    """Fine-tune on an easy task, and say for each sentence whether it is then classed rightly.

    The weights themselves cannot be compared, since dropout draws differently on each device.
    """
    labels = np.arange(600) % 2
    target = Target("label", "sentence", ["a", "b"])
    examples = []
    for label, sentence in zip(labels.tolist(), random_sentences(600), strict=True):
        cue = [10 + label] * 4
        examples.append(Encoded([2, *cue, *sentence.ids[:4], 3], (1, 9), []))
    gold = list(labels[:, None].astype(float))
    data = TrainingData([], examples, [target], [gold], labels, labels, [], [])
    settings = FinetuneSettings.parse(
        {"base": "random", "source": "random", "epochs": 2, "rate": 1e-3, "head_rate": 1e-2}
    )
    body = setup.load_model(SMALL_ENCODER, whole=True)
    heads = Heads(body.card.width, [target], False, 0.1)
    model = TunedModel(body, heads, [target], "mean")
    with TemporaryDirectory() as folder:
        Trainer(model, data, _SPLITS, settings, 0, Path(folder)).run("tuning")
    predictions = np.concatenate(model.predict(examples)[0])
    return np.asarray(predictions == labels, float)


CHECKS = [
    Check("encoder's vectors, three sites", partial(_embed, SMALL_ENCODER, 0), 1e-4),
    Check("decoder's vectors, three sites", partial(_embed, SMALL_DECODER, 0), 1e-4),
    Check("decoder in a template", partial(_embed, SMALL_DECODER, 24), 1e-4),
    Check("encoder with TF32", partial(_embed, SMALL_ENCODER, 0), 3e-3, tf32=True),
    Check("decoder in bfloat16", partial(_embed, SMALL_DECODER, 0), 3e-2, "bfloat16"),
    Check("encoder in bfloat16", partial(_embed, SMALL_ENCODER, 0), 3e-2, "bfloat16"),
    Check("decoder in a template, bfloat16", partial(_embed, SMALL_DECODER, 24), 3e-2, "bfloat16"),
    Check("causal surprisal", _score_causally, 1e-3),
    Check("causal surprisal in bfloat16", _score_causally, 3e-2, "bfloat16"),
    Check("masked surprisal", _score_masked, 1e-3),
    Check("linear probes", partial(_fit_probes, "linear"), 1e-2),
    Check("MLP probes", partial(_fit_probes, "mlp"), 0.1),
    Check("structural probes", _fit_structural_probe, 0.3),
    Check("similarity", _measure_similarity, 1e-6),
    Check("fine-tuning", _fine_tune, 0.1),
]
