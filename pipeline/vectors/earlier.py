"""The shards of earlier dumps. DVC's cache holds those, so all that is kept is where each lies."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.store.cache import Cache, packed, unpacked
from pipeline.store.dvc_cache import cached_file, dvc_cache_folder, file_md5

# For one model under one set of settings.
_REMEMBERED_DUMPS = 32


@dataclass(frozen=True)
class EarlierShard:
    files: Mapping[str, Path]
    rows: NDArray
    types: Mapping[str, str]
    """Its arrays' own. The dump may have been widened for the sake of another shard."""

    def array(self, name: str, part: slice) -> NDArray:
        vectors: NDArray = np.load(self.files[name], mmap_mode="r")[self.rows[part]]
        return vectors.astype(self.types[name], copy=False)


def remember_dump(
    kept: Cache,
    folder: Path,
    names: Collection[str],
    rows: Mapping[str, NDArray],
    types: Mapping[str, Mapping[str, str]],
) -> None:
    """`names` are the dump's arrays. The rest go by each shard's key."""
    if not kept.folder:
        return
    contents = {"md5": {name: file_md5(folder / f"{name}.npy") for name in names}}
    listing = kept.under(contents, [*rows])
    listing.write({**rows, "contents": packed(contents | {"types": types})})
    others = [key for key in _listings(kept) if key != listing.key]
    kept.write({"listings": packed([listing.key, *others][:_REMEMBERED_DUMPS])})


def earlier_shards(kept: Cache, wanted: Collection[str]) -> dict[str, EarlierShard]:
    """By key, from the dumps that DVC's cache still has whole."""
    found: dict[str, EarlierShard] = {}
    cache = None
    for key in _listings(kept):
        rows = Cache(kept.folder, key).read() or {}
        if not (useful := [shard for shard in wanted if shard in rows and shard not in found]):
            continue
        if not (cache := cache or dvc_cache_folder()):
            break
        contents = unpacked(rows["contents"])
        files = {name: cached_file(cache, md5) for name, md5 in contents["md5"].items()}
        if all(f.is_file() and file_md5(f) == contents["md5"][n] for n, f in files.items()):
            found |= {s: EarlierShard(files, rows[s], contents["types"][s]) for s in useful}
    return found


def _listings(kept: Cache) -> list[str]:
    """Their keys, the latest first."""
    arrays = kept.read()
    return unpacked(arrays["listings"]) if arrays else []
