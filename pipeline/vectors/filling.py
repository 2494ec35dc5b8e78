"""Getting every shard's rows into the draft of a dump.

A job on this machine writes straight into the draft, and leaves only a receipt in the stage's hold.
A cluster's worker writes its shard beside its receipt, because a shared file system may not let two
machines write one file. The stage copies that shard in, and removes it, while the others run.
"""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.runtime.jobs import Job, WorkSizes, run_jobs
from pipeline.runtime.progress import progress
from pipeline.runtime.settings import RuntimeSettings
from pipeline.store.cache import Cache
from pipeline.vectors.draft import Draft, read_rows
from pipeline.vectors.job import EmbedJob
from pipeline.vectors.receipts import Receipt, ShardWriter, in_blocks, narrow
from pipeline.vectors.sharding import Shard

_SECONDS_BEFORE_BAR_OF_COPYING = 2


@dataclass(frozen=True)
class DumpedShard:
    """A shard within an earlier dump.

    Attributes:
        files: That dump's arrays, by name.
        rows: The shard's rows of those.
        digest: That of its receipt. A dump from before an upgrade has none.
        tf32: Whether it was computed with TF32.
    """

    files: Mapping[str, Path]
    rows: NDArray
    digest: str | None = None
    tf32: bool = False


class Filler:
    """Fills one draft.

    Args:
        draft: It lies in the hold, and may have rows from a run that was killed.
        shards: All of the dump's. Two may have the same tokens, and so the same key.
        dtype: The type to store.
        hold: The stage's.
    """

    def __init__(self, draft: Draft, shards: Sequence[Shard], dtype: str, hold: Cache) -> None:
        self._draft = draft
        self._dtype = dtype
        self._hold = hold
        self._rows: dict[str, NDArray] = {}
        self._repeats: dict[str, list[NDArray]] = defaultdict(list)
        self._token_counts = [(shard.key, shard.token_count) for shard in shards]
        for shard in shards:
            if shard.key in self._rows:
                self._repeats[shard.key].append(shard.rows)
            else:
                self._rows[shard.key] = shard.rows

    def compute(
        self, jobs: Mapping[str, EmbedJob], runtime: RuntimeSettings, title: str, model_bytes: int
    ) -> dict[str, Receipt]:
        """Runs the jobs that an earlier run did not finish, and returns all receipts by key."""
        for key in jobs:
            self._take_up(key)
        to_run: Mapping[str, Job] = jobs
        if runtime.cluster == "none":
            to_run = {key: partial(self._run_here, key, job) for key, job in jobs.items()}
        sizes = self._work_sizes(jobs)
        entries = run_jobs(to_run, self._hold, runtime, title, model_bytes, self._collect, sizes)
        receipts = {key: Receipt.load(entry.read_shard()) for key, entry in entries.items()}
        for key, receipt in receipts.items():
            files = {name: self._draft.path(name) for name in receipt.checksums}
            for rows in self._repeats[key]:
                self._copy_rows(DumpedShard(files, self._rows[key], receipt.digest), rows)
        return receipts

    def copy(self, reused: Mapping[str, DumpedShard], title: str) -> dict[str, str]:
        """Copies shards from earlier dumps, and returns the hash of each by its key."""
        digests = {}
        total = sum(len(source.rows) for source in reused.values())
        delay = _SECONDS_BEFORE_BAR_OF_COPYING
        with progress(f"{title} (copying)", total, "row", delay=delay) as bar:
            for key, source in reused.items():
                for rows in (self._rows[key], *self._repeats[key]):
                    digests[key] = self._copy_rows(source, rows)
                bar.update(len(source.rows))
        return digests

    def _work_sizes(self, jobs: Mapping[str, EmbedJob]) -> WorkSizes:
        """Counts each job's tokens. Those of reused and repeated shards are done from the start."""
        by_job = {key: count for key, count in self._token_counts if key in jobs}
        total = sum(count for _, count in self._token_counts)
        return WorkSizes("token", by_job, reused=total - sum(by_job.values()))

    def _run_here(self, key: str, job: EmbedJob, folder: Path) -> None:
        job.write_into(self._draft, self._rows[key]).save(folder)

    def _take_up(self, key: str) -> None:
        """Checks a shard that a killed run finished, and drops it if the draft has lost any row."""
        entry = self._hold.under(key)
        if not entry.has_shard(key):
            return
        self._collect(key)
        if not Receipt.load(entry.path).matches(self._draft, self._rows[key]):
            print(f"The shard {key} is damaged and will be recomputed.", file=sys.stderr)
            entry.remove()

    def _collect(self, key: str) -> None:
        """Moves any arrays that a worker has left into the draft, and leaves only their receipt."""
        entry = self._hold.under(key)
        if not any(entry.path.glob("*.npy")):
            return
        folder = entry.read_shard()
        receipt = Receipt.load(folder)
        files = {name: folder / f"{name}.npy" for name in receipt.checksums}
        rows = self._rows[key]
        self._copy_rows(DumpedShard(files, np.arange(len(rows)), receipt.digest), rows)
        entry.remove()
        entry.write_shard(receipt.save)

    def _copy_rows(self, source: DumpedShard, rows: NDArray) -> str:
        """Copies a shard into these rows of the draft, and returns its hash."""
        writer = ShardWriter(self._draft, rows, self._dtype)
        for name, file in source.files.items():
            for block in in_blocks(np.arange(len(rows))):
                vectors = read_rows(file, source.rows[block])
                if source.digest:
                    # Its file may have been widened for the sake of another shard.
                    self._draft.write(name, rows[block], narrow(vectors, self._dtype))
                else:
                    writer.write(name, block, vectors)
        return source.digest or writer.finish().digest
