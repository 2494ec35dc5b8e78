"""What can be measured of a GPU's dumps without a GPU.

The code path for CUDA runs on the CPU. Where time is measured, all that the device would do is
stubbed out, and what remains is the host's work. `layerscope doctor` times a real device.
"""

import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmarks.cuda_stand_in import Stalls, as_if_cuda
from pipeline import api
from pipeline.doctor.random_dump import RandomCorpus
from pipeline.doctor.random_models import SMALL_DECODER, SMALL_ENCODER, random_model
from pipeline.doctor.random_models import random_sentences as sentences_of
from pipeline.models.language_model import LanguageModel
from pipeline.models.sites import Site
from pipeline.models.tokenizing import Frame
from pipeline.runtime.device import GPU_BATCH_TOKENS
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors import delivery, pooler
from pipeline.vectors.draft import Draft
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.stored import View
from pipeline.vectors.tf32 import worst_error

RUNTIME = RuntimeSettings(device="cpu")
_RUNS = 5
_REAL_MODELS = (
    "google-bert/bert-base-uncased",
    "openai-community/gpt2",
    "EleutherAI/pythia-70m",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)


class Shape(NamedTuple):
    """A model's size and poolings, and how many sentences make a dump of about 2 GB."""

    title: str
    layers: int
    width: int
    sentences: int
    poolings: tuple[str, ...] = ("mean",)


BERT_BASE = Shape("BERT-base", 12, 768, 100_000)
BERT_BY_DEFAULT = Shape("BERT-base, cls and mean", 12, 768, 50_000, ("cls", "mean"))
DECODER_8B = Shape("an 8B shape", 32, 4096, 7_500)
DECODER_70B = Shape("a 70B shape", 80, 8192, 1_500)


class Figure(NamedTuple):
    """One row of the table."""

    work: str
    measured: str
    target: str


class _StubbedDevice:
    """A model of some shape whose device does no work, and perhaps takes some time for it.

    The host still builds each pack's inputs and indices. The stub answers with ready vectors.

    Attributes:
        batches: The tokens of each pack that has run.
    """

    def __init__(self, shape: Shape, seconds_per_token: float = 0) -> None:
        network, card = random_model(SMALL_ENCODER)
        self.card = replace(card, layers=shape.layers, width=shape.width)
        self.model = LanguageModel(network, card, RUNTIME)
        _ = self.model.layout
        self.model.card = self.card
        self.batches: list[int] = []
        self._seconds_per_token = seconds_per_token
        self._idle_at = 0.0
        self._vectors = torch.randn(shape.layers + 1, 1, shape.width).half()
        self._ready: dict[int, np.ndarray] = {}

    @contextmanager
    def in_place(self) -> Iterator[Extractor]:
        """Yields an extractor that runs on the stub."""
        batcher = self.model.batcher
        patches = (
            patch.object(self.model, "capture", self._capture),
            patch.object(batcher, "_run_checked_pack", batcher._run_pack),
            patch.object(pooler, "pool_layers", self._pool),
            patch.object(delivery, "narrow_and_check", lambda stack, dtype: stack),
            patch.object(delivery, "HostCopy", self._copy),
        )
        with ExitStack() as stack:
            for replacement in patches:
                stack.enter_context(replacement)
            yield Extractor(self.model)

    def _capture(self, sites: Sequence[Site], **inputs: Any) -> list[Tensor]:
        tokens = inputs["input_ids"].numel()
        self.batches.append(tokens)
        self._idle_at = max(self._idle_at, time.perf_counter()) + tokens * self._seconds_per_token
        return [inputs["input_ids"]] * len(sites)

    def _pool(self, layers: Sequence[Tensor], tokens: Tensor, offsets: Any, mode: str) -> Tensor:
        return torch.empty(1, len(tokens if offsets is None else offsets), 1)

    def _copy(self, stack: Tensor) -> Any:
        """Stands for a copy that arrives when the device has done all that was queued."""
        rows = stack.shape[1]
        # A power of two, as pinned memory has, so that few are ever made.
        room = 1 << (rows - 1).bit_length()
        if room not in self._ready:
            self._ready[room] = self._vectors.repeat(1, room, 1).numpy()
        arrays = [self._ready[room][:, :rows], np.ones(len(self._vectors), bool)]
        arrival = self._idle_at

        class Copy:
            def wait(self) -> list[np.ndarray]:
                time.sleep(max(0, arrival - time.perf_counter()))
                return arrays

        return Copy()


