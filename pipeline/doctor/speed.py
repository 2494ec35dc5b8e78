"""How fast a device runs the `embed` stage, loading aside.

The models have real shapes and random weights. The stage's speed is set beside that of bare matrix
products, which is the most that the device could give, and beside a plain loop over transformers.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pipeline.doctor.random_dump import RandomCorpus
from pipeline.doctor.random_models import BERT_BASE, DECODER_8B, random_model, random_sentences
from pipeline.models.language_model import LanguageModel
from pipeline.runtime.cuda import is_ampere_or_later, tf32_products
from pipeline.runtime.device import choose_device, is_gpu, product_rate
from pipeline.runtime.settings import RuntimeSettings
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.stored import View

_DECODER_BLOCKS = 32
_DECODER_BLOCK_BYTES = 2 * 218_000_000
_SHARE_OF_FREE_MEMORY = 0.4
# A CPU would take minutes over all the blocks, which each cost the same.
_BLOCKS_WITHOUT_CUDA = 2
# A corpus is as long as bare products would run for in this time, unless its dump gets too large.
_SECONDS_OF_PRODUCTS = 5
_MAX_DUMP_BYTES = 2_000_000_000
_FEWEST_SENTENCES = 16
_MEAN_TOKENS = 24
_PEER_BATCH_SIZES = (32, 128, 512)


class Speed(NamedTuple):
    """How fast one model embeds.

    Attributes:
        share: The model's operations a second, as a share of `rate`.
        rate: Operations a second in bare matrix products of the same precision.
        against_peer: How many times as fast it is as transformers at its best batch size.
        error: The relative difference between the two sides' last layers.
    """

    blocks: int
    sentences: int
    tokens_per_second: float
    share: float
    rate: float
    against_peer: float
    error: float


def speeds(runtime: RuntimeSettings) -> Iterator[tuple[str, Callable[[], Speed]]]:
    """Yields a title and a timing for BERT-base, and for as much of an 8B decoder as fits."""
    device = choose_device(runtime)
    single = "TF32" if is_ampere_or_later(device) else "float32"
    yield f"BERT-base, {single}", partial(_measure, BERT_BASE, torch.float32, runtime)
    yield "BERT-base, bfloat16", partial(_measure, BERT_BASE, torch.bfloat16, runtime)
    yield "8B-shaped decoder, bfloat16", partial(_measure_decoder, runtime)


def _measure_decoder(runtime: RuntimeSettings) -> Speed:
    blocks = _decoder_blocks(choose_device(runtime))
    return _measure(DECODER_8B | {"num_hidden_layers": blocks}, torch.bfloat16, runtime)


def _decoder_blocks(device: torch.device) -> int:
    """Returns how many of the decoder's blocks to time on this device."""
    if device.type != "cuda":
        return _BLOCKS_WITHOUT_CUDA
    torch.cuda.empty_cache()
    free_bytes, _ = torch.cuda.mem_get_info(device)
    blocks_that_fit = int(_SHARE_OF_FREE_MEMORY * free_bytes / _DECODER_BLOCK_BYTES)
    return max(1, min(_DECODER_BLOCKS, blocks_that_fit))


def _measure(shape: dict[str, Any], dtype: torch.dtype, runtime: RuntimeSettings) -> Speed:
    """Times a dump of every layer's mean, from a random model with this config."""
    device = choose_device(runtime)
    with tf32_products(device, True):
        rate = product_rate(device, dtype)
    with device:
        network, card = random_model(shape, dtype)
    # A token takes a multiplication and an addition for each parameter.
    operations_per_token = 2 * card.parameters
    by_time = _SECONDS_OF_PRODUCTS * rate / (operations_per_token * _MEAN_TOKENS)
    by_disk = _MAX_DUMP_BYTES / (2 * (card.layers + 1) * card.width)
    count = max(_FEWEST_SENTENCES, int(min(by_time, by_disk)))

    with TemporaryDirectory() as folder:
        corpus = RandomCorpus(Path(folder), card, random_sentences(count))
        # The peer runs before the network gets our kernels. A GPU prepares kernels for each new
        # shape, so there each size runs twice.
        batch_sizes = [size for size in _PEER_BATCH_SIZES if size <= max(32, count // 8)]
        peer_seconds = []
        for batch_size in batch_sizes * (2 if is_gpu(device) else 1):
            start = time.perf_counter()
            expected = _sorted_batches(network, corpus, batch_size)
            peer_seconds.append(time.perf_counter() - start)

        extractor = Extractor(LanguageModel(network, card, runtime), allows_tf32=True)
        start = time.perf_counter()
        dump = corpus.embed(extractor, runtime)
        seconds = time.perf_counter() - start
        actual = dump.vectors(View("residual", "mean")).read(card.layers, np.arange(count))

    tokens_per_second = corpus.tokens / seconds
    return Speed(
        blocks=card.layers,
        sentences=count,
        tokens_per_second=tokens_per_second,
        share=operations_per_token * tokens_per_second / rate,
        rate=rate,
        against_peer=min(peer_seconds) / seconds,
        error=float(np.linalg.norm(actual - expected) / np.linalg.norm(actual)),
    )


@torch.inference_mode()
def _sorted_batches(network: Any, corpus: RandomCorpus, batch_size: int) -> NDArray:
    """Saves the same vectors as a careful script would, and returns those of the last layer.

    It pads batches that are sorted by length, allows TF32, and pools and narrows on the device.
    """
    frame = corpus.frame
    stacks = []
    for start in range(0, len(corpus.sentences), batch_size):
        sentences = corpus.sentences[start : start + batch_size]
        lengths = np.array([len(sentence.ids) for sentence in sentences])
        ids = np.zeros((len(sentences), len(frame.prefix + frame.suffix) + lengths.max()), np.int64)
        for row, sentence in zip(ids, sentences, strict=True):
            framed = frame.prefix + sentence.ids + frame.suffix
            row[: len(framed)] = framed
        places = np.arange(ids.shape[1]) - len(frame.prefix)
        is_token = places < lengths[:, None] + len(frame.suffix)
        is_pooled = (places >= 0) & (places < lengths[:, None])
        input_ids = torch.from_numpy(ids).to(network.device)
        mask = torch.from_numpy(is_token).to(network.device)
        pooled = torch.from_numpy(is_pooled).to(network.device)
        with tf32_products(network.device, True):
            output = network(input_ids=input_ids, attention_mask=mask, output_hidden_states=True)
        weights = (pooled / pooled.sum(1, keepdim=True))[:, None]
        means = [(weights @ states.float())[:, 0] for states in output.hidden_states]
        stacks.append(torch.stack(means).half().cpu().numpy())

    # Each run writes over the one before, so that the disk holds one.
    with (corpus.folder / "peer.npy").open("wb") as file:
        for stack in stacks:
            np.save(file, stack)
    return np.concatenate([stack[-1] for stack in stacks]).astype(np.float32)
