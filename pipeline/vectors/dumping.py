"""Planning a dump in shards, and finishing it.

The corpus is cut into shards by its content. A shard that an earlier dump has is read from there,
and each of the others becomes a job. The finished dump is then entered in the cache as a pointer,
whose notes give each shard's rows, so that later dumps can read from it in turn.
"""

import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.errors import InputError, warn
from pipeline.models.auto_pooling import AutoPooling
from pipeline.models.card import library_versions, resolve_layers
from pipeline.models.settings import PROMPT_KEYS
from pipeline.models.site_kinds import SITE_KINDS
from pipeline.models.stored import MODEL, model_digest
from pipeline.models.token_table import TOKENS, read_token_table
from pipeline.runtime.progress import byte_size
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache, content_key, pack, unpack
from pipeline.store.conversation import messages_of
from pipeline.store.fingerprint import folder_digest
from pipeline.store.folder import fresh
from pipeline.tasks.stored import TEXTS, arrival_order, text_batches
from pipeline.vectors.draft import Draft
from pipeline.vectors.filling import DumpedShard, Filler
from pipeline.vectors.inherited import INHERITED_KEY, WantedDump, inherited_vectors
from pipeline.vectors.job import EmbedJob, load_extractor
from pipeline.vectors.settings import EmbedSettings
from pipeline.vectors.sharding import Shard, shards_of
from pipeline.vectors.stored import CHECKSUM, DumpManifest, View, array_name
from pipeline.vectors.writing import dump_bytes, finish_dump, write_index

