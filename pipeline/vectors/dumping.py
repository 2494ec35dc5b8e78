"""Planning a dump in shards, and joining them."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import InputError, warn
from pipeline.models.auto_pooling import AutoPooling
from pipeline.models.card import library_versions, resolve_layers
from pipeline.models.settings import PROMPT_KEYS
from pipeline.models.stored import MODEL
from pipeline.models.token_table import TOKENS, read_token_table
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache
from pipeline.store.conversation import is_conversation, messages_of
from pipeline.store.fingerprint import folder_digest
from pipeline.tasks.stored import TEXTS, arrival_order, text_batches
from pipeline.vectors.earlier import EarlierShard, earlier_shards, remember_dump
from pipeline.vectors.inherited import INHERITED_KEY, WantedDump, inherited_vectors
from pipeline.vectors.job import ComputedShard, EmbedJob
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.sharding import shards_of
from pipeline.vectors.stored import DumpManifest, View, array_name
from pipeline.vectors.writing import dump_bytes, finish_dump, write_arrays, write_index

_BLOCK_FLOATS = 16_000_000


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
        kept: Cache,
    ) -> None:
        self.model, self.texts, self.settings = model, texts, settings
        self.card, self.tokenized = MODEL.read(model), TOKENS.read(tokens)
        self.of_texts = TEXTS.read(texts)
        self.unit = self.of_texts.unit
        # `tasks.build: none` leaves no sentence, on purpose.
        if not self.tokenized.counts.tokens and (self.of_texts.sentences or self.unit == "word"):
            raise InputError(f"The corpus has no sentence to embed for its {self.unit} tasks.")
        self.probed, self.compared = list(dict.fromkeys(probed)), compared
        self.poolings = list(dict.fromkeys([*probed, compared]))
        asked = resolve_layers(self.card.layers, settings.sites, settings.layers)
        self.sites = {site: sorted(set(layers)) for site, layers in asked.items()}
        self.row_floats = len(self.poolings) * sum(map(len, self.sites.values())) * self.card.width
        self.arrays = sorted(
            array_name(View(site, pooling), layer)
            for site, layers in self.sites.items()
            for pooling, layer in product(self.poolings, layers)
        )
        self.model_digest = folder_digest(model)
        self.kept = kept.under(*self.inputs())

        table, arrivals = read_token_table(tokens), arrival_order(texts)
        wanted = WantedDump(model, self.unit, self.tokenized.frame, self.arrays, settings)
        inherited = inherited_vectors(wanted, table)
        if inherited:
            arrivals = arrivals[~np.isin(arrivals, inherited.sentences)]
        self.shards = [*shards_of(table, arrivals, self.row_floats)]
        self.earlier = earlier_shards(self.kept, [shard.key for shard in self.shards])
        if inherited:
            self.shards.append(inherited.shard)
            self.earlier[INHERITED_KEY] = inherited.source
        self.rows = sum(len(shard.rows) for shard in self.shards)
        for shard in self.shards:
            kept.count(f"{self.unit}s", shard.key in self.earlier, len(shard.rows))

    def inputs(self) -> tuple[object, ...]:
        """With the code and a shard's tokens, all that decides it."""
        types = self.settings.precision, self.settings.dtype
        return self.model_digest, self.tokenized.frame, sorted(self.poolings), self.sites, types

    def jobs(self, runtime: RuntimeSettings) -> dict[str, EmbedJob]:
        """By key, for the shards that no earlier dump has."""
        asked = (self.tokenized.frame, self.poolings, self.sites, self.settings)
        job = partial(EmbedJob, self.model.resolve(), self.model_digest, *asked, runtime)
        return {
            shard.key: job(shard.tokens, self.kept.key)
            for shard in self.shards
            if shard.key not in self.earlier
        }

    @property
    def model_bytes(self) -> int:
        return self.card.parameters * (4 if self.settings.precision == "float32" else 2)

    def require_space(self, scratch: Path) -> None:
        """The shards stay until the dump is whole, so for a while the disk holds both."""
        floats, dtype = self.rows * self.row_floats, self.settings.dtype
        finished = sum(file.stat().st_size for file in scratch.glob("*/*"))
        new = sum(len(shard.rows) for shard in self.shards if shard.key not in self.earlier)
        shards = max(0, dump_bytes(new * self.row_floats, dtype, parquet=False) - finished)
        needed = shards + dump_bytes(floats, dtype, self.settings.parquet)
        if needed > (free := shutil.disk_usage(scratch).free):
            raise InputError(
                f"The dump and its shards need {byte_size(needed)}, and the disk has "
                f"{byte_size(free)} free. Free some space (`dvc gc`), or lower "
                "`tasks.max_examples` or `words.max_words`."
            )

    def write(
        self, folder: Path, finished: Mapping[str, Path], auto: AutoPooling | None = None
    ) -> None:
        """`finished` has the folders that the jobs left. `auto` is what that pooling became."""
        computed = {key: ComputedShard(path) for key, path in finished.items()}
        own_types: dict[str, dict[str, str]] = defaultdict(dict)
        types = write_arrays(folder, self._blocks(self.earlier | computed, own_types), self.rows)
        kept = np.zeros(self.rows, bool)
        for shard in self.shards:
            kept[shard.rows] = shard.kept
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
            word_splitting=self.of_texts.word_splitting,
            auto=auto,
            last_speaker=_last_speaker(self.texts) if self.of_texts.conversations else None,
            **self.tokenized.model_dump(include=set(PROMPT_KEYS)),
        )
        finish_dump(folder, manifest, self.settings)
        foreign = {key for key, shard in computed.items() if shard.maker != self.kept.key}
        foreign.add(INHERITED_KEY)
        rows = {shard.key: shard.rows for shard in self.shards if shard.key not in foreign}
        remember_dump(self.kept, folder, types, rows, own_types)

    def _blocks(
        self, sources: Mapping[str, ComputedShard | EarlierShard], types: dict[str, dict[str, str]]
    ) -> Iterator[dict[str, NDArray]]:
        """Each array in turn, a block of rows at a time. Notes each shard's `types` on the way."""
        size = max(1, _BLOCK_FLOATS // self.card.width)
        for name, start in product(self.arrays, range(0, self.rows, size)):
            block = np.zeros((min(size, self.rows - start), self.card.width), self.settings.dtype)
            for shard in self.shards:
                part = slice(*shard.rows.searchsorted([start, start + size]).tolist())
                if part.start < part.stop:
                    vectors = sources[shard.key].array(name, part)
                    types[shard.key][name] = vectors.dtype.name
                    block = block.astype(np.result_type(block, vectors), copy=False)
                    block[shard.rows[part] - start] = vectors
            yield {name: block}


def _last_speaker(texts: Path) -> str:
    """Whose message ends every conversation: user, assistant, or else various."""
    roles = set()
    for batch in text_batches(texts):
        for text in batch.texts:
            roles.add(messages_of(text)[-1].role if is_conversation(text) else "user")
    return roles.pop() if roles in ({"user"}, {"assistant"}) else "various"
