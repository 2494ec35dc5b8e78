"""Planning a dump in shards, and joining them."""

import shutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError, warn
from pipeline.models.card import library_versions, resolve_layers
from pipeline.models.stored import MODEL
from pipeline.models.token_table import TOKENS, rows_per_sentence, tokens_per_sentence
from pipeline.runtime.batches import batches
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.fingerprint import folder_digest
from pipeline.tasks.stored import TEXTS, text_batches
from pipeline.vectors.job import EmbedJob, kept_rows, shard_arrays
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.stored import DumpManifest
from pipeline.vectors.writing import dump_bytes, finish_dump, write_arrays, write_index

_SHARD_BYTES = 256_000_000
_SHARD_ROWS = {"sentence": 1024, "word": 8192}
_MANY_SHARDS = 200


class DumpPlan:
    """`probed` and `compared` are the poolings that probes and similarity will read."""

    def __init__(
        self,
        model: Path,
        texts: Path,
        tokens: Path,
        probed: Sequence[str],
        compared: str,
        settings: EmbedSettings,
    ) -> None:
        self.model, self.texts, self.tokens, self.settings = model, texts, tokens, settings
        self.card, self.tokenized = MODEL.read(model), TOKENS.read(tokens)
        self.of_texts = TEXTS.read(texts)
        self.unit = self.of_texts.unit
        # `tasks.build: none` leaves no sentence, on purpose.
        if not self.tokenized.counts.tokens and (self.of_texts.sentences or self.unit == "word"):
            raise InputError(f"The corpus has no sentence to embed for its {self.unit} tasks.")
        self.probed, self.compared = list(dict.fromkeys(probed)), compared
        self.poolings = list(dict.fromkeys([*probed, compared]))
        rows = rows_per_sentence(tokens)
        self.rows = int(rows.sum())
        asked = resolve_layers(self.card.layers, settings.sites, settings.layers)
        self.sites = {site: sorted(set(layers)) for site, layers in asked.items()}
        self.row_floats = len(self.poolings) * sum(map(len, self.sites.values())) * self.card.width
        self.shards = cut_shards(
            rows, tokens_per_sentence(tokens), self.row_floats, _SHARD_ROWS[self.unit]
        )
        self.model_digest = folder_digest(model)

    def inputs(self) -> tuple[object, ...]:
        """With the params, all that decides a shard."""
        return self.model_digest, folder_digest(self.tokens), self.shards, self.settings

    def jobs(self, runtime: RuntimeSettings) -> list[EmbedJob]:
        inputs = (self.model.resolve(), self.model_digest, self.tokens.resolve())
        frame, poolings, sites = self.tokenized.frame, self.poolings, self.sites
        return [
            EmbedJob(*inputs, shard, frame, poolings, sites, self.settings, runtime)
            for shard in self.shards
        ]

    @property
    def model_bytes(self) -> int:
        return self.card.parameters * (4 if self.settings.precision == "float32" else 2)

    def require_space(self, scratch: Path) -> None:
        """The shards stay until the dump is whole, so for a while the disk holds both."""
        floats, dtype = self.rows * self.row_floats, self.settings.dtype
        finished = sum(file.stat().st_size for file in scratch.glob("*/*"))
        shards = max(0, dump_bytes(floats, dtype, parquet=False) - finished)
        needed = shards + dump_bytes(floats, dtype, self.settings.parquet)
        if needed > (free := shutil.disk_usage(scratch).free):
            raise InputError(
                f"The dump and its shards need {byte_size(needed)}, and the disk has "
                f"{byte_size(free)} free. Free some space (`dvc gc`), or lower "
                "`tasks.max_examples` or `words.max_words`."
            )

    def write(self, folder: Path, shards: Sequence[Path]) -> None:
        types = write_arrays(folder, map(shard_arrays, shards), self.rows)
        kept = np.concatenate([np.empty(0, bool), *map(kept_rows, shards)])
        write_index(folder, text_batches(self.texts), kept)
        if widened := [name for name, dtype in types.items() if dtype != self.settings.dtype]:
            warn(f"{', '.join(widened)} overflow float16, and are stored as float32.")
        manifest = DumpManifest(
            unit=self.unit,
            rows=self.rows,
            model=self.card,
            layers=self.card.layer_names(),
            probe_poolings=self.probed,
            similarity_pooling=self.compared,
            arrays=types,
            precision=self.settings.precision,
            added_bos=len(self.tokenized.frame.prefix) > len(self.card.prefix),
            losses=self.tokenized.counts.losses(),
            libraries=library_versions(),
            paired=self.of_texts.paired,
            targeted=self.of_texts.targeted,
            sites=self.sites,
            template=self.tokenized.template,
            system=self.tokenized.system,
        )
        finish_dump(folder, manifest, self.settings)


def cut_shards(rows: NDArray, tokens: NDArray, row_floats: int, least_rows: int) -> list[range]:
    """Ranges of sentences, from the rows and tokens of each, with neither too many to hold."""
    total = int(rows.sum())
    size = min(max(least_rows, total // _MANY_SHARDS), max(64, _SHARD_BYTES // (4 * row_floats)))
    ends = np.searchsorted(np.cumsum(rows), np.arange(size, total, size), side="right")
    return [
        range(part[0], part[-1] + 1)
        for start, stop in pairwise(sorted({0, *ends.tolist(), len(rows)}))
        for part in batches(range(start, stop), tokens.item, rows=stop - start)
    ]