# A pointer's notes have each shard's rows under the shard's key. These two notes give, for every
# key, the shard's hash and whether it used TF32.
_DIGESTS_NOTE = "digests"
_TF32_NOTE = "tf32"
# A narrower model's rows are smaller than a page of the disk, and slow to write one by one.
_WIDTH_OF_A_PAGE = 2048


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
        runtime: Says where the jobs run.
        cache: The stage's, which points to earlier dumps.

    Attributes:
        sites: The layers to store, by site.
        arrays: The names of the dump's arrays, one for each site, pooling and layer.
        row_floats: How many numbers one row has in all the arrays together. It sizes the shards
            before the model runs, so it takes each site to have its usual width.
        load: Gives the jobs their `Extractor`, by default of the model in that folder.
        rows_digest: Stands for what each row of the dump is to hold.
        reused: The shards that need no job, by key.
        token_sites: The layers of the token dump that will lie within this one, if any.
    """

    subfolder = ""
    """Where within the stage's output the dump lies."""
    space_advice = "lower `tasks.max_examples` or `words.max_words`"

    def __init__(
        self,
        model: Path,
        texts: Path,
        tokens: Path,
        poolings: DumpPoolings,
        settings: EmbedSettings,
        runtime: RuntimeSettings,
        cache: Cache,
    ) -> None:
        self.model = model
        self.texts = texts
        self.settings = settings
        self.runtime = runtime
        self.card = MODEL.read(model)
        self.tokens_manifest = TOKENS.read(tokens)
        self.texts_manifest = TEXTS.read(texts)
        self.unit = self._unit()
        self.token_sites: dict[str, list[int]] | None = None
        self._require_tokens()

        self.poolings = poolings
        self.pooling_names = list(dict.fromkeys([*poolings.probed, poolings.compared]))
        layers_by_site = resolve_layers(self.card.layers, settings.sites, settings.layers)
        self.sites = {site: sorted(set(layers)) for site, layers in layers_by_site.items()}
        self.arrays = _array_names(self.sites, self.pooling_names)
        widths = [SITE_KINDS[site].usual_width * len(self.sites[site]) for site in self.sites]
        self.row_floats = sum(widths) * len(self.pooling_names) * self.card.width
        self.model_digest = model_digest(model)
        self.load: Callable[[], Any] = partial(
            load_extractor,
            model.resolve(),
            self.model_digest,
            settings.precision,
            settings.tf32,
            runtime.model_dump_json(),
        )
        self.rows_digest = folder_digest(tokens)
        self.cache = cache.under(*self.inputs())

        self.shards, self.reused = self._plan_shards(tokens)
        self.rows = sum(len(shard.rows) for shard in self.shards)
        for shard in self.shards:
            cache.count(f"{self.unit}s", shard.key in self.reused, len(shard.rows))

    def _unit(self) -> str:
        """Says what a row of the dump is."""
        return self.texts_manifest.unit

    def _read_table(self, tokens: Path) -> pa.Table:
        """Reads the table of tokens, which says which rows each text has."""
        return read_token_table(tokens)

    def _write_index(self, folder: Path, has_tokens: NDArray) -> None:
        """Describes the rows. `has_tokens` says for each whether it had a token to pool."""
        write_index(folder, text_batches(self.texts), has_tokens)

    def _require_tokens(self) -> None:
        # `tasks.build: none` leaves no sentence, on purpose.
        is_empty_on_purpose = self.unit != "word" and not self.texts_manifest.sentences
        if not self.tokens_manifest.counts.tokens and not is_empty_on_purpose:
            raise InputError(f"The corpus has no sentence to embed for its {self.unit} tasks.")

    def inputs(self) -> tuple[object, ...]:
        """Returns all that decides a shard, beside the code and the shard's tokens."""
        return (
            self.subfolder,
            self.model_digest,
            self.tokens_manifest.frame,
            sorted(self.pooling_names),
            self.sites,
            self.settings.precision,
            self.settings.tf32,
            self.settings.dtype,
        )

    def _plan_shards(self, tokens: Path) -> tuple[list[Shard], dict[str, DumpedShard]]:
        """Returns all the shards, and those that can be reused.

        The sentences that a dump from before an upgrade has make one shard of their own.
        """
        # Imported here, so that given vectors are dumped without torch.
        from pipeline.runtime.device import GPU_BATCH_TOKENS, expects_gpu

        table = self._read_table(tokens)
        order = arrival_order(self.texts)
        gpu_batch_tokens = None
        if expects_gpu(self.runtime):
            gpu_batch_tokens = self.runtime.batch_tokens or GPU_BATCH_TOKENS
            if self.card.width < _WIDTH_OF_A_PAGE:
                # Shards are then runs of the dump's own rows, from the longest texts down, which
                # are written a batch at a time. The price is that an edit touches more of them.
                order = np.arange(len(table))[::-1]
        frame = self.tokens_manifest.frame
        wanted = WantedDump(self.model, self.unit, frame, self.arrays, self.settings)
        inherited = inherited_vectors(wanted, table)
        if inherited:
            order = order[~np.isin(order, inherited.sentences)]
        shards = list(shards_of(table, order, self.row_floats, gpu_batch_tokens))
        reused = self._find_in_earlier_dumps(shards)
        if inherited:
            shards.append(inherited.shard)
            reused[INHERITED_KEY] = inherited.source
        return shards, reused

    def _find_in_earlier_dumps(self, shards: Sequence[Shard]) -> dict[str, DumpedShard]:
        """Returns, by key, those of the shards that a dump in DVC's cache has."""
        missing = {shard.key for shard in shards}
        reused = {}
        paths = {name: Path(self.subfolder, f"{name}.npy").as_posix() for name in self.arrays}
        pointers = self.cache.pointers(paths.values(), lambda notes: not missing.isdisjoint(notes))
        for files, notes in pointers:
            files_by_array = {name: files[path] for name, path in paths.items()}
            digests = unpack(notes[_DIGESTS_NOTE])
            tf32 = unpack(notes[_TF32_NOTE])
            for key in missing.intersection(notes):
                reused[key] = DumpedShard(files_by_array, notes[key], digests[key], tf32[key])
                missing.remove(key)
        return reused

    def _new_shards(self) -> list[Shard]:
        return [shard for shard in self.shards if shard.key not in self.reused]

    def _jobs(self) -> dict[str, EmbedJob]:
        """Returns a job for each shard that no earlier dump has, by the shard's key."""
        jobs = {}
        for shard in self._new_shards():
            jobs[shard.key] = EmbedJob(
                load=self.load,
                frame=self.tokens_manifest.frame,
                poolings=self.pooling_names,
                sites=self.sites,
                dtype=self.settings.dtype,
                tokens=shard.tokens,
                reuse_key=self.cache.key,
            )
        return jobs

    def write(self, output: Path, hold: Cache, title: str) -> None:
        """Fills a draft of the dump, makes that the output, and offers it for reuse.

        Args:
            output: The stage's folder.
            hold: The stage's, in which the draft outlasts a kill.
            title: For the progress bar.
        """
        folder = output / self.subfolder
        hold = hold.under(self.subfolder)
        draft = Draft(hold.under("draft").path, self.rows)
        draft.resume()
        self._require_space(draft, folder)
        filler = Filler(draft, self.shards, self.settings.dtype, hold)
        model_bytes = self.card.weight_bytes(self.settings.precision)
        receipts = filler.compute(self._jobs(), self.runtime, title, model_bytes)
        digests = {key: receipt.digest for key, receipt in receipts.items()}
        digests |= filler.copy(self.reused, title)
        tf32 = {key: source.tf32 for key, source in (receipts | self.reused).items()}
        self._finish(folder, draft, digests, any(tf32.values()))

        # Only a shard with the bytes of a fresh run like this one is offered. That leaves out what
        # was inherited, and what was resumed from a run under another runtime.
        notes: dict[str, NDArray] = {_DIGESTS_NOTE: pack(digests), _TF32_NOTE: pack(tf32)}
        for shard in self.shards:
            is_foreign = shard.key in receipts and receipts[shard.key].reuse_key != self.cache.key
            if shard.key != INHERITED_KEY and not is_foreign:
                notes[shard.key] = shard.rows
        self.cache.point_to(output, Path(self.subfolder, CHECKSUM).as_posix(), notes)

    def _require_space(self, draft: Draft, output: Path) -> None:
        """Refuses to start without room for what the draft and the output folder lack."""
        output.mkdir(parents=True, exist_ok=True)
        dtype = self.settings.dtype
        arrays = dump_bytes(self.rows * self.row_floats, dtype, parquet=False)
        for_draft = max(0, arrays - draft.bytes_taken())
        if self.runtime.cluster != "none":
            # A worker's shard lies beside the draft until it is copied in.
            rows = sorted(len(shard.rows) for shard in self._new_shards())[-self.runtime.workers :]
            for_draft += dump_bytes(sum(rows) * self.row_floats, dtype, parquet=False)
        for_output = dump_bytes(self.rows * self.row_floats, dtype, self.settings.parquet)
        # The cache may be a link to another disk, from which the arrays must then be copied.
        if draft.folder.stat().st_dev == output.stat().st_dev:
            self._require_free_bytes(draft.folder, for_draft + for_output - arrays)
        else:
            self._require_free_bytes(draft.folder, for_draft)
            self._require_free_bytes(output, for_output)

    def _require_free_bytes(self, folder: Path, needed: int) -> None:
        free = shutil.disk_usage(folder).free
        if needed > free:
            raise InputError(
                f"The dump of {self.rows:,} {self.unit}s needs {byte_size(needed)}, and the disk "
                f"has {byte_size(free)} free. Free some space (`dvc gc`), or {self.space_advice}."
            )

    def _finish(self, folder: Path, draft: Draft, digests: Mapping[str, str], tf32: bool) -> None:
        """Writes the output folder, given the hash of each shard's vectors by its key."""
        if self.rows:
            for name in set(self.arrays) - set(draft.dtypes):
                # No row had a token to pool.
                no_vectors = np.zeros((0, self.card.width), self.settings.dtype)
                draft.write(name, np.arange(0), no_vectors)
        draft.publish(folder)
        has_tokens = np.zeros(self.rows, bool)
        contents: list[object] = []
        for shard in self.shards:
            has_tokens[shard.rows] = shard.has_tokens
            contents += [shard.rows, digests[shard.key]]
        fresh(folder / CHECKSUM).write_text(f"{content_key(*contents)}\n", encoding="ascii")
        self._write_index(folder, has_tokens)
        widened = [name for name, dtype in draft.dtypes.items() if dtype != self.settings.dtype]
        if widened:
            warn(f"{', '.join(widened)} overflow float16, and are stored as float32.")
        finish_dump(folder, self._manifest(draft, tf32), self.settings)

    def _other_widths(self, draft: Draft) -> dict[str, int]:
        """Returns the width of each site that is not as wide as the residual stream."""
        widths = {}
        for site, layers in self.sites.items():
            name = array_name(View(site, self.poolings.compared), layers[0])
            if self.rows and draft.width(name) != self.card.width:
                widths[site] = draft.width(name)
        return widths

    def _count_units(self) -> dict[str, int]:
        """Returns the number of units of each site that divides into some, as the heads do."""
        units = {}
        for site in self.sites:
            count_units = SITE_KINDS[site].count_units
            if count_units:
                # Imported here, so that given vectors are dumped without torch.
                from pipeline.models.loading import Checkpoint

                units[site] = count_units(Checkpoint.from_card(self.card, self.model).config())
        return units

    def _manifest(self, draft: Draft, tf32: bool) -> DumpManifest:
        """Describes the finished draft. `tf32` says whether any of its shards used that."""
        tokens = self.tokens_manifest
        texts = self.texts_manifest
        return DumpManifest(
            unit=self.unit,
            rows=self.rows,
            model=self.card,
            layers=self.card.layer_names(),
            probe_poolings=list(dict.fromkeys(self.poolings.probed)),
            similarity_pooling=self.poolings.compared,
            arrays=draft.dtypes,
            precision=self.settings.precision,
            tf32=tf32,
            added_bos=len(tokens.frame.prefix) > len(self.card.prefix),
            losses=tokens.counts.warnings(),
            libraries=library_versions(),
            paired=texts.paired,
            targeted=texts.targeted,
            sites=self.sites,
            token_sites=self.token_sites,
            widths=self._other_widths(draft),
            units=self._count_units(),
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


def _last_speaker(texts: Path) -> str:
    """Returns whose message ends every conversation: user, assistant, or else various."""
    roles = set()
    for batch in text_batches(texts):
        for text in batch.texts:
            roles.add(messages_of(text)[-1].role)
    return roles.pop() if roles in ({"user"}, {"assistant"}) else "various"
