"""Slices, beside bpcells, backed anndata and SciPy in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import anndata
import bpcells.experimental
import h5py
import numpy as np

import bpmat
from harness import evict, median_time, ratio, seconds
from inputs import Inputs, assert_same

Key = Callable[[int], Any]

WARM_COLUMNS = ["Work", "bpmat", "`MemMatrix`", "bpcells", "anndata", "SciPy in RAM", "Ratio"]
COLD_COLUMNS = ["Work", "bpmat", "bpcells", "anndata", "Ratio"]


def random_keys(inputs: Inputs, axis: int, count: int) -> Key:
    """New positions for each round, the same for every side."""
    size = inputs.matrix.shape[axis]
    draws = [np.random.default_rng(seed).choice(size, count, replace=False) for seed in range(51)]
    return lambda round: (draws[round], slice(None)) if axis == 0 else (slice(None), draws[round])


def cases(inputs: Inputs, counts: list[int]) -> Iterator[tuple[str, int, Key]]:
    cells, genes = inputs.matrix.shape
    for count in (count for count in counts if count <= cells):
        yield f"{count:,} random cell{'s' * (count > 1)}", 0, random_keys(inputs, 0, count)
    yield "10 genes, all cells", 1, random_keys(inputs, 1, min(10, genes))


def checker(inputs: Inputs, key: Key) -> Callable[[int, Any], None]:
    return lambda round, found: assert_same(found, inputs.matrix[key(round)].sorted_indices())


def open_bpcells(inputs: Inputs, threads: int) -> Any:
    matrix = bpcells.experimental.DirMatrix(str(inputs.directory))
    # 0 reads on the calling thread.
    matrix.threads = threads if threads > 1 else 0
    return matrix


def open_backed(inputs: Inputs) -> Any:
    return anndata.io.sparse_dataset(h5py.File(inputs.plain)["X"])


def warm(inputs: Inputs, threads: int) -> Iterator[list[str]]:
    ours = [kind(inputs.directory, threads) for kind in (bpmat.DirMatrix, bpmat.MemMatrix)]
    theirs = [open_bpcells(inputs, count) for count in {1, threads} if inputs.is_counts]
    backed = open_backed(inputs)

    def time(matrix: Any, key: Key) -> float:
        return median_time(lambda round: matrix[key(round)], checker(inputs, key), budget=1.5)

    for name, axis, key in cases(inputs, [1, 128, 1024, 10_000]):
        disk, memory = (time(matrix, key) for matrix in ours)
        peer = min((time(matrix, key) for matrix in theirs), default=None)
        # Backed anndata loads everything to take a column.
        h5ad = time(backed, key) if axis == 0 or peer is None else None
        times = (disk, memory, peer, h5ad, time(inputs.matrix, key))
        yield [name, *map(seconds, times), ratio(disk, peer, h5ad)]

    def whole(read: Callable[[], Any]) -> float:
        return median_time(lambda _: read(), lambda _, found: assert_same(found, inputs.matrix))

    # anndata opens the file each time, so bpmat does too.
    disk = whole(lambda: bpmat.DirMatrix(inputs.directory, threads)[:, :])
    memory = whole(lambda: ours[1][:, :])
    h5ad = whole(lambda: anndata.read_h5ad(inputs.plain).X)
    times = (disk, memory, None, h5ad, whole(inputs.matrix.copy))
    yield ["The whole matrix", *map(seconds, times), ratio(disk, h5ad)]


def cold(inputs: Inputs, threads: int) -> Iterator[list[str]]:
    def time(open_matrix: Callable[[], Any], key: Key) -> float:
        def prepare() -> None:
            evict(inputs.directory)
            evict(inputs.plain)

        work = lambda round: open_matrix()[key(round)]  # noqa: E731
        return median_time(work, checker(inputs, key), prepare, budget=1.0)

    for name, axis, key in cases(inputs, [1, 128, 1024]):
        ours = time(partial(bpmat.DirMatrix, inputs.directory, threads), key)
        peer = time(partial(open_bpcells, inputs, threads), key) if inputs.is_counts else None
        h5ad = time(partial(open_backed, inputs), key) if axis == 0 or peer is None else None
        yield [name, *map(seconds, (ours, peer, h5ad)), ratio(ours, peer, h5ad)]
