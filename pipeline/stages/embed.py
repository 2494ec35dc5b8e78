"""Dumps every layer's vectors for one model and corpus."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.errors import InputError
from pipeline.models.card import library_versions
from pipeline.models.settings import EmbedSettings
from pipeline.models.tokenizing import Frame
from pipeline.runtime.fingerprint import file_digest
from pipeline.runtime.jobs import run_jobs
from pipeline.runtime.settings import RuntimeSettings
from pipeline.runtime.shards import read_shard
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run, warn
from pipeline.store.embeddings import EMBEDDINGS, Dump, dump_bytes, write_arrays, write_index
from pipeline.store.model import read_card
from pipeline.store.texts import text_batches
from pipeline.store.tokens import TOKENS, losses, rows_per_sentence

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
    shard_rows = max(_SHARD_ROWS[unit], rows // _MANY_SHARDS)
    shard_rows = min(shard_rows, max(64, _SHARD_BYTES // (4 * row_floats)))
    ends = np.searchsorted(
        np.cumsum(row_counts), np.arange(shard_rows, rows, shard_rows), side="right"
    )
    bounds = sorted({0, *ends.tolist(), len(row_counts)})

    inputs = (card, file_digest(tokens / "tokens.parquet"), about_tokens, poolings, settings)
    with stage.scratch(*inputs) as scratch:
        _require_space(scratch, dump_bytes(rows * row_floats, settings.dtype, settings.parquet))
        from pipeline.stages.embed_job import EmbedJob

        folders = (layout.model(model).resolve(), card.weights_sha256, tokens.resolve())
        frame = Frame(**about_tokens["frame"])
        jobs = [
            EmbedJob(*folders, range(*span), frame, poolings, settings, runtime)
            for span in pairwise(bounds)
        ]
        kept: list[NDArray] = []
        types = write_arrays(
            output, _consume(run_jobs(jobs, scratch, runtime, stage.name), kept), rows
        )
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


def _require_space(scratch: Path, size: int) -> None:
    needed = (
        size + min(size, _SHARD_BYTES) - sum(shard.stat().st_size for shard in scratch.iterdir())
    )
    if needed > (free := shutil.disk_usage(scratch).free):
        raise InputError(
            f"The dump needs {needed / 1e9:.2f} GB more, and the disk has {free / 1e9:.2f} GB "
            "free. Free some space (`dvc gc`), or lower `tasks.max_examples` or "
            "`words.max_words`."
        )


def _consume(paths: list[Path], kept: list[NDArray]) -> Iterator[dict[str, NDArray]]:
    """Deletes each shard once it is joined, so that the disk holds the dump once."""
    for path in paths:
        shard = read_shard(path)
        kept.append(shard.pop("kept"))
        yield shard
        path.unlink()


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
