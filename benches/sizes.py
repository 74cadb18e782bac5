"""Bytes per non-zero of datasets, beside BPCells' layout and other encodings."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.sparse as sp

import bpmat
import inputs
from harness import print_table
from inputs import assert_same

COLUMNS = ["Matrix", "bpmat", "BPCells", "Ratio", "Normalised", "BPCells, normalised"]
MODEL_COLUMNS = ["Matrix", "Eights", "Eights, no ranking", "Patched 128s", "Rice, by 32s"]
# The models take much memory, and settle long before this many entries.
MODELLED = 5_000_000


def peaks(cells: int = 5000, width: int = 1_000_000) -> sp.csr_matrix:
    """As from ATAC: a million columns, some 5,000 of them open in a cell, once or twice."""
    rng = np.random.default_rng(0)
    weights = rng.lognormal(0, 1.2, width)
    rows = np.repeat(np.arange(cells), rng.integers(1000, 9000, cells))
    cols = rng.choice(width, rows.size, p=weights / weights.sum())
    return sp.csr_matrix(
        (rng.choice([1, 1, 2], rows.size).astype("f4"), (rows, cols)), (cells, width)
    )


def measured(name: str, counts: sp.csr_matrix) -> list[str]:
    totals = np.maximum(np.asarray(counts.sum(1)), 1)
    normalised = sp.csr_matrix(counts.multiply(1e4 / totals).log1p(), dtype=np.float32)
    sizes = []
    for matrix in (counts, normalised):
        with tempfile.TemporaryDirectory() as work:
            ds = bpmat.convert(matrix, Path(work, "ours.bpmat"), cells="rows")
            assert_same(ds.X[:, :], matrix)
            bpmat.DirMatrix.from_scipy_sparse(matrix, Path(work, "theirs"))
            for folder in ("ours.bpmat", "theirs"):
                files = (file for file in Path(work, folder).rglob("*") if file.is_file())
                sizes.append(sum(file.stat().st_size for file in files) / matrix.nnz)
    shown = [f"{size:.2f}" for size in sizes]
    return [name, *shown[:2], f"{sizes[1] / sizes[0]:.2f}×", *shown[2:]]  # noqa: RUF001


def streams(matrix: sp.csr_matrix, block: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The gaps and then the values, each with the number of its block."""
    lens, starts = np.diff(matrix.indptr), matrix.indptr[:-1]
    blocks = -(-lens // block)
    places = np.arange(matrix.nnz) - np.repeat(starts, lens)
    numbers = np.repeat(np.cumsum(blocks) - blocks, lens) + places // block
    gaps = np.where(places == 0, matrix.indices, np.diff(matrix.indices, prepend=0) - 1)
    yield gaps, numbers
    yield matrix.data.astype(np.int64) - 1, numbers


def widths(integers: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each block, how many integers need each width, and the greatest width."""
    needed = np.frexp(integers)[1]
    counts = np.bincount(numbers * 33 + needed, minlength=33 * (numbers[-1] + 1)).reshape(-1, 33)
    return counts, 32 - np.argmax(counts[:, ::-1] > 0, 1)


def eights(integers: np.ndarray, numbers: np.ndarray) -> float:
    counts, widest = widths(integers, numbers)
    return (np.ceil(counts.sum(1) * widest / 8) + 0.5).sum()


def patched(integers: np.ndarray, numbers: np.ndarray) -> float:
    """A byte for the width. Each integer that is wider costs a byte, and its high bits."""
    (counts, widest), width = widths(integers, numbers), np.arange(33)
    lens = counts.sum(1, keepdims=True)
    wider = lens - counts.cumsum(1)
    patches = (wider > 0) + wider + np.ceil(wider * (widest[:, None] - width) / 8)
    return (1 + np.ceil(lens * width / 8) + patches).min(1).sum()


def rice(integers: np.ndarray, numbers: np.ndarray) -> float:
    lens = np.bincount(numbers)
    bits = np.min([lens * (k + 1) + np.bincount(numbers, integers >> k) for k in range(16)], 0)
    return (np.where(np.bincount(numbers, integers) > 0, bits, 0) / 8 + 0.5).sum()


def modelled(name: str, counts: sp.csr_matrix) -> list[str]:
    order = np.argsort(-counts.getnnz(0), kind="stable")
    counts = counts[: np.searchsorted(counts.indptr, MODELLED)]
    ranked = counts[:, order].sorted_indices()
    models = [(eights, ranked, 8), (eights, counts, 8), (patched, ranked, 128), (rice, ranked, 32)]
    sizes = [sum(model(*s) for s in streams(matrix, block)) for model, matrix, block in models]
    return [name, *(f"{size / counts.nnz:.2f}" for size in sizes)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/run sizes", description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="h5ad files or 10x folders of counts")
    matrices = {path.name: inputs.load(path).X for path in parser.parse_args().sources}
    matrices["generated peaks"] = peaks()
    print_table("Every file", COLUMNS, (measured(*named) for named in matrices.items()))
    print_table("Entries alone", MODEL_COLUMNS, (modelled(*named) for named in matrices.items()))


if __name__ == "__main__":
    main()
