"""Dumps every layer's vectors for one model and corpus."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.errors import InputError, warn
from pipeline.models.card import library_versions
from pipeline.models.settings import EmbedSettings
from pipeline.models.tokenizing import Frame
from pipeline.runtime.batches import batches
from pipeline.runtime.fingerprint import folder_digest
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.shards import read_shard
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.embeddings import EMBEDDINGS, Dump, dump_bytes, write_arrays, write_index
from pipeline.store.model import read_card
from pipeline.store.texts import text_batches
from pipeline.store.tokens import TOKENS, losses, rows_per_sentence, tokens_per_sentence
from pipeline.store.written import record

_SHARD_BYTES = 256_000_000
_SHARD_ROWS = {"sentence": 1024, "word": 8192}
_MANY_SHARDS = 200


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    settings, runtime = (
        stage.settings(EmbedSettings, "embed"),
        stage.settings(RuntimeSettings, "runtime"),
    )
    card, tokens = read_card(layout.model(model)), layout.tokens(model, corpus, unit)
    if unit == "word":
        probed = [compared := stage.param("words.subword")]
    else:
        probed = list(dict.fromkeys(map(card.resolve_pooling, settings.pooling)))
        compared = card.resolve_pooling(stage.param("similarity.pooling"))
    poolings = list(dict.fromkeys([*probed, compared]))
    about_tokens, row_counts = TOKENS.read(tokens), rows_per_sentence(tokens)
    rows, output = int(row_counts.sum()), layout.embeddings(model, corpus, unit)
    if not about_tokens["counts"]["tokens"]:
        raise InputError(f"The corpus '{corpus}' has no sentence to embed for its {unit} tasks.")

    row_floats = len(poolings) * (card.layers + 1) * card.width
    shards = _shards(row_counts, tokens_per_sentence(tokens), row_floats, _SHARD_ROWS[unit])
    model_digest = folder_digest(layout.model(model))
    scratch = stage.scratch(model_digest, folder_digest(tokens))
    _require_space(scratch, rows * row_floats, settings)
    from pipeline.stages.embed_job import EmbedJob

    inputs = (layout.model(model).resolve(), model_digest, tokens.resolve())
    frame = Frame(**about_tokens["frame"])
    jobs = [EmbedJob(*inputs, shard, frame, poolings, settings, runtime) for shard in shards]
    kept: list[NDArray] = []
    types = write_arrays(output, _vectors(run_jobs(jobs, scratch, runtime, stage.name), kept), rows)
    write_index(output, _index(layout.texts(corpus, unit), np.concatenate(kept)))

    if widened := [name for name, dtype in types.items() if dtype != settings.dtype]:
        warn(f"{', '.join(widened)} overflow float16, and are stored as float32.")
    manifest = {
        "unit": unit,
        "rows": rows,
        "model": asdict(card),
        "layers": card.layer_names(),
        "probe_poolings": probed,
        "similarity_pooling": compared,
        "arrays": types,
        "precision": settings.precision,
        "added_bos": frame.prefix != card.prefix,
        "losses": losses(about_tokens["counts"]),
        "libraries": library_versions(),
    }
    EMBEDDINGS.write(output, manifest)
    for pooling in poolings * settings.parquet:
        Dump(output).write_parquet(pooling)
    record(output)


def _shards(rows: NDArray, tokens: NDArray, row_floats: int, least_rows: int) -> list[range]:
    """Ranges of sentences, from the rows and tokens of each, with neither too many to hold."""
    total = int(rows.sum())
    size = min(max(least_rows, total // _MANY_SHARDS), max(64, _SHARD_BYTES // (4 * row_floats)))
    ends = np.searchsorted(np.cumsum(rows), np.arange(size, total, size), side="right")
    return [
        range(part[0], part[-1] + 1)
        for start, stop in pairwise(sorted({0, *ends.tolist(), len(rows)}))
        for part in batches(range(start, stop), tokens.item, rows=stop - start)
    ]


def _require_space(scratch: Path, floats: int, settings: EmbedSettings) -> None:
    """The shards stay until the dump is whole, so for a while the disk holds both."""
    finished = sum(shard.stat().st_size for shard in scratch.iterdir())
    shards = max(0, dump_bytes(floats, settings.dtype, parquet=False) - finished)
    needed = shards + dump_bytes(floats, settings.dtype, settings.parquet)
    if needed > (free := shutil.disk_usage(scratch).free):
        raise InputError(
            f"The dump and its shards need {byte_size(needed)}, and the disk has "
            f"{byte_size(free)} free. Free some space (`dvc gc`), or lower `tasks.max_examples` "
            "or `words.max_words`."
        )


def _vectors(shards: list[Path], kept: list[NDArray]) -> Iterator[dict[str, NDArray]]:
    for path in shards:
        arrays = read_shard(path)
        kept.append(arrays.pop("kept"))
        yield arrays


def _index(texts: Path, kept: NDArray) -> Iterator[pa.Table]:
    sentence = row = 0
    for batch in text_batches(texts):
        spans = batch.get("spans") or [[(0, len(text))] for text in batch["text"]]
        units = [
            (number, text[start:end])
            for number, (text, inside) in enumerate(
                zip(batch["text"], spans, strict=True), sentence
            )
            for start, end in inside
        ]
        numbers, contents = zip(*units, strict=True)
        yield pa.table(
            {"sentence": numbers, "text": contents, "kept": kept[row : row + len(units)]}
        )
        sentence, row = sentence + len(spans), row + len(units)


if __name__ == "__main__":
    run("embed", main)
