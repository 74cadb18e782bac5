"""Datasets that workers write side by side, and one commit publishes."""

import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from bpmat import _bpmat, _scipy
from bpmat._bpmat import DatasetAssembly, Destination, Job, Location, Stored
from bpmat._dask.shipping import Shipped, is_dask, results, stretches
from bpmat._dataset import borrow, sources
from bpmat._dataset.dataset import Dataset
from bpmat._dataset.matrix import DatasetMatrix
from bpmat._options import Resources, locate, make_job

Address = tuple[str, ...]
#: Each task of a conversion leaves a fragment, so they are not small.
_LEAST_ROWS, _MOST_TASKS = 25_000, 1024


def _job(location: Location, resources: Resources) -> Job:
    beside = None if location.is_remote else location.path
    return make_job(**{"threads": 1, "tmp_dir": beside, **resources})  # type: ignore[arg-type]


def concat(
    client: Any, samples: list[sources.Sample], to: Destination, joining: Any, resources: Resources
) -> Stored:
    """A worker opens and packs each sample. Only annotations pass through this process."""
    with closing(DatasetAssembly(to)) as assembly:
        calls = (
            (Shipped(_from_anywhere(sample)), assembly.location, resources) for sample in samples
        )
        shards = results(client, _write_sample, calls)
        return assembly.concat([*zip(shards, (one.key for one in samples), strict=True)], joining)


def _from_anywhere(sample: sources.Sample) -> sources.Sample:
    """Workers have working directories of their own."""
    if isinstance(sample.source, Location) and not sample.source.is_remote:
        return sample._replace(source=locate(os.path.abspath(sample.source.path)))
    return sample


def _write_sample(sample: Shipped, location: Location, resources: Resources) -> bytes:
    job = _job(location, resources)
    [(data, _)] = sources.open_samples([sample.take()], job)
    return DatasetAssembly.write(data, location, job)


def has_blocks(source: Any) -> bool:
    """Whether it is a Dask array, or an AnnData that has one for a matrix of cells by genes."""
    return is_dask(source) or any(map(is_dask, _matrices(source).values()))


def _matrices(source: Any) -> dict[Address, Any]:
    if not (isinstance(source, Dataset) or sources.is_anndata(source)):
        return {}
    found: dict[Address, Any] = {("X",): source.X}
    found |= {("layers", name): layer for name, layer in source.layers.items() if name is not None}
    found["raw", "X"] = None if source.raw is None else source.raw.X
    return {address: matrix for address, matrix in found.items() if matrix is not None}


def convert(
    client: Any,
    source: Any,
    reading: sources.Reading,
    chosen: Callable[[_bpmat.Dataset], _bpmat.Dataset],
    layer: str | None,
    to: Destination,
    resources: Resources,
) -> Stored:
    """Workers pack the blocks of Dask arrays, and stretches of the matrices that they can slice."""
    if is_dask(source):
        if reading.cells is None:
            raise ValueError(
                'a Dask array needs cells="rows" or "cols", to say where its cells are'
            )
        source = source if reading.cells == "rows" else source.T
    matrices: dict[Address, Any] = {("X",): source} if is_dask(source) else _matrices(source)
    dtypes = {address: matrix.dtype for address, matrix in matrices.items() if is_dask(matrix)}

    def whole() -> _bpmat.Dataset:
        blanks = {
            address: _bpmat.Matrix.blank(matrices[address].shape, np.dtype(dtype).name)
            for address, dtype in dtypes.items()
        }
        if is_dask(source):
            return chosen(_bpmat.Dataset.from_matrix(blanks["X",], "rows"))
        if blanks:
            return chosen(_bpmat.Dataset(borrow.anndata(source, blanks)))
        is_open = isinstance(source, Dataset)
        return chosen(source._data if is_open else sources.opened([source], reading, to.job)[0])

    (data := whole()).check()
    # What is at each address of the result, under its own.
    origins = {address: address for address in matrices if _has(data, address)}
    if layer is not None:
        origins["X",] = ("layers", layer) if ("layers", layer) in matrices else ("raw", "X")
    with closing(DatasetAssembly(to)) as assembly:
        stacks = []
        for address, origin in origins.items():
            write = partial(_write_rows, location=assembly.location, resources=resources)
            if written := _blocks(client, matrices[origin], write):
                stacks.append((list(address), [shard for shard, _ in written]))
                # What Dask expects of its blocks can be wrong.
                dtypes.update({origin: written[0][1]} if origin in dtypes else {})
        return assembly.commit(whole() if dtypes else data, stacks)


def _has(data: _bpmat.Dataset, address: Address) -> bool:
    try:
        return bool(data.get(address))
    except KeyError:
        return False


def _blocks(client: Any, matrix: Any, write: Callable[..., Any]) -> list[tuple[bytes, str]]:
    if is_dask(matrix):
        import dask

        blocks = matrix.rechunk({1: -1}).to_delayed().ravel()
        return list(dask.compute(*map(dask.delayed(write), blocks), scheduler=client))
    if client is None or not isinstance(matrix, DatasetMatrix) or matrix.order != "row":
        return []
    shipped, rows = Shipped(matrix), stretches(matrix.shape[0], _LEAST_ROWS, _MOST_TASKS)
    return list(results(client, write, ((shipped, some) for some in rows)))


def _write_rows(
    block: Any, rows: tuple[int, int] | None = None, *, location: Location, resources: Resources
) -> tuple[bytes, str]:
    if rows is not None:
        matrix = block.open().select(slice(*rows))._matrix.without_names()
    else:
        matrix = _scipy.borrow(block) if scipy.sparse.issparse(block) else borrow.dense(block)
    data = _bpmat.Dataset.from_matrix(matrix, "rows")
    return DatasetAssembly.write(data, location, _job(location, resources)), matrix.dtype
