"""How fast a device embeds, from token ids to a shard on disk.

The models have real shapes and random weights. Their speed is set beside that of bare matrix
products, which is the most that the device could give.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from pipeline.doctor.random_models import BERT_BASE, DECODER_8B, random_model, random_sentences
from pipeline.models.language_model import LanguageModel
from pipeline.models.tokenizing import Frame
from pipeline.runtime.device import choose_device, product_rate
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.shard_files import ComputedShard

_DECODER_BLOCKS = 32
_DECODER_BLOCK_BYTES = 2 * 218_000_000
_SHARE_OF_FREE_MEMORY = 0.6
# A CPU would take minutes over all the blocks, which each cost the same.
_BLOCKS_WITHOUT_CUDA = 2
_TIMED_SHARDS = 2


class Speed(NamedTuple):
    """How fast one model embeds.

    Attributes:
        share: The model's operations a second, as a share of `rate`.
        rate: Operations a second in bare matrix products of the same precision.
    """

    title: str
    tokens_per_second: float
    share: float
    rate: float


def speeds(runtime: RuntimeSettings) -> list[Speed]:
    """Times BERT-base in two precisions, and as much of an 8B decoder as the device holds."""
    device = choose_device(runtime)
    blocks = _decoder_blocks(device)
    decoder = DECODER_8B | {"num_hidden_layers": blocks}
    decoder_title = "8B-shaped decoder"
    if blocks < _DECODER_BLOCKS:
        decoder_title += f", {blocks} of {_DECODER_BLOCKS} blocks"
    # The sentences of one shard of a dump, or fewer on a CPU.
    bert_sentences = 64 if device.type == "cpu" else 1024
    decoder_sentences = 16 if device.type == "cpu" else 473
    return [
        _measure("BERT-base, float32", BERT_BASE, torch.float32, bert_sentences, runtime),
        _measure("BERT-base, bfloat16", BERT_BASE, torch.bfloat16, bert_sentences, runtime),
        _measure(f"{decoder_title}, bfloat16", decoder, torch.bfloat16, decoder_sentences, runtime),
    ]


def _decoder_blocks(device: torch.device) -> int:
    """Returns how many of the decoder's blocks to time on this device."""
    if device.type != "cuda":
        return _BLOCKS_WITHOUT_CUDA
    free_bytes, _ = torch.cuda.mem_get_info(device)
    blocks_that_fit = int(_SHARE_OF_FREE_MEMORY * free_bytes / _DECODER_BLOCK_BYTES)
    return max(1, min(_DECODER_BLOCKS, blocks_that_fit))


def _measure(
    title: str, shape: dict[str, Any], dtype: torch.dtype, count: int, runtime: RuntimeSettings
) -> Speed:
    """Times a shard of `count` sentences through a random model with this config."""
    device = choose_device(runtime)
    with device:
        network, card = random_model(shape, dtype)
    extract = Extractor(LanguageModel(network, card, runtime))
    frame = Frame.from_card(card, bos=True)
    sentences = random_sentences(count)
    sites = {"residual": list(range(card.layers + 1))}

    def embed(folder: Path) -> None:
        stacks = extract(sentences, frame, ["mean"], sites)
        ComputedShard(folder).write(stacks, sites, "float16")

    seconds = []
    with TemporaryDirectory() as folder:
        cache = Cache(Path(folder))
        # The first shard also checks the fast paths, which a long job does once.
        cache.under("warm-up").write_shard(embed)
        for number in range(_TIMED_SHARDS):
            start = time.perf_counter()
            cache.under(number).write_shard(embed)
            seconds.append(time.perf_counter() - start)

    frame_length = len(frame.prefix) + len(frame.suffix)
    tokens = sum(len(sentence.ids) + frame_length for sentence in sentences)
    tokens_per_second = tokens / min(seconds)
    rate = product_rate(device, dtype)
    # A token takes a multiplication and an addition for each parameter.
    share = 2 * card.parameters * tokens_per_second / rate
    return Speed(title, tokens_per_second, share, rate)
