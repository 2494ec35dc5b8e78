"""Planning a dump in shards, and joining them.

The corpus is cut into shards by its content. A shard that an earlier dump has is read from there,
and each of the others becomes a job. The finished dump is then entered in the cache as a pointer,
whose notes give each shard's rows, so that later dumps can read from it in turn.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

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
from pipeline.store.cache import Cache, pack, unpack
from pipeline.store.conversation import is_conversation, messages_of
from pipeline.store.entries import size_on_disk
from pipeline.store.fingerprint import folder_digest
from pipeline.store.layout import DERIVED
from pipeline.tasks.stored import TEXTS, arrival_order, text_batches
from pipeline.vectors.inherited import INHERITED_KEY, WantedDump, inherited_vectors
from pipeline.vectors.job import EmbedJob
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.shard_files import ComputedShard, DumpedShard
from pipeline.vectors.sharding import Shard, shards_of
from pipeline.vectors.stored import DumpManifest, View, array_name
from pipeline.vectors.writing import dump_bytes, finish_dump, write_arrays, write_index

_BLOCK_FLOATS = 16_000_000
# A pointer's notes have each shard's rows under the shard's key, and their types under this name.
_DTYPES_NOTE = "dtypes"


class DumpPoolings(NamedTuple):
    """The poolings that a dump is to hold.

    Attributes:
        probed: Those that probes will read.
        compared: The one that similarity will read.
        auto: What `auto` became, if it was asked for.
    """

    probed: Sequence[str]
    compared: str
    auto: AutoPooling | None = None


class DumpPlan:
    """The shards of one dump, and where each will come from.

    Args:
        model: The stored model's folder.
        texts: The folder of the corpus's texts.
        tokens: The folder of their tokens under this model.
        poolings: With `auto` resolved.
        settings: The model's params under `embed`.
        cache: The stage's, which points to earlier dumps.

    Attributes:
        sites: The layers to store, by site.
        arrays: The names of the dump's arrays, one for each site, pooling and layer.
        row_floats: How many numbers one row has in all the arrays together. It sizes the shards
            before the model runs, so it takes each site to be as wide as the residual stream.
        reused: The shards that need no job, by key.
    """

    def __init__(
        self,
        model: Path,
        texts: Path,
        tokens: Path,
        poolings: DumpPoolings,
        settings: EmbedSettings,
        cache: Cache,
    ) -> None:
        self.model = model
        self.texts = texts
        self.settings = settings
        self.card = MODEL.read(model)
        self.tokens_manifest = TOKENS.read(tokens)
        self.texts_manifest = TEXTS.read(texts)
        self.unit = self.texts_manifest.unit
        self._require_tokens()

        self.poolings = poolings
        self.pooling_names = list(dict.fromkeys([*poolings.probed, poolings.compared]))
        layers_by_site = resolve_layers(self.card.layers, settings.sites, settings.layers)
        self.sites = {site: sorted(set(layers)) for site, layers in layers_by_site.items()}
        self.arrays = _array_names(self.sites, self.pooling_names)
        self.row_floats = len(self.arrays) * self.card.width
        self.model_digest = folder_digest(model)
        self.cache = cache.under(*self.inputs())

        self.shards, self.reused = self._plan_shards(tokens)
        self.rows = sum(len(shard.rows) for shard in self.shards)
        for shard in self.shards:
            cache.count(f"{self.unit}s", shard.key in self.reused, len(shard.rows))

    def _require_tokens(self) -> None:
        # `tasks.build: none` leaves no sentence, on purpose.
        is_empty_on_purpose = self.unit == "sentence" and not self.texts_manifest.sentences
        if not self.tokens_manifest.counts.tokens and not is_empty_on_purpose:
            raise InputError(f"The corpus has no sentence to embed for its {self.unit} tasks.")

    def inputs(self) -> tuple[object, ...]:
        """Returns all that decides a shard, beside the code and the shard's tokens."""
        return (
            self.model_digest,
            self.tokens_manifest.frame,
            sorted(self.pooling_names),
            self.sites,
            self.settings.precision,
            self.settings.dtype,
        )

    def _plan_shards(self, tokens: Path) -> tuple[list[Shard], dict[str, DumpedShard]]:
        """Returns all the shards, and those that can be reused.

        The sentences that a dump from before an upgrade has make one shard of their own.
        """
        table = read_token_table(tokens)
        arrivals = arrival_order(self.texts)
        frame = self.tokens_manifest.frame
        wanted = WantedDump(self.model, self.unit, frame, self.arrays, self.settings)
        inherited = inherited_vectors(wanted, table)
        if inherited:
            arrivals = arrivals[~np.isin(arrivals, inherited.sentences)]
        shards = list(shards_of(table, arrivals, self.row_floats))
        reused = self._find_in_earlier_dumps(shards)
        if inherited:
            shards.append(inherited.shard)
            reused[INHERITED_KEY] = inherited.source
        return shards, reused

    def _find_in_earlier_dumps(self, shards: Sequence[Shard]) -> dict[str, DumpedShard]:
        """Returns, by key, those of the shards that a dump in DVC's cache has."""
        missing = {shard.key for shard in shards}
        reused = {}
        for files, notes in self.cache.pointers(lambda notes: not missing.isdisjoint(notes)):
            dtypes = unpack(notes[_DTYPES_NOTE])
            for key in missing.intersection(notes):
                reused[key] = DumpedShard(files, notes[key], dtypes[key])
                missing.remove(key)
        return reused

    def _new_shards(self) -> list[Shard]:
        return [shard for shard in self.shards if shard.key not in self.reused]

    def jobs(self, runtime: RuntimeSettings) -> dict[str, EmbedJob]:
        """Returns a job for each shard that no earlier dump has, by the shard's key."""
        model = self.model.resolve()
        jobs = {}
        for shard in self._new_shards():
            jobs[shard.key] = EmbedJob(
                model=model,
                model_digest=self.model_digest,
                frame=self.tokens_manifest.frame,
                poolings=self.pooling_names,
                sites=self.sites,
                settings=self.settings,
                runtime=runtime,
                tokens=shard.tokens,
                reuse_key=self.cache.key,
            )
        return jobs

    @property
    def model_bytes(self) -> int:
        """The memory that the model's weights take."""
        return self.card.parameters * (4 if self.settings.precision == "float32" else 2)

    def require_space(self, hold: Cache) -> None:
        """Refuses to start without room for both the dump and the shards that `hold` lacks."""
        dtype = self.settings.dtype
        shard_folder = hold.path.parent
        new_rows = sum(len(shard.rows) for shard in self._new_shards())
        for_all_shards = dump_bytes(new_rows * self.row_floats, dtype, parquet=False)
        for_shards = max(0, for_all_shards - size_on_disk(shard_folder))
        for_dump = dump_bytes(self.rows * self.row_floats, dtype, self.settings.parquet)
        # The cache may be a link to another disk.
        if shard_folder.stat().st_dev == DERIVED.stat().st_dev:
            _require_free_bytes(shard_folder, for_shards + for_dump)
        else:
            _require_free_bytes(shard_folder, for_shards)
            _require_free_bytes(DERIVED, for_dump)

    def write(self, folder: Path, finished: Mapping[str, Cache]) -> None:
        """Joins the shards into a dump, and offers it for reuse.

        Args:
            folder: Where the dump goes.
            finished: The entries that the jobs wrote, by the shard's key.
        """
        computed = {key: ComputedShard(entry.read_shard()) for key, entry in finished.items()}
        shard_dtypes: dict[str, dict[str, str]] = defaultdict(dict)
        sources = self.reused | computed
        dtypes = write_arrays(folder, self._blocks(sources, shard_dtypes), self.rows)
        has_tokens = np.zeros(self.rows, bool)
        for shard in self.shards:
            has_tokens[shard.rows] = shard.has_tokens
        write_index(folder, text_batches(self.texts), has_tokens)
        widened = [name for name, dtype in dtypes.items() if dtype != self.settings.dtype]
        if widened:
            warn(f"{', '.join(widened)} overflow float16, and are stored as float32.")
        finish_dump(folder, self._manifest(dtypes, self._other_widths(sources)), self.settings)

        notes = self._reusable_rows(computed)
        notes[_DTYPES_NOTE] = pack(shard_dtypes)
        self.cache.point_to({name: folder / f"{name}.npy" for name in dtypes}, notes)

    def _blocks(
        self,
        sources: Mapping[str, ComputedShard | DumpedShard],
        shard_dtypes: dict[str, dict[str, str]],
    ) -> Iterator[dict[str, NDArray]]:
        """Yields each array in turn, a block of rows at a time.

        Args:
            sources: Where each shard's vectors lie, by its key.
            shard_dtypes: Gains each shard's own type for each array, as it is read.
        """
        widths = {name: self._array_width(sources, name) for name in self.arrays}
        block_rows = max(1, _BLOCK_FLOATS // max(widths.values()))
        for name, start in product(self.arrays, range(0, self.rows, block_rows)):
            stop = min(start + block_rows, self.rows)
            block = np.zeros((stop - start, widths[name]), self.settings.dtype)
            for shard in self.shards:
                first, last = shard.rows.searchsorted([start, stop]).tolist()
                if first == last:
                    continue
                vectors = sources[shard.key].read(name, slice(first, last))
                shard_dtypes[shard.key][name] = vectors.dtype.name
                block = block.astype(np.result_type(block, vectors), copy=False)
                block[shard.rows[first:last] - start] = vectors
            yield {name: block}

    def _array_width(self, sources: Mapping[str, ComputedShard | DumpedShard], name: str) -> int:
        """Reads an array's width from its first row."""
        for shard in self.shards:
            if len(shard.rows):
                return int(sources[shard.key].read(name, slice(0, 1)).shape[1])
        return self.card.width

    def _other_widths(self, sources: Mapping[str, ComputedShard | DumpedShard]) -> dict[str, int]:
        """Returns the width of each site that is not as wide as the residual stream."""
        widths = {}
        for site, layers in self.sites.items():
            name = array_name(View(site, self.poolings.compared), layers[0])
            width = self._array_width(sources, name)
            if width != self.card.width:
                widths[site] = width
        return widths

    def _reusable_rows(self, computed: Mapping[str, ComputedShard]) -> dict[str, NDArray]:
        """Returns, by key, the rows of each shard that has the bytes of a fresh run like this one.

        That leaves out what was inherited, and what was resumed from a run under another runtime.
        """
        rows = {}
        for shard in self.shards:
            if shard.key == INHERITED_KEY:
                continue
            if shard.key in computed and computed[shard.key].reuse_key() != self.cache.key:
                continue
            rows[shard.key] = shard.rows
        return rows

    def _manifest(self, dtypes: dict[str, str], widths: dict[str, int]) -> DumpManifest:
        """Describes the dump, whose arrays have these types."""
        tokens = self.tokens_manifest
        texts = self.texts_manifest
        return DumpManifest(
            unit=self.unit,
            rows=self.rows,
            model=self.card,
            layers=self.card.layer_names(),
            probe_poolings=list(dict.fromkeys(self.poolings.probed)),
            similarity_pooling=self.poolings.compared,
            arrays=dtypes,
            precision=self.settings.precision,
            added_bos=len(tokens.frame.prefix) > len(self.card.prefix),
            losses=tokens.counts.warnings(),
            libraries=library_versions(),
            paired=texts.paired,
            targeted=texts.targeted,
            sites=self.sites,
            widths=widths,
            word_splitting=texts.word_splitting,
            auto=self.poolings.auto,
            last_speaker=_last_speaker(self.texts) if texts.conversations else None,
            **tokens.model_dump(include=set(PROMPT_KEYS)),
        )


def _array_names(sites: Mapping[str, list[int]], poolings: Sequence[str]) -> list[str]:
    names = []
    for site, layers in sites.items():
        for pooling, layer in product(poolings, layers):
            names.append(array_name(View(site, pooling), layer))
    return sorted(names)


def _require_free_bytes(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"The dump and its shards need {byte_size(needed)}, and the disk has "
            f"{byte_size(free)} free. Free some space (`dvc gc`), or lower "
            "`tasks.max_examples` or `words.max_words`."
        )


def _last_speaker(texts: Path) -> str:
    """Returns whose message ends every conversation: user, assistant, or else various."""
    roles = set()
    for batch in text_batches(texts):
        for text in batch.texts:
            roles.add(messages_of(text)[-1].role if is_conversation(text) else "user")
    return roles.pop() if roles in ({"user"}, {"assistant"}) else "various"
