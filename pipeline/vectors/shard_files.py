"""Where a shard's vectors lie until they are joined into a dump.

A job writes them to the cache. A shard that is reused is read straight from an earlier dump.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from pipeline.vectors.stored import View, array_name
from pipeline.vectors.writing import narrow

_VECTORS_FILE = "vectors.safetensors"
_REUSE_KEY_FILE = "reuse_key.txt"


@dataclass(frozen=True)
class ComputedShard:
    """The folder that a job writes."""

    folder: Path

    def write(
        self,
        stacks: Mapping[View, NDArray],
        sites: Mapping[str, list[int]],
        dtype: str,
        reuse_key: str = "",
    ) -> None:
        """Writes an array for each view and layer.

        Args:
            stacks: For each view, vectors of shape (layers, rows, width).
            sites: The numbers of those layers, by site.
            dtype: The type to store. An array that would overflow it keeps its own.
            reuse_key: The cache's key of the run that computed them, which includes the runtime.
        """
        arrays = {}
        for view, stack in stacks.items():
            for layer, vectors in zip(sites[view.site], stack, strict=True):
                arrays[array_name(view, layer)] = narrow(vectors, dtype)
        save_file(arrays, self.folder / _VECTORS_FILE)
        (self.folder / _REUSE_KEY_FILE).write_text(reuse_key, encoding="utf-8")

    def reuse_key(self) -> str:
        """Returns the key that `write` was given."""
        return (self.folder / _REUSE_KEY_FILE).read_text(encoding="utf-8")

    def read(self, name: str, part: slice) -> NDArray:
        """Returns these of the shard's rows of one array, with shape (rows, width)."""
        with safe_open(self.folder / _VECTORS_FILE, "numpy") as arrays:
            vectors: NDArray = arrays.get_slice(name)[part]
        return vectors


@dataclass(frozen=True)
class DumpedShard:
    """A shard within an earlier dump.

    Attributes:
        files: That dump's arrays, by name.
        rows: The shard's rows of those.
        dtypes: The shard's own type for each array. The dump may have been widened for the sake
            of another shard.
    """

    files: Mapping[str, Path]
    rows: NDArray
    dtypes: Mapping[str, str]

    def read(self, name: str, part: slice) -> NDArray:
        """Returns these of the shard's rows of one array, with shape (rows, width)."""
        vectors: NDArray = np.load(self.files[name], mmap_mode="r")[self.rows[part]]
        return vectors.astype(self.dtypes[name], copy=False)