def _dump_on_stub(shape: Shape, seconds_per_token: float = 0) -> tuple[NDArray, NDArray]:
    """Returns the seconds that each of five dumps takes on the clock, and on all cores together."""
    device = _StubbedDevice(shape, seconds_per_token)
    runs = []
    with TemporaryDirectory() as folder, device.in_place() as extractor:
        corpus = RandomCorpus(Path(folder), device.card, sentences_of(shape.sentences))
        for _ in range(_RUNS):
            shutil.rmtree(corpus.folder / "dump", ignore_errors=True)
            start = np.array([time.perf_counter(), time.process_time()])
            corpus.embed(extractor, RUNTIME, shape.poolings)
            runs.append([time.perf_counter(), time.process_time()] - start)
    seconds, core_seconds = np.transpose(runs)
    return seconds, core_seconds


def _rates(gigabytes: float, seconds: NDArray) -> str:
    slowest, median, fastest = np.percentile(gigabytes / seconds, [0, 50, 100])
    return f"{median:.1f} GB/s a core ({slowest:.1f} to {fastest:.1f})"


def _host_work(shape: Shape, tokens_per_second: int) -> Iterator[Figure]:
    """Times the host alone, then without its writes, and then beside a device of this rate."""
    gigabytes = 2e-9 * shape.sentences * len(shape.poolings) * (shape.layers + 1) * shape.width
    _, core_seconds = _dump_on_stub(shape)
    yield Figure(f"Host work for a dump, {shape.title}", _rates(gigabytes, core_seconds), "1 GB/s")

    def write_no_row(draft: Draft, name: str, rows: NDArray, vectors: NDArray) -> None:
        real_write(draft, name, rows[:0], vectors[:0])

    real_write = Draft.write
    with patch.object(Draft, "write", write_no_row):
        _, core_seconds = _dump_on_stub(shape)
    yield Figure("The same without its writes", _rates(gigabytes, core_seconds), "")

    seconds, _ = _dump_on_stub(shape, 1 / tokens_per_second)
    tokens = sum(len(sentence.ids) + 2 for sentence in sentences_of(shape.sentences))
    busy = tokens / tokens_per_second / np.median(seconds)
    yield Figure(f"A device of {tokens_per_second:,} tokens/s is then busy for", f"{busy:.0%}", "")


def _plain_writes() -> Figure:
    """Times what no dump can beat: appending as many bytes to new files, a megabyte at a time."""
    blocks = np.ones((BERT_BASE.layers + 1, 1_000_000), np.uint8)
    rounds = 2_000_000_000 // blocks.nbytes

    def write() -> float:
        with TemporaryDirectory() as folder:
            start = time.process_time()
            for _, (number, block) in product(range(rounds), enumerate(blocks)):
                with Path(folder, str(number)).open("ab") as file:
                    file.write(block.data)
            return time.process_time() - start

    seconds = np.array([write() for _ in range(_RUNS)])
    return Figure("Plain writes of 2 GB", _rates(1e-9 * rounds * blocks.nbytes, seconds), "")


def _fill(shape: Shape, sentences: int) -> Figure:
    """Measures how full the batches are, without writing their vectors."""
    device = _StubbedDevice(shape)
    with TemporaryDirectory() as folder, device.in_place() as extractor:
        corpus = RandomCorpus(Path(folder), device.card, sentences_of(sentences))
        no_writing = patch("pipeline.vectors.receipts.ShardWriter.write")
        with no_writing, patch("pipeline.vectors.dumping._require_free_bytes"):
            corpus.embed(extractor, RUNTIME)
    fewest = ceil(corpus.tokens / GPU_BATCH_TOKENS)
    fill = np.mean(device.batches) / GPU_BATCH_TOKENS
    measured = f"{fill:.0%}, in {len(device.batches)} batches of at least {fewest}"
    return Figure(f"Batch fill, {sentences:,} rows, {shape.title}", measured, "90%")


