"""How fast a device embeds, from token ids to a shard on disk."""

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
from pipeline.store.shards import write_shard
from pipeline.vectors.extraction import Extractor
from pipeline.vectors.job import write_vectors

_BLOCK_BYTES = 2 * 218_000_000
# A CPU would take minutes over all 32 blocks, which each cost the same.
_BLOCKS_ELSEWHERE = 2


class Speed(NamedTuple):
    title: str
    tokens_per_second: float
    share: float
    """Of the rate of bare matrix products in the same precision."""
    rate: float


def speeds(runtime: RuntimeSettings) -> list[Speed]:
    device, blocks = choose_device(runtime), _BLOCKS_ELSEWHERE
    if device.type == "cuda":
        blocks = max(1, min(32, int(0.6 * torch.cuda.mem_get_info(device)[0] / _BLOCK_BYTES)))
    decoder = "8B-shaped decoder" + (f", {blocks} of 32 blocks" if blocks < 32 else "")
    # The sentences of one shard of a dump, or fewer on a CPU.
    counts = (64, 16) if device.type == "cpu" else (1024, 473)
    return [
        _speed("BERT-base, float32", BERT_BASE, torch.float32, counts[0], runtime),
        _speed("BERT-base, bfloat16", BERT_BASE, torch.bfloat16, counts[0], runtime),
        _speed(
            f"{decoder}, bfloat16",
            DECODER_8B | {"num_hidden_layers": blocks},
            torch.bfloat16,
            counts[1],
            runtime,
        ),
    ]


def _speed(
    title: str, shape: dict[str, Any], dtype: torch.dtype, count: int, runtime: RuntimeSettings
) -> Speed:
    with (device := choose_device(runtime)):
        network, card = random_model(shape, dtype)
    extract, frame = Extractor(LanguageModel(network, card, runtime)), Frame.of(card, bos=True)
    sentences, sites = random_sentences(count), {"residual": [*range(card.layers + 1)]}

    def embed(shard: Path) -> None:
        write_vectors(shard, extract(sentences, frame, ["mean"], sites), sites, "float16")

    seconds = []
    with TemporaryDirectory() as folder:
        # The first shard also checks the fast paths, which a long job does once.
        for number in range(3):
            start = time.perf_counter()
            write_shard(Path(folder, str(number)), embed)
            seconds.append(time.perf_counter() - start)
    tokens = sum(len(own.ids) + len(frame.prefix + frame.suffix) for own in sentences)
    per_second, rate = tokens / min(seconds[1:]), product_rate(device, dtype)
    return Speed(title, per_second, 2 * card.parameters * per_second / rate, rate)
