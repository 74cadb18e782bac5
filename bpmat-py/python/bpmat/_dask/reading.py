"""Matrices and arrays as Dask's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bpmat._bpmat import Job
from bpmat._dask.shipping import Shipped

#: Dask has a thread for each core already.
ONE_THREAD = Job(1)


class _Blocks(Shipped):
    """What `dask.array.from_array` takes."""

    def __init__(self, handle: Any, read: Callable[[Any, Any], Any], dtype: np.dtype[Any]) -> None:
        super().__init__(handle)
        self._read, self.dtype = read, dtype
        self.shape, self.ndim = handle.shape, handle.ndim

    def __getitem__(self, key: tuple[slice | int, ...]) -> Any:
        return self._read(self.open(), key)


def from_blocks(
    handle: Any, read: Callable[[Any, Any], Any], chunks: Any, tile: tuple[int, ...] | None = None
) -> Any:
    """`read` gives what `handle` has at some slices. Blocks of "auto" size take whole tiles."""
    import dask.array

    meta = read(handle, (slice(0, 0),) * handle.ndim)
    blocks = _Blocks(handle, read, meta.dtype)
    chunks = dask.array.core.normalize_chunks(
        chunks, blocks.shape, dtype=meta.dtype, previous_chunks=tile
    )
    return dask.array.from_array(blocks, chunks, blocks.name, asarray=False, fancy=False, meta=meta)