def _stalls(title: str, config: dict[str, Any], dtype: torch.dtype, template: int = 0) -> Figure:
    """Counts calls in the batches of a real model, once its self-checks are done."""
    network, card = random_model(config, dtype)
    extractor = Extractor(LanguageModel(network, card, RUNTIME))
    passes = []
    network.register_forward_hook(lambda *_: passes.append(1))
    arguments = (sentences_of(2000, template), Frame.from_card(card, True), ["mean", "end"])
    layers = {"residual": range(card.layers + 1)}
    for stalls in (Stalls(), Stalls()):
        passes.clear()
        with stalls:
            extractor.stream(*arguments, layers, "float16", lambda *_: None)
    calls = stalls.attention_calls / (len(passes) * card.layers)
    measured = f"{calls:g} a layer, {len(stalls.waits)} waits"
    return Figure(f"Attention calls and waits, {title}", measured, "1 a layer, 0 waits")


def _peak_disk(shape: Shape) -> Figure:
    """Watches the room that a dump's files take while it is written."""
    device = _StubbedDevice(shape)
    with TemporaryDirectory() as home, device.in_place() as extractor:
        corpus = RandomCorpus(Path(home), device.card, sentences_of(shape.sentences))
        before = shutil.disk_usage(home).used
        writer = threading.Thread(target=corpus.embed, args=(extractor, RUNTIME))
        writer.start()
        peak = 0
        while writer.is_alive():
            peak = max(peak, shutil.disk_usage(home).used - before)
            time.sleep(0.002)
        size = sum(file.stat().st_size for file in Path(home, "dump").iterdir())
    return Figure(f"Peak disk, {shape.title}", f"{peak / size:.2f}× the dump", "1.1×")


def _tf32_errors() -> Iterator[Figure]:
    """Measures the worst layer's error under TF32, and under storage in float16."""
    texts = api.read_corpus("data/sources/ud_en_ewt.yaml")["text"].drop_duplicates()
    texts = texts.sample(96, random_state=0).tolist()
    view = View("residual", "mean")
    for model in _REAL_MODELS:
        exact = np.asarray(api.embed(model, texts, "mean", tf32=False))
        with_tf32 = np.asarray(api.embed(model, texts, "mean"))
        error = worst_error({view: with_tf32}, {view: exact})
        of_storage = worst_error({view: exact.astype(np.float16)}, {view: exact})
        yield Figure(f"TF32's error, {model}", f"{error:.2%} (float16: {of_storage:.2%})", "1%")


def figures() -> Iterator[Figure]:
    """Yields each row as it is measured."""
    yield _plain_writes()
    yield from _host_work(BERT_BASE, 1_000_000)
    yield from _host_work(BERT_BY_DEFAULT, 1_000_000)
    yield from _host_work(DECODER_8B, 45_000)
    yield _stalls("an encoder in float32", SMALL_ENCODER, torch.float32)
    yield _stalls("a decoder in bfloat16", SMALL_DECODER, torch.bfloat16)
    yield _stalls("the same in a template", SMALL_DECODER, torch.bfloat16, template=24)
    for sentences in (2_000, 2_500, 7_660, 100_000):
        yield _fill(BERT_BASE, sentences)
    yield _fill(DECODER_8B, 7_660)
    yield _fill(DECODER_70B, 7_660)
    yield _peak_disk(BERT_BASE)
    yield from _tf32_errors()


def main() -> None:
    """Prints a Markdown table."""
    print("| Work | Measured | Target |\n|---|---|---|")
    with as_if_cuda():
        for figure in figures():
            print("|", " | ".join(figure), "|", flush=True)
